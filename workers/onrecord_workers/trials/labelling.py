"""A trial's labels. They are pooled apart from its scores: each fills a blank once, and is never a repeat."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from onrecord_ledger.log.shuffle import shuffled
from onrecord_schemas.packet import Check
from onrecord_schemas.plan import BASELINE, Plan
from onrecord_schemas.plan.columns import label_columns, proxy_columns
from onrecord_schemas.plan.expression import columns
from onrecord_schemas.record.tasks import Draw
from onrecord_schemas.words import count
from onrecord_workers.evidence import DRAWN, REPEAT, RUNS, Codes, Column, Evidence, Labels, Numbers, Rows, Text
from onrecord_workers.methods.evaluation.checks import check
from onrecord_workers.methods.evaluation.judges import labelled_arms, proxy_bounds, strata
from onrecord_workers.methods.evaluation.labels import Mask, shared_codes
from onrecord_workers.methods.evaluation.layout import Layout
from onrecord_workers.methods.stats.proxy import selection_p
from onrecord_workers.trials.pool import Earlier, Pool, pooled
from onrecord_workers.trials.rows import holds_only_labels, stack_column

# Stands for the entry of the run that is being judged, which follows every earlier run and every draw.
NEWEST, NEVER = 2**62, 2**63 - 1
UNCHANGED = "unchanged"


class _Sent(NamedTuple):
    seq: int
    evidence: Evidence
    is_judged: bool = False


class _Column(NamedTuple):
    """What the runs sent for one arm and column: each value, with its entry and its row in the pool."""

    labels: Labels | None
    values: Numbers
    seqs: Codes
    rows: Codes

    def where(self, keep: Mask) -> "_Column":
        return _Column(self.labels, self.values[keep], self.seqs[keep], self.rows[keep])

    def corrected(self, judged: Sequence[int]) -> "_Column":
        """Until one of the runs `judged` has read it, a value gives way to a later one."""
        keys = self.rows.astype(np.int64) * (len(judged) + 1) + np.searchsorted(judged, self.seqs)
        is_last = np.zeros(len(keys), bool)
        is_last[len(keys) - 1 - np.unique(keys[::-1], return_index=True)[1]] = True
        return self.where(is_last)

    def first(self, size: int) -> Numbers:
        values, (rows, firsts) = np.full(size, np.nan), np.unique(self.rows, return_index=True)
        values[rows] = self.values[firsts]
        return values

    def changed(self, size: int) -> Codes:
        return self.where((self.seqs == NEWEST) & (self.values != self.first(size)[self.rows])).rows

    def column(self, size: int) -> Column:
        values = self.first(size)
        return values if self.labels is None else Text(self.labels, np.nan_to_num(values, nan=-1).astype(np.intp))


def pooled_with_labels(plan: Plan, earlier: Sequence[Earlier], own: Evidence, draw: Draw | None) -> Pool:
    """As `pooled`, for any plan."""
    names = label_columns(plan)
    if not names or not (earlier or draw):
        return pooled(plan, earlier, own)
    scoring = [
        Earlier(one.run, without_columns(one.evidence, names)) for one in earlier if not _is_sheet(plan, one.evidence)
    ]
    is_sheet = _is_sheet(plan, own)
    if is_sheet and all(run.spoilt for run in scoring):
        return Pool(own, own, {})
    pool = pooled(plan, scoring, replace(own, arms={}) if is_sheet else without_columns(own, names))
    sent = [
        *(_Sent(one.run.seq, one.evidence, one.run.validity == "valid") for one in earlier if not one.spoilt),
        _Sent(NEWEST, own),
    ]
    evidence, checks, adds = _labelled(plan, pool.evidence, sent, draw)
    if pool.is_repeat and _is_regraded(plan, pool.evidence, sent[:-1], draw):
        checks[UNCHANGED] = check([f"this run has other results for known cases; {_why_unchanged(plan)}"])
    return pool._replace(
        evidence=evidence,
        alone=_labelled(plan, pool.alone, sent[-1:], None)[0] if pool.is_repeat else evidence,
        checks=pool.checks | checks,
        adds=pool.adds or adds,
        hidden=((its_plan, _labelled(plan, part, sent, draw)[0]) for its_plan, part in pool.hidden),
        # Labels lie in the runs that sent them, so no later table takes their place.
        replaces_all=False,
    )


def _is_regraded(plan: Plan, scores: Evidence, earlier: Sequence[_Sent], draw: Draw | None) -> bool:
    """A pair's other order is no regrading, and nor is a new repeat that comes before any label is asked for."""
    if any(RUNS in rows.columns for rows in scores.arms.values()):
        return True
    if plan.design == "preference" and not plan.evidence.repeat:
        return False
    held = (rows for one in earlier for key, rows in one.evidence.arms.items() if key != BASELINE)
    has_labels = any(np.isfinite(stack_column([rows], name)[1]).any() for rows in held for name in label_columns(plan))
    return has_labels or bool(draw and draw.batches and draw.batches[-1].seq > earlier[0].seq)


