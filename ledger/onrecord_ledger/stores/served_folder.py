"""A folder's own Redis, on a private socket. It runs for as long as any process is using the folder."""

import fcntl
import os
import shutil
import stat
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import IO
from urllib.parse import quote

import redis

from onrecord_ledger.log.hashing import digest
from onrecord_ledger.stores.redis import RedisStore
from onrecord_schemas.errors import Refused, Unreachable

# macOS allows 104 bytes.
LONGEST_SOCKET_PATH = 100
SILENCE_SECONDS = 30
SERVE_LOCK = "redis/serve.lock"
SETTINGS = {
    "port": "0",
    "unixsocketperm": "700",
    "appendonly": "yes",
    "appendfsync": "always",
    "save": "",
    "maxmemory-policy": "noeviction",
    "logfile": "redis.log",
}


def socket_of(folder: Path) -> Path:
    """Derived from the folder's path and never stored, so that a copy of the folder cannot reach the original."""
    if len(path := os.fsencode(socket := folder / "redis" / "socket")) <= LONGEST_SOCKET_PATH:
        return socket
    # Not TMPDIR, on which two processes can differ.
    return Path("/tmp", f"onrecord-{os.getuid()}-{digest(path)[:32]}", "socket")


def url_of(folder: Path) -> str:
    return f"unix://{quote(str(socket_of(folder)))}"


def locked(file: IO[str], kind: int = fcntl.LOCK_EX) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(file, kind | fcntl.LOCK_NB)
        return True
    return False


def is_being_served(folder: Path) -> bool:
    # Shared, so that two who ask at once do not take each other for a service.
    with suppress(FileNotFoundError), (folder / SERVE_LOCK).open() as lock:
        return not locked(lock, fcntl.LOCK_SH)
    return False


class ServedFolderStore(RedisStore):
    """The first to open one starts the server, and the last to close or die stops it."""

    def __init__(self, folder: Path) -> None:
        super().__init__(url_of(folder))
        self._data, self._socket = folder / "redis", socket_of(folder)
        self._supervisor: subprocess.Popen[bytes] | None = None
        try:
            self._data.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._use = (self._data / "users.lock").open("a")
            fcntl.flock(self._use, fcntl.LOCK_SH)
            self._make_socket_folder()
            self.revive()
        except OSError as error:
            raise Unreachable(f"{error.filename}: {error.strerror}") from error

    def _make_socket_folder(self) -> None:
        if (folder := self._socket.parent) != self._data:
            folder.mkdir(mode=0o700, exist_ok=True)
            if (found := folder.lstat()).st_uid != os.getuid() or found.st_mode != stat.S_IFDIR | 0o700:
                raise Refused(f"{folder} is not a private folder of yours; remove it, or use a shorter path")

    def revive(self) -> bool:
        """Waits until the server answers, and says whether it had to be started."""
        started, deadline = False, time.monotonic() + SILENCE_SECONDS
        with redis.Redis.from_url(self.url, protocol=2) as client:
            while time.monotonic() < deadline:
                try:
                    client.ping()
                    return started
                except redis.ResponseError:
                    # With a full disk it answers so, and can still be read.
                    return started
                except redis.BusyLoadingError:
                    deadline = time.monotonic() + SILENCE_SECONDS
                except redis.RedisError:
                    if started and self._supervisor and self._supervisor.poll() is not None:
                        break
                    started = started or self._start()
                time.sleep(0.005)
        raise Unreachable(f"the folder's Redis does not answer; see {self._data / SETTINGS['logfile']}")

    def _start(self) -> bool:
        with (self._data / "server.lock").open("a") as lock:
            # Two servers on one folder would both acknowledge writes, and corrupt the chain.
            if not locked(lock):
                return False
            if not (program := shutil.which("redis-server") or shutil.which("valkey-server")):
                raise Refused("no redis-server or valkey-server is on PATH; `make serve` installs one")
            settings = SETTINGS | {"dir": str(self._data), "unixsocket": str(self._socket)}
            server = [program, *(part for name, value in settings.items() for part in (f"--{name}", value))]
            supervisor = [sys.executable, "-I", "-S", str(Path(__file__).with_name("redis_supervisor.py"))]
            self._supervisor = subprocess.Popen(
                [*supervisor, self._use.name, str(lock.fileno()), *server],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
        return True

    def close(self) -> None:
        super().close()
        if not self._use.closed:
            with self._use, suppress(OSError):
                if locked(self._use):
                    self._stop()

    def _stop(self) -> None:
        """The supervisor would do so a moment later, but a folder should be at rest when its last command ends."""
        with suppress(redis.RedisError), redis.Redis.from_url(self.url, protocol=2) as client:
            client.shutdown()
        deadline = time.monotonic() + SILENCE_SECONDS
        with (self._data / "server.lock").open() as lock:
            while not locked(lock) and time.monotonic() < deadline:
                time.sleep(0.002)
        if self._supervisor:
            with suppress(subprocess.TimeoutExpired):
                self._supervisor.wait(1)
        if self._socket.parent != self._data:
            self._socket.parent.rmdir()
