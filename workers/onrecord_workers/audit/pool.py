"""Spreads the costly checks over processes, with a bounded amount of work in flight."""

import gc
import os
import threading
from typing import TYPE_CHECKING

from onrecord_schemas.views import Fault
from onrecord_workers.audit.recompute import Claim, check

if TYPE_CHECKING:
    from concurrent.futures import Future, ProcessPoolExecutor

BATCH_LINES = 125
BATCH_BYTES = 4 * 2**20
# Starting the processes takes about as long as this many batches do.
BATCHES_BEFORE_POOL = 4
# For each helping process: one batch to work on, and one to follow it.
BATCHES_IN_FLIGHT = 2


def _start(thresholds: tuple[int, int, int]) -> None:
    gc.set_threshold(*thresholds)
    _end_with_parent()


def _end_with_parent() -> None:
    """A pool's processes would otherwise outlive a killed command, and hold its output open for ever."""
    from multiprocessing import parent_process

    def wait() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


class Checks:
    """This process is one of the `jobs`: it takes a batch itself whenever the others are busy, or still starting."""

    def __init__(self, jobs: int, faults: list[Fault]) -> None:
        self._helpers, self._faults = jobs - 1, faults
        self._lines: dict[int, bytes] = {}
        self._claims: list[Claim] = []
        self._size = self._batches = 0
        self._pool: ProcessPoolExecutor | None = None
        self._flying: list[Future[list[Fault]]] = []

    def add(self, seq: int, line: bytes, claim: Claim | None) -> None:
        self._lines[seq] = line
        if claim:
            self._claims.append(claim)
            self._size += len(claim.evidence) + sum(map(len, claim.others.values()))
        if len(self._lines) >= BATCH_LINES or self._size > BATCH_BYTES:
            self._dispatch()

    def _dispatch(self) -> None:
        self._batches += 1
        if self._helpers and self._pool is None and self._batches > BATCHES_BEFORE_POOL:
            from concurrent.futures import ProcessPoolExecutor
            from multiprocessing import get_context

            self._pool = ProcessPoolExecutor(self._helpers, get_context("spawn"), _start, (gc.get_threshold(),))
        for done in [future for future in self._flying if future.done()]:
            self._land(done)
        if self._pool and len(self._flying) < BATCHES_IN_FLIGHT * self._helpers:
            self._flying.append(self._pool.submit(check, self._lines, self._claims))
        else:
            self._faults += check(self._lines, self._claims)
        self._lines, self._claims, self._size = {}, [], 0

    def _land(self, future: "Future[list[Fault]]") -> None:
        self._faults += future.result()
        self._flying.remove(future)

    def finish(self) -> None:
        self._faults += check(self._lines, self._claims)
        while self._flying:
            self._land(self._flying[0])

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
