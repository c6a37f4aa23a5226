"""How result files were read, and whether they fit the plan."""

from onrecord.inputs.fit import Fit
from onrecord.inputs.sheet import listing
from onrecord.render.terminal import plain, table
from onrecord_schemas.record.commands import Source


def describe(fit: Fit) -> str:
    files = table(
        ["file", "format", "arm", "rows", "left out", "model", "created"],
        (
            [s.name, s.format, s.arm or "(side)", f"{s.rows:,}", f"{s.left_out:,}", s.model or "", _time(s)]
            for s in fit.sources
        ),
    )
    columns = table(
        ["column", "read as", *fit.cases],
        [
            [fit.id, "case id", *(f"{count:,} cases" for count in fit.cases.values())],
            *([c.name, c.read_as, *(f"{count:,} blank" for count in c.blank.values())] for c in fit.columns),
        ],
    )
    problems = [
        plain(f"  {name}: {check.detail}{f' ({listing(check.cases, 5)})' if check.cases else ''}")
        for name, check in fit.checks.items()
        if not check.passed
    ]
    verdict = "\n".join(["A run would be INVALID:", *problems]) if problems else "The results fit the plan."
    notes = dict.fromkeys([*(f"{s.name}: {note}" for s in fit.sources for note in s.notes), *fit.notes])
    return "\n\n".join(filter(None, [files, columns, "\n".join(plain(f"Note: {note}") for note in notes), verdict]))


def _time(source: Source) -> str:
    return source.created.isoformat(" ", "seconds") if source.created else ""
