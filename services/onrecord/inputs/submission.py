"""From a user's tables to a run's command and its evidence."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import msgspec
from msgspec import Struct

from onrecord.inputs import Table, gather, rereadable
from onrecord.inputs.earlier import EarlierRuns
from onrecord_ledger.log.hashing import digest
from onrecord_ledger.queries.draws import arm_keys
from onrecord_ledger.queries.lost import sound_blob, stored_case_list
from onrecord_ledger.queries.promotions import sources_of, stored_baseline
from onrecord_ledger.queries.runs import CurrentPlan, candidates, pooled_runs
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas.errors import NotAuthorized, Refused
from onrecord_schemas.plan import BASELINE, CHALLENGER, Identity, Plan
from onrecord_schemas.plan.columns import label_columns, proxy_columns
from onrecord_schemas.plan.identity import is_same_value
from onrecord_schemas.record.commands import Backing, Source, SubmitRun
from onrecord_schemas.record.tasks import StoredBaseline
from onrecord_workers.evidence import MAX_EVIDENCE_BYTES, Evidence, Labels, decode, encode
from onrecord_workers.evidence.manifest import Manifest
from onrecord_workers.evidence.profile import profile_of
from onrecord_workers.methods import method
from onrecord_workers.progress import Progress, silent

MAX_TEXT_BYTES = 128 * 2**20


@dataclass(frozen=True)
class Results:
    """One table for all arms, or one for each; and what the runner says it ran, by arm."""

    table: Table | None = None
    arms: Mapping[str, Table] = field(default_factory=dict)
    side: Table | None = None
    identity: Mapping[str, Identity] = field(default_factory=dict)
    evaluator: str | None = None
    line: str | None = None
    # A filled sheet from `draw`, which is sent in place of any table.
    labels: Table | None = None

    def rereadable(self) -> "Results":
        table, side = (None if one is None else rereadable(one) for one in (self.table, self.side))
        return replace(self, table=table, side=side, arms={key: rereadable(one) for key, one in self.arms.items()})


class PreparedRun(Struct, frozen=True):
    command: SubmitRun
    blobs: dict[str, bytes]
    evidence: Evidence


def by_arm(baseline: Table | None, challenger: Table | None, others: Mapping[str, Table] | None) -> dict[str, Table]:
    named = {BASELINE: baseline, CHALLENGER: challenger}
    return {**(others or {}), **{key: table for key, table in named.items() if table is not None}}


def prepare(reader: LedgerReader, current: CurrentPlan, results: Results, progress: Progress = silent) -> PreparedRun:
    plan, manifest = current.plan, None
    if hash := plan.evidence.manifest_hash:
        if (cases := stored_case_list(reader, plan.id, hash)) is None:
            raise Refused(f"the case list of {plan.id} was erased; amend the plan with a different list, or none")
        manifest = Manifest.parse(cases)
    per_run, drift = split_identity(plan, results)
    promoted = candidate.identity if (candidate := _stored_baseline(reader, plan, per_run).candidate) else {}
    if named := {name: promoted[name] for name in plan.arms[BASELINE].per_run if name in promoted}:
        per_run[BASELINE] = named | per_run.get(BASELINE, {})
    # A log's model is checked against the whole identity, including what this run adds.
    whole = candidates(plan, per_run)
    # The baseline that the plan describes has been retired by whatever was promoted.
    succeeding = {name: value for name, value in promoted.items() if name in {"model", *plan.arms[BASELINE].identity}}
    whole[BASELINE] = msgspec.structs.replace(whole[BASELINE], identity=whole[BASELINE].identity | succeeding)
    arms = {
        key: msgspec.structs.replace(arm, identity={name: value.strip() for name, value in whole[key].identity.items()})
        for key, arm in plan.arms.items()
    }
    earlier = partial(_earlier_runs, reader, plan, per_run)
    as_run, results = msgspec.structs.replace(plan, arms=arms), results.rereadable() if plan.keep else results
    if results.labels is None:
        data, sources = read_evidence(as_run, results, manifest, drift, progress, every_arm=False, earlier=earlier)
    elif results.table is not None or results.arms or results.side is not None:
        raise Refused("a sheet of labels is sent by itself; the judge's scores are on record already")
    else:
        from onrecord.inputs.label_sheets import read_labels

        labels, sources = read_labels(plan, results.labels, arm_keys(reader, plan, per_run), manifest, progress)
        data = encode(replace(labels, drift=drift))
    evidence, hash = decode(data), digest(data)
    method(current.method).admit(plan, evidence)
    sources = tuple(_with_declared(source, plan, results, drift) for source in sources)
    command = SubmitRun(plan.id, current.plan_hash, hash, profile_of(evidence), sources, per_run, line=results.line)
    blobs = {hash: data}
    if plan.keep and results.labels is None and not _is_labels_alone(plan, evidence):
        text, notes = _text_to_keep(as_run, results, command, MAX_EVIDENCE_BYTES - len(data), progress)
        first = msgspec.structs.replace(sources[0], notes=(*sources[0].notes, *notes))
        command = msgspec.structs.replace(command, sources=(first, *sources[1:]))
        if text is not None:
            command = msgspec.structs.replace(command, text=(text_hash := digest(text)))
            blobs[text_hash] = text
    return PreparedRun(command, blobs, evidence)


def _is_labels_alone(plan: Plan, evidence: Evidence) -> bool:
    """As a labelling tool's export is. Its cases' text came with the judge's scores."""
    held = {name for rows in evidence.arms.values() for name in rows.columns}
    return bool(label_columns(plan)) and not held & proxy_columns(plan)


