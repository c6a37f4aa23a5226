"""The state that the rules see, and the effects by which `evolve` changes it."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, TypeVar

import msgspec

from onrecord_ledger.projections.documents import Document
from onrecord_schemas.errors import NotFound, Tampered

D = TypeVar("D", bound=Document)
Fetch = Callable[[Sequence[str]], Sequence[bytes | None]]


class Index(msgspec.Struct, frozen=True, gc=False):
    """Lists the entry under a topic, so that the topic loads without the rest of the chain."""

    topic: str


class Queue(msgspec.Struct, frozen=True, gc=False):
    """Puts a run in the workers' queue, or takes it out."""

    run: int
    waiting: bool


class Delete(msgspec.Struct, frozen=True, gc=False):
    blob: str


Effect = Document | Index | Queue | Delete


@cache
def _decoder(kind: type[Document]) -> Callable[[bytes], Any]:
    return msgspec.json.Decoder(kind).decode


def _decoded(kind: type[Document], key: str, data: bytes) -> Any:
    try:
        return _decoder(kind)(data)
    except ValueError as error:
        raise Tampered(f"the projection {key} is damaged; `onrecord rebuild` makes it again") from error


class State:
    """Documents by kind and id, fetched when first asked for. With no `fetch`, it starts empty."""

    def __init__(self, fetch: Fetch | None = None) -> None:
        self._fetch = fetch
        self.known: dict[str, Any] = {}

    def get(self, kind: type[D], id: str | int) -> D | None:
        key = f"{kind.prefix}:{id}"
        document: D | None = self.known.get(key)
        if document is None and self._fetch and key not in self.known:
            document = self.known[key] = None if (data := self._fetch([key])[0]) is None else _decoded(kind, key, data)
        return document

    def need(self, kind: type[D], id: str | int) -> D:
        if (document := self.get(kind, id)) is None:
            raise NotFound(f"the ledger has no {kind.prefix} {id!r}")
        return document

    def load(self, kind: type[Document], ids: Iterable[str | int]) -> None:
        """Fetches several documents in one trip."""
        if self._fetch and (keys := [key for id in ids if (key := f"{kind.prefix}:{id}") not in self.known]):
            for key, data in zip(keys, self._fetch(keys), strict=True):
                self.known[key] = None if data is None else _decoded(kind, key, data)

    def put(self, document: Document) -> str:
        key = f"{document.prefix}:{document.id}"
        self.known[key] = document
        return key
