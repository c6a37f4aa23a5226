"""What a memo is about: an experiment, one verdict if there is one, and what stands for its candidate now."""

from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import urlencode

from onrecord.queries import entries, experiments, verdicts
from onrecord.reports.blocks import Link
from onrecord_ledger.documents import Charter, Run, Standing
from onrecord_ledger.rules.act import experiment_of, standing_id
from onrecord_ledger.rules.gate import clearance
from onrecord_ledger.state import State
from onrecord_ledger.stores import Reader
from onrecord_schemas.events import Candidate
from onrecord_schemas.packet import Contest
from onrecord_schemas.plan import Plan
from onrecord_schemas.views import Dossier, OverrideView, PlanView, Ruling, Verdict


@dataclass(frozen=True)
class Matter:
    """`registered` is the plan that judged the verdict. `address` is the experiment's page, if it has one."""

    ledger: str
    dossier: Dossier
    registered: PlanView
    current: Plan
    arms: dict[str, Candidate]
    verdict: Verdict | None
    stands: Ruling
    blind: bool
    address: str | None

    @property
    def plan(self) -> Plan:
        return self.registered.plan

    @property
    def erased(self) -> bool:
        """Only a packet that was rebuilt from the chain has no checks."""
        return self.verdict is not None and not self.verdict.checks

    @property
    def contests(self) -> dict[str, Contest]:
        """Each challenger's readings, in the plan's order, which says nothing of who won."""
        found = {self.verdict.arm: self.verdict, **self.verdict.rivals} if self.verdict else {}
        return {arm: found[arm] for arm in self.plan.challengers if arm in found}

    @property
    def override(self) -> OverrideView | None:
        """The override that stands."""
        return next((item for item in self.dossier.overrides if item.seq == self.stands.seq), None)

    def label(self, arm: str, rule: str) -> str:
        return f"{self.arms[arm].name}: {rule}" if len(self.plan.challengers) > 1 else rule

    def to_cases(self, text: str, **filters: str) -> Link | str:
        if not (self.address and self.verdict) or self.verdict.outcome == "INVALID":
            return text
        return Link(text, f"{self.address}/cases?{urlencode({'verdict': self.verdict.seq, **filters})}")


def matter(
    reader: Reader,
    id: str,
    seq: int | None = None,
    *,
    candidate: Candidate | None = None,
    blind: bool = False,
    address: str | None = None,
) -> Matter:
    """About the verdict at `seq`; or else the one that stands for `candidate`, by default the current one."""
    state, now = State(reader.documents), datetime.now(UTC)
    experiment, version = experiment_of(state, id)
    dossier = experiments.dossier(reader, id)
    seq = seq or (_cited(state, clearance(state, id, now, candidate)) if candidate else dossier.verdict)
    verdict = verdicts.verdict(reader, id, seq) if seq else None
    run = state.need(Run, verdict.run) if verdict else None
    registered = experiments.plan_view(entries.records_at(reader, [run.plan if run else experiment.plan])[0])
    assert registered
    return Matter(
        ledger=state.need(Charter, "").ledger,
        dossier=dossier,
        registered=registered,
        current=version.plan,
        arms=declared_arms(registered.plan) | (run.arms if run else {}),
        verdict=verdict,
        stands=clearance(state, id, now, candidate or (verdict.candidate if verdict else None)),
        blind=blind,
        address=address,
    )


def declared_arms(plan: Plan) -> dict[str, Candidate]:
    return {key: Candidate(arm.name, arm.identity) for key, arm in plan.arms.items()}


def newest_verdict(state: State, id: str, candidate: Candidate) -> int | None:
    standing = state.get(Standing, standing_id(id, candidate))
    return standing.newest.seq if standing and standing.newest else None


def _cited(state: State, ruling: Ruling) -> int | None:
    return ruling.seq if ruling.basis == "verdict" else newest_verdict(state, ruling.experiment, ruling.candidate)
