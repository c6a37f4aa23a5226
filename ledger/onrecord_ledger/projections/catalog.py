"""Catalogs: one small card for each thing that can be searched, in pages, so that a search reads few documents."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

import msgspec

from onrecord_ledger.projections.documents import Document
from onrecord_ledger.projections.state import Fetch, State

# A page is written whole whenever one of its cards changes.
CARDS_PER_PAGE = 32
FIRST_READ_PAGES, LARGEST_READ_PAGES = 2, 512


class Card(msgspec.Struct, frozen=True, array_like=True, gc=False):
    seq: int


class CatalogPage(Document, frozen=True):
    """A subclass names the catalog by its prefix, and narrows `cards`. Its id is the `seq` of its first card."""

    cards: tuple[Any, ...] = ()


class CatalogContents(Document, frozen=True):
    """The ids of one catalog's pages, in order."""

    prefix = "catalog"
    starts: tuple[int, ...] = ()


def _starts(state: State, kind: type[CatalogPage]) -> tuple[int, ...]:
    contents = state.get(CatalogContents, kind.prefix)
    return contents.starts if contents else ()


def _place(state: State, kind: type[CatalogPage], seq: int) -> tuple[CatalogPage, int]:
    starts = _starts(state, kind)
    page = state.need(kind, starts[bisect_right(starts, seq) - 1]) if starts else kind("")
    return page, bisect_left(page.cards, seq, key=attrgetter("seq"))


def card_at(state: State, kind: type[CatalogPage], seq: int) -> Any:
    """The card that was filed with this `seq`."""
    page, at = _place(state, kind, seq)
    return page.cards[at]


def filed(state: State, kind: type[CatalogPage], card: Card) -> Iterator[Document]:
    """Replaces the card with the same `seq`, or adds one that is newer than all others."""
    page, at = _place(state, kind, card.seq)
    if at == CARDS_PER_PAGE or not page.cards:
        yield kind(str(card.seq), (card,))
        yield CatalogContents(kind.prefix, (*_starts(state, kind), card.seq))
    else:
        yield kind(page.id, (*page.cards[:at], card, *page.cards[at + 1 :]))


def skimming(fetch: Fetch, *texts: str) -> State:
    """A state for `newest_cards` in which a page that lacks one of these texts is empty, which saves decoding it."""
    wanted = [msgspec.json.encode(text)[1:-1] for text in texts]

    def may_match(key: str, data: bytes | None) -> bool:
        return data is None or key.startswith(f"{CatalogContents.prefix}:") or all(text in data for text in wanted)

    def skim(keys: Sequence[str]) -> list[bytes | None]:
        return [data if may_match(key, data) else b'{"id":""}' for key, data in zip(keys, fetch(keys), strict=True)]

    return State(skim)


def newest_cards(state: State, kind: type[CatalogPage], before: int | None = None) -> Iterator[list[Any]]:
    """The cards newest first, one read at a time. Each read is larger, so a near match and a far one are both quick."""
    starts, size = _starts(state, kind), FIRST_READ_PAGES
    end = len(starts) if before is None else bisect_left(starts, before)
    while some := starts[max(0, end - size) : end]:
        state.load(kind, some)
        cards = (card for start in reversed(some) for card in reversed(state.need(kind, start).cards))
        yield [card for card in cards if before is None or card.seq < before]
        end, size = end - len(some), min(size * 8, LARGEST_READ_PAGES)