def _why_unchanged(plan: Plan) -> str:
    return (
        "with a proxy, scores and labels stand once they are on record, or they could be redone until they passed; "
        f"if an earlier run was a mistake, the owner can set it aside with `onrecord affect {plan.id} RUN`"
    )


def _is_sheet(plan: Plan, evidence: Evidence) -> bool:
    return all(holds_only_labels(plan, rows) for rows in evidence.arms.values())


def without_columns(evidence: Evidence, names: set[str]) -> Evidence:
    arms = {
        key: Rows(rows.case, {name: column for name, column in rows.columns.items() if name not in names})
        for key, rows in evidence.arms.items()
    }
    return replace(evidence, arms=arms)


def _labelled(
    plan: Plan, scores: Evidence, sent: Sequence[_Sent], draw: Draw | None
) -> tuple[Evidence, dict[str, Check], bool]:
    """The scores with the labels that count, the checks on those, and whether the newest run brought any."""
    names, size = sorted(label_columns(plan)), len(scores.ids)
    proxies = sorted(proxy_columns(plan))
    arrived, is_own = np.full(size, NEVER), np.zeros(size, bool)
    found: dict[tuple[str, str], _Column] = {}
    for key, rows in scores.arms.items():
        pieces, seqs, places = _rows_sent(scores, key, sent)
        np.minimum.at(arrived, rows.case[places[places >= 0]], seqs[places >= 0])
        # The baseline's rows in a file of preferences only stand in for it.
        is_real = (places >= 0) & (key != BASELINE or plan.design != "preference")
        for name in (*names, *proxies):
            labels, values = stack_column(pieces, name)
            found[key, name] = _Column(labels, values, seqs, places).where(~np.isnan(values) & is_real)
    since = draw.since_seq if draw else NEVER
    read = {(key, name): column for (key, name), column in found.items() if name in _labels_read(plan, key)}
    for (key, _), column in read.items():
        is_own[scores.arms[key].case[column.rows[column.seqs < since]]] = True
    drawn_at = _drawn_at(plan, scores, draw, arrived, is_own)
    uneven, judged = _uneven(plan, scores, arrived, is_own), sorted(one.seq for one in sent if one.is_judged)
    censuses = {
        name: _censuses(scores, [(key, one) for (key, its), one in read.items() if its == name]) for name in names
    }
    arms, strays, changed, adds = dict(scores.arms), np.zeros(size, bool), np.zeros(size, bool), False
    for (key, name), column in found.items():
        case = arms[key].case
        if name in names:
            of = case[column.rows]
            stands = (
                is_own[of]
                | (column.seqs > drawn_at[of])
                | np.isin(column.seqs, censuses[name])
                | ((key, name) not in read)
            )
            strays[of[~stands & (column.seqs == NEWEST)]] = True
            before = column.where(stands & (column.seqs < NEWEST)).corrected(judged).first(len(case))
            column = column.where(stands).corrected(judged)
            adds |= not np.array_equal(before, column.first(len(case)), equal_nan=True)
            counted = column.where((drawn_at[case[column.rows]] < NEVER) | bool(censuses[name]) | (uneven is None))
            marks = (drawn_at[case] < NEVER).astype(np.float64)
            arms[key] = Rows(case, {**arms[key].columns, name: counted.column(len(case)), DRAWN: marks})
        # A randomized unit's later row replaces its earlier one, which must not bring another score from the judge.
        if name in names or not plan.is_paired:
            changed[case[column.changed(len(case))]] = True
    problem = f"{count(int(changed.sum()), 'case')} with another label or score than before; {_why_unchanged(plan)}"
    checks = {UNCHANGED: check([problem] * bool(changed.any()), scores.ids, np.flatnonzero(changed))}
    notes = [uneven] if uneven and not all(censuses.values()) else []
    if strays.any():
        notes += [f"the labels of {count(int(strays.sum()), 'case')} were left out, since the ledger did not draw them"]
    if notes:
        checks["draw"] = Check(passed=True, detail="; ".join(notes))
    scored = (column for (_, name), column in found.items() if name in proxies)
    newest = max(one.seqs[np.unique(one.rows, return_index=True)[1]].max(initial=0) for one in scored) if proxies else 0
    if draw and draw.batches and (uneven or not is_own.any()) and newest < draw.batches[0].seq:
        # The scores came before the seed, so the sample is random, and a test of that could only raise false alarms.
        checks["sample"] = Check(passed=True)
    return replace(scores, arms=arms), checks, adds


def _labels_read(plan: Plan, arm: str) -> set[str]:
    """A baseline's labels that no bound compares say nothing of how the challenger's were chosen."""
    metrics = (plan.metrics[name] for name in proxy_bounds(plan) if arm in labelled_arms(plan, name))
    return label_columns(plan) & {name for metric in metrics for name in columns(metric.value)}


