"""Verdicts under rules 1."""

from collections.abc import Iterator

from msgspec.structs import replace

from onrecord_ledger.log.chain import Record
from onrecord_ledger.projections.documents import ChallengerVerdict, PlanVersion, Run
from onrecord_ledger.projections.state import Effect, State
from onrecord_ledger.rules.breaches import with_breach
from onrecord_ledger.rules.budget import without_pending
from onrecord_ledger.rules.context import CommandContext, Unchanged, run_of
from onrecord_ledger.rules.tasks import trial_before
from onrecord_ledger.rules.usage import usage_after
from onrecord_ledger.rules.v1 import carry_over
from onrecord_ledger.rules.v1.binding import bind, remember
from onrecord_ledger.rules.v1.documents import ExactBreach, candidate_id
from onrecord_ledger.rules.v1.runs import statuses_of
from onrecord_ledger.rules.verdicts import record_verdicts, require_fitting
from onrecord_schemas.errors import Refused
from onrecord_schemas.record.commands import RecordVerdict
from onrecord_schemas.record.events import VerdictRecorded


def record(state: State, context: CommandContext, command: RecordVerdict) -> VerdictRecorded | Unchanged:
    run = run_of(state, command.experiment, command.run)
    if run.verdict_seq:
        return Unchanged(run.verdict_seq)
    version = require_fitting(state, run, command)
    if command.task or command.trials:
        raise Refused("rules 1 know no trials")
    not_binding, first_run_seq = bind(state, run, command.result, command.overlaps)
    use = usage_after(state, version.plan, run, command.overlaps)
    return VerdictRecorded(
        context.by, not_binding is None, first_run_seq, use.id, use.candidates, use.runs, not_binding
    )


def recorded(state: State, record: Record, command: RecordVerdict, event: VerdictRecorded) -> Iterator[Effect]:
    run, result = state.need(Run, command.run), command.result
    version, first = state.need(PlanVersion, run.plan_seq), state.get(Run, event.first_run_seq)
    verdicts = {
        arm: ChallengerVerdict(
            record.hash,
            record.seq,
            run.experiment,
            run.seq,
            run.plan_seq,
            version.rule_seq,
            tuple(dict.fromkeys([event.first_run_seq, run.seq])),
            finding,
            event.not_binding,
            carry_over.was_aborted(version.plan, finding, result.look),
            result.harmed if arm == result.arm and finding.outcome != "INVALID" else None,
            first.experiment if first and first.experiment != run.experiment else None,
        )
        for arm, finding in result.findings.items()
    }
    for arm, status in statuses_of(state, run, waiting=False).items():
        verdict, decisive = verdicts[arm], status.decisive
        # Sending an old win again, under a reworded plan, must not displace a later loss.
        is_latest = event.binding and (decisive is None or event.first_run_seq >= decisive.rests_on[0])
        yield replace(status, newest=verdict, decisive=verdict if is_latest else decisive, proposed=None)
        yield carry_over.after_verdict(state, trial_before(state, run, arm), run, arm, verdict, result.look)
        if breached := verdict.finding.zero_tolerance_breaches:
            id = candidate_id(run.arms[arm])
            known = state.get(ExactBreach, id) or ExactBreach(id, record.seq)
            yield with_breach(known, record.seq, breached, run.experiment)
    yield without_pending(state, run)
    yield from remember(state, run, result, event)
    yield from record_verdicts(state, run, command, event, verdicts)
