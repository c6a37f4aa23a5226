"""One arm's rows, added up over the runs of a trial."""

from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

import numpy as np

from onrecord_schemas.plan import PICKS, Plan, passes_of
from onrecord_schemas.plan.columns import column_types, label_columns, primary_columns
from onrecord_schemas.plan.expression import columns
from onrecord_workers.evidence import (
    CLUSTER,
    ORDER,
    REPEAT,
    RUNS,
    SEGMENT,
    UNMEASURED,
    Codes,
    Column,
    Labels,
    Numbers,
    Rows,
    Text,
    in_order,
)
from onrecord_workers.methods.evaluation.labels import Mask, shared_codes

NO_RUNS: Set[int] = frozenset()


class Addition(NamedTuple):
    """What one run did to an arm."""

    adds: bool = False
    is_repeat: bool = False
    # The number of cases whose further results were left out.
    left_out: int = 0


class PooledArm:
    """Every run's rows in one table, with text as codes and a blank as NaN. `kept` marks those that count.

    Whoever could go on repeating within one try would stop at a lucky mean. So a `free` run starts no further repeat,
    and nor does any run while an earlier repeat waits for a verdict, which only the `valid` runs have had.
    """

    def __init__(
        self, plan: Plan, runs: Mapping[int, Rows], case_count: int, free: Set[int] = NO_RUNS, valid: Set[int] = NO_RUNS
    ) -> None:
        pieces = list(runs.values())
        self.case = np.concatenate([rows.case for rows in pieces])
        self.run = np.repeat(list(runs), [len(rows.case) for rows in pieces])
        self._names = sorted({name for rows in pieces for name in rows.columns} - {REPEAT, UNMEASURED})
        stacked = [stack_column(pieces, name) for name in self._names]
        self._labels = [labels for labels, _ in stacked]
        self._values = np.column_stack([values for _, values in stacked])
        # Where a case was retried, these keep what its failed attempt measured.
        self._first_values, self.has_retries = self._values.copy(), False
        repeat_labels, repeats = stack_column(pieces, REPEAT)
        self._repeats = Text(repeat_labels or Labels(b""), np.nan_to_num(repeats, nan=-1).astype(np.intp))
        self._key = self.case.astype(np.int64) * (len(self._repeats.labels) + 1) + self._repeats.codes + 1
        self._in_rule = np.isin(self._names, [*column_types(plan, rule_only=True), SEGMENT, CLUSTER])
        self._in_primary = np.isin(self._names, list(primary_columns(plan)))
        # A column that a run lacks altogether was asked for later, so its blanks are no errors.
        lacks = [[name not in rows.columns for name in self._names] for rows in pieces]
        scored = np.isin(self._names, list(_scored_blanks(plan)))
        self._combines_by_run = any(metric.repeats in (*PICKS, "sum") for metric in plan.metrics.values())
        self._fillable = np.repeat(lacks | ~scored, [len(rows.case) for rows in pieces], axis=0)
        self._unmeasured = stack_column(pieces, UNMEASURED)[1] == 1
        self.kept = np.zeros(len(self.case), bool)
        # The rows that said again, or completed, what is kept; and the failed attempts that a retry took the place of.
        self._echoes, self._retried = np.zeros((2, len(self.case)), bool)
        # The cases that the newest repeat has yet to cover.
        self.owed = np.zeros(case_count, bool)
        self.additions: dict[int, Addition] = {}
        passes = (passes_of(plan.metrics[name].repeats) for name in plan.judged_metrics)
        self._fewest_repeats = max((one[1] for one in passes if one), default=1)
        for index in runs:
            new = np.flatnonzero(self.run == index)
            new, judged = new[np.argsort(self._key[new])], max((at for at in valid if at < index), default=-1)
            is_closed = index in free or any(one.is_repeat for at, one in self.additions.items() if at > judged)
            self.additions[index] = self._add(new, may_repeat=not is_closed) if plan.is_paired else self._replace(new)

    def cases(self, rows: Codes | Mask) -> Mask:
        """For each case, whether it has any of these rows."""
        return np.bincount(self.case[rows], minlength=len(self.owed)) > 0

    def counted(self, index: int) -> Mask:
        """For each of one run's rows, whether its result is among those that count."""
        counted: Mask = ((self.kept | self._echoes) & ~self._retried)[self.run == index]
        return counted

    def repeat(self, back: int) -> Mask:
        """Each case's rows from its newest run, or from the one that is this many runs older, or else its oldest."""
        runs = int(self.run.max()) + 1
        keys = self.case.astype(np.int64) * runs + self.run
        held = np.unique(keys[self.kept])
        oldest, after = (np.searchsorted(held // runs, held // runs, side) for side in ("left", "right"))
        return self.kept & np.isin(keys, held[np.maximum(after - 1 - back, oldest)])

    def _pairs(self, new: Codes) -> tuple[Codes, Codes]:
        """The kept rows that have the case and repeat of a new one, and those new ones."""
        old = np.flatnonzero(self.kept)
        nearest = new[np.searchsorted(self._key[new], self._key[old]).clip(max=len(new) - 1)]
        same = self._key[nearest] == self._key[old]
        return old[same], nearest[same]

    def _replace(self, new: Codes) -> Addition:
        """A randomized unit's later row replaces its earlier one."""
        old, again = self._pairs(new)
        unchanged = len(old) == len(new) and np.array_equal(self._values[old], self._values[again], equal_nan=True)
        self.kept[old], self.kept[new] = False, True
        return Addition(adds=not unchanged)

    def _add(self, new: Codes, *, may_repeat: bool) -> Addition:
        """New cases are added, blanks are filled, and any other result for a known case makes a further repeat."""
        known, (old, again) = self.cases(self.kept), self._pairs(new)
        resent, has_filled = self._fill_blanks(old, again, is_whole=not (known & ~self.cases(new)).any())
        cases, is_paired, is_resent = self.case[new], _among(new, again), _among(new, resent)
        pays_debt = self.owed[cases] & ~is_resent
        is_addition = ~known[cases] | pays_debt
        if (unpaired := ~is_paired & ~is_addition).any():
            is_addition |= unpaired & self._is_usual_repeat(new, known)
        is_further = ~is_resent & ~is_addition
        if not may_repeat:
            # A row that gives its case another segment or cluster is kept, for the checks to find.
            moved = np.abs(self._values[old] - self._values[again])[:, np.isin(self._names, [SEGMENT, CLUSTER])] > 0
            is_addition |= (~is_paired & self._is_short(new)) | _among(new, again[moved.any(axis=1)])
            self.kept[new[is_addition]] = True
            self.owed &= ~self.cases(new[is_addition])
            left_out = int(self.cases(new[is_further & ~is_addition]).sum())
            return Addition(adds=bool(is_addition.any()) or has_filled, left_out=left_out)
        # Once one known row differs, those that agree with it by chance belong to the same repeat.
        covered = new if (is_further & is_paired).any() else new[is_addition | is_further]
        # An earlier run that makes up most of this one must not count twice.
        added = new[is_addition | is_further] if 2 * is_resent.sum() > len(new) else covered
        self.kept[added] = True
        self.owed = (self.owed & ~self.cases(added)) | (known & ~self.cases(covered) & is_further.any())
        return Addition(adds=bool(len(added)) or has_filled, is_repeat=bool(is_further.any()))

    def _fill_blanks(self, old: Codes, new: Codes, *, is_whole: bool) -> tuple[Codes, bool]:
        """Completes each old row from its new one. Gives the new rows that bring no more, and whether any was owed."""
        before, after = self._values.take(old, axis=0), self._values.take(new, axis=0)
        blank_before, blank_after = np.isnan(before), np.isnan(after)
        open_before = blank_before & (self._fillable.take(old, axis=0) | self._unmeasured[old, None])
        open_after = blank_after & (self._fillable.take(new, axis=0) | self._unmeasured[new, None])
        # A case that is measured at last is settled, even if the system failed it and left the same blanks.
        settles = self._unmeasured[old] & ~self._unmeasured[new]
        self._unmeasured[old[settles]] = False
        fills = open_before & ~blank_after
        equal = (before == after) | (blank_before & blank_after) | open_before | open_after
        is_filling = fills[:, self._in_rule].any(axis=1) | settles
        # Other primary results, or a whole run that fills most rows, are a rerun that merely has more to say.
        is_rerun = not equal[is_filling][:, self._in_primary].all() or (is_whole and 2 * is_filling.sum() > len(old))
        runs, unowed = self.run[old], ~self.owed[self.case[old]]
        was_owed = is_filling & (not is_rerun) & (unowed | fills[:, self._in_primary].any(axis=1))
        agrees = equal[:, self._in_rule].all(axis=1) | was_owed
        # Single scores agree by chance, so rows are sent again only if all that they share with some run agree.
        is_resent = (_among(runs, runs[unowed]) & ~_among(runs, runs[~agrees])) | was_owed
        fills &= (is_resent | is_filling)[:, None]
        # The attempt that gives a case its result brings its cost and its other values with it.
        supersedes = np.reshape(was_owed & fills[:, self._in_primary].any(axis=1), (-1, 1)) & ~blank_after
        changed = np.flatnonzero((fills | supersedes).any(axis=1))
        self._values[old[changed]] = np.where(fills | supersedes, after, before)[changed]
        self._echoes[new[is_resent]], self._retried[old[supersedes.any(axis=1)]] = True, True
        self._first_values[old[changed]] = np.where(fills[changed], after[changed], self._first_values[old[changed]])
        self.has_retries |= bool((supersedes & ~equal)[:, self._in_rule].any())
        return new[is_resent], bool(is_filling.any())

    def _is_usual_repeat(self, new: Codes, known: Mask) -> Mask:
        """Whether each row's repeat is one that most cases have, so that it only fills a gap."""
        _, first = np.unique(self._key[self.kept], return_index=True)
        held = np.bincount(self._repeats.codes[self.kept][first] + 1, minlength=len(self._repeats.labels) + 1)
        usual: Mask = 2 * held[self._repeats.codes[new] + 1] > known.sum()
        return usual

    def _is_short(self, new: Codes) -> Mask:
        """Whether each row's case has fewer repeats than a metric needs, or lacks that order of a pair."""
        short: Mask = np.bincount(self.case[self.kept], minlength=len(self.owed))[self.case[new]] < self._fewest_repeats
        if ORDER in self._names:
            order = self._values[:, self._names.index(ORDER)]
            keys = self.case * (np.nanmax(order, initial=0) + 1) + order
            short |= ~np.isin(keys[new], keys[self.kept]) & ~np.isnan(order[new])
        return short

    def _holds_rerun(self, which: Mask) -> bool:
        """Whether any case has rows both from a further repeat and from a run before it."""
        further = (index for index, addition in self.additions.items() if addition.is_repeat)
        return any(
            (self.cases(which & (self.run == index)) & self.cases(which & (self.run < index))).any()
            for index in further
        )

    def rows(self, which: Mask, *, first_attempts: bool = False) -> Rows:
        table = self._first_values if first_attempts else self._values
        found: dict[str, Column] = {
            name: values if labels is None else Text(labels, np.nan_to_num(values, nan=-1).astype(np.intp))
            for name, labels, values in zip(self._names, self._labels, table[which].T, strict=True)
        }
        if self._unmeasured[which].any():
            found[UNMEASURED] = self._unmeasured[which].astype(np.float64)
        case, run, repeats = self.case[which], self.run[which], self._repeats.codes[which]
        labels = self._repeats.labels
        # Rows of one case and repeat may now differ only in their run, and a total or a max is taken within a run.
        if len(np.unique(self._key[which])) < len(case) or (self._combines_by_run and self._holds_rerun(which)):
            names = ["", *labels.tolist()]
            used, codes = np.unique(run * len(names) + repeats + 1, return_inverse=True)
            found[REPEAT] = Text(
                Labels.of([f"{n // len(names):03}/{names[n % len(names)]}" for n in used.tolist()]), codes
            )
            runs = np.bincount(np.unique(case.astype(np.int64) * (run.max() + 1) + run) // (run.max() + 1))
            found[RUNS] = runs[case].astype(np.float64)
        elif len(labels):
            found[REPEAT] = Text(labels, repeats)
        return in_order(Rows(case, found))


def _among(numbers: Codes, others: Codes) -> Mask:
    """`np.isin` for positions, without the tests that make it slow when it is called for every run of a pool."""
    marked = np.zeros(max(numbers.max(initial=0), others.max(initial=0)) + 1, bool)
    marked[others] = True
    return marked[numbers]


def stack_column(pieces: Sequence[Rows], name: str) -> tuple[Labels | None, Numbers]:
    """One column of several runs, of the newest one's type. It is blank in a run that lacks it."""
    found = [rows.columns.get(name) for rows in pieces]
    if not isinstance(next((column for column in reversed(found) if column is not None), None), Text):
        numbers = (
            c if isinstance(c, np.ndarray) else np.full(len(rows.case), np.nan)
            for c, rows in zip(found, pieces, strict=True)
        )
        return None, np.concatenate(list(numbers))
    blanks = (Text(Labels(b""), np.full(len(rows.case), -1)) for rows in pieces)
    labels, codes = shared_codes([c if isinstance(c, Text) else blank for c, blank in zip(found, blanks, strict=True)])
    joined = np.concatenate(codes)
    return labels, np.where(joined < 0, np.nan, joined)


def _scored_blanks(plan: Plan) -> set[str]:
    """The columns in which the plan gives a blank a score. Filling one would let a team rerun just its errors."""
    metrics = (plan.metrics[name] for name in plan.judged_metrics)
    return {name for one in metrics if not isinstance(one.missing, str) for name in columns(one.proxy or one.value)}


def holds_only_labels(plan: Plan, rows: Rows) -> bool:
    """Whether these rows came from a sheet of labels, and so have no scores."""
    return bool(names := label_columns(plan)) and rows.columns.keys() <= names | {REPEAT}


def has_results(plan: Plan, rows: Rows) -> Mask:
    """For each row, whether it has every number that the primary reads, other than a label."""
    numbers = (
        c for name in primary_columns(plan) - label_columns(plan) if isinstance(c := rows.columns.get(name), np.ndarray)
    )
    return ~np.isnan(sum(numbers, np.zeros(len(rows.case))))
