"""What `check` prints: how result files were read, and whether they fit the plan."""

from msgspec.structs import replace

from onrecord.inputs.fit import Fit
from onrecord.render.parts.results import failed_checks
from onrecord.render.report import Block, Paragraph, Report, Table
from onrecord.render.terminal import screen
from onrecord_schemas.record.commands import Source

CASES_SHOWN = 5


def fit_screen(fit: Fit) -> Report:
    files = Table(
        "",
        ["file", "format", "arm", "rows", "left out", "model", "created"],
        [
            [s.name, s.format or "", s.arm or "(side)", f"{s.rows:,}", f"{s.left_out:,}", s.model or "", _time(s)]
            for s in fit.sources
        ],
    )
    columns = Table(
        "",
        ["column", "read as", *fit.cases],
        [
            [fit.id, "case id", *(f"{count:,} cases" for count in fit.cases.values())],
            *([c.name, c.read_as, *(f"{count:,} blank" for count in c.blank.values())] for c in fit.columns),
        ],
    )
    notes = dict.fromkeys([*(f"{s.name}: {note}" for s in fit.sources for note in s.notes), *fit.notes])
    # Quotes show the stray space that can keep two ids from matching.
    quoted = {name: replace(check, cases=tuple(map(repr, check.cases))) for name, check in fit.checks.items()}
    faults = failed_checks(quoted, CASES_SHOWN)
    answer: list[Block] = [
        Paragraph("A run would be INVALID:" if faults.items else "The results fit the plan."),
        faults,
    ]
    remarks = [*(f"Note: {note}" for note in notes), *(f"Warning: {warning}" for warning in fit.warnings)]
    return screen([files], [columns], map(Paragraph, remarks), answer)


def _time(source: Source) -> str:
    return source.created.isoformat(" ", "seconds") if source.created else ""
