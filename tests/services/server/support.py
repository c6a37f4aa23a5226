"""Real processes on loopback: a Redis with settings of a test's own, a service and workers."""

import json
import os
import shutil
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import redis

import onrecord
from onrecord.client.settings import Location
from tests.support import DURABLE, ONRECORD, free_port

FAST = ("--reclaim-seconds", "0.4")


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return result


def environment(**variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("ONRECORD_")}
    return inherited | {
        f"ONRECORD_{name.upper()}": str(value) for name, value in {"name": "founder", **variables}.items()
    }


@contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(40)
            finally:
                process.kill()


@contextmanager
def own_redis(folder, *settings, configuration=(), port=None):
    """Yields the port. Later settings replace the durable ones."""
    folder.mkdir(exist_ok=True)
    port, log = port or free_port(), folder / "log"
    log.write_text("")
    program = shutil.which("redis-server") or shutil.which("valkey-server")
    start = configuration or ("--bind", "127.0.0.1", *DURABLE)
    with running(program, *start, "--port", port, "--dir", folder, "--logfile", log, *settings) as process:
        until(lambda: process.poll() is not None or "Ready to accept" in log.read_text())
        assert process.poll() is None, log.read_text()
        yield port


def url_of(port):
    return f"redis://127.0.0.1:{port}/0"


@dataclass
class Served:
    process: subprocess.Popen
    url: str
    ledger: str
    log: Path
    admin: object
    folder: Path

    def http(self, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.Client(base_url=self.url, headers=headers, trust_env=False, timeout=60, verify=False)

    def redis(self):
        return redis.Redis.from_url(Location.of(self.folder / "ledger").redis_url, protocol=2)


@contextmanager
def serving(folder, *options, audits=False, **variables):
    """By default with a Redis of its own, in `folder`/ledger."""
    log, env = folder / "serve.log", environment(**{"home": folder / "home", "ledger": folder / "ledger", **variables})
    command = (ONRECORD, "serve", "--port", 0, "--json", *(() if audits else ("--audit-hours", 0)), *options)
    with log.open("w") as errors, running(*command, env=env, stdout=subprocess.PIPE, stderr=errors) as process:
        text = ""
        while not text.endswith("}\n"):
            text += (line := process.stdout.readline())
            assert line, log.read_text()
        started = json.loads(text)
        with onrecord.open(started["url"], home=folder / "home") as admin:
            yield Served(process, started["url"], started["ledger"], log, admin, folder)
    assert '"bug"' not in log.read_text(), log.read_text()


@contextmanager
def working(log, *options, **variables):
    env = environment(**{"home": log.parent / "home", **variables})
    with log.open("w") as errors, running(ONRECORD, "worker", *options, env=env, stderr=errors) as process:
        yield process


def events_in(log, name):
    return [event for line in log.read_text().splitlines() if (event := json.loads(line))["event"] == name]


def as_csv(rows):
    return "\n".join(",".join(map(str, row)) for row in [rows[0], *(row.values() for row in rows)]).encode() + b"\n"


def as_files(tables):
    return {arm: as_csv(rows) for arm, rows in tables.items()}


def certificate(folder):
    """A self-signed certificate for 127.0.0.1, and its key."""
    paths = folder / "tls.crt", folder / "tls.key"
    command = "openssl req -x509 -newkey ed25519 -nodes -days 2 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-out", paths[0], "-keyout", paths[1]], check=True, capture_output=True)
    return paths
