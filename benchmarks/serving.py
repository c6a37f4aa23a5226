"""Verdicts a second through a running service."""

import json
import os
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from itertools import product, takewhile
from pathlib import Path
from urllib.parse import urlsplit

from urllib3 import encode_multipart_formdata

import onrecord
from benchmarks.inputs import paired_tables, plan, write_tables
from benchmarks.measuring import ONRECORD, Cost, faster, medians, process, timed
from benchmarks.peers import peer
from onrecord.client import Client
from onrecord_schemas.words import count

CALLERS = 8
WARM_UP = 4 * CALLERS
TARGETS = {"upload": 25, "Python client": 20}

# Sends two files for a commit, and says whether the verdict binds.
Submit = Callable[[dict[str, Path], str], bool]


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


@contextmanager
def _by_client(client: Client) -> Iterator[Submit]:
    yield lambda files, commit: client.run("trial", **files, identity={"commit": commit}).binding


@contextmanager
def _by_upload(client: Client) -> Iterator[Submit]:
    """As curl would, with a token: the service reads the files."""
    address, token = urlsplit(client.location.address), client.token("ci", ["runner"])
    own = threading.local()

    def upload(files: dict[str, Path], commit: str) -> bool:
        if not hasattr(own, "connection"):
            own.connection = stack.enter_context(closing(HTTPConnection(address.netloc)))
        tables = {arm: (arm, path.read_bytes()) for arm, path in files.items()}
        body, kind = encode_multipart_formdata({"identity.commit": commit, **tables})
        headers = {"Authorization": f"Bearer {token}", "Content-Type": kind}
        own.connection.request("POST", "/api/experiments/trial/runs?wait=60", body, headers)
        return json.load(own.connection.getresponse())["verdict"]["binding"]

    with ExitStack() as stack:
        yield upload


def _seconds_each(submit: Submit, pairs: list[dict[str, Path]]) -> float:
    def send(numbers: range) -> None:
        assert all(pool.map(lambda number: submit(pairs[number], str(number)), numbers))

    with ThreadPoolExecutor(CALLERS) as pool:
        send(range(WARM_UP))
        return timed(lambda: send(range(WARM_UP, len(pairs)))).seconds / (len(pairs) - WARM_UP)


def throughput(work: Path, scale: float) -> None:
    pairs = []
    for seed in range(WARM_UP + int(1_000 * scale)):
        (folder := work / "pairs" / str(seed)).mkdir(parents=True, exist_ok=True)
        pairs.append(write_tables(folder, paired_tables(500, seed=seed)))
    compare = (peer("errorbars"), "compare", *pairs[0].values(), "--question-col", "id")
    [theirs] = medians(lambda: process(*compare), rounds=9)
    for (way, caller), workers in product({"upload": _by_upload, "Python client": _by_client}.items(), (1, 2)):
        home = Path(tempfile.mkdtemp(dir=work))
        with service(home, home, "--workers", workers) as url, onrecord.open(url, home=home) as client:
            client.preregister(plan(standing=True))
            with caller(client) as submit:
                seconds = _seconds_each(submit, pairs)
        path = f"500-pair verdicts through the service, {way}, {count(workers, 'worker')}: {1 / seconds:.0f} a second"
        faster(path, Cost(seconds), "`errorbars compare`", Cost(theirs.seconds), TARGETS[way])
