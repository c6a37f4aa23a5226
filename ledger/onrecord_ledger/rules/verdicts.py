"""Recording a worker's verdict, once for each run, and what it does to the run's trials."""

from collections.abc import Iterator

from msgspec.structs import replace

from onrecord_ledger.log.chain import Record
from onrecord_ledger.log.hashing import id_of
from onrecord_ledger.projections.documents import (
    Breach,
    Budget,
    CaseOrder,
    ChallengerVerdict,
    ConfirmedResults,
    Experiment,
    FirstResults,
    LeftOrders,
    PlanVersion,
    Run,
    Sighting,
    StoredBlob,
    Trial,
)
from onrecord_ledger.projections.state import Effect, Queue, State
from onrecord_ledger.rules import budget as budgets
from onrecord_ledger.rules import predictions
from onrecord_ledger.rules.attempts import first_results_id
from onrecord_ledger.rules.baselines import sharing, with_watch
from onrecord_ledger.rules.breaches import breach_id, breaches_of, with_breach
from onrecord_ledger.rules.context import CommandContext, Unchanged, history_topic, run_of
from onrecord_ledger.rules.negatives import file_negatives
from onrecord_ledger.rules.sightings import confirmed_id, marks_of
from onrecord_ledger.rules.tasks import baseline_of, runs_ahead, tasks_for, trial_at, trial_before
from onrecord_ledger.rules.trials import advanced, is_vetoed, lapse, part_of, step_for, with_lapsed
from onrecord_ledger.rules.usage import count_use, usage_after
from onrecord_schemas.errors import Refused, StaleTask
from onrecord_schemas.plan import BASELINE
from onrecord_schemas.record.commands import Finding, RecordVerdict
from onrecord_schemas.record.events import UNTRIED, NotBinding, TrialStep, VerdictRecorded


def record(state: State, context: CommandContext, command: RecordVerdict) -> VerdictRecorded | Unchanged:
    run = run_of(state, command.experiment, command.run)
    if run.verdict_seq:
        return Unchanged(run.verdict_seq)
    version, result = require_fitting(state, run, command), command.result
    tasks = tasks_for(state, run)
    if runs_ahead(state, run) or command.task != id_of(tasks):
        raise StaleTask(f"the trial of run {run.seq} has changed since the worker read it")
    if command.trials.keys() != tasks.keys():
        raise Refused("a verdict must report on the trial of each of the run's challengers")
    steps = {arm: step_for(task, result.findings[arm], command.trials[arm]) for arm, task in tasks.items()}
    not_binding = not_binding_for(result.finding, steps[result.arm])
    pool = tasks[result.arm].pool if command.trials[result.arm].pooled else ()
    first = min((part.seq for part in pool if part.validity != "spoilt"), default=run.seq)
    use = usage_after(state, version.plan, run, command.overlaps)
    return VerdictRecorded(context.by, not_binding is None, first, use.id, use.candidates, use.runs, not_binding, steps)


def require_fitting(state: State, run: Run, command: RecordVerdict) -> PlanVersion:
    """The checks that need no other run. Returns the run's plan."""
    version, result = state.need(PlanVersion, run.plan_seq), command.result
    if result.method != version.method:
        raise Refused(f"the rule of run {run.seq} pins method {version.method}, and not method {result.method}")
    if set(result.findings) != set(run.challengers) or result.arm not in run.challengers:
        raise Refused("a verdict must judge each of the run's challengers")
    if state.need(StoredBlob, run.evidence).erased:
        raise Refused(f"the evidence of run {run.seq} was erased")
    if any(count is None and not state.need(StoredBlob, other).erased for other, count in command.overlaps.items()):
        raise Refused("an overlap is left open, though its evidence was never erased")
    return version


def not_binding_for(finding: Finding, step: TrialStep) -> NotBinding | None:
    return "invalid" if finding.outcome == "INVALID" else step.reason


