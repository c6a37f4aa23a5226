"""Everything on record that one memo shows."""

from dataclasses import dataclass

from onrecord_ledger.projections.documents import LedgerInfo, PlanVersion
from onrecord_ledger.projections.state import State
from onrecord_ledger.queries import clock, experiments, next_step, plans, verdicts
from onrecord_ledger.rules.candidates import arm_of, candidate_for, candidate_key
from onrecord_ledger.rules.context import experiment_of
from onrecord_ledger.rules.gate import clearance
from onrecord_ledger.rules.trials import stored_trial
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas.plan import Plan
from onrecord_schemas.record.events import Candidate
from onrecord_schemas.views import Dossier, PlanView, Ruling, Verdict


@dataclass(frozen=True)
class ReportData:
    """`registered` is the plan that judged the verdict, and `stands` is what holds for its candidate now."""

    ledger: str
    dossier: Dossier
    registered: PlanView
    current: Plan
    arms: dict[str, Candidate]
    verdict: Verdict | None
    stands: Ruling
    next_step: str
    # What holds now for each of the run's other challengers, and the arm whose details the packet keeps.
    rivals: dict[str, Ruling]
    best_arm: str | None
    # The amendment that has changed the rule since the verdict, or that keeps it from counting.
    amendment: PlanView | None


def report_data(
    reader: LedgerReader, id: str, seq: int | None = None, *, candidate: Candidate | None = None, arm: str | None = None
) -> ReportData:
    """About the verdict at `seq`; or else the one that stands for `candidate` or `arm`, by default the current one."""
    state, now = State(reader.documents), clock.now(reader)
    experiment, version = experiment_of(state, id)
    if arm and not seq:
        candidate = candidate_for(state, id, {}, arm)
    seq = seq or (_cited(state, clearance(state, id, now, candidate)) if candidate else None)
    dossier = experiments.dossier(reader, id, recent=True, including=[seq])
    seq = seq or (None if candidate else dossier.verdict)
    run = verdicts.locate(reader, state, id, seq)[0] if seq else None
    arm = arm_of(state, run, candidate_key(state, candidate)) if run and candidate else arm
    verdict = verdicts.verdict(reader, id, seq, arm) if seq else None
    registered = plans.plan_at(reader, id, run.plan_seq if run else experiment.plan_seq)
    stands = clearance(state, id, now, candidate or (verdict.candidate if verdict else None))
    return ReportData(
        ledger=state.need(LedgerInfo, "").ledger,
        dossier=dossier,
        registered=registered,
        current=version.plan,
        arms=declared_arms(registered.plan) | (run.arms if run else {}),
        verdict=verdict,
        stands=stands,
        next_step=verdict.next_step if verdict else next_step.Advisor(state, now, stands).before_verdict(),
        rivals={key: clearance(state, id, now, run.arms[key]) for key in verdict.rivals} if run and verdict else {},
        best_arm=run.selected_arm if run else None,
        amendment=_amendment(reader, state.need(PlanVersion, registered.seq), version, verdict),
    )


def _amendment(
    reader: LedgerReader, judged_by: PlanVersion, current: PlanVersion, verdict: Verdict | None
) -> PlanView | None:
    if judged_by.rule_seq != current.rule_seq:
        return plans.plan_at(reader, current.plan.id, current.rule_seq)
    if verdict and verdict.not_binding in ("rule-eased", "seen"):
        view = plans.plan_at(reader, current.plan.id, judged_by.eased_seq)
        return view if view.changes else None
    return None


def declared_arms(plan: Plan) -> dict[str, Candidate]:
    return {key: Candidate(arm.name, arm.identity) for key, arm in plan.arms.items()}


def _cited(state: State, ruling: Ruling) -> int | None:
    trial = stored_trial(state, ruling.experiment, ruling.candidate)
    cited = trial.override.verdict if ruling.basis == "override" and trial.override else trial.newest
    return ruling.seq if ruling.basis == "verdict" else cited.seq if cited else None
