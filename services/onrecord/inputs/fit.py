"""How result files are read and whether they fit a plan, with nothing that shows which arm is ahead."""

from collections.abc import Iterable, Mapping

import msgspec
import numpy as np

from onrecord.inputs.cases import read_manifest
from onrecord.inputs.columns import id_column, stored_fields
from onrecord.inputs.gathering import gather
from onrecord.inputs.tables import Table
from onrecord_schemas.packet import Check
from onrecord_schemas.plan import Plan
from onrecord_schemas.record.commands import Source
from onrecord_workers.evidence import Column, Text
from onrecord_workers.methods.evaluation import admit
from onrecord_workers.methods.evaluation.cases import CaseDataset
from onrecord_workers.methods.evaluation.checks import check_run
from onrecord_workers.methods.evaluation.summaries import SummaryDataset
from onrecord_workers.progress import Progress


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
        checks = check_run((SummaryDataset if plan.evidence.summaries else CaseDataset)(plan, evidence))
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
