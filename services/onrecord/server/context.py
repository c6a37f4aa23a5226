"""What one running service holds."""

import asyncio
import os
from functools import cached_property

from onrecord.server.feed import Feed
from onrecord.server.metrics import Metrics
from onrecord.server.readiness import Readiness
from onrecord_ledger.log.keys import Key
from onrecord_ledger.queries.ledger import ledger_id
from onrecord_ledger.stores.redis import RedisStore
from onrecord_ledger.writer import Sender, Writer
from onrecord_workers.consumer.sandbox import JobLimits, Sandbox
from onrecord_workers.consumer.worker import KeySource

FILE_READERS = min(4, max(2, os.cpu_count() or 1))
# Enough to share their writes, and few enough to leave threads for other requests.
SMALL_UPLOADS = 16


class Service:
    def __init__(self, url: str, key: KeySource, limits: JobLimits) -> None:
        self.url, self.key = url, key
        self.store = RedisStore(url)
        self.writer = Writer(self.store)
        self.readiness = Readiness(self.store, key)
        self.metrics = Metrics(self.store, self.readiness)
        self.feed = Feed(self.store, self.metrics)
        # Uploaded files are parsed apart from the service, which a bad one must not be able to exhaust or crash.
        self.sandbox = Sandbox(limits, FILE_READERS, "onrecord.server.jobs", "onrecord.inputs.submission")
        # An upload waits on disk for its turn in memory.
        self.uploads = asyncio.Semaphore(2 * FILE_READERS)
        self.small_uploads = asyncio.Semaphore(SMALL_UPLOADS)

    @cached_property
    def ledger_id(self) -> str:
        return ledger_id(self.store)

    def sender(self, key: Key) -> Sender:
        """For commands that the service made or decoded itself."""
        return Sender(self.writer, self.ledger_id, key)
