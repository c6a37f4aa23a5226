"""What one running service holds."""

import asyncio
import os
import secrets
from collections.abc import Mapping
from functools import cached_property

from onrecord.server.metrics import Metrics
from onrecord.server.notifications import Feed
from onrecord_ledger.log.chain import Record
from onrecord_ledger.log.keys import Key
from onrecord_ledger.projections.documents import LedgerInfo
from onrecord_ledger.projections.state import State
from onrecord_ledger.stores.redis import RedisStore
from onrecord_ledger.writer import Writer
from onrecord_schemas.record.commands import Command, Request
from onrecord_workers.consumer.sandbox import JobLimits, Sandbox
from onrecord_workers.consumer.worker import KeySource

FILE_READERS = min(4, max(2, os.cpu_count() or 1))


class Service:
    def __init__(self, url: str, key: KeySource, limits: JobLimits) -> None:
        self.url, self.key = url, key
        self.store = RedisStore(url)
        self.writer = Writer(self.store)
        self.metrics = Metrics(self.store)
        self.feed = Feed(self.store, self.metrics)
        # Uploaded files are parsed apart from the service, which a bad one must not be able to exhaust or crash.
        self.sandbox = Sandbox(limits, FILE_READERS, "onrecord.server.jobs", "onrecord.inputs.submission")
        # An upload waits on disk for its turn in memory.
        self.uploads = asyncio.Semaphore(2 * FILE_READERS)

    def state(self) -> State:
        return State(self.store.documents)

    @cached_property
    def ledger_id(self) -> str:
        return self.state().need(LedgerInfo, "").ledger

    def send(self, key: Key, command: Command, blobs: Mapping[str, bytes] = {}, once: str | None = None) -> Record:
        """Signs a command that the service made or decoded itself. `once` is the idempotency key."""
        request = Request(self.ledger_id, once or secrets.token_hex(12), command)
        return self.writer.submit(key.sign("request", request), blobs, own=True)
