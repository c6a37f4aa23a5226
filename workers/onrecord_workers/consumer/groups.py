"""A FastStream consumer that loses no message and is blocked by none. The worker and the gateway are both one."""

import asyncio
import logging
import os
import re
import secrets
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeVar

import redis
from faststream import AckPolicy, StreamMessage
from faststream.redis import RedisBroker, StreamSub
from redis.asyncio.retry import Retry
from redis.backoff import ExponentialWithJitterBackoff

from onrecord_ledger.stores import EvidenceUnreachable
from onrecord_ledger.stores.addresses import for_redis_library
from onrecord_ledger.stores.redis import UnsafeRedis, translated_errors
from onrecord_schemas.errors import NotAuthorized, OnrecordError, Tampered, Unreachable
from onrecord_workers.consumer.sandbox import Crashed

T = TypeVar("T")
Fields = dict[bytes, bytes]
# Finishes as many of the first messages as it can, and gives their ids.
HandleTogether = Callable[[dict[str, Fields]], Awaitable[list[str]]]

MAX_DELIVERIES = 5
BLOCK_MILLISECONDS = 1_000
LONGEST_PAUSE_SECONDS = 2
ROTATION_SECONDS = 1
FINISH_SECONDS = 3
# While a message takes less time than this, several are taken at once.
QUICK_SECONDS = 0.1
MAX_TOGETHER = 8

log = logging.getLogger("onrecord")


@dataclass(frozen=True)
class Timing:
    """A message is taken over after `reclaim_seconds` with no heartbeat. At shutdown its job has `grace_seconds`."""

    reclaim_seconds: float = 10
    grace_seconds: float = 20


class MessageHandler(Protocol):
    """Both methods must be safe to repeat. The message is finished when one returns."""

    async def handle(self, id: str, fields: Fields) -> None: ...

    async def give_up(self, id: str, fields: Fields, cause: str) -> None: ...


def stop_if_cancelled() -> None:
    """A Redis call can swallow a cancellation that arrives together with its reply, and a shutdown with it."""
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError


async def patiently(attempt: Callable[[], Awaitable[T]]) -> T:
    """Waits out trouble with the ledger, which is no fault of the message in hand."""
    pause, reported = 0.05, None
    while True:
        try:
            with translated_errors():
                return await attempt()
        except (Unreachable, UnsafeRedis, Tampered) as error:
            # A cause may say how long it took, or give a request's id, and is then still the same cause.
            if reported != (reported := re.sub(r"[\w.+/=]+", _unless_numbered, str(error))):
                log.warning("waiting", extra={"cause": str(error)})
        stop_if_cancelled()
        await asyncio.sleep(pause)
        pause = min(2 * pause, LONGEST_PAUSE_SECONDS)


def _unless_numbered(word: re.Match[str]) -> str:
    return "" if any(map(str.isdigit, word[0])) else word[0]


def _connection_options() -> dict[str, Any]:
    retry = Retry(ExponentialWithJitterBackoff(cap=1, base=0.05), 10)
    return {"retry": retry, "socket_connect_timeout": 3, "socket_timeout": 60}


def connect(url: str) -> Any:
    return redis.asyncio.Redis.from_url(for_redis_library(url), protocol=2, **_connection_options())


class _Subscription(StreamSub):
    def add_prefix(self, prefix: str) -> Self:
        """There is none, and FastStream would make a deep copy several times for each message."""
        return self


class _LetGo(Exception):
    """This process cannot reach the message's evidence, and another may."""


