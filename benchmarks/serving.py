"""Verdicts a second through a running service."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

import onrecord
from benchmarks.inputs import paired_tables, plan, write_tables
from benchmarks.measuring import ONRECORD, Cost, faster, medians, process, timed
from benchmarks.peers import peer

CALLERS = 8


@contextmanager
def listening(ledger: Path, home: Path, *arguments: object) -> Iterator[dict[str, str]]:
    """Runs `onrecord serve` or `ui` on a free port, and gives what it announces."""
    command = [ONRECORD, *map(str, arguments), "--port", "0", "--json"]
    environment = os.environ | {"ONRECORD_LEDGER": str(ledger), "ONRECORD_HOME": str(home)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            yield json.loads(b"".join(takewhile(lambda line: line != b"}\n", server.stdout)) + b"}")
        finally:
            server.terminate()


@contextmanager
def service(ledger: Path, home: Path, *options: object) -> Iterator[str]:
    """The URL of a service with its own Redis, which syncs every write."""
    with listening(ledger, home, "serve", "--rate", 100_000, *options) as announced:
        yield announced["url"]


def throughput(work: Path, scale: float) -> None:
    runs = int(1_000 * scale)
    pairs = []
    for seed in range(runs + CALLERS):
        (folder := work / "pairs" / str(seed)).mkdir(parents=True, exist_ok=True)
        pairs.append(write_tables(folder, paired_tables(500, seed=seed)))
    [theirs] = medians(
        lambda: process(peer("errorbars"), "compare", *pairs[0].values(), "--question-col", "id"), rounds=9
    )
    for workers in (1, 2):
        home = Path(tempfile.mkdtemp(dir=work))
        with service(home, home, "--workers", workers) as url, onrecord.open(url, home=home) as client:
            client.preregister(plan(standing=True))

            def run(number: int, client=client) -> None:
                assert client.run("trial", **pairs[number], identity={"commit": str(number)}).binding

            with ThreadPoolExecutor(CALLERS) as pool:
                list(pool.map(run, range(runs, runs + CALLERS)))
                seconds = timed(lambda pool=pool: list(pool.map(run, range(runs)))).seconds
        path = f"a 500-pair verdict through the service, {workers} worker{'s' * (workers > 1)} ({runs / seconds:.0f} a second)"
        faster(path, Cost(seconds / runs), "`errorbars compare`", Cost(theirs.seconds), 20)
