"""What an erasure leaves behind."""

from onrecord.client.remote import RemoteLedger
from onrecord_ledger.queries.lost import runs_with_erased_lists
from onrecord_ledger.writer import Ledger, Writer

# The check of `doctor` by which a service tells of its store's copies, and its answer where there are none.
COPIES, NO_COPIES = "copies", "an erasure reaches every copy but exports and backups"


def remains(ledger: Ledger, list_of: str | None) -> list[str]:
    """In sentences. `list_of` is the experiment whose case list was erased, if one was."""
    said = ["Earlier exports and backups still hold what was erased."]
    if isinstance(ledger, Writer):
        said += ledger.store.copies_out_of_reach()
    else:
        assert isinstance(ledger, RemoteLedger)
        said += [one.detail for one in ledger.diagnoses() if one.check == COPIES and one.detail != NO_COPIES]
    if list_of and (runs := ", ".join(map(str, runs_with_erased_lists(ledger.reader, list_of)))):
        said.append(f"Each run's evidence holds its whole case list, so erase these with `--run` too: {runs}.")
    return said