class Consumer:
    """It takes no message until `check_evidence` passes. `able` is set while it is not waiting for that."""

    def __init__(
        self,
        url: str,
        stream: str,
        group: str,
        handler: MessageHandler,
        timing: Timing,
        check_evidence: Callable[[], None] = lambda: None,
        handle_together: HandleTogether | None = None,
    ) -> None:
        self.able, self._check_evidence = asyncio.Event(), check_evidence
        self.name = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(3)}"
        self._url, self._stream, self._group = url, stream, group
        self._handler, self._timing = handler, timing
        self._handle_together, self._was_quick = handle_together, False
        self._redis = connect(url)
        self._fatal: Exception | None = None
        self._stop, self._leaving = asyncio.Event(), False
        self._finishing: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        """Until it is cancelled, or an error shows that this process can handle no message at all."""
        try:
            await self._wait_until_able()
            while not self._fatal:
                await patiently(self._subscribe)
            raise self._fatal
        finally:
            if self._finishing:
                await asyncio.wait(self._finishing, timeout=FINISH_SECONDS)
            for task in self._finishing:
                task.cancel()
            await self._redis.aclose()

    async def _wait_until_able(self) -> None:
        self.able.clear()
        await patiently(lambda: asyncio.to_thread(self._check_evidence))
        self.able.set()

    async def _subscribe(self) -> None:
        # FastStream would create the group at the stream's end, and so skip what is already waiting.
        if not (await self._redis.exists(self._stream) and await self._redis.xinfo_groups(self._stream)):
            with suppress(redis.ResponseError):
                await self._redis.xgroup_create(self._stream, self._group, id="0", mkstream=True)
        await self._redis.xpending(self._stream, self._group)
        broker = RedisBroker(
            for_redis_library(self._url),
            logger=None,  # type: ignore[arg-type]
            apply_types=False,
            parser=_as_it_came,
            decoder=_raw_message,
            graceful_timeout=self._timing.grace_seconds,
            **_connection_options(),
        )
        # A subscriber either reads new messages or claims abandoned ones. Taking few leaves the rest to others.
        member: dict[str, Any] = {"group": self._group, "consumer": self.name, "max_records": 1}
        idle = int(self._timing.reclaim_seconds * 1000)
        fresh = _Subscription(self._stream, polling_interval=BLOCK_MILLISECONDS, **member)
        abandoned = _Subscription(self._stream, polling_interval=max(1, idle // 10), min_idle_time=idle, **member)
        subscribers = [broker.subscriber(stream=sub, ack_policy=AckPolicy.MANUAL) for sub in (fresh, abandoned)]
        subscribers[0](self._take_fresh)
        subscribers[1](self._take_abandoned)
        stopped = asyncio.create_task(self._stop.wait())
        self._leaving = False
        try:
            await broker.start()
            stop_if_cancelled()
            # Left to itself, FastStream restarts a failed read in a hot loop, or stops for good in silence.
            reads = [task for subscriber in subscribers for task in subscriber.tasks]
            await asyncio.wait([stopped, *reads], return_when=asyncio.FIRST_COMPLETED)
        except TimeoutError:
            pass
        finally:
            self._leaving = True
            stopped.cancel()
            for subscriber in subscribers:
                subscriber.running = False
            await broker.stop()
        if not self._fatal:
            raise Unreachable(f"reading {self._stream} failed; subscribing again")

    async def _take_fresh(self, message: Any) -> None:
        held = {message["message_ids"][0].decode(): message["data"]}
        if self._handle_together and self._was_quick:
            held |= await self._read_more()
        await self._take(held, deliveries=1)

    async def _read_more(self) -> dict[str, Fields]:
        with suppress(redis.RedisError):
            streams = await self._redis.xreadgroup(self._group, self.name, {self._stream: ">"}, MAX_TOGETHER - 1)
            return {id.decode(): fields for _, messages in streams for id, fields in messages}
        return {}

    async def _take_abandoned(self, message: Any) -> None:
        id = message["message_ids"][0].decode()
        for pending in await self._redis.xpending_range(self._stream, self._group, id, id, 1):
            await self._take({id: message["data"]}, pending["times_delivered"])

    async def _take(self, held: dict[str, Fields], deliveries: int) -> None:
        """Whatever is still held at the end is left to be taken over."""
        heartbeat = asyncio.create_task(self._keep(held))
        try:
            try:
                await self._work_through(held, deliveries)
            except _LetGo as error:
                heartbeat.cancel()
                log.warning("let go", extra={"stream": self._stream, "id": next(iter(held)), "cause": str(error)})
                await self._wait_until_able()
        except Exception as error:
            self._fail(error)
        finally:
            heartbeat.cancel()

    async def _work_through(self, held: dict[str, Fields], deliveries: int) -> None:
        if self._handle_together and len(held) > 1:
            self._finish_soon(finished := await self._handle_together(held))
            for id in finished:
                del held[id]
        while held and not self._leaving:
            id, started = next(iter(held)), time.monotonic()
            if await self._attempt(id, held[id], deliveries):
                self._finish_soon([id])
            del held[id]
            self._was_quick = time.monotonic() - started < QUICK_SECONDS

    def _fail(self, error: Exception) -> None:
        self._fatal = error
        self._stop.set()

    async def _attempt(self, id: str, fields: Fields, deliveries: int) -> bool:
        cause = "the process that held it died"
        if deliveries <= MAX_DELIVERIES:
            try:
                await self._handle(id, fields)
                return True
            except (OnrecordError, _LetGo):
                raise
            except Exception as crash:
                cause = str(crash) if isinstance(crash, Crashed) else type(crash).__name__
                log.error("crashed", extra={"stream": self._stream, "id": id, "delivery": deliveries, "cause": cause})
        if deliveries < MAX_DELIVERIES:
            return False
        await patiently(
            lambda: self._handler.give_up(id, fields, f"{MAX_DELIVERIES} tries failed; at the last, {cause}")
        )
        return True

    async def _handle(self, id: str, fields: Fields) -> None:
        async def attempt() -> None:
            try:
                await self._handler.handle(id, fields)
            except Unreachable as error:
                # However often its holder is restarted during an outage, the message keeps its deliveries.
                await self._redis.xclaim(self._stream, self._group, self.name, 0, [id], retrycount=0, justid=True)
                if isinstance(error, EvidenceUnreachable):
                    raise _LetGo(error) from error
                raise

        try:
            await patiently(attempt)
        except NotAuthorized:
            # A rotation retires the old key a moment before the new one's file is in place.
            await asyncio.sleep(ROTATION_SECONDS)
            await patiently(attempt)

    async def _keep(self, held: dict[str, Fields]) -> None:
        """JUSTID resets the idle time without counting a delivery."""
        while True:
            await asyncio.sleep(self._timing.reclaim_seconds / 4)
            with suppress(redis.RedisError):
                await self._redis.xclaim(self._stream, self._group, self.name, 0, list(held), justid=True)

    def _finish_soon(self, ids: list[str]) -> None:
        """The next message is read meanwhile, and the two share Redis's wait for its disk."""
        if ids:
            self._finishing.add(task := asyncio.create_task(self._finish(ids)))
            task.add_done_callback(self._finishing.discard)

    async def _finish(self, ids: list[str]) -> None:
        def attempt() -> Any:
            # Deleted first: Redis itself forgets a pending message that is gone, but nobody would delete an acked one.
            pipeline = self._redis.pipeline(transaction=False)
            return pipeline.xdel(self._stream, *ids).xack(self._stream, self._group, *ids).execute()

        try:
            await patiently(attempt)
        except Exception as error:
            self._fail(error)


async def _as_it_came(message: Any) -> StreamMessage[Any]:
    """FastStream's own parser fails on binary fields, and would answer to any channel that a sender names."""
    return StreamMessage(raw_message=message, body=b"")


async def _raw_message(message: StreamMessage[Any]) -> Any:
    return message.raw_message
