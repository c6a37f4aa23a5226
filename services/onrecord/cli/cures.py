"""The likely cure for a fault, in the words of the command that was run: a plan's key, or the option that sets it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from onrecord_schemas.errors import Refused
from onrecord_schemas.packet import Check

_OPTIONS = {
    "evidence.arm": "--arm-column",
    "arms.baseline.name": "--baseline-name",
    "arms.challenger.name": "--challenger-name",
    **{f"evidence.{key}": f"--{key}" for key in ("id", "segment", "cluster", "repeat", "where", "count")},
}
_KEY = re.compile(rf"(?<![\w./'-])({'|'.join(map(re.escape, _OPTIONS))})(?![\w']|\.\w)( \(or --\w+\))?")


def as_options(text: str) -> str:
    return _KEY.sub(lambda found: _OPTIONS[found[1]], text)


@contextmanager
def naming_options() -> Iterator[None]:
    """For `init` and `compare`, whose user has no plan to edit."""
    try:
        yield
    except Refused as error:
        raise type(error)(as_options(str(error))) from error


def cures(checks: Mapping[str, Check], *, has_plan: bool = True) -> Iterator[str]:
    """A packet is hashed, so it holds the same words whichever command asked for it."""
    failed = {name: check.detail for name, check in checks.items() if not check.passed}
    if "duplicates" in failed:
        cure = "If a case's rows are repeats, name the column that tells them apart with evidence.repeat."
        yield cure if has_plan else as_options(cure)
    if has_plan:
        return
    if "no number stands in" in failed.get("values", ""):
        yield "Run or grade those cases again. `--missing drop` leaves out a few."
    elif "max_missing" in failed.get("values", ""):
        yield (
            "Too many values are missing to drop them: run those cases again, "
            "or if the system itself failed them, score them with `--missing NUMBER`."
        )
    elif "no value" in failed.get("values", ""):
        yield "`--missing drop` leaves out a few missing values, and `--missing NUMBER` scores the system's own errors."
    if "absent" in failed.get("cases", ""):
        yield "If the arms name their cases in another column, give it with --id. `--missing drop` leaves out a few."
