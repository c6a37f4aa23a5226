"""The same client for asyncio."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from functools import partial, wraps
from threading import Event
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from onrecord.client import Client
from onrecord_schemas.views import Ruling

P = ParamSpec("P")
R = TypeVar("R")

CONCURRENT_CALLS = 64


def _awaitable(
    verb: Callable[Concatenate[Client, P], R],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, R]]:
    @wraps(verb)
    async def call(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> R:
        return await asyncio.get_running_loop().run_in_executor(
            self._threads, partial(verb, self.sync, *args, **kwargs)
        )

    return call


class AsyncClient:
    """Each verb of `Client`, run on a thread: the work is reading files and numpy, which would block the loop."""

    def __init__(self, client: Client) -> None:
        self.sync = client
        self._threads = ThreadPoolExecutor(CONCURRENT_CALLS, thread_name_prefix="onrecord")

    async def close(self) -> None:
        await asyncio.to_thread(self._threads.shutdown)
        self.sync.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def run_batches(
        self, experiment: str, evaluate: Callable[[str, Sequence[str]], Any], **options: Any
    ) -> Ruling:
        """As `Client.run_batches`. `evaluate` may be a coroutine function, and cancelling this cancels its call."""
        loop, left = asyncio.get_running_loop(), Event()
        calls: list[Future[Any]] = []

        def call(arm: str, cases: Sequence[str]) -> Any:
            if left.is_set():
                raise CancelledError
            if not asyncio.iscoroutine(table := evaluate(arm, cases)):
                return table
            calls[:] = [asyncio.run_coroutine_threadsafe(table, loop)]
            return calls[0].result()

        try:
            return await _awaitable(Client.run_batches)(self, experiment, call, **options)
        finally:
            left.set()
            for pending in calls:
                pending.cancel()

    create = _awaitable(Client.create)
    send = _awaitable(Client.send)
    forget = _awaitable(Client.forget)
    preregister = _awaitable(Client.preregister)
    amend = _awaitable(Client.amend)
    run = _awaitable(Client.run)
    next = _awaitable(Client.next)
    submit = _awaitable(Client.submit)
    wait = _awaitable(Client.wait)
    retry = _awaitable(Client.retry)
    draw = _awaitable(Client.draw)
    compare = _awaitable(Client.compare)
    gate = _awaitable(Client.gate)
    promote = _awaitable(Client.promote)
    override = _awaitable(Client.override)
    cosign = _awaitable(Client.cosign)
    decline = _awaitable(Client.decline)
    show = _awaitable(Client.show)
    plan = _awaitable(Client.plan)
    verdict = _awaitable(Client.verdict)
    cases = _awaitable(Client.cases)
    history = _awaitable(Client.history)
    report = _awaitable(Client.report)
    write_cases = _awaitable(Client.write_cases)
    log = _awaitable(Client.log)
    list = _awaitable(Client.list)
    expire = _awaitable(Client.expire)
    reset_budget = _awaitable(Client.reset_budget)
    affect = _awaitable(Client.affect)
    withdraw = _awaitable(Client.withdraw)
    note = _awaitable(Client.note)
    erase = _awaitable(Client.erase)
    link = _awaitable(Client.link)
    explain = _awaitable(Client.explain)
    rung = _awaitable(Client.rung)
    links = _awaitable(Client.links)
    ladder = _awaitable(Client.ladder)
    predictions = _awaitable(Client.predictions)
    predictions_page = _awaitable(Client.predictions_page)
    negatives = _awaitable(Client.negatives)
    negatives_page = _awaitable(Client.negatives_page)
    members = _awaitable(Client.members)
    grant = _awaitable(Client.grant)
    token = _awaitable(Client.token)
    invite = _awaitable(Client.invite)
    join = _awaitable(Client.join)
    revoke = _awaitable(Client.revoke)
    rotate = _awaitable(Client.rotate)
    checkpoint = _awaitable(Client.checkpoint)
    export = _awaitable(Client.export)
    verify = _awaitable(Client.verify)
    restore = _awaitable(Client.restore)
    entry = _awaitable(Client.entry)
    damage = _awaitable(Client.damage)
    last_audit = _awaitable(Client.last_audit)
    rebuild = _awaitable(Client.rebuild)
    move_evidence = _awaitable(Client.move_evidence)
