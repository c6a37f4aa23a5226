"""A deployment on loopback that can be hurt: its processes, and proxies that cut replies short."""

import asyncio
import os
import random
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil

ONRECORD = str(Path(sys.executable).with_name("onrecord"))
RECLAIM = ("--reclaim-seconds", "2")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class CuttingProxy:
    """Passes bytes both ways. After `cut`, the next replies lose their second half, and their connections."""

    def __init__(self, target: int) -> None:
        self._target, self._listener = target, socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self._ordered = self.cuts = 0
        threading.Thread(target=asyncio.run, args=[self._serve()], daemon=True).start()

    def cut(self, count: int) -> None:
        self._ordered += count

    async def _serve(self) -> None:
        await (await asyncio.start_server(self._connect, sock=self._listener)).serve_forever()

    async def _connect(self, requests: asyncio.StreamReader, caller: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            replies, server = await asyncio.open_connection("127.0.0.1", self._target)
            await asyncio.gather(self._pass(requests, server, False), self._pass(replies, caller, True))
        caller.close()

    async def _pass(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter, is_reply: bool) -> None:
        with suppress(OSError):
            while (data := await source.read(2**16)) and not sink.is_closing():
                # Writes are a small share of the traffic, so a cut prefers the reply that acknowledges one.
                if is_reply and self.cuts < self._ordered and (data == b":1\r\n" or random.random() < 0.05):
                    self.cuts += 1
                    sink.write(data[: len(data) // 2])
                    break
                sink.write(data)
        sink.close()


class Cluster:
    """Redis, one service with no worker of its own, and workers. Only the audit reaches Redis without the proxy."""

    def __init__(self, folder: Path, workers: int) -> None:
        redis_port, service_port = free_port(), free_port()
        self.redis_proxy, self.http_proxy = CuttingProxy(redis_port), CuttingProxy(service_port)
        self.direct_url, self.url = (f"redis://127.0.0.1:{port}/0" for port in (redis_port, self.redis_proxy.port))
        self.home, self.log = folder / "home", folder / "log"
        durable = ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
        server = shutil.which("redis-server") or shutil.which("valkey-server") or "redis-server"
        self._commands = {
            "redis": [server, "--bind", "127.0.0.1", "--port", str(redis_port), "--dir", str(folder), *durable],
            "service": [ONRECORD, "serve", "--port", str(service_port), "--workers", "0", *RECLAIM],
            **{f"worker {number}": [ONRECORD, "worker", *RECLAIM] for number in range(workers)},
        }
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, *names: str) -> None:
        """Starts those that are not running, as a supervisor would; by default, all."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("ONRECORD_")}
        environment = inherited | {"ONRECORD_LEDGER": self.url, "ONRECORD_HOME": str(self.home)}
        for name in names or self._commands:
            if name not in self._processes or self._processes[name].poll() is not None:
                with self.log.open("ab") as log:
                    self._processes[name] = subprocess.Popen(
                        self._commands[name], env=environment, stdout=log, stderr=log
                    )

    def kill(self, kind: str) -> bool:
        """SIGKILL for one running process of this kind, and for its subprocesses."""
        running = [item for name, item in self._processes.items() if name.startswith(kind) and item.poll() is None]
        if not running:
            return False
        victim = random.choice(running)
        children = psutil.Process(victim.pid).children()
        victim.kill()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        victim.wait()
        return True

    def close(self) -> None:
        while self.kill(""):
            pass