def _censuses(scores: Evidence, labels: Sequence[tuple[str, _Column]]) -> list[int]:
    """The runs that label every case, and so choose none."""
    cases = len(np.unique(np.concatenate([rows.case for rows in scores.arms.values()])))
    return [
        seq
        for seq in sorted({seq for _, column in labels for seq in np.unique(column.seqs).tolist()})
        if len(np.unique(np.concatenate([scores.arms[key].case[one.rows[one.seqs == seq]] for key, one in labels])))
        == cases
    ]


def _uneven(plan: Plan, scores: Evidence, arrived: Codes, is_own: Mask) -> str | None:
    """Why a sample of the sender's own is none of the whole pool, if some run's cases had less chance of a label."""
    cases = np.flatnonzero(arrived < NEVER)
    seqs, runs = np.unique(arrived[cases], return_inverse=True)
    if len(seqs) < 2 or not is_own.any():
        return None
    layout = Layout(plan, scores)
    units = (layout.clusters.codes[cases] if layout.clusters else cases).astype(np.int64) * len(seqs) + runs
    _, firsts, units = np.unique(units, return_index=True, return_inverse=True)
    labelled, runs, groups = np.bincount(units, is_own[cases]) > 0, runs[firsts], strata(layout)[cases[firsts]]
    p = min(selection_p((runs == run).astype(np.float64), labelled, groups) for run in range(len(seqs)))
    if p * (len(seqs) - 1) >= plan.evidence.srm_alpha:
        return None
    sizes, held = (np.bincount(np.searchsorted(seqs, arrived[cases]), one) for one in (None, is_own[cases]))
    most, least = (held / sizes).argmax(), (held / sizes).argmin()
    return (
        f"labels that the ledger did not draw count only while every run's cases have a like share of them: one has "
        f"{held[most]:,.0f} in {sizes[most]:,}, and another {held[least]:,.0f} in {sizes[least]:,}"
    )


def _rows_sent(scores: Evidence, key: str, sent: Iterable[_Sent]) -> tuple[list[Rows], Codes, Codes]:
    """An arm's rows in each run; and for all of those, the run's entry and the row of `scores`, or -1."""
    holding = [_Sent(0, scores), *(one for one in sent if key in one.evidence.arms)]
    pieces = [one.evidence.arms[key] for one in holding]
    _, cases = shared_codes([Text(one.evidence.ids, rows.case) for one, rows in zip(holding, pieces, strict=True)])
    repeats = np.nan_to_num(stack_column(pieces, REPEAT)[1], nan=-1).astype(np.int64) + 1
    _, keys = np.unique(np.concatenate(cases) * (repeats.max(initial=0) + 1) + repeats, return_inverse=True)
    size, row_of = len(pieces[0].case), np.full(len(keys), -1)
    row_of[keys[:size]] = np.arange(size)
    seqs = np.repeat([one.seq for one in holding], [len(rows.case) for rows in pieces])
    return pieces[1:], seqs[size:], row_of[keys[size:]]


def _drawn_at(plan: Plan, scores: Evidence, draw: Draw | None, arrived: Codes, is_labelled: Mask) -> Codes:
    """The entry that drew each case. A case that came later is drawn if it lies within a batch's part of the order."""
    if draw is None or draw.seed is None:
        return np.full(len(scores.ids), NEVER)
    clusters = (layout := Layout(plan, scores)).clusters
    names, units = (clusters.labels, clusters.codes) if clusters else (scores.ids, np.arange(len(scores.ids)))
    order: Codes = np.array(shuffled(draw.seed, names.tolist()), np.intp)
    if not clusters and draw.batches:
        order = _by_weight(layout, order, arrived < draw.batches[0].seq)
    # The last place is for cases with no cluster.
    drawn_at = np.full(len(order) + 1, NEVER)
    for batch in draw.batches:
        sizes = np.bincount(units[(arrived < batch.seq) & ~is_labelled & (units >= 0)], minlength=len(names))[order]
        if sizes.any():
            taken, order = np.split(order, [int(np.searchsorted(np.cumsum(sizes), batch.count)) + 1])
            drawn_at[taken] = batch.seq
    return drawn_at[units]


def _by_weight(layout: Layout, order: Codes, is_early: Mask) -> Codes:
    """A segment that weighs more than its share of the first draw's cases comes up that much sooner."""
    if not layout.segments or not (segments := strata(layout)).any():
        return order
    weights = np.array([0, *(layout.plan.weights.get(label, 0) for label in layout.segments.labels.tolist())])
    sizes = np.bincount(segments[is_early], minlength=len(weights))
    rates = np.maximum(1, weights * sizes.sum() * (sizes > 0) / np.maximum(sizes, 1))
    # Counting only those cases keeps the order as it was when more arrive.
    return order[np.argsort(np.cumsum(is_early[order]) / rates[segments[order]], kind="stable")]
