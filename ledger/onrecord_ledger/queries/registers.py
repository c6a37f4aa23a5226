"""The registers: members, offline against online, ladders, predictions and negative results."""

from collections.abc import Iterator
from itertools import groupby, islice

import msgspec

from onrecord_ledger.log.chain import Record
from onrecord_ledger.projections.documents import PlanVersion, Run
from onrecord_ledger.projections.state import State
from onrecord_ledger.queries.entries import newest_first, oldest_first, stamp
from onrecord_ledger.rules.ladder import LADDERS
from onrecord_ledger.rules.links import LINKS
from onrecord_ledger.rules.trials import stored_trial
from onrecord_ledger.rules.verdicts import NEGATIVE_RESULTS, PREDICTIONS
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas import views
from onrecord_schemas.plan import BASELINE, Plan
from onrecord_schemas.record.commands import ExplainDisagreement, Link, LogRung, RecordVerdict
from onrecord_schemas.record.events import Candidate, ExperimentsLinked, VerdictRecorded

# The interval score's penalty, 2 / alpha, for a prediction meant to hold four times in five.
MISS_PENALTY = 10


def links(reader: LedgerReader) -> list[views.LinkView]:
    found: list[views.LinkView] = []
    explained: dict[tuple[str, str], list[views.Explanation]] = {}
    for record in newest_first(reader, LINKS.topic):
        match record.entry.request.command, record.entry.event:
            case ExplainDisagreement(offline, online, cause, actions, gap), _:
                explanation = views.Explanation(**stamp(record), cause=cause, reweighted_gap=gap, actions=actions)
                explained.setdefault((offline, online), []).insert(0, explanation)
            case Link(offline, online, change), ExperimentsLinked() as event:
                sides = _side(reader, offline, event.offline), _side(reader, online, event.online)
                confirmed = [side.finding.outcome == "CONFIRMED" for side in sides if side.finding]
                found.append(
                    views.LinkView(
                        **stamp(record),
                        change=change,
                        offline=sides[0],
                        online=sides[1],
                        disagree=confirmed[0] != confirmed[1] if len(confirmed) == 2 else None,
                        explanations=tuple(explained.pop((offline, online), ())),
                    )
                )
    return found


def _side(reader: LedgerReader, id: str, candidate: Candidate) -> views.Side:
    verdict = stored_trial(State(reader.documents), id, candidate).verdict
    return views.Side(
        experiment=id, candidate=candidate, finding=verdict.finding if verdict and verdict.binding else None
    )


def ladder(reader: LedgerReader, gap: str | None = None) -> list[views.RungView]:
    commands = ((record, record.entry.request.command) for record in oldest_first(reader, LADDERS.topic))
    return [
        views.RungView(**stamp(record), **msgspec.structs.asdict(command), name=views.RUNGS[command.rung])
        for record, command in commands
        if isinstance(command, LogRung) and gap in (None, command.gap)
    ]


def _verdicts(
    reader: LedgerReader, topic: str, before: int | None
) -> Iterator[tuple[Record, RecordVerdict, bool, Run, Plan]]:
    records = newest_first(reader, topic, before)
    while page := list(islice(records, 50)):
        state = State(reader.documents)
        state.load(Run, [getattr(record.entry.request.command, "run", 0) for record in page])
        for record in page:
            command, event = record.entry.request.command, record.entry.event
            assert isinstance(command, RecordVerdict) and isinstance(event, VerdictRecorded)
            run = state.need(Run, command.run)
            yield record, command, event.binding, run, state.need(PlanVersion, run.plan_seq).plan


def predictions(reader: LedgerReader, limit: int = 50, before: int | None = None) -> list[views.Prediction]:
    scored = []
    for record, command, binding, _, plan in islice(_verdicts(reader, PREDICTIONS.topic, before), limit):
        assert plan.prediction and command.result.finding.estimate is not None
        (low, high), estimate = plan.prediction, command.result.finding.estimate
        miss = max(low - estimate, estimate - high, 0)
        scored.append(
            views.Prediction(
                experiment=plan.id,
                seq=record.seq,
                predicted=plan.prediction,
                estimate=estimate,
                hit=miss == 0,
                score=high - low + MISS_PENALTY * miss,
                binding=binding,
            )
        )
    return scored


def negative_results(
    reader: LedgerReader, *, system: str = "", segment: str = "", limit: int = 50, before: int | None = None
) -> list[views.NegativeResult]:
    """Verdicts that did not confirm, or that harmed a segment. `system` matches either arm's name or identity."""
    results = (
        views.NegativeResult(
            experiment=plan.id,
            seq=record.seq,
            time=record.entry.time,
            decision=plan.decision,
            baseline=run.arms[BASELINE],
            candidate=run.arms[arm],
            finding=finding,
            binding=binding,
            segments=command.harmed_by(arm),
        )
        for record, command, binding, run, plan in _verdicts(reader, NEGATIVE_RESULTS.topic, before)
        for arm, finding in command.result.findings.items()
        if command.is_negative(arm)
    )

    def matches(result: views.NegativeResult) -> bool:
        in_segment = not segment or any(segment.casefold() in name.casefold() for name in result.segments)
        return in_segment and system.casefold() in f"{result.candidate}\n{result.baseline}".casefold()

    # A page ends between verdicts, so that `before` skips no challenger.
    by_verdict = groupby(filter(matches, results), key=lambda result: result.seq)
    return [result for _, group in islice(by_verdict, limit) for result in group]
