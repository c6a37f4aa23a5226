"""A trial: the evidence on one candidate in one experiment (docs/record.md).

`step_for` decides what a run does to its trial, `advanced` does it, and `up_to_date` applies what has happened to the
experiment since.
"""

from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec.structs import replace

from onrecord_ledger.projections.documents import (
    CaseOrder,
    ChallengerVerdict,
    Experiment,
    PlanVersion,
    Run,
    Trial,
    TrialRun,
)
from onrecord_ledger.projections.state import State
from onrecord_ledger.rules.amendments import effect_on_rule, makes_rows_alike, undoes
from onrecord_ledger.rules.candidates import candidate_key
from onrecord_schemas.plan import Plan
from onrecord_schemas.record.commands import Finding, TrialReport
from onrecord_schemas.record.events import NEVER_BINDING, UNTRIED, Candidate, TrialStep
from onrecord_schemas.record.tasks import TrialState, TrialTask, Validity
from onrecord_schemas.views import OPENING, UNDECIDING

# This many runs can be judged together, which keeps the cost of a further one bounded.
MAX_POOL = 50
MAX_REFUTATIONS = 8

Lapse = Literal["expired", "affected"]


def step_for(trial: TrialTask, finding: Finding, report: TrialReport) -> TrialStep:
    """What a run does to one challenger's trial. The first case that applies decides."""
    reason = trial.barred or report.clash
    bad_news = finding.fails or report.aborted
    if finding.outcome == "INVALID":
        if trial.state != "undecided" or reason:
            return TrialStep("ignored", "refuted" if trial.state == "refuted" else reason)
        return TrialStep("kept" if report.incomplete else "spoilt")
    if trial.judged and report.pooled and not report.adds:
        return TrialStep("ignored", "nothing-new")
    # Bad news counts from any run, but not a second time once it has been set aside.
    if bad_news and reason != "sent-again":
        return TrialStep("refuted", reason if reason in NEVER_BINDING else None)
    if trial.state == "refuted":
        return TrialStep("ignored", reason if reason in NEVER_BINDING else "refuted")
    if trial.state == "confirmed":
        return TrialStep("watched")
    if reason:
        return TrialStep("ignored", reason)
    if report.unlabelled:
        return TrialStep("kept", "needs-labels")
    if report.opening:
        return TrialStep("kept", "awaits-order")
    if trial.open_look and report.adds and report.look <= trial.open_look:
        return TrialStep("kept", "between-looks")
    return TrialStep("judged")


def advanced(
    trial: Trial, run: Run, verdict: ChallengerVerdict, step: TrialStep, report: TrialReport, looks: int
) -> Trial:
    """The trial after a run's verdict. `looks` is the number that the plan has."""
    invalid = verdict.finding.outcome == "INVALID"
    trial = replace(trial, newest=verdict, proposed=None, pending=tuple(seq for seq in trial.pending if seq != run.seq))
    if trial.draw and report.pooled and not invalid:
        trial = replace(trial, whole_run_seq=run.seq)
    is_full = len(trial.pool) >= MAX_POOL
    if step.effect == "spoilt":
        return trial if is_full else replace(trial, pool=(*trial.pool, part_of(verdict, "spoilt")))
    if report.pooled and report.adds and step.effect != "ignored":
        # Only a run that holds all that the pool held is pooled with a full one.
        trial = _without_override(replace(trial, pool=()) if is_full else trial)
        trial = (
            replace(trial, pool=(*trial.pool, part_of(verdict, "incomplete")))
            if invalid or step.reason in UNTRIED
            else _tried(trial, run, verdict)
        )
    if step.effect == "refuted":
        return refuted(_without_override(trial), verdict)
    if step.effect == "judged":
        state: TrialState = "confirmed" if verdict.finding.passes else "undecided"
        if trial.order and not trial.order.stopped:
            trial = replace(trial, order=replace(trial.order, look=report.look, stopped=not report.more_batches))
        has_next_look = verdict.finding.outcome == "INCONCLUSIVE" and report.has_later_look(looks)
        if report.taken:
            earlier = (replace(look, spreads=()) for look in trial.looks_taken[: report.look - 1])
            trial = replace(trial, looks_taken=(*earlier, report.taken))
        return replace(trial, state=state, verdict=verdict, open_look=report.look if has_next_look else None)
    return trial


def part_of(verdict: ChallengerVerdict, validity: Validity = "valid") -> TrialRun:
    return TrialRun(verdict.run_seq, verdict.plan_seq, verdict.seq, validity)


def refuted(trial: Trial, verdict: ChallengerVerdict) -> Trial:
    """The trial keeps its first refutations and its newest, since each must be lifted by itself."""
    refutations = (*trial.refutations[: MAX_REFUTATIONS - 1], verdict)
    first = trial.verdict if trial.state == "refuted" else verdict
    order = trial.order and replace(trial.order, stopped=True)
    return replace(trial, state="refuted", verdict=first, refutations=refutations, open_look=None, order=order)


