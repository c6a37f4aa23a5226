"""What a memo is about: an experiment, one verdict if there is one, and what stands for its candidate now."""

from dataclasses import dataclass
from urllib.parse import urlencode

from onrecord.render.blocks import Link
from onrecord_ledger.queries.reports import ReportData, report_data
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas.packet import ChallengerResult
from onrecord_schemas.plan import Plan
from onrecord_schemas.record.events import Candidate
from onrecord_schemas.views import OverrideView


@dataclass(frozen=True)
class ReportContext(ReportData):
    """`blind` leaves out the conclusion. `address` is the experiment's page, if it has one."""

    blind: bool
    address: str | None

    @property
    def plan(self) -> Plan:
        return self.registered.plan

    @property
    def erased(self) -> bool:
        return self.verdict is not None and self.verdict.erased

    @property
    def contests(self) -> dict[str, ChallengerResult]:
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


def report_context(
    reader: LedgerReader,
    id: str,
    seq: int | None = None,
    *,
    candidate: Candidate | None = None,
    blind: bool = False,
    address: str | None = None,
) -> ReportContext:
    return ReportContext(**vars(report_data(reader, id, seq, candidate=candidate)), blind=blind, address=address)
