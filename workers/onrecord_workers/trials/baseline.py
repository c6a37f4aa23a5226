"""The rows of a stored baseline and of its anchor, and what a run's own baseline file may add to them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from onrecord_schemas.plan import BASELINE, Plan
from onrecord_schemas.plan.columns import column_types
from onrecord_schemas.plan.expression import columns
from onrecord_schemas.record.tasks import PooledRun, StoredBaseline, StoredResults
from onrecord_workers.evidence import (
    CLUSTER,
    REPEAT,
    RUNS,
    SEGMENT,
    UNMEASURED,
    Codes,
    Column,
    Evidence,
    Labels,
    Numbers,
    Rows,
    Text,
    encode,
    in_order,
    take,
)
from onrecord_workers.methods.evaluation.labels import NO_CASES, Mask, shared_codes
from onrecord_workers.trials.pool import Earlier
from onrecord_workers.trials.rows import PooledArm, stack_column

# These describe a case, and are no result of any arm.
GROUPINGS = (SEGMENT, CLUSTER)


class ArmRows(NamedTuple):
    """One arm's rows, over ids of their own."""

    ids: Labels
    rows: Rows

    def on(self, ids: Labels) -> Rows:
        """Over other ids, without the cases that those lack."""
        everyone, (mine, theirs) = _shared([self.ids, ids])
        place = np.full(len(everyone), -1)
        place[theirs] = np.arange(len(ids))
        case = place[mine[self.rows.case]]
        return take(Rows(case, self.rows.columns), case >= 0)

    def trimmed(self) -> "ArmRows":
        """Without the ids that have no row."""
        held = cases_of(self.rows, len(self.ids))
        return ArmRows(self.ids.select(held), Rows((np.cumsum(held) - 1)[self.rows.case], self.rows.columns))


class Joined(NamedTuple):
    """A pool's runs, each of which now holds the whole baseline."""

    earlier: list[Earlier]
    own: Evidence
    stored: ArmRows | None
    # What the runs themselves sent as the baseline, and whether any of it is used.
    sent: ArmRows | None
    extends: bool = False
    # Whether the newest run brought rows that neither the stored results nor its own trial had.
    adds: bool = False
    # The stored rows with those that other trials shared, where any of these are used.
    shared: ArmRows | None = None


def cases_of(rows: Rows, size: int) -> Mask:
    return np.bincount(rows.case, minlength=size) > 0


def joined(
    plan: Plan,
    baseline: StoredBaseline,
    earlier: Sequence[Earlier],
    own: Evidence,
    load: Callable[[str], Evidence],
    *,
    free: bool = False,
) -> Joined:
    """Stored results count wherever there are any. A file gives only the cases, columns and values that they lack."""
    if (stored := stored_rows(plan, baseline.results, load)) is None:
        return Joined(list(earlier), own, None, None)
    if own.listed is not None:
        listed = own.ids.select(own.listed)
        stored = ArmRows(listed, stored.on(listed)).trimmed()
    runs = [*(run for run in earlier if not run.spoilt), Earlier(PooledRun(0, "", {}, free=free), own)]
    before, sent = _pooled(plan, runs[:-1], BASELINE), _pooled(plan, runs, BASELINE)
    known = _extended(plan, stored, _shared_rows(plan, baseline, runs, load))
    whole = _extended(plan, known, sent)
    return Joined(
        [run if run.spoilt else Earlier(run.run, _holding(run.evidence, whole), run.evidence) for run in earlier],
        _holding(own, whole),
        stored,
        sent,
        extends=_differ(whole, known),
        adds=BASELINE in own.arms and _differ(_extended(plan, stored, sent), _extended(plan, stored, before)),
        shared=known if _differ(known, stored) else None,
    )


def _shared_rows(
    plan: Plan, baseline: StoredBaseline, runs: Sequence[Earlier], load: Callable[[str], Evidence]
) -> ArmRows | None:
    """Only on the challenger's cases, or one branch's new cases would be asked of every other."""
    rows = stored_rows(plan, baseline.shared, load)
    if rows is None or (own := _pooled(plan, runs, plan.challengers[0])) is None:
        return None
    held = ArmRows(own.ids, rows.on(own.ids)).trimmed()
    return held if len(held.ids) else None


