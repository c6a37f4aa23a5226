"""The registers of offline against online, of ladders and of predictions."""

from itertools import islice

from msgspec.structs import asdict, replace

from onrecord_ledger.log.chain import Record
from onrecord_ledger.projections.documents import (
    ChallengerVerdict,
    Experiment,
    Ladder,
    PlanVersion,
    PredictionCount,
    Run,
    ScoredPrediction,
)
from onrecord_ledger.projections.state import Index
from onrecord_ledger.queries.entries import newest_first, records_at, stamp
from onrecord_ledger.queries.findings import Findings, verdict_in
from onrecord_ledger.rules.context import experiment_of
from onrecord_ledger.rules.ladder import FINE_TUNING, LADDERS, next_rungs
from onrecord_ledger.rules.links import LINKS
from onrecord_ledger.rules.predictions import PREDICTIONS, miss
from onrecord_ledger.rules.trials import trial_of
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas import views
from onrecord_schemas.messages import Page
from onrecord_schemas.record.commands import ExplainDisagreement, Link, LogRung
from onrecord_schemas.record.events import Candidate, VerdictRecorded
from onrecord_schemas.words import sentence

# The interval score's penalty, 2 / alpha, for a prediction meant to hold four times in five.
MISS_PENALTY = 10


def _page(reader: LedgerReader, index: Index, limit: int | None, before: int | None) -> Page[Record]:
    records = list(islice(newest_first(reader, index.topic, before), limit and limit + 1))
    return Page(records[:limit], records[limit - 1].seq if limit and len(records) > limit else None)


def links(reader: LedgerReader, limit: int | None = None, before: int | None = None) -> Page[views.LinkView]:
    """Newest first."""
    findings, page = Findings(reader), _page(reader, LINKS, limit, before)
    return Page([_link(findings, record) for record in page.items], page.before)


def _link(findings: Findings, record: Record) -> views.LinkView:
    command = record.entry.request.command
    assert isinstance(command, Link)
    link = next(one for one in findings.state.need(Experiment, command.offline).links if one.seq == record.seq)
    offline = _side(findings, link.offline, link.offline_candidate)
    online = _side(findings, link.online, link.online_candidate)
    disagree, reason = _agreement(offline, online)
    return views.LinkView(
        **stamp(record),
        change=link.change,
        offline=offline,
        online=online,
        disagree=disagree,
        reason=sentence(reason),
        explanations=tuple(map(_explanation, records_at(findings.reader, link.explanation_seqs))),
    )


def _explanation(record: Record) -> views.Explanation:
    why = record.entry.request.command
    assert isinstance(why, ExplainDisagreement)
    return views.Explanation(**stamp(record), cause=why.cause, reweighted_gap=why.reweighted_gap, actions=why.actions)


def _side(findings: Findings, id: str, candidate: Candidate) -> views.Side:
    experiment, version = experiment_of(findings.state, id)
    trial = trial_of(findings.state, experiment, version, candidate)
    if not (trial.verdict and trial.verdict.binding):
        question = findings.question(experiment.plan_seq)
        return views.Side(experiment=id, candidate=candidate, finding=None, question=question)
    side = findings.side(trial.verdict, candidate)
    is_lifted = trial.verdict.finding.fails and trial.state != "refuted"
    return replace(side, void="the owner asked for more evidence") if is_lifted and not side.void else side


def _agreement(offline: views.Side, online: views.Side) -> tuple[bool | None, str]:
    """Whether they disagree, and why. A verdict that settles nothing agrees with no other."""
    found = {"CONFIRMED": "confirmed the change", "REFUTED": "refuted the change"}
    outcomes, clauses = [], []
    for name, side in (("offline", offline), ("online", online)):
        if side.finding is None:
            clauses.append(f"the {name} test has no verdict that counts")
        elif side.void:
            clauses.append(f"the {name} verdict is void, since {side.void}")
        else:
            outcomes.append(side.finding.outcome)
            clauses.append(f"the {name} test {found.get(side.finding.outcome, 'settled nothing')}")
    reason = "; ".join(clauses)
    if len(outcomes) == 2 and outcomes.count("CONFIRMED") == 1:
        return True, reason
    return False if outcomes in (["CONFIRMED"] * 2, ["REFUTED"] * 2) else None, reason


