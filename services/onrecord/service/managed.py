"""A Redis of the service's own: on a private socket, with every write on disk before it is acknowledged."""

import asyncio
import fcntl
import logging
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO
from urllib.parse import quote

import redis

from onrecord_schemas.errors import Refused, Unreachable

# macOS allows 104 bytes.
LONGEST_SOCKET_PATH = 100
SETTINGS = {
    "port": "0",
    "unixsocketperm": "700",
    "appendonly": "yes",
    "appendfsync": "always",
    "save": "",
    "maxmemory-policy": "noeviction",
    "logfile": "redis.log",
}

log = logging.getLogger("onrecord")


def _locked(file: IO[str]) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


class ManagedRedis:
    def __init__(self, program: str, data: Path, socket: Path, lock: IO[str]) -> None:
        self.url = f"unix://{quote(str(socket))}"
        self._data, self._lock = data, lock
        settings = SETTINGS | {"dir": str(data), "unixsocket": str(socket)}
        self._command = [program, *(part for name, value in settings.items() for part in (f"--{name}", value))]
        self._start()

    def _start(self) -> None:
        # Redis inherits the lock, which so lasts for as long as it does, even if the service is killed.
        self._process = subprocess.Popen(self._command, pass_fds=[self._lock.fileno()], start_new_session=True)

    def wait_until_ready(self) -> None:
        with redis.Redis.from_url(self.url) as client:
            while self._process.poll() is None:
                with suppress(redis.ConnectionError, redis.TimeoutError):
                    client.ping()
                    return
                time.sleep(0.01)
        raise Unreachable(f"Redis did not start; {self._data / SETTINGS['logfile']} says why")

    async def keep_running(self) -> None:
        while True:
            await asyncio.sleep(0.5)
            if (status := self._process.poll()) is not None:
                log.error("restarting Redis", extra={"status": status})
                self._start()
                await asyncio.to_thread(self.wait_until_ready)

    def stop(self) -> None:
        self._process.terminate()
        self._process.wait()


@contextmanager
def managed_redis(folder: Path) -> Iterator[ManagedRedis]:
    """Two servers on one folder would both acknowledge writes and corrupt the chain, so the folder is locked."""
    if not (program := shutil.which("redis-server") or shutil.which("valkey-server")):
        raise Refused("no redis-server or valkey-server is on PATH; use `make serve`, or set ONRECORD_LEDGER to a URL")
    data = folder / "redis"
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        service_lock, redis_lock = (
            stack.enter_context((data / f"{name}.lock").open("a+")) for name in ("serve", "redis")
        )
        if not _locked(service_lock):
            raise Refused(f"another `onrecord serve` is using {folder}")
        if not _locked(redis_lock):
            _stop_orphan(redis_lock)
        socket = data / "socket"
        if len(os.fsencode(socket)) > LONGEST_SOCKET_PATH:
            socket = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="onrecord-")), "socket")
        redis_lock.truncate(0)
        print(socket, end="", file=redis_lock, flush=True)
        server = ManagedRedis(program, data, socket, redis_lock)
        stack.callback(server.stop)
        server.wait_until_ready()
        yield server


def _stop_orphan(lock: IO[str]) -> None:
    """A service that was killed left its Redis running, on the socket that the lock file names."""
    lock.seek(0)
    socket, deadline = lock.read(), time.monotonic() + 30
    while not _locked(lock):
        if time.monotonic() > deadline:
            raise Refused(f"an earlier Redis still holds {lock.name}, and does not answer; stop it first")
        with suppress(redis.RedisError), redis.Redis.from_url(f"unix://{quote(socket)}", socket_timeout=5) as orphan:
            orphan.shutdown()
        time.sleep(0.05)
