"""May this candidate be deployed?"""

from datetime import UTC, datetime

from onrecord_ledger.projections.state import State
from onrecord_ledger.rules import gate as rules
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas.plan import Identity
from onrecord_schemas.views import Ruling


def gate(reader: LedgerReader, id: str, identity: Identity, arm: str | None = None) -> Ruling:
    state = State(reader.documents)
    return rules.gate(state, id, datetime.now(UTC), rules.candidate_for(state, id, identity, arm))
