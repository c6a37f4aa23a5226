"""The documents that only rules 1 read."""

from onrecord_ledger.log.hashing import id_of
from onrecord_ledger.projections.documents import Breach, ChallengerVerdict, Document, Value, WrittenOverride
from onrecord_ledger.projections.state import State
from onrecord_schemas.record.events import Candidate


class CandidateStatus(Document, frozen=True):
    """One candidate in one experiment. `decisive` is the binding verdict on its latest look."""

    prefix = "candidate"
    plan_seqs: tuple[int, ...] = ()
    pending: tuple[int, ...] = ()
    newest: ChallengerVerdict | None = None
    decisive: ChallengerVerdict | None = None
    override: WrittenOverride | None = None
    proposed: WrittenOverride | None = None


class Look(Value, frozen=True):
    """A retry or a later look must hold `count` of its cases. `interim` numbers a planned look that decided nothing."""

    run_seq: int
    experiment: str
    evidence: str
    cases: str
    count: int
    columns: tuple[str, ...]
    valid: bool
    interim: int | None = None


class Looks(Document, frozen=True):
    """Every look at two arms on one suite."""

    prefix = "looks"
    taken: tuple[Look, ...] = ()


class FirstLook(Document, frozen=True):
    """The run from which a look at some evidence, for some challengers in one experiment, dates."""

    prefix = "first-look"
    run_seq: int


class LookVerdicts(Document, frozen=True):
    """The binding verdicts on one look in one experiment.

    `evidence` holds what each rule judged, by the rule's entry. `confirmed` is true of the newest verdict.
    """

    prefix = "look-verdicts"
    evidence: dict[int, tuple[str, ...]] = {}
    confirmed: bool = False


class ExactBreach(Breach, frozen=True):
    """A breach, by the candidate's exact spelling."""

    prefix = "exact-breach"


def candidate_id(candidate: Candidate) -> str:
    return id_of([candidate.name, candidate.identity])


def status_id(experiment: str, candidate: Candidate) -> str:
    return f"{experiment}:{candidate_id(candidate)}"


def status_of(state: State, experiment: str, candidate: Candidate) -> CandidateStatus:
    id = status_id(experiment, candidate)
    return state.get(CandidateStatus, id) or CandidateStatus(id)
