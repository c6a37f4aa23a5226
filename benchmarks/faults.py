"""Publishes runs while workers, the service and Redis are killed, replies are cut and memory runs out.

    python -m benchmarks.faults [--runs 5000] [--kills 60]

It exits with 1 unless each acknowledged request has exactly one verdict, nothing seen is lost, and the ledger verifies.
"""

import argparse
import json
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from itertools import cycle
from pathlib import Path
from typing import Any

import redis

from benchmarks.faults_cluster import Cluster
from benchmarks.faults_publishers import PLAN, HttpPublisher, InboxPublisher, persistently
from onrecord.client import Client
from onrecord.server.streams import DATA, INBOX, VERDICTS
from onrecord_ledger.log.chain import parse_entry
from onrecord_ledger.stores import pages
from onrecord_ledger.stores.redis import CHAIN, PENDING, QUEUE
from onrecord_schemas.record.commands import FailRun, RecordVerdict, SubmitRun

PUBLISHERS, WORKERS = 8, 3
KILLS_PER_SHORTAGE = 6
SHORTAGE_SECONDS = 1
STALLED_SECONDS = 120


class Trial:
    def __init__(self, cluster: Cluster, runs: int) -> None:
        self.cluster, self.runs = cluster, runs
        self.redis: Any = redis.Redis.from_url(cluster.direct_url, protocol=2)
        self.acknowledged: dict[str, int] = {}
        self.announced: dict[int, str] = {}
        self.faults: Counter[str] = Counter()
        self._allowed = 0

    def start(self, client: Client) -> None:
        self.cluster.start("redis")
        persistently(self.redis.ping)
        client.preregister(PLAN)
        for number, kind in zip(range(PUBLISHERS), cycle((HttpPublisher, InboxPublisher))):
            publisher = kind(self.cluster, client.token(f"publisher-{number}", ["runner"]), client.create())
            threading.Thread(target=self._publish, args=(publisher.publish, number), daemon=True).start()

    def _publish(self, publish: Callable[[str], int], first: int) -> None:
        for number in range(first, self.runs, PUBLISHERS):
            # Publishers stay a little ahead of the verdicts, so that each fault finds every part at work.
            while number >= self._allowed:
                time.sleep(0.02)
            self.acknowledged[str(number)] = publish(str(number))

    def wait_for(self, verdicts: int) -> None:
        progress, since = len(self.announced), time.monotonic()
        while len(self.announced) < verdicts and time.monotonic() - since < STALLED_SECONDS:
            self.cluster.start()
            self._allowed = verdicts + 2 * PUBLISHERS
            after = f"({max(self.announced, default=0)}-0"
            for _, fields in persistently(lambda after=after: self.redis.xrange(VERDICTS, after)):  # type: ignore[misc]
                ended = json.loads(fields[DATA])
                self.announced[ended["seq"]] = ended["hash"]
            if len(self.announced) > progress:
                progress, since = len(self.announced), time.monotonic()
            time.sleep(0.02)
        if len(self.announced) < verdicts:
            sys.exit(f"stalled at {len(self.announced)} verdicts:\n{self.cluster.log.read_text()[-4000:]}")

    def hurt(self, kills: int) -> None:
        for number, kind in zip(range(kills), cycle(("worker", "service", "redis"))):
            self.wait_for((number + 1) * self.runs // (kills + 2))
            if number % KILLS_PER_SHORTAGE == 0:
                self._run_out_of_memory()
            self.faults[f"SIGKILL: {kind}"] += self.cluster.kill(kind)
            self.cluster.redis_proxy.cut(4)
            self.cluster.http_proxy.cut(1)
        self.wait_for(self.runs)
        self.faults["replies cut: Redis"] = self.cluster.redis_proxy.cuts
        self.faults["replies cut: HTTP"] = self.cluster.http_proxy.cuts

    def _run_out_of_memory(self) -> None:
        self.redis.config_resetstat()
        self.redis.config_set("maxmemory", 1)
        time.sleep(SHORTAGE_SECONDS)
        self.redis.config_set("maxmemory", 0)
        self.faults["times out of memory"] += 1
        self.faults["writes refused for memory"] += self.redis.info("errorstats").get("errorstat_OOM", {"count": 0})[
            "count"
        ]

    def left_in_queues(self) -> int:
        """After time enough for the last messages to be taken over and finished."""
        deadline = time.monotonic() + 30
        while True:
            left = int(self.redis.xlen(QUEUE) + self.redis.xlen(INBOX) + self.redis.zcard(PENDING))
            if (not left and len(self.acknowledged) == self.runs) or time.monotonic() > deadline:
                return left
            self.cluster.start()
            time.sleep(0.1)

    def violations(self, client: Client) -> dict[str, int]:
        left = self.left_in_queues()
        records = [parse_entry(line) for page in pages(client.reader()) for line in page]
        commands = {record.seq: record.entry.request.command for record in records}
        requests = {seq: c.identity["challenger"]["commit"] for seq, c in commands.items() if isinstance(c, SubmitRun)}
        verdicts = Counter(command.run for command in commands.values() if isinstance(command, RecordVerdict))
        hashes, audit = {record.seq: record.hash for record in records}, client.verify(jobs=2)
        return {
            "never acknowledged": self.runs - len(self.acknowledged),
            "acknowledged requests lost": sum(requests.get(run) != name for name, run in self.acknowledged.items()),
            "requests recorded twice": len(requests) - len(set(requests.values())),
            "requests without exactly one verdict": sum(verdicts[run] != 1 for run in requests),
            "runs given up": sum(isinstance(command, FailRun) for command in commands.values()),
            "announced verdicts lost": sum(hashes.get(seq) != hash for seq, hash in self.announced.items()),
            "verdicts not announced exactly once": abs(self.redis.xlen(VERDICTS) - verdicts.total()),
            "messages left in queues": left,
            "audit faults": len(audit.faults) + self.runs - audit.recomputed,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=5_000)
    parser.add_argument("--kills", type=int, default=60)
    options, started = parser.parse_args(), time.monotonic()
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Cluster(Path(folder), WORKERS)) as cluster,
        Client(cluster.direct_url, home=cluster.home) as client,
    ):
        trial = Trial(cluster, options.runs)
        trial.start(client)
        trial.hurt(options.kills)
        violations = trial.violations(client)
        totals = {
            "runs": options.runs,
            "entries": trial.redis.xlen(CHAIN),
            "seconds": round(time.monotonic() - started),
        }
    print(json.dumps({**totals, "faults": trial.faults, "violations": violations}, indent=2))
    sys.exit(any(violations.values()))


if __name__ == "__main__":
    main()