def _extended(plan: Plan, stored: ArmRows, sent: ArmRows | None) -> ArmRows:
    return overlaid(plan, stored, sent, yielding=GROUPINGS) if sent else stored


def _differ(first: ArmRows, second: ArmRows) -> bool:
    return first is not second and len({encode(Evidence(one.ids, {BASELINE: one.rows})) for one in (first, second)}) > 1


def _holding(evidence: Evidence, baseline: ArmRows) -> Evidence:
    ids, (places, its) = _shared([evidence.ids, baseline.ids])
    arms = {key: Rows(places[rows.case], rows.columns) for key, rows in evidence.arms.items()}
    arms[BASELINE] = Rows(its[baseline.rows.case], baseline.rows.columns)
    listed = None if evidence.listed is None else np.bincount(places[evidence.listed], minlength=len(ids)) > 0
    return replace(evidence, ids=ids, arms=arms, listed=listed)


def stored_rows(plan: Plan, parts: Sequence[StoredResults], load: Callable[[str], Evidence]) -> ArmRows | None:
    """Each case has the rows of the first part that holds it."""
    found = [rows for results in parts if (rows := _results(plan, results, load))]
    return reduce(lambda top, under: overlaid(plan, top, under), found) if found else None


def _results(plan: Plan, results: StoredResults, load: Callable[[str], Evidence]) -> ArmRows | None:
    runs = []
    for part in results:
        evidence, key = load(part.evidence), part.arms[BASELINE]
        runs.append(replace(evidence, arms={BASELINE: evidence.arms[key]} if key in evidence.arms else {}))
    pooled = _pooled(plan, list(map(Earlier, results, runs)), BASELINE)
    if pooled is None or all(part.validity == "valid" for part in results):
        return pooled
    # An invalid run's stray cases were forgotten when the run was sent again without them.
    size = len(pooled.ids)
    strays, seen, forgotten = np.zeros((3, size), bool)
    for part, run in zip(results, runs, strict=True):
        held = cases_of(ArmRows(run.ids, run.arms.get(BASELINE, Rows(NO_CASES, {}))).on(pooled.ids), size)
        if part.validity != "valid":
            strays |= held & ~seen
        else:
            is_sent_again = 2 * (held & seen).sum() > seen.sum()
            forgotten |= strays & ~held & is_sent_again
            strays[:] = False
        forgotten &= ~held
        seen |= held
    return ArmRows(pooled.ids, take(pooled.rows, ~forgotten[pooled.rows.case])).trimmed()


def _pooled(plan: Plan, runs: Sequence[Earlier], key: str) -> ArmRows | None:
    if len(held := _holding_rows(runs, key)) < 2:
        return next((ArmRows(one.ids, one.arms[key]).trimmed() for one in held.values()), None)
    ids, arm = _pooled_arm(plan, runs, key)
    return ArmRows(ids, arm.rows(arm.kept)).trimmed()


def counted_rows(plan: Plan, runs: Sequence[Earlier], key: str) -> dict[int, Mask]:
    """For each run with rows of this arm, by its place, those whose results count in the pool."""
    if len(held := _holding_rows(runs, key)) < 2:
        return {at: np.ones(len(one.arms[key].case), bool) for at, one in held.items()}
    _, arm = _pooled_arm(plan, runs, key)
    return {at: arm.counted(at) for at in held}


def _holding_rows(runs: Sequence[Earlier], key: str) -> dict[int, Evidence]:
    each = (run.evidence for run in runs)
    return {at: one for at, one in enumerate(each) if key in one.arms and len(one.arms[key].case)}


def _pooled_arm(plan: Plan, runs: Sequence[Earlier], key: str) -> tuple[Labels, PooledArm]:
    """As their trial pooled them, so with the same repeats left out."""
    held = _holding_rows(runs, key)
    ids, places = _shared([one.ids for one in held.values()])
    pieces = [
        Rows(place[one.arms[key].case], one.arms[key].columns) for one, place in zip(held.values(), places, strict=True)
    ]
    free = {at for at, one in enumerate(runs) if one.run.free}
    valid = {at for at, one in enumerate(runs) if one.run.validity == "valid"}
    return ids, PooledArm(plan, dict(zip(held, pieces, strict=True)), len(ids), free, valid)


def _shared(each: Sequence[Labels]) -> tuple[Labels, list[Codes]]:
    return shared_codes([Text(ids, np.arange(len(ids))) for ids in each])


