"""The cases whose results flip in a standing plan's history, and which of them are flaky (docs/reports.md)."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from onrecord_ledger.queries.history import history
from onrecord_ledger.queries.verdicts import judged_evidence
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas.errors import Lost, NotAuthorized, NotFound, Refused
from onrecord_schemas.history import POINTS, ChangedCase, Flips, History, Point
from onrecord_schemas.plan import Plan
from onrecord_workers.cases import verdict_cases

LISTED = 20
# No older verdict is read once this many results have been, though never fewer verdicts than can show a flaky case.
MAX_RESULTS, MIN_VERDICTS = 300_000, 4
# One reversal is a commit that broke a case and another that mended it.
FLAKY_REVERSALS = 2

Values = dict[str, float]


def history_with_flips(
    reader: LedgerReader, id: str, limit: int = POINTS, before: int | None = None, *, may_read_cases: bool = True
) -> History:
    found = history(reader, id, limit, before)
    try:
        return replace(found, flips=_flips(reader, found)) if may_read_cases else found
    except NotAuthorized:
        # The reader is a service, which has refused this role the evidence.
        return found


@dataclass(frozen=True)
class _Results:
    point: Point
    values: Values
    # Where a rerun that the point pools has moved a case, what the first run gave it.
    at_first: Values


@dataclass
class _Tally:
    seq: int = 0
    arm: str = ""
    before: float = 0.0
    after: float = 0.0
    comparisons: int = 0
    flips: int = 0
    reversals: int = 0
    rerun_flips: int = 0
    distance: float = 0.0
    # For each line, whether its newest flip was a rise.
    rose: dict[object, bool] = field(default_factory=dict)

    @property
    def flaky(self) -> bool:
        return self.reversals >= FLAKY_REVERSALS or self.rerun_flips > 0

    def compare(self, point: Point, before: float, after: float, line: object | None) -> None:
        """With no line, the two results are of one candidate."""
        self.comparisons += 1
        if math.isclose(before, after):
            return
        self.seq, self.arm, self.before, self.after = point.seq, point.arm, before, after
        self.flips += 1
        self.distance += abs(after - before)
        if line is None:
            self.rerun_flips += 1
        else:
            self.reversals += self.rose.get(line) == (after < before)
            self.rose[line] = after > before


def _scale(plan: Plan) -> str:
    """Values can be compared only while this stays the same."""
    return repr((plan.metrics[plan.primary.metric], plan.evaluator, plan.evidence.suite))


def _tallies(found: History, read: Iterable[_Results]) -> dict[str, _Tally]:
    tallies: dict[str, _Tally] = defaultdict(_Tally)
    newest: dict[object, Values] = defaultdict(dict)
    begun: dict[object, int] = defaultdict(int)
    for results in read:
        point, scale = results.point, _scale(found.plans[results.point.plan])
        line, candidate = (scale, point.arm, point.line), (scale, str(point.candidate))
        own, on_line = newest.setdefault(candidate, dict(results.at_first)), newest[line]
        # An older commit that is run again says nothing of what its line has become since.
        arrives, advances = point.first_run > begun[line], point.first_run >= begun[line]
        for case, value in results.values.items():
            if case in on_line and (arrives or (advances and case not in own)):
                tallies[case].compare(point, on_line[case], value, line)
            if case in own:
                tallies[case].compare(point, own[case], value, None)
        own.update(results.values)
        if advances:
            on_line.update(results.values)
            begun[line] = point.first_run
    return {case: tally for case, tally in tallies.items() if tally.flips}


def _of_moving_cases(read: list[_Results]) -> list[_Results]:
    """Most cases have one value throughout, and need no tally."""
    first: Values = {}
    moving = {case for one in read for case, value in one.values.items() if first.setdefault(case, value) != value}
    moving.update(*(one.at_first for one in read))
    return [
        _Results(one.point, {case: one.values[case] for case in moving & one.values.keys()}, one.at_first)
        for one in read
    ]


def _flips(reader: LedgerReader, found: History) -> Flips:
    read, skipped = _read(reader, found)
    read = _of_moving_cases(read)
    tallies = _tallies(found, read)
    # Each promoted commit follows the one before, even if each came by a line of its own.
    promoted = (_Results(replace(one.point, line=None), one.values, {}) for one in read if one.point.promotion)
    for case, tally in _tallies(found, promoted).items():
        tallies[case] = max(tallies.get(case, tally), tally, key=lambda one: (one.flaky, one.flips))
    ranked = sorted(tallies, key=lambda case: (-tallies[case].flips, -tallies[case].distance, -tallies[case].seq, case))
    flaky, changed = ([case for case in ranked if tallies[case].flaky == wanted] for wanted in (True, False))
    return Flips(
        read=len(read),
        skipped=skipped,
        flaky=tuple(_view(case, tallies[case]) for case in flaky[:LISTED]),
        flaky_count=len(flaky),
        changed=tuple(_view(case, tallies[case]) for case in changed[:LISTED]),
        changed_count=len(changed),
    )


def _view(case: str, tally: _Tally) -> ChangedCase:
    return ChangedCase(
        id=case,
        flaky=tally.flaky,
        flips=tally.flips,
        reversals=tally.reversals,
        rerun_flips=tally.rerun_flips,
        comparisons=tally.comparisons,
        seq=tally.seq,
        arm=tally.arm,
        before=tally.before,
        after=tally.after,
    )


def _read(reader: LedgerReader, found: History) -> tuple[list[_Results], dict[str, tuple[int, ...]]]:
    """Each point's value of each case, oldest first, and the verdicts that give none."""
    read: list[_Results] = []
    skipped: dict[str, set[int]] = defaultdict(set)
    for point in reversed(found.points):
        is_full = len(read) >= MIN_VERDICTS and sum(len(one.values) for one in read) >= MAX_RESULTS
        outcome = "too many results" if is_full else _results(reader, found, point)
        if isinstance(outcome, str):
            skipped[outcome].add(point.seq)
        else:
            read.append(outcome)
    return read[::-1], {cause: tuple(sorted(seqs)) for cause, seqs in skipped.items()}


def _results(reader: LedgerReader, found: History, point: Point) -> _Results | str:
    """Or else the reason that there are none."""
    if found.plans[point.plan].design != "paired":
        return "not paired"
    if point.outcome == "INVALID":
        return "invalid"
    if point.lapsed == "affected":
        return "affected"
    try:
        values = _values(reader, found, point.seq, point.arm)
        return _Results(point, values, _at_first(reader, found, point, values))
    except Lost:
        return "evidence lost"
    except NotFound:
        return "evidence erased"


def _at_first(reader: LedgerReader, found: History, point: Point, values: Values) -> Values:
    if len(point.runs) == 1 or point.batch:
        return {}
    try:
        judged = judged_evidence(reader, found.experiment, point.runs[0], point.arm)
    except Refused:
        # The first run was invalid on its own.
        return {}
    if judged.draw or _scale(judged.plan) != _scale(found.plans[point.plan]):
        return {}
    first = _values(reader, found, point.runs[0], point.arm)
    return {case: value for case, value in first.items() if not math.isclose(values.get(case, value), value)}


def _values(reader: LedgerReader, found: History, seq: int, arm: str) -> Values:
    page = verdict_cases(reader, found.experiment, seq, arm=arm, limit=2**53)
    return {row.id: row.challenger for row in page.rows if row.challenger is not None}
