"""Rows that are pooled with earlier runs are held to those runs' logs, as one run's arms are to each other."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import compress, islice

import numpy as np
from blake3 import blake3
from msgspec import Struct, json

from onrecord.inputs.arms import ArmPart
from onrecord.inputs.records import fingerprint
from onrecord.inputs.settings import is_meant
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import BASELINE, Plan
from onrecord_schemas.record.commands import Source
from onrecord_workers.evidence import Labels, Rows, Text

# For a whole run, so that its entry stays small.
MOST_OPEN_QUESTIONS, SAMPLED_QUESTIONS = 200, 16
SETTING, QUESTION = "setting", "question"


class EarlierRuns(Struct, frozen=True, dict=True):
    """`read_ids` gives the cases of each of them whose files or plan showed that none was left out."""

    sources: Sequence[Source] = ()
    read_ids: Callable[[], Sequence[Labels]] = tuple

    @cached_property
    def _known(self) -> set[str]:
        return {id for ids in self.read_ids() for id in ids.tolist()}

    def hold(self, part: ArmPart) -> bool:
        """Whether these are all known cases. The pool then owes any that the file lacks, so it need not vouch."""
        return self._known.issuperset(part.ids.to_pylist())


def terms_of(parts: Sequence[ArmPart], rows: Sequence[Rows]) -> list[dict[str, str]]:
    """For each part, its settings and its questions: as a whole, a sample, and those that an arm has yet to answer."""
    if not any(part.sheet.question_columns or part.logged.settings for part in parts):
        return [{} for _ in parts]
    size = max(int(some.case.max()) for some in rows) + 1
    is_open, held = np.zeros(size, bool), {part.arm: np.zeros(size, bool) for part in parts}
    for part, some in zip(parts, rows, strict=True):
        held[part.arm][some.case] = True
        for column in some.columns.values():
            is_open[some.case[part.failed if isinstance(column, Text) else np.isnan(column)]] = True
    is_open |= ~np.all(list(held.values()), axis=0)
    most = max(1, MOST_OPEN_QUESTIONS // len(parts))
    is_sampled = np.arange(size) % -(-size // SAMPLED_QUESTIONS) == 0
    return [
        _settings(part)
        | _all_questions(part)
        | dict(_questions(part.where(is_sampled[some.case])))
        | dict(islice(_questions(part.where(is_open[some.case])), most))
        for part, some in zip(parts, rows, strict=True)
    ]


def _settings(part: ArmPart) -> dict[str, str]:
    task = fingerprint(part.sheet.task)
    return {f"{SETTING} {task} {name}": fingerprint(value) for name, value in part.logged.settings.items()}


def _asked(part: ArmPart) -> tuple[list[str], list[tuple[str, tuple[str, ...]]]]:
    """The columns that give the questions, and each case's id with its values in them."""
    names = [name for name in part.sheet.question_columns if name != part.sheet.scoring_column]
    if not (names and len(part)):
        return names, []
    asked = list(zip(*(part.cells(name).text.to_pylist() for name in names), strict=True))
    return names, list(compress(zip(part.ids.to_pylist(), asked, strict=True), map(any, asked)))


def _questions(part: ArmPart) -> Iterator[tuple[str, str]]:
    names, rows = _asked(part)
    return ((f"{QUESTION} {fingerprint([id, names])}", fingerprint(asked)) for id, asked in rows)


def _all_questions(part: ArmPart) -> dict[str, str]:
    names, rows = _asked(part)
    by_id = dict(rows)
    ids = sorted(by_id)
    # There may be millions, so these are hashed in a quicker spelling than `fingerprint`'s.
    cases, asked = (blake3(json.encode(one)).hexdigest(8) for one in ([ids, names], [by_id[id] for id in ids]))
    return {f"{QUESTION} {cases}": asked} if ids else {}


def check_like_earlier(plan: Plan, parts: Sequence[ArmPart], earlier: EarlierRuns) -> None:
    for part in parts if earlier.sources else ():
        terms = _settings(part) | _all_questions(part) | dict(_questions(part))
        for source in earlier.sources:
            if difference := next(_differences(plan, part, terms, source), None):
                raise Refused(
                    f"{part.sheet.name}: it would be judged together with {source.name} of an earlier run, but "
                    f"{difference}; run it as before, or have the owner `expire` the earlier results and start again"
                )


def _differences(plan: Plan, part: ArmPart, terms: dict[str, str], source: Source) -> Iterator[str]:
    logged, is_own = part.logged, source.arm == part.arm
    if source.arm not in plan.arms or not (is_own or BASELINE in (source.arm, part.arm)):
        return
    # A model that the plan states is checked against the plan.
    if (
        is_own
        and "model" not in plan.arms[part.arm].identity
        and source.model
        and logged.model not in (None, source.model)
    ):
        yield f"its model is {logged.model!r} and not {source.model!r}"
    tasks = {key.split(" ")[1] for key in source.terms if key.startswith(SETTING)}
    is_same_task = not tasks or fingerprint(part.sheet.task) in tasks
    if is_same_task and not plan.evaluator and source.evaluator and logged.evaluator not in (None, source.evaluator):
        yield f"it was judged by {logged.evaluator!r} and not by {source.evaluator!r}"
    challenger = str(source.arm) if part.arm == BASELINE else part.arm
    for key in (key for key, value in source.terms.items() if terms.get(key, value) != value):
        kind, *_, name = key.split(" ")
        if kind == QUESTION:
            yield "it asks other questions under the same ids"
        elif is_own or not is_meant(plan, challenger, name):
            yield f"its {name} differs"
