"""What an owner needs to know before overriding, and a cosigner before signing."""

from datetime import datetime
from typing import NamedTuple

from onrecord_ledger.projections.documents import ChallengerVerdict, Experiment, LedgerInfo, Run
from onrecord_ledger.projections.state import State
from onrecord_ledger.queries import clock
from onrecord_ledger.queries.gate import named_candidate
from onrecord_ledger.rules import decide
from onrecord_ledger.rules.candidates import arm_of, candidate_for, candidate_key
from onrecord_ledger.rules.context import experiment_of
from onrecord_ledger.rules.overrides import is_open, unanswered
from onrecord_ledger.rules.trials import stored_trial
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas.errors import NotFound
from onrecord_schemas.plan import Identity
from onrecord_schemas.record.commands import Cosign, Decline, Override, Request
from onrecord_schemas.record.events import Candidate, OverrideCosigned, VerdictOverridden
from onrecord_schemas.record.versions import latest
from onrecord_schemas.views import CosignRequestView


class NewestVerdict(NamedTuple):
    """`arm` is the candidate's key in that verdict."""

    seq: int
    hash: str
    arm: str


def newest_verdict(reader: LedgerReader, id: str, identity: Identity, arm: str | None = None) -> NewestVerdict:
    """The one verdict on a candidate that can be overridden."""
    state = State(reader.documents)
    # After a single run, there is no other candidate that the owner could mean.
    find = named_candidate if experiment_of(state, id)[0].runs > 1 else candidate_for
    return newest_verdict_on(reader, id, find(state, id, identity, arm))


def newest_verdict_on(reader: LedgerReader, id: str, candidate: Candidate) -> NewestVerdict:
    state = State(reader.documents)
    if (newest := stored_trial(state, id, candidate).newest) is None:
        raise NotFound(f"{id} has no verdict on {candidate}")
    return NewestVerdict(newest.seq, newest.id, _arm_in(state, newest, candidate))


def _arm_in(state: State, verdict: ChallengerVerdict, candidate: Candidate) -> str:
    arm = arm_of(state, state.need(Run, verdict.run_seq), candidate_key(state, candidate))
    assert arm
    return arm


def cosigners_needed(reader: LedgerReader, key: str, command: Override | Cosign | Decline) -> tuple[str, ...]:
    """Who else would have to sign if this key sent the command. Raises where the rules would refuse it."""
    state = State(reader.documents)
    # No real request can have an empty idempotency key.
    request = Request(state.need(LedgerInfo, "").ledger, "", command)
    event = decide(state, key, clock.now(reader), request, latest())
    return event.awaiting if isinstance(event, VerdictOverridden | OverrideCosigned) else ()


def cosign_requests(reader: LedgerReader, id: str) -> tuple[CosignRequestView, ...]:
    state = State(reader.documents)
    return open_requests(state, experiment_of(state, id)[0], clock.now(reader))


def open_requests(state: State, experiment: Experiment, time: datetime) -> tuple[CosignRequestView, ...]:
    """The overrides that can be cosigned now, for any of the experiment's candidates, oldest first."""
    return tuple(
        CosignRequestView(
            seq=one.seq,
            hash=one.id,
            by=one.by,
            candidate=one.candidate,
            disposition=one.disposition,
            verdict=one.verdict.seq,
            arm=_arm_in(state, one.verdict, one.candidate),
            awaiting=one.awaiting,
        )
        for one in unanswered(state, experiment)
        if is_open(state, time, one)
    )
