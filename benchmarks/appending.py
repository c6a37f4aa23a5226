"""Durable appends and replay, beside eventsourcing on SQLite."""

import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import onrecord
from benchmarks.inputs import plan
from benchmarks.ledgers import ledger_of
from benchmarks.measuring import Cost, faster, medians, row, timed
from benchmarks.peers import FOLDER, peer
from onrecord.client import Client
from onrecord_ledger.log.chain import parse_entry
from onrecord_ledger.projections.state import State
from onrecord_ledger.replay import Projector, rebuild
from onrecord_ledger.stores import pages
from onrecord_ledger.stores.sqlite import SqliteStore

CALLERS = 32


def _eventsourcing(*arguments: object) -> Cost:
    command = [peer("python"), FOLDER / "peer_scripts.py", *map(str, arguments)]
    return Cost(float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))


def concurrent_notes(client: Client, count: int) -> Cost:
    def call(caller: int) -> None:
        for number in range(caller, count, CALLERS):
            client.note("trial", f"Synthetic note {number}.")

    client.preregister(plan())
    with ThreadPoolExecutor(CALLERS) as pool:
        return timed(lambda: list(pool.map(call, range(CALLERS))))


def appends(work: Path, scale: float) -> None:
    count = int(20_000 * scale)

    def ours() -> Cost:
        with tempfile.TemporaryDirectory(dir=work) as folder, onrecord.open(folder, home=folder) as client:
            return concurrent_notes(client, count)

    def theirs() -> Cost:
        with tempfile.TemporaryDirectory(dir=work) as folder:
            return _eventsourcing("appends", Path(folder, "events.sqlite"), CALLERS, count)

    own, other = medians(ours, theirs, rounds=3)
    faster(f"{count:,} durable appends from {CALLERS} callers, signed and checked", own, "eventsourcing", other, 2.5)


def replaying(work: Path, scale: float) -> None:
    length = int(1e6 * scale)
    with closing(SqliteStore(ledger_of(length, work))) as store:

        def ours() -> None:
            projector = Projector(State())
            for page in pages(store, until=length):
                projector.follow_page(page, relaxed=True)

        (sample := work / "sample.jsonl").write_bytes(b"\n".join(store.lines(1, 100)))

        def decode() -> None:
            for page in pages(store, until=length):
                for line in page:
                    parse_entry(line, relaxed=True)

        def theirs() -> Cost:
            return _eventsourcing("replay", work / f"events-{length}.sqlite", sample, length)

        decoding, other = medians(lambda: timed(decode), theirs, rounds=3)
        own, rebuilding = timed(ours), timed(lambda: rebuild(store))
    faster(f"replay of {length:,} entries: hash, decode, project", own, "eventsourcing, decode only", other, 0.6)
    faster("the same, hash and decode only", decoding, "eventsourcing, decode only", other, 2)
    row("the same, with the projections stored: `rebuild`", rebuilding, "", "", "")