def overlaid(plan: Plan, top: ArmRows, under: ArmRows, yielding: Collection[str] = ()) -> ArmRows:
    """`top`, with the cases, columns and required values that only `under` has. It gives way in `yielding` columns."""
    ids, (above, below) = _shared([top.ids, under.ids])
    upper, lower = Rows(above[top.rows.case], top.rows.columns), Rows(below[under.rows.case], under.rows.columns)
    lower, types, required = in_order(lower), column_types(plan), _required(plan)
    if RUNS in upper.columns or RUNS in lower.columns:
        upper, lower = _by_run(upper), _by_run(lower)
    size, partner = len(upper.case), _partners(upper.case, lower.case, len(ids))
    keep = np.concatenate([np.ones(size, bool), ~cases_of(upper, len(ids))[lower.case]])
    found: dict[str, Column] = {}
    for name in sorted({*upper.columns, *lower.columns}):
        own = upper.columns.get(name)
        is_retyped = types.get(name) == ("number" if isinstance(own, Text) else "text")
        is_lacking = own is None or (is_retyped and name in lower.columns)
        # The last piece gives the column its type.
        labels, stacked = stack_column([upper, lower] if is_lacking else [upper, lower, upper], name)
        values, theirs = stacked[: len(keep)], np.append(stacked[size : len(keep)], np.nan)[partner]
        if name in yielding:
            values[:size] = np.where(np.isnan(theirs), values[:size], theirs)
        elif name not in (REPEAT, UNMEASURED) and (is_lacking or name in required):
            values[:size] = np.where(np.isnan(values[:size]), theirs, values[:size])
        if name == UNMEASURED:
            values = np.nan_to_num(values)
        if own is not None or not np.isnan(values[keep]).all():
            found[name] = _column(labels, values[keep])
    return ArmRows(ids, in_order(Rows(np.concatenate([upper.case, lower.case])[keep], found)))


def _column(labels: Labels | None, values: Numbers) -> Column:
    return values if labels is None else Text(labels, np.nan_to_num(values, nan=-1).astype(np.intp))


def _required(plan: Plan) -> set[str]:
    """The columns in which a blank makes a run invalid. Any other blank is a result, and stays."""
    metrics = [plan.metrics[name] for name in plan.judged_metrics]
    strict = {name for one in metrics if one.missing == "invalid" for name in columns(one.value)}
    return strict.difference(*(columns(one.value) for one in metrics if one.missing != "invalid"))


def _partners(cases: Codes, others: Codes, size: int) -> Codes:
    """For each row, the other arm's row of the same case and turn, or -1. Both are in the order of their cases."""
    turn, counts = np.arange(len(cases)) - np.searchsorted(cases, cases), np.bincount(others, minlength=size)[cases]
    return np.where(counts > 0, np.searchsorted(others, cases) + turn % np.maximum(counts, 1), -1)


def _by_run(rows: Rows) -> Rows:
    """Labelled as the rows of a pool of several runs are."""
    if RUNS in rows.columns:
        return rows
    repeats = rows.columns.get(REPEAT)
    repeats = repeats if isinstance(repeats, Text) else Text(Labels(b""), np.full(len(rows.case), -1))
    labels = Labels.of([f"000/{label}" for label in ("", *repeats.labels.tolist())])
    return Rows(rows.case, {**rows.columns, REPEAT: Text(labels, repeats.codes + 1), RUNS: np.ones(len(rows.case))})


def differing_cases(plan: Plan, stored: ArmRows, sent: ArmRows) -> int:
    """How many of the stored cases have other results in the file."""
    ours, theirs, size = stored.rows, in_order(sent.on(stored.ids)), len(stored.ids)
    counts = np.bincount(theirs.case, minlength=size)
    differs, partner = counts != np.bincount(ours.case, minlength=size), _partners(ours.case, theirs.case, size)
    for name in column_types(plan, rule_only=True).keys() & ours.columns.keys() & theirs.columns.keys():
        values = np.nan_to_num(stack_column([ours, theirs], name)[1], nan=np.inf)
        mine, other = values[: len(ours.case)], np.append(values[len(ours.case) :], np.inf)[partner]
        differs[ours.case[mine != other]] = True
    return int(np.count_nonzero(differs & (counts > 0)))