def _text_to_keep(
    plan: Plan, results: Results, command: SubmitRun, room: int, progress: Progress
) -> tuple[bytes | None, list[str]]:
    """With notes on what cannot be kept. That refuses no run, or the text could hold back a breach."""
    from onrecord.inputs.text import read_text

    cure = "amend the plan's `keep` and send the same files again"
    try:
        text, files, lacking = read_text(
            plan, plan.keep, results.table, results.arms, results.side, may_lack=True, progress=progress
        )
        data = text.format(command.evidence)
    except Refused:
        # The error could quote a cell, and a note goes into the chain.
        return None, ["no text was kept, since it cannot be read; `onrecord cases --show` with the files says why"]
    digests = {source.digest for source in command.sources}
    if changed := [file.name for file in files if file.digest not in digests]:
        raise Refused(f"{changed[0]} changed while it was being read; send it once it is complete")
    if len(data) > (limit := min(MAX_TEXT_BYTES, room)):
        size = f"it takes {len(data) / 2**20:,.1f} MiB and a run can keep {limit >> 20} MiB"
        return None, [f"no text was kept, since {size}; {cure}"]
    return data, [f"the run has no column {name!r} to keep; {cure}" for name in lacking]


def _stored_baseline(reader: LedgerReader, plan: Plan, per_run: dict[str, Identity]) -> StoredBaseline:
    arm = plan.challengers[0]
    return stored_baseline(reader, plan.id, per_run.get(arm, {}), arm) or StoredBaseline()


def _earlier_runs(reader: LedgerReader, plan: Plan, per_run: dict[str, Identity]) -> EarlierRuns:
    runs = pooled_runs(reader, plan.id, per_run)
    logged = [run for run in runs if any(one.support and one.support.completeness == "log" for one in run.sources)]

    def read_ids() -> list[Labels]:
        try:
            return [decode(data).ids for run in logged if (data := sound_blob(reader, run.evidence))]
        except NotAuthorized:
            # A runner may not read evidence, so its file must show for itself that it is whole.
            return []

    promoted = sources_of(reader, _stored_baseline(reader, plan, per_run))
    return EarlierRuns([*promoted, *(source for run in runs for source in run.sources)], read_ids)


def read_evidence(
    plan: Plan,
    results: Results,
    manifest: Manifest | None,
    drift: dict[str, Identity],
    progress: Progress,
    *,
    every_arm: bool = True,
    earlier: Callable[[], EarlierRuns] = EarlierRuns,
) -> tuple[bytes, tuple[Source, ...]]:
    gathered = gather(
        plan,
        results.table,
        results.arms,
        side=results.side,
        manifest=manifest.ids if manifest else None,
        progress=progress,
        every_arm=every_arm,
        read_earlier=earlier,
    )
    observed = {key: {**gathered.evidence.drift.get(key, {}), **drift.get(key, {})} for key in plan.arms}
    return encode(
        replace(gathered.evidence, drift=observed, groups=manifest.groups if manifest else b"")
    ), gathered.sources


def split_identity(plan: Plan, results: Results) -> tuple[dict[str, Identity], dict[str, Identity]]:
    """The values that the plan leaves to each run, and those that contradict the ones it fixes."""
    per_run: dict[str, Identity] = {}
    drift: dict[str, Identity] = {}
    for key, given in results.identity.items():
        fixed = plan.arms[key].identity if key in plan.arms else {}
        for name, value in given.items():
            if name not in fixed or not is_same_value(fixed[name], value):
                (drift if name in fixed else per_run).setdefault(key, {})[name] = value
    if results.evaluator is not None and results.evaluator != plan.evaluator:
        if plan.evaluator is None:
            raise Refused("the plan names no evaluator to compare this run's with")
        drift.setdefault(CHALLENGER, {})["evaluator"] = results.evaluator
    return per_run, drift


def _with_declared(source: Source, plan: Plan, results: Results, drift: Mapping[str, Identity]) -> Source:
    """Adds what the runner said. A log's word counts for more, unless the runner contradicts the plan."""
    if source.arm is None or (support := source.support) is None:
        return source
    identity: dict[str, Backing] = {
        key: "contradicted" if key in drift.get(source.arm, {}) else support.identity.get(key, "runner")
        for key in results.identity.get(source.arm, {})
    }
    evaluator = support.evaluator
    if results.evaluator is not None:
        evaluator = (evaluator or "runner") if results.evaluator == plan.evaluator else "contradicted"
    support = msgspec.structs.replace(support, identity=support.identity | identity, evaluator=evaluator)
    return msgspec.structs.replace(source, support=support)