def recorded(state: State, record: Record, command: RecordVerdict, event: VerdictRecorded) -> Iterator[Effect]:
    run = state.need(Run, command.run)
    version = state.need(PlanVersion, run.plan_seq)
    before = {arm: trial_before(state, run, arm) for arm in run.challengers}
    baselines = {arm: stored for arm in run.challengers if (stored := baseline_of(state, run, arm))}
    read = {arm: one.results + one.shared * command.trials[arm].read_shared for arm, one in baselines.items()}
    run = replace(run, judged_against=read)
    verdicts, cause = {}, lapse(state.need(Experiment, run.experiment), (run.seq,))
    for arm, trial in before.items():
        finding, report, step = command.result.findings[arm], command.trials[arm], event.steps[arm]
        pool = [part.seq for part in trial.pool if part.validity != "spoilt" and report.pooled]
        # In the midst of a try, what its earlier runs added is in the task, so the report no longer tells of it.
        had_extended = report.pooled and arm in baselines and len(baselines[arm].results) > 1
        verdicts[arm] = ChallengerVerdict(
            record.hash,
            record.seq,
            run.experiment,
            run.seq,
            run.plan_seq,
            version.rule_seq,
            (*pool, run.seq),
            finding,
            not_binding_for(finding, step),
            report.aborted,
            None if finding.outcome == "INVALID" else report.harmed,
            promotion_seq=baselines[arm].promotion if arm in baselines else None,
            baseline_runs=baselines[arm].promoted_runs if arm in baselines else (),
            extends_baseline=report.extends_baseline or had_extended,
            anchor_lost=arm in baselines and baselines[arm].anchor_lost,
            shared=baselines[arm].shared if arm in baselines else (),
            read_shared=report.read_shared,
        )
        after = advanced(trial, run, verdicts[arm], step, report, len(version.plan.looks))
        after = with_watch(trial, after, verdicts[arm])
        if step.effect == "ignored" and trial.state == "undecided":
            # A run that was overtaken, and then adds nothing, leaves a pass as it found it.
            after = replace(after, state=trial_at(state, run, arm).state)
        is_lapsed = cause == "expired" or (cause and finding.outcome != "INVALID")
        yield with_lapsed(after, [part_of(verdicts[arm])]) if is_lapsed else after
        yield from _remember_results(state, run, arm, trial, verdicts[arm], step)
        if trial.order and step.effect in ("judged", "refuted") and (finding.passes or not report.more_batches):
            yield from _used_up(state, trial.order)
    if promotion := sharing(state, version.plan, verdicts.values()):
        seqs = {part.seq for part in promotion.shared[-1]}
        yield from (promotion, *(replace(state.need(Run, seq), is_baseline=True) for seq in sorted(seqs - {run.seq})))
        run = replace(run, is_baseline=run.seq in seqs)
    # A packet that fails for the cases that an invalid run held names some of them.
    unsettled = (arm for arm in before if command.trials[arm].pooled and not command.result.findings[arm].passes)
    owes_to = {part.seq for arm in unsettled for part in before[arm].pool if part.validity == "spoilt"}
    yield from record_verdicts(state, replace(run, owes_to=tuple(sorted(owes_to))), command, event, verdicts)
    if run.attempt:
        budget = _budget_after(state, version, run, command, event, before)
        yield from _with_draws_settled(state, budget, run, event, before) if run.draws else (budget,)
    if _is_whole_first_run(version, run, command, event, before):
        yield FirstResults(first_results_id(state, version, run.arms, run.evidence), run.seq)


def record_verdicts(
    state: State, run: Run, command: RecordVerdict, event: VerdictRecorded, verdicts: dict[str, ChallengerVerdict]
) -> Iterator[Effect]:
    """What a verdict changes besides its trials."""
    result, plan = command.result, state.need(PlanVersion, run.plan_seq).plan
    verdict = verdicts[result.arm]
    experiment = replace(state.need(Experiment, run.experiment), last_outcome=result.finding.outcome)
    yield verdict
    pooled_with = {arm: earlier for arm in command.trials if (earlier := verdicts[arm].rests_on[:-1])}
    yield replace(run, verdict_seq=verdict.seq, selected_arm=result.arm, pooled_with=pooled_with, failure=None)
    yield (experiment := replace(experiment, arm=result.arm) if experiment.last_run_seq == run.seq else experiment)
    # The packet names cases of every run that it rests on, so erasing any of them erases it.
    pooled = set(run.owes_to).union(*pooled_with.values(), run.baseline_runs)
    state.load(Run, pooled)
    for evidence in {run.evidence, *(state.need(Run, seq).evidence for seq in pooled)}:
        stored = state.need(StoredBlob, evidence)
        yield replace(stored, packets=tuple(sorted({*stored.packets, command.packet})))
    for arm, finding in result.findings.items():
        if finding.zero_tolerance_breaches:
            id = breach_id(state, plan, run.arms[arm])
            known = state.get(Breach, id) or Breach(id, verdict.seq)
            yield with_breach(known, verdict.seq, finding.zero_tolerance_breaches, run.experiment)
    yield from count_use(state, plan, run, event)
    yield Queue(run.seq, waiting=False)
    yield history_topic(run.experiment)
    yield from file_negatives(state, verdict.seq, plan, run, command)
    yield from predictions.after_verdict(state, experiment, verdict.seq, run, command, event)