def open_order(plan: Plan, trial: Trial) -> CaseOrder | None:
    """The order whose try goes on. Whoever knows its seed could add cases that come first, so a new list ends it."""
    order = trial.order
    goes_on = order and not order.stopped and order.manifest == plan.evidence.manifest_hash
    return order if goes_on and trial.state == "undecided" else None


def reopened(trial: Trial) -> Trial:
    """The owner asks for more evidence. A pool that lacks the bad news would hide it, and so ends."""
    pooled = {part.seq for part in trial.pool}
    hides_bad_news = any(verdict.run_seq not in pooled for verdict in trial.refutations)
    return replace(ended(trial) if hides_bad_news else trial, state="undecided", refutations=())


def _tried(trial: Trial, run: Run, verdict: ChallengerVerdict) -> Trial:
    """A valid run has paid the debts that spoilt ones left."""
    pool = (*(part for part in trial.pool if part.validity != "spoilt"), part_of(verdict))
    if run.attempt is None or (run.attempt.free and trial.last_try):
        return replace(trial, pool=pool)
    return replace(trial, pool=pool, tries=trial.tries + 1, last_try=run.attempt, last_try_seq=run.seq)


def _without_override(trial: Trial) -> Trial:
    """New results take the place of an override, but no run can shed the owner's veto."""
    return trial if is_vetoed(trial) else replace(trial, override=None)


def unsettled_verdict(trial: Trial) -> ChallengerVerdict | None:
    """The verdict that an undecided trial stands at. A pass that a late run put in doubt must be judged again."""
    is_in_doubt = trial.verdict and trial.verdict.finding.passes and not trial.override
    return None if is_in_doubt else trial.verdict


def is_vetoed(trial: Trial) -> bool:
    return trial.override is not None and trial.override.disposition not in (*OPENING, *UNDECIDING)


def trial_id(state: State, experiment: str, candidate: Candidate) -> str:
    return f"{experiment}:{candidate_key(state, candidate)}"


def stored_trial(state: State, experiment: str, candidate: Candidate) -> Trial:
    id = trial_id(state, experiment, candidate)
    return state.get(Trial, id) or Trial(id)


def trial_of(state: State, experiment: Experiment, version: PlanVersion, candidate: Candidate) -> Trial:
    return up_to_date(state, experiment, version, stored_trial(state, experiment.id, candidate))


def up_to_date(state: State, experiment: Experiment, version: PlanVersion, trial: Trial) -> Trial:
    """Expiry and amendment touch every trial of an experiment at once, so each applies them when it is next read."""
    if not (trial.verdict or trial.pool or trial.shelved or trial.refutations or trial.override):
        # Most runs of a standing plan are their trial's first.
        return trial
    trial = _amended(state, version, _superseded(state, experiment, trial))
    if standing := next((one for one in trial.refutations if not _is_undone(state, version, one)), None):
        return replace(trial, state="refuted", verdict=standing, open_look=None)
    return replace(trial, state="undecided") if trial.state == "refuted" else trial


def lapse(experiment: Experiment, runs: tuple[int, ...], *, by_owner: bool = False) -> Lapse | None:
    """Why results from these runs no longer count, if they do not."""
    expired_at = experiment.expired_by_owner_at_seq if by_owner else experiment.expired_at_seq
    if expired_at and any(seq < expired_at for seq in runs):
        return "expired"
    marks = [experiment.affected[seq] for seq in runs if seq in experiment.affected]
    return "affected" if marks and (any(marks) or not by_owner) else None


def verdict_lapse(state: State, verdict: ChallengerVerdict, *, by_owner: bool = False) -> Lapse | None:
    origin = state.get(Experiment, verdict.origin) if verdict.origin else None
    if origin and verdict.rests_on[0] in origin.affected:
        return "affected"
    return lapse(state.need(Experiment, verdict.experiment), verdict.runs_read, by_owner=by_owner)


def ended(trial: Trial) -> Trial:
    """The trial without its pool. An order by which nothing was judged has yet to have its try, and stays."""
    order = trial.order if trial.order and not trial.order.look else None
    return with_lapsed(replace(trial, pool=(), open_look=None, order=order), trial.pool)


def with_lapsed(trial: Trial, runs: Iterable[TrialRun]) -> Trial:
    """The results of these runs cannot be sent again."""
    sent = (part.seq for part in runs if part.validity != "spoilt")
    return replace(trial, lapsed=(*trial.lapsed, *sent)[-MAX_POOL:])


