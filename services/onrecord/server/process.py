"""Runs a process's tasks until a signal comes or one of them fails, and then lets each wind down."""

import asyncio
import gc
import signal
from collections.abc import Coroutine
from typing import Any

import uvloop


async def together(*jobs: Coroutine[Any, Any, None]) -> None:
    """When one job ends, the others are cancelled and awaited. Its error is raised as it is, not in a group."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()


def run_until_signalled(job: Coroutine[Any, Any, None]) -> None:
    async def signalled() -> None:
        event = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # `nohup` asks for SIGHUP to be ignored.
            if number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN:
                continue
            asyncio.get_running_loop().add_signal_handler(number, event.set)
        await event.wait()

    gc.freeze()
    uvloop.run(together(signalled(), job))