def _used_up(state: State, order: CaseOrder) -> Iterator[Effect]:
    """An order that was run to its end is not left, and its try has paid for those before it."""
    if (left := state.get(LeftOrders, order.manifest)) and order.seq in left.seqs:
        yield replace(left, seqs=tuple(seq for seq in left.seqs if seq > order.seq))


def _remember_results(
    state: State, run: Run, arm: str, before: Trial, verdict: ChallengerVerdict, step: TrialStep
) -> Iterator[Effect]:
    if step.effect == "judged" and verdict.finding.outcome == "CONFIRMED":
        yield from (ConfirmedResults(confirmed_id(run, mark)) for key in (BASELINE, arm) for mark in marks_of(run, key))
    could_be_sent_again = verdict.not_binding in ("invalid", "late", "pool-full", "batches-ended")
    if not could_be_sent_again and (before.verdict or step.reason in ("rule-eased", "look-spent")):
        sightings = (state.need(Sighting, mark) for mark in marks_of(run, arm))
        yield from (replace(sighting, denied=True) for sighting in sightings if sighting.first_run_seq == run.seq)


def _with_draws_settled(
    state: State, budget: Budget, run: Run, event: VerdictRecorded, before: dict[str, Trial]
) -> Iterator[Budget]:
    """A draw is open in the line of its scores, which its labels need not name."""
    judged = [arm for arm in run.draws if event.steps[arm].effect in ("judged", "refuted")]
    lines = (state.need(Run, part.seq).line for arm in judged for part in before[arm].pool)
    others = (budgets.budget_of(state, run.experiment, line) for line in lines)
    for one in ({other.id: other for other in others if other.open_draws} | {budget.id: budget}).values():
        yield budgets.without_draws(one, (run.draws[arm] for arm in judged))


def _budget_after(
    state: State,
    version: PlanVersion,
    run: Run,
    command: RecordVerdict,
    event: VerdictRecorded,
    before: dict[str, Trial],
) -> Budget:
    budget, findings, reports = budgets.without_pending(state, run), command.result.findings, command.trials
    tried = [
        arm
        for arm, step in event.steps.items()
        if before[arm].state == "undecided"
        and step.effect in ("judged", "refuted", "kept")
        and findings[arm].outcome != "INVALID"
        and step.reason not in UNTRIED
        and reports[arm].adds
    ]

    def is_adopted(arm: str) -> bool:
        held_back = is_vetoed(before[arm]) or breaches_of(state, version.plan, run.arms[arm])
        return event.steps[arm].effect == "judged" and findings[arm].passes and not held_back

    if run.attempt is None or run.same_results_as or not tried:
        return budget
    if any(map(is_adopted, tried)):
        return budgets.adopted(state, run)
    ending = [arm for arm in tried if arm in run.seeds and event.steps[arm].effect != "kept"]
    if ending and not any(reports[arm].more_batches for arm in ending) and (order := before[ending[0]].order):
        costs = [budgets.cost_of(findings[arm], reports[arm], goes_on=False) for arm in ending]
        return budgets.refunded(budget, order, costs)
    if run.attempt.free:
        return budget
    looks = len(version.plan.looks)
    costs = [budgets.cost_of(findings[arm], reports[arm], goes_on=reports[arm].has_later_look(looks)) for arm in tried]
    return budgets.failed(budget, run.seq, run.attempt, costs, top_up=any(before[arm].tries for arm in tried))


def _is_whole_first_run(
    version: PlanVersion, run: Run, command: RecordVerdict, event: VerdictRecorded, before: dict[str, Trial]
) -> bool:
    """Whether another candidate with the same results may take this run's outcome. An open try has none yet."""
    return bool(run.attempt and not run.same_results_as and not run.seeds) and any(
        trial.newest is None
        and event.steps[arm].effect in ("judged", "refuted")
        and (
            command.result.findings[arm].outcome != "INCONCLUSIVE"
            or not command.trials[arm].has_later_look(len(version.plan.looks))
        )
        for arm, trial in before.items()
    )
