"""The trace that `rebuild --allow-lost` leaves in a store, in place of the index that showed the loss."""

from onrecord_ledger.stores import Batch, Store, chain_end
from onrecord_schemas.record.commands import Head
from onrecord_workers.audit.holdings import holds
from onrecord_workers.audit.numbering import entries_are

GIVEN_UP = "given-up"


def note_given_up(store: Store, position: Head) -> None:
    if not holds(store, position.seq, position.hash):
        entries = entries_are(min(chain_end(store)[0] + 1, position.seq), position.seq)
        note = f"on {store.now():%Y-%m-%d} `rebuild --allow-lost` accepted that {entries} lost or changed"
        store.append(Batch(None, marks={(GIVEN_UP, position.hash): note.encode()}, any_position=True, frees=True))


def given_up(store: Store) -> list[str]:
    """Whoever can write to the store can write these, so they are shown as its word."""
    return sorted(note[:200].decode(errors="replace") for note in store.marks(GIVEN_UP).values())
