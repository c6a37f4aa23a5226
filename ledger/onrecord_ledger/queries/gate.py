"""May this candidate be deployed?"""

from onrecord_ledger.projections.state import State
from onrecord_ledger.queries import clock
from onrecord_ledger.rules import gate as rules
from onrecord_ledger.rules.candidates import candidate_for
from onrecord_ledger.rules.context import experiment_of
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import Identity
from onrecord_schemas.record.events import Candidate
from onrecord_schemas.views import Ruling


def gate(reader: LedgerReader, id: str, identity: Identity, arm: str | None = None) -> Ruling:
    state = State(reader.documents)
    candidate = named_candidate(state, id, identity, arm)
    return rules.gate(state, id, clock.now(reader), candidate)


def named_candidate(state: State, id: str, identity: Identity, arm: str | None) -> Candidate:
    """On a standing plan, refuses to fall back on the newest."""
    plan = experiment_of(state, id)[1].plan
    candidate = candidate_for(state, id, identity, arm)
    # The newest on record need not be the one that is meant: its run may have been refused, or another's has followed.
    asked = [
        key
        for key in plan.challengers
        if key == arm or (arm is None and (not identity or plan.arms[key].name == candidate.name))
    ]
    if absent := [name for key in asked for name in plan.arms[key].per_run if name not in identity]:
        raise Refused(f"{id} is a standing plan, so name the candidate: add --identity {absent[0]}=VALUE")
    return candidate
