"""Compares a live store's projections, which `gate` and `show` read, with those that the audit replayed."""

from collections.abc import Iterator

from onrecord_ledger.log.hashing import digest
from onrecord_ledger.stores import Store, pages
from onrecord_schemas.views import Fault
from onrecord_workers.audit.walk import Walk

ADVICE = "`onrecord rebuild` makes it again"


def projection_faults(walk: Walk, live: Store) -> Iterator[Fault]:
    walk.replayed.spill()
    replayed = walk.replayed.store
    if _index_sum(live, walk.length) != _index_sum(replayed, walk.length):
        yield Fault("projection", walk.length, f"the index of entries differs from the chain; {ADVICE}")
    suspects = _differing(live, replayed) | _differing(replayed, live)
    # What has been appended since the audit began explains some differences.
    for page in pages(live, walk.length):
        suspects -= walk.replayed.documents_changed_by(page)
    for key in sorted(suspects):
        yield Fault("projection", walk.length, f"the projection {key} differs from the chain; {ADVICE}")


def _differing(first: Store, second: Store) -> set[str]:
    return {
        key
        for page in first.all_documents()
        for (key, body), other in zip(page.items(), second.documents(list(page)), strict=True)
        if body != other
    }


def _index_sum(store: Store, length: int) -> int:
    return sum(int(digest(f"{topic} {seq}".encode()), 16) for topic, seq in store.all_topics() if seq <= length)