def shelving(trial: Trial, runs: Sequence[TrialRun]) -> Trial:
    """These runs of the pool take no part in it for now."""
    pool, shelved = tuple(part for part in trial.pool if part not in runs), (*trial.shelved, *runs)
    trial = replace(trial, pool=pool, shelved=shelved[-MAX_POOL:])
    is_at_look = trial.verdict and any(part.seq == trial.verdict.run_seq for part in runs)
    is_at_batch = is_at_look and trial.order and trial.order.look
    trial = replace(trial, order=None) if is_at_batch else trial
    return replace(trial, open_look=None) if is_at_look else trial


def _superseded(state: State, experiment: Experiment, trial: Trial) -> Trial:
    # A spoilt run gave no rows, so marking it only cancels its debt.
    pool = tuple(part for part in trial.pool if part.validity != "spoilt" or not lapse(experiment, (part.seq,)))
    refutations = tuple(one for one in trial.refutations if not verdict_lapse(state, one, by_owner=True))
    trial = replace(trial, pool=pool, refutations=refutations)
    if lapse(experiment, tuple(part.seq for part in trial.shelved)):
        trial = with_lapsed(replace(trial, shelved=()), _barred_runs(experiment, trial.shelved))
    if lapse(experiment, tuple(part.seq for part in pool)):
        trial = ended(replace(trial, pool=_barred_runs(experiment, pool)))
    if (verdict := trial.verdict) and verdict.finding.passes and verdict_lapse(state, verdict):
        # Its adoption has paid for the tries that led to it.
        is_paid = trial.last_try_seq is not None and trial.last_try_seq <= verdict.run_seq
        trial = replace(trial, state="undecided", tries=0 if is_paid else trial.tries)
    if trial.override and verdict_lapse(state, trial.override.verdict, by_owner=is_vetoed(trial)):
        trial = replace(trial, override=None)
    return trial


def _barred_runs(experiment: Experiment, runs: tuple[TrialRun, ...]) -> tuple[TrialRun, ...]:
    """All of these lapsed runs, unless none was ever judged and the owner says that they were sent by mistake."""
    seqs = tuple(part.seq for part in runs)
    is_mistake = lapse(experiment, seqs) == lapse(experiment, seqs, by_owner=True) == "affected"
    return () if is_mistake and all(part.validity != "valid" for part in runs) else runs


def _amended(state: State, version: PlanVersion, trial: Trial) -> Trial:
    override, verdict = trial.override, trial.verdict
    if override and override.disposition in OPENING and override.verdict.rule_seq != version.rule_seq:
        trial = replace(trial, override=None)
    # A try that a draw opened has no first run, and no horizon.
    if trial.open_look and (first := state.get(Run, trial.last_try_seq or 0)):
        began = state.need(PlanVersion, first.plan_seq)
        # A horizon that moves in the light of the looks so far would spend the same error twice.
        trial = trial if began.plan.horizon == version.plan.horizon else replace(trial, open_look=None)
    if verdict and verdict.rule_seq < version.rule_seq:
        # A candidate that had opened the gate gains nothing by an easier rule, unless it has faced another since.
        had_won = verdict.finding.outcome == "CONFIRMED" and not verdict_lapse(state, verdict)
        faced = (state.need(PlanVersion, seq).rule_seq for seq in trial.plan_seqs if seq > verdict.plan_seq)
        is_excused = had_won and not any(verdict.rule_seq < seq < version.rule_seq for seq in faced)
        excused = version.eased_seq if is_excused else trial.excused_easing_seq
        trial = replace(trial, state="undecided", excused_easing_seq=excused)

    def counts(part: TrialRun) -> bool:
        if part.seq > version.eased_seq:
            return True
        before = state.need(PlanVersion, part.plan_seq)
        if trial.excused_easing_seq == version.eased_seq and part in trial.pool:
            return makes_rows_alike(before.plan, version.plan)
        return not _is_easier(version, than=before)

    runs = [part for _, part in sorted({part.verdict_seq: part for part in (*trial.pool, *trial.shelved)}.items())]
    return shelving(replace(trial, pool=tuple(runs), shelved=()), [part for part in runs if not counts(part)])


def _is_easier(version: PlanVersion, than: PlanVersion) -> bool:
    return than.method != version.method or effect_on_rule(than.plan, version.plan) == "easier"


def was_eased_for(state: State, version: PlanVersion, trial: Trial) -> bool:
    """Whether the rule may be easier than one under which the candidate was run."""
    earlier = (state.need(PlanVersion, seq) for seq in trial.plan_seqs if seq < version.eased_seq)
    return any(_is_easier(version, than=before) for before in earlier)


def _is_undone(state: State, version: PlanVersion, refutation: ChallengerVerdict) -> bool:
    """An easier rule suspends a refutation only if the owner has signed every easing since."""
    if refutation.rule_seq >= version.rule_seq or (version.eased_by_other_seq or 0) > refutation.plan_seq:
        return False
    return undoes(state.need(PlanVersion, refutation.plan_seq).plan, version.plan, refutation)