def ladder(
    reader: LedgerReader, gap: str | None = None, limit: int | None = None, before: int | None = None
) -> Page[views.RungView]:
    """The findings, oldest first, on one gap or on the newest `limit` gaps."""
    findings = Findings(reader)
    state = findings.state
    page = _page(reader, LADDERS, limit, before) if gap is None else Page[Record]([], None)
    gaps = [_rung_in(record).gap for record in page.items] if gap is None else [gap]
    state.load(Ladder, gaps)
    seqs = sorted(seq for name in gaps if (found := state.get(Ladder, name)) for seq in found.finding_seqs)
    return Page([_rung(findings, record) for record in records_at(reader, seqs)], page.before)


def _rung_in(record: Record) -> LogRung:
    command = record.entry.request.command
    assert isinstance(command, LogRung)
    return command


def _rung(findings: Findings, record: Record) -> views.RungView:
    state, command = findings.state, _rung_in(record)
    gap = state.need(Ladder, command.gap)
    cited = []
    for verdict in (state.need(ChallengerVerdict, hash) for hash in command.verdicts):
        run = state.need(Run, verdict.run_seq)
        cited.append(findings.side(verdict, run.arms[run.selected_arm]))
    return views.RungView(
        **stamp(record),
        **asdict(command),
        name=views.RUNGS[command.rung],
        cited=tuple(cited),
        next_rungs=next_rungs(gap),
        next_step=_next_step(gap),
    )


def _next_step(gap: Ladder) -> str:
    """A rung that was entered is finished before another is begun; otherwise the cheapest comes first."""
    if not (rungs := next_rungs(gap)):
        return "Every rung is exhausted or does not apply."
    rung = next((one for one in rungs if one in gap.entered), rungs[0])
    if rung == 0:
        need = "log its exit, once the measurement is known to be sound"
    elif rung in gap.entered:
        need = "it was entered, so try it and log its exit"
        need += ", citing a CONFIRMED or REFUTED verdict" * (rung >= FINE_TUNING)
    else:
        need = f"log its entry{' with --data and --economics' * (rung == FINE_TUNING)}, or that it is inapplicable"
    others = ", ".join(str(one) for one in rungs if one != rung)
    return f"Next is rung {rung} ({views.RUNGS[rung]}): {need}.{others and f' Also open, in any order: {others}.'}"


def predictions(reader: LedgerReader, limit: int = 50, before: int | None = None) -> Page[views.Prediction]:
    """Those that count, newest first."""
    findings, page = Findings(reader), _page(reader, PREDICTIONS, limit, before)
    state = findings.state
    state.load(ScoredPrediction, [record.seq for record in page.items])
    state.load(PlanVersion, [state.need(ScoredPrediction, record.seq).plan_seq for record in page.items])
    state.load(Run, [verdict_in(record).run for record in page.items])
    return Page([_prediction(findings, record) for record in page.items], page.before)


def _prediction(findings: Findings, record: Record) -> views.Prediction:
    state, command, event = findings.state, verdict_in(record), record.entry.event
    run, count = state.need(Run, command.run), state.need(PredictionCount, "")
    plan_seq, arm = state.need(ScoredPrediction, record.seq).plan_seq, run.challengers[0]
    plan, estimate = state.need(PlanVersion, plan_seq).plan, command.result.findings[arm].estimate
    assert plan.prediction and estimate is not None and isinstance(event, VerdictRecorded)
    (low, high), missed_by = plan.prediction, miss(plan.prediction, estimate)
    return views.Prediction(
        experiment=plan.id,
        seq=record.seq,
        predicted=plan.prediction,
        estimate=estimate,
        hit=missed_by == 0,
        score=high - low + MISS_PENALTY * missed_by,
        binding=event.binding,
        candidate=run.arms[arm],
        question=findings.question(plan_seq, command),
        predicted_at=plan_seq,
        tally=views.PredictionTally(scored=count.scored, hits=count.hits),
    )
