"""Small synthetic plans and results, and a way to call the command."""

import csv
import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import msgspec
import redis

from onrecord.inputs.submission import Results, prepare
from onrecord_ledger.queries.entries import run_in
from onrecord_ledger.queries.runs import plan_to_run
from onrecord_ledger.stores import POSITION, Batch

ROOT = Path(__file__).resolve().parent.parent
ONRECORD = str(Path(sys.executable).with_name("onrecord"))

NO_LEAKS = {
    "metrics": {"score": {"value": "score"}, "leaks": {"value": "leak", "summary": "sum"}},
    "guardrails": {"no-leaks": {"metric": "leaks", "compare": "challenger", "at_most": 0}},
}
DIAGNOSTIC = {
    "kind": "diagnostic",
    "primary": {"metric": "score", "compare": "challenger", "at_least": 0.3, "drop_at": 0.1},
}


def plan(id="trial", bar=0.0, baseline=None, challenger=None, **fields):
    return {
        "id": id,
        "decision": "Adopt the new system?",
        "hypothesis": "It passes more cases.",
        "arms": {"baseline": {"name": "old", **(baseline or {})}, "challenger": {"name": "new", **(challenger or {})}},
        "metrics": {"score": {"value": "score"}},
        "primary": {"metric": "score", "at_least": bar},
        **fields,
    }


def results(gains, losses, cases=80, prefix="case", **columns):
    """Keyword arguments for `run`. Every case that is neither gained nor lost passes in both arms."""
    scores = [(0, 1)] * gains + [(1, 0)] * losses + [(1, 1)] * (cases - gains - losses)
    return {
        arm: [{"id": f"{prefix}-{number:03}", "score": pair[side], **columns} for number, pair in enumerate(scores)]
        for side, arm in enumerate(("baseline", "challenger"))
    }


def win(**options):
    return results(25, 1, **options)


def tie(**options):
    return results(4, 3, **options)


def loss(**options):
    return results(1, 25, **options)


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_plan(path, fields):
    path.write_text(json.dumps(fields))
    return path


def arm_options(folder, tables):
    return [part for arm, rows in tables.items() for part in (f"--{arm}", write_csv(folder / f"{arm}.csv", rows))]


def call(*arguments, status=0, **options):
    done = subprocess.run([ONRECORD, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, (done.returncode, done.stdout, done.stderr)
    return done


DURABLE = ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for_redis(url):
    deadline = time.monotonic() + 30
    while True:
        try:
            with redis.Redis.from_url(url) as client:
                return client.ping()
        except redis.ConnectionError:
            assert time.monotonic() < deadline, "Redis did not start"
            time.sleep(0.02)


def queue(client, tables, id="trial", **identity):
    """Records a run and leaves it for a worker, on either store."""
    reader = client.reader()
    given = Results(arms=tables, identity={"challenger": identity})
    prepared = prepare(reader, plan_to_run(reader, id, client.key.public), given)
    return run_in(client.send(prepared.command, prepared.blobs))


def set_version(store, version, **documents):
    """Marks the projections as another release's."""
    [position] = store.documents([POSITION])
    changed = msgspec.json.encode(msgspec.json.decode(position) | {"version": version})
    assert store.append(Batch(position, documents={POSITION: changed, **documents}))
