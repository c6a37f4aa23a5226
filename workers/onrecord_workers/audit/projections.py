"""Compares a live store's projections, which `gate` and `show` read, with those that the audit replayed."""

from collections.abc import Iterator
from itertools import starmap, zip_longest
from operator import eq

from onrecord_ledger.log.hashing import digest
from onrecord_ledger.stores import Store, pages
from onrecord_schemas.views import Fault
from onrecord_schemas.words import several
from onrecord_workers.audit.walk import Walk


def projection_faults(walk: Walk, live: Store) -> Iterator[Fault]:
    """The walk must have spilled its state."""
    if (size := walk.subject.size()) != walk.length:
        advice = "the rows were renumbered, so import the newest export into an empty store"
        yield Fault("chain", walk.length, f"the store files it under the number {size}: {advice}")
        return
    replayed = walk.replayed.store
    # Two stores that list the same in the same order need nothing looked up.
    if _same(live.all_documents(), replayed.all_documents()) and _same(live.all_topics(), replayed.all_topics()):
        return
    index = ["the index of entries"] if _index_sum(live, walk.length) != _index_sum(replayed, walk.length) else []
    suspects = _differing(live, replayed) | _differing(replayed, live)
    # What has been appended since the audit began explains some differences.
    for page in pages(live, walk.length):
        suspects -= walk.replayed.documents_changed_by(page)
    if names := [*index, *sorted(suspects)]:
        detail = f"the chain is sound, but the projections differ from it, in {several(names)}"
        yield Fault("projection", walk.length, f"{detail}; `onrecord rebuild` makes them again")


def _same(first: Iterator[object], second: Iterator[object]) -> bool:
    return all(starmap(eq, zip_longest(first, second)))


def _differing(first: Store, second: Store) -> set[str]:
    return {
        key
        for page in first.all_documents()
        for (key, body), other in zip(page.items(), second.documents(list(page)), strict=True)
        if body != other
    }


def _index_sum(store: Store, length: int) -> int:
    return sum(int(digest(f"{topic} {seq}".encode()), 16) for topic, seq in store.all_topics() if seq <= length)
