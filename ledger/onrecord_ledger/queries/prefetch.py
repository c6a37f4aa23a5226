"""The documents that a remote client will ask for next, so that the service can send them ahead."""

from contextlib import suppress

from onrecord_ledger.projections.documents import Access, Experiment, LedgerInfo
from onrecord_ledger.projections.state import State
from onrecord_ledger.queries import clock
from onrecord_ledger.rules.context import experiment_of
from onrecord_ledger.rules.gate import gate
from onrecord_ledger.stores import LedgerReader
from onrecord_ledger.stores.recalling import Recalling
from onrecord_schemas.errors import OnrecordError


def about_caller(key: str) -> list[str]:
    """The names of the documents that hold the ledger's id and this key's rights."""
    return [f"{LedgerInfo.prefix}:", f"{Access.prefix}:{key}"]


def for_the_gate(reader: LedgerReader, asked: list[str]) -> dict[str, bytes | None]:
    """Whoever asks for one experiment will ask next for what its gate reads."""
    reads = Recalling(reader, asked)
    prefix, _, id = asked[0].partition(":") if len(asked) == 1 else ("", "", "")
    if prefix == Experiment.prefix:
        with suppress(OnrecordError):
            gate(State(reads.documents), id, clock.now(reads))
    return {key: document for key, document in reads.held.items() if key not in asked}


def for_a_run(reader: LedgerReader, id: str) -> dict[str, bytes | None]:
    reads = Recalling(reader)
    with suppress(OnrecordError):
        experiment_of(State(reads.documents), id)
    return reads.held
