"""The bodies of the service's webhooks. They leave the ledger's access rules behind, so none holds anybody's prose."""

from datetime import date, datetime
from typing import Literal, get_args

from msgspec import Struct

from onrecord_schemas.base import Disposition, Outcome
from onrecord_schemas.record.events import Candidate, NotBinding
from onrecord_schemas.views import OPEN, SHUT, UNDECIDED, Basis, FaultKind

GateStatus = Literal["open", "shut", "undecided"]
GATE_STATUSES: dict[int, GateStatus] = {OPEN: "open", SHUT: "shut", UNDECIDED: "undecided"}


class About(Struct, frozen=True):
    """`ledger` is the ledger's id, and `url` the service's page on the matter."""

    ledger: str
    url: str


class AboutExperiment(About, frozen=True):
    experiment: str


class Judged(Struct, frozen=True):
    """One challenger's part of a verdict. Only `gate` says whether it may be deployed."""

    candidate: Candidate
    outcome: Outcome
    disposition: Disposition
    not_binding: NotBinding | None
    watch: bool
    estimate: float | None
    low: float | None
    high: float | None
    n: int
    gate: GateStatus


class AboutRun(AboutExperiment, frozen=True):
    """`seq` is the entry that ended the run."""

    run: int
    seq: int
    line: str | None


class AboutVerdict(AboutRun, frozen=True):
    challengers: dict[str, Judged]


class AboutGate(AboutExperiment, frozen=True):
    """What `onrecord gate` answered at the message's time. `previous` is null where it is not known."""

    candidate: Candidate
    gate: GateStatus
    previous: GateStatus | None
    disposition: Disposition | None
    basis: Basis
    seq: int | None


class AboutOverride(AboutExperiment, frozen=True):
    """`override` is the hash that `onrecord cosign` takes."""

    override: str
    seq: int
    candidate: Candidate
    disposition: Disposition
    by: str
    awaiting: tuple[str, ...]


class AboutDecline(AboutExperiment, frozen=True):
    """`by` declined at the entry `seq`, which holds the reason. `owner` wrote the override."""

    override: str
    seq: int
    candidate: Candidate
    by: str
    owner: str


class AboutDuePlan(AboutExperiment, frozen=True):
    owner: str
    due: date


class AboutAudit(About, frozen=True):
    """An audit that could not finish has no faults. `first_seq` is the entry of the earliest."""

    faults: int
    kinds: tuple[FaultKind, ...]
    first_seq: int | None


class BaseNotification(Struct, frozen=True, tag_field="type"):
    timestamp: datetime

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class NewVerdict(BaseNotification, frozen=True, tag="verdict.recorded"):
    data: AboutVerdict


class FailedRun(BaseNotification, frozen=True, tag="run.failed"):
    data: AboutRun


class ChangedGate(BaseNotification, frozen=True, tag="gate.changed"):
    data: AboutGate


class OutdatedGates(BaseNotification, frozen=True, tag="gate.outdated"):
    """A change to the whole plan may have changed the gates of older candidates, which get no message each."""

    data: AboutExperiment


class CosignRequest(BaseNotification, frozen=True, tag="cosign.requested"):
    data: AboutOverride


class DeclinedCosign(BaseNotification, frozen=True, tag="cosign.declined"):
    data: AboutDecline


class UnreportedPlan(BaseNotification, frozen=True, tag="plan.unreported"):
    data: AboutDuePlan


class FailedAudit(BaseNotification, frozen=True, tag="audit.failed"):
    data: AboutAudit


class AddressTest(BaseNotification, frozen=True, tag="address.tested"):
    data: About


Notification = (
    NewVerdict
    | FailedRun
    | ChangedGate
    | OutdatedGates
    | CosignRequest
    | DeclinedCosign
    | UnreportedPlan
    | FailedAudit
    | AddressTest
)
TYPES = tuple(str(kind.__struct_config__.tag) for kind in get_args(Notification))
