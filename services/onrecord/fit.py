"""How result files are read and whether they fit a plan, with nothing that shows which arm is ahead."""

from collections.abc import Iterable, Mapping

import msgspec
import numpy as np

from onrecord.progress import Progress
from onrecord.readers import Table, gather, read_manifest
from onrecord.readers.layout import id_column, stored_fields
from onrecord.readers.sheet import listing
from onrecord.terminal import plain, table
from onrecord_schemas.commands import Source
from onrecord_schemas.packet import Check
from onrecord_schemas.plan import Plan
from onrecord_workers.evaluation import admit
from onrecord_workers.evaluation.cases import CaseStudy
from onrecord_workers.evaluation.checks import check_run
from onrecord_workers.evaluation.summaries import SummaryStudy
from onrecord_workers.evidence import Column, Text


class ColumnFit(msgspec.Struct, frozen=True):
    name: str
    read_as: str
    blank: dict[str, int]


class Fit(msgspec.Struct, frozen=True):
    fits: bool
    sources: tuple[Source, ...]
    id: str
    cases: dict[str, int]
    columns: list[ColumnFit]
    checks: dict[str, Check]
    notes: tuple[str, ...]


def fit_of(plan: Plan, results: Table | None, arms: Mapping[str, Table], side: Table | None, progress: Progress) -> Fit:
    notes: tuple[str, ...] = ()
    if plan.evidence.manifest_hash:
        notes = ("the case list was not checked, since the plan gives only its hash",)
        plan = msgspec.structs.replace(plan, evidence=msgspec.structs.replace(plan.evidence, manifest=None))
    manifest = read_manifest(plan.evidence.manifest) if plan.evidence.manifest else None
    gathered = gather(plan, results, arms, side=side, manifest=manifest, progress=progress)
    evidence, fields = gathered.evidence, stored_fields(plan)
    admit(plan, evidence)
    with np.errstate(all="ignore"):
        checks = check_run((SummaryStudy if plan.evidence.summaries else CaseStudy)(plan, evidence))
    columns = [
        ColumnFit(
            fields[name].name if name in fields else "(the log's own)",
            name[1:] if name.startswith("@") else "text" if isinstance(column, Text) else "number",
            {key: _blank(rows.columns[name]) for key, rows in evidence.arms.items()},
        )
        for name, column in next(iter(evidence.arms.values())).columns.items()
    ]
    cases = {key: int(np.count_nonzero(np.bincount(rows.case))) for key, rows in evidence.arms.items()}
    fits = all(check.passed for check in checks.values())
    return Fit(
        fits, gathered.sources, id_column(plan), cases, columns, checks, notes + _too_early(plan, gathered.sources)
    )


def _too_early(plan: Plan, sources: Iterable[Source]) -> tuple[str, ...]:
    """Only the ledger knows when the rule was registered, so this cannot be a failed check."""
    dated = dict.fromkeys(s.arm for s in sources if s.arm and s.created and not plan.arms[s.arm].preexisting)
    return tuple(
        f"unless the plan was registered before the {arm}'s log was created, run needs arms.{arm}.preexisting = true"
        for arm in dated
    )


def _blank(column: Column) -> int:
    return int(np.count_nonzero(column.codes < 0 if isinstance(column, Text) else ~np.isfinite(column)))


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
