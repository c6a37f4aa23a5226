"""What a signer weighs about one candidate, besides its verdict."""

from onrecord_ledger.projections.state import State
from onrecord_ledger.queries import clock
from onrecord_ledger.rules import gate
from onrecord_ledger.rules.candidates import candidate_key
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas.record.events import Candidate
from onrecord_schemas.views import Dossier, OverrideView, Ruling


def newest_override(reader: LedgerReader, dossier: Dossier, candidate: Candidate) -> OverrideView | None:
    """Under any spelling of its identity. No older one can still be cosigned."""
    state = State(reader.documents)
    key = candidate_key(state, candidate)
    return next((item for item in reversed(dossier.overrides) if candidate_key(state, item.candidate) == key), None)


def objections(reader: LedgerReader, id: str, candidate: Candidate) -> list[Ruling]:
    """What an override that adopts the candidate would set aside."""
    return gate.objections(State(reader.documents), id, clock.now(reader), candidate)
