"""What a report is about: an experiment, one verdict if there is one, and what stands for its candidate now."""

from dataclasses import dataclass
from urllib.parse import urlencode

from msgspec import Struct

from onrecord.render.report import Hyperlink
from onrecord_ledger.queries.reports import ReportData, report_data
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas.packet import ChallengerResult
from onrecord_schemas.plan import BASELINE, Plan
from onrecord_schemas.rates import rates_of
from onrecord_schemas.record.events import Candidate
from onrecord_schemas.views import OverrideView, Verdict
from onrecord_schemas.words import called


class VerdictContext(Struct, frozen=True):
    """A verdict and the plan that it was reached under, which is all that its figures are drawn from."""

    plan: Plan
    verdict: Verdict
    blind: bool = False
    address: str | None = None

    @property
    def challengers(self) -> dict[str, ChallengerResult]:
        """Each challenger's result, in the plan's order, which says nothing of who won."""
        results = {self.verdict.arm: self.verdict, **self.verdict.rivals}
        return {arm: results[arm] for arm in self.plan.challengers if arm in results}

    def name(self, arm: str) -> str:
        stored = self.verdict.stored_baseline if arm == BASELINE else None
        return (stored and stored.candidate) or self.plan.arms[arm].name

    def called(self, arm: str) -> str:
        """For a sentence. A commit is told by its identity, and a baseline of the same name by its role."""
        if arm == self.verdict.arm and self.plan.arms[arm].per_run and isinstance(self.verdict, Verdict):
            return called(self.verdict.candidate)
        if arm == BASELINE and self.name(arm) == self.name(self.verdict.arm):
            return called(BASELINE)
        return called(self.name(arm))

    @property
    def rates(self) -> set[str]:
        return rates_of(self.plan, self.verdict)

    def label(self, arm: str, rule: str) -> str:
        return f"{self.name(arm)}: {rule}" if len(self.plan.challengers) > 1 else rule

    def link_to_cases(self, text: str, **filters: str) -> Hyperlink | str:
        if not self.address or self.verdict.outcome == "INVALID":
            return text
        arm = {"arm": self.verdict.arm} if self.verdict.rivals else {}
        return Hyperlink(text, f"{self.address}/cases?{urlencode({'verdict': self.verdict.seq, **arm, **filters})}")


@dataclass(frozen=True)
class ReportContext(ReportData):
    """`blind` leaves out the conclusion. `address` is the experiment's page, if it has one."""

    blind: bool
    address: str | None

    @property
    def plan(self) -> Plan:
        return self.registered.plan

    @property
    def is_partial(self) -> bool:
        return self.verdict is not None and self.verdict.is_partial

    @property
    def of_verdict(self) -> VerdictContext | None:
        return VerdictContext(self.plan, self.verdict, self.blind, self.address) if self.verdict else None

    @property
    def override(self) -> OverrideView | None:
        """The override that stands."""
        return next((item for item in self.dossier.overrides if item.seq == self.stands.seq), None)


def report_context(
    reader: LedgerReader,
    id: str,
    seq: int | None = None,
    *,
    candidate: Candidate | None = None,
    arm: str | None = None,
    blind: bool = False,
    address: str | None = None,
) -> ReportContext:
    data = report_data(reader, id, seq, candidate=candidate, arm=arm)
    return ReportContext(**vars(data), blind=blind, address=address)
