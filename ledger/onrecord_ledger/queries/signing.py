"""What is newest for one candidate, however its identity is spelt."""

from onrecord_ledger.projections.state import State
from onrecord_ledger.rules.candidates import candidate_key
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas.record.events import Candidate
from onrecord_schemas.views import Dossier, OverrideView


def newest_override(reader: LedgerReader, dossier: Dossier, candidate: Candidate) -> OverrideView | None:
    """No older one can still be cosigned."""
    state = State(reader.documents)
    key = candidate_key(state, candidate)
    return next((item for item in reversed(dossier.overrides) if candidate_key(state, item.candidate) == key), None)
