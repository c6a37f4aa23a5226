"""Long-lived subprocesses that run one job at a time, within limits of time and memory."""

import asyncio
import os
import pickle
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ParamSpec, Self, TypeVar

import psutil

from onrecord_schemas.errors import Refused
from onrecord_workers.consumer.child import LENGTH_BYTES

P = ParamSpec("P")
T = TypeVar("T")

MEMORY_CHECK_SECONDS = 0.05


@dataclass(frozen=True)
class JobLimits:
    seconds: float = 600
    memory_mib: int = 4096


class OverLimit(Refused):
    """The job needs more than it may have, so trying it again here would not help."""


class Crashed(Exception):
    """The subprocess died, or the job raised something unforeseen."""


class Sandbox:
    """Up to `size` subprocesses. The first starts at once and imports `modules`; the others start when needed."""

    def __init__(self, limits: JobLimits, size: int, *modules: str) -> None:
        self._limits = limits
        self._modules = modules
        self._slots = asyncio.Semaphore(size)
        self._idle: list[asyncio.subprocess.Process] = []

    async def __aenter__(self) -> Self:
        self._idle.append(await self._start())
        return self

    async def __aexit__(self, *exception: object) -> None:
        while self._idle:
            await _kill(self._idle.pop())

    async def _start(self) -> asyncio.subprocess.Process:
        # In a session of its own, it is spared the Ctrl-C after which its job may still finish.
        return await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", f"{__package__}.child", *self._modules),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env={"OPENBLAS_NUM_THREADS": "1", **os.environ},
            start_new_session=True,
            limit=2**22,
        )

    async def call(self, job: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs a module-level function in a subprocess. Errors of onrecord's own are raised again here."""
        async with self._slots:
            self._idle = [process for process in self._idle if process.returncode is None]
            process = self._idle.pop() if self._idle else await self._start()
            try:
                error, result = await self._exchange(process, (self._limits.seconds, job, args, kwargs))
            except BaseException:
                await _kill(process)
                raise
            self._idle.append(process)
        if error:
            raise error if isinstance(error, Exception) else Crashed(error)
        return result  # type: ignore[no-any-return]

    async def _exchange(self, process: asyncio.subprocess.Process, message: object) -> Any:
        assert process.stdin and process.stdout
        guard = asyncio.create_task(self._kill_when_too_large(process))
        try:
            process.stdin.write(pickle.dumps(message))
            await process.stdin.drain()
            length = int.from_bytes(await process.stdout.readexactly(LENGTH_BYTES))
            return pickle.loads(await process.stdout.readexactly(length))
        except (asyncio.IncompleteReadError, ConnectionError):
            status = await process.wait()
            if guard.done() and guard.result():
                raise OverLimit(f"the job took more than {self._limits.memory_mib:,} MiB (--job-memory)") from None
            if status == -signal.SIGALRM:
                raise OverLimit(f"the job took more than {self._limits.seconds:g} s (--job-seconds)") from None
            raise Crashed(f"its process ended with status {status}") from None
        finally:
            guard.cancel()

    async def _kill_when_too_large(self, process: asyncio.subprocess.Process) -> bool:
        # macOS enforces no rlimit on memory, and Arrow reserves far more address space than it uses.
        with suppress(psutil.Error, ProcessLookupError):
            while True:
                await asyncio.sleep(MEMORY_CHECK_SECONDS)
                if psutil.Process(process.pid).memory_info().rss > self._limits.memory_mib * 2**20:
                    process.kill()
                    return True
        return False


async def _kill(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
    await process.wait()
