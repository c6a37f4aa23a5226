"""The state of each case in each arm, and how cases move between states."""

from typing import NamedTuple

import numpy as np

from onrecord_schemas.packet import CaseList, Transition
from onrecord_schemas.plan import BASELINE, Bound
from onrecord_schemas.plan.expression import parse
from onrecord_workers.evidence import Codes, Text
from onrecord_workers.methods.evaluation.cases import CaseDataset
from onrecord_workers.methods.evaluation.comparison import ArmValues, Comparison, in_segment
from onrecord_workers.methods.evaluation.expressions import numbers
from onrecord_workers.methods.evaluation.labels import Mask, listed, spread
from onrecord_workers.methods.evaluation.measures import is_binary

MAX_TRANSITIONS = 200

_MISSING, _EXCLUDED, _MIXED, _BLANK = "(missing)", "(excluded)", "(mixed)", "(blank)"
_UNLABELLED = "(unlabelled)"


class States(NamedTuple):
    """For each case of an arm's frame, a position in `names`."""

    names: list[str]
    codes: Codes

    def marked(self, name: str, cases: Mask) -> "States":
        if not cases.any():
            return self
        names = self.names if name in self.names else [*self.names, name]
        return States(names, np.where(cases, names.index(name), self.codes))


def states(dataset: CaseDataset, arm: str) -> tuple[States, States]:
    """The baseline's states and the arm's: those that the plan declares, or else those of the primary metric."""
    if source := dataset.plan.states:
        return _declared(dataset, source, BASELINE), _declared(dataset, source, arm)
    return metric_states(dataset, dataset.plan.primary, arm)


def metric_states(dataset: CaseDataset, bound: Bound, arm: str, *, as_moves: bool = False) -> tuple[States, States]:
    """Pass or fail where the bound's metric is 0 or 1, and otherwise which way it moved."""
    layout = dataset.layout
    old, new = measures = dataset.measure(bound.metric, BASELINE), dataset.measure(bound.metric, arm)
    totalled = dataset.plan.metrics[bound.metric].repeats == "sum"
    if not as_moves and all(
        measure.per is None and is_binary(measure.values if totalled else measure.rows.values) for measure in measures
    ):
        names = ["pass", _MIXED, "fail"] if bound.direction < 0 else ["fail", _MIXED, "pass"]
        by_arm = [States(names, (measure.values > 0).astype(np.int8) + (measure.values >= 1)) for measure in measures]
    else:
        by_arm = [States(["scored"], np.zeros(len(measure.values), np.int8)) for measure in measures]
        if layout.paired:
            was, now = (
                ArmValues(layout.frames[arm].cases, measure.values, measure.counted, measure.per)
                for measure in measures
            )
            moved = Comparison(layout, was, now).movement()
            moves = ["loss", "tie", "win"] if dataset.plan.design == "preference" else ["lower", "same", "higher"]
            by_arm[1] = States(moves, moved + 1).marked("scored", ~old.counted & new.counted)
    return with_gaps(dataset, bound, BASELINE, by_arm[0]), with_gaps(dataset, bound, arm, by_arm[1])


def with_gaps(dataset: CaseDataset, bound: Bound, arm: str, named: States) -> States:
    """Marks the cases that have no value under the bound."""
    measure, inside = dataset.measure(bound.metric, arm), in_segment(dataset.layout, bound.segment)
    return (
        named.marked(_UNLABELLED, measure.scored.counted & ~measure.counted)
        .marked(_EXCLUDED, ~(measure.scored.counted & inside[dataset.layout.frames[arm].cases]))
        .marked(_MISSING, measure.lost == 1)
    )


def _declared(dataset: CaseDataset, source: str, arm: str) -> States:
    frame, scope, node = dataset.layout.frames[arm], dataset.layout.scope(arm), parse(source)
    column, unknown = scope.lookup(node) if node.is_column else (None, None)
    if isinstance(column, Text) and unknown is not None:
        rows = States(column.labels.tolist(), column.codes).marked(_BLANK, unknown | (column.codes < 0))
    else:
        distinct, codes = np.unique(numbers(node, scope), return_inverse=True)
        rows = States([_BLANK if value != value else label(value) for value in distinct.tolist()], codes)
    row, differ = spread(frame.slots, rows.codes, len(frame.cases))
    return States(rows.names, np.append(rows.codes, 0)[row]).marked(_MIXED, differ).marked(_MISSING, row < 0)


def label(value: float) -> str:
    return repr(value + 0.0).removesuffix(".0")


def transitions(dataset: CaseDataset, arm: str) -> tuple[Transition, ...]:
    """The most frequent first."""
    before, after = states(dataset, arm)
    width = len(after.names)
    moves = (before.codes.astype(np.int64) * width + after.codes).astype(np.min_scalar_type(len(before.names) * width))
    order = np.argsort(moves, kind="stable")
    ordered = moves[order]
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    counts = np.diff(starts, append=len(moves))
    frequent = np.argsort(-counts, kind="stable")[:MAX_TRANSITIONS]
    cases = dataset.layout.frames[arm].cases[order]
    return tuple(
        Transition(
            baseline=before.names[int(ordered[start]) // width],
            challenger=after.names[int(ordered[start]) % width],
            count=count,
            cases=listed(dataset.evidence.ids, cases[start : start + count]),
        )
        for start, count in zip(starts[frequent].tolist(), counts[frequent].tolist(), strict=True)
    )


def always_failing(dataset: CaseDataset, arm: str) -> dict[str, CaseList]:
    """In each arm that repeats a pass-or-fail primary, the cases that never passed."""
    primary, failing = dataset.plan.primary, {}
    for key in (BASELINE, arm):
        frame, measure = dataset.layout.frames[key], dataset.measure(primary.metric, key)
        if frame.repeated and measure.per is None and is_binary(measure.rows.values):
            passes = frame.total(measure.rows.counted & (measure.rows.values == (primary.direction >= 0)))
            cases = frame.cases[
                measure.counted & (passes == 0) & in_segment(dataset.layout, primary.segment)[frame.cases]
            ]
            failing[key] = CaseList(cases=listed(dataset.evidence.ids, cases), case_count=len(cases))
    return failing
