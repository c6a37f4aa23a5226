"""Writes the golden export `rules-2-metrics`, once. The data are synthetic."""

import json
import os
import tempfile

import numpy as np

import onrecord
from onrecord_ledger.log.keys import Key
from tests.golden.support import GOLDEN
from tests.support import plan

METRICS = {
    "at-least": {"repeats": "at-least-2-of-4"},
    "max": {"repeats": "max"},
    "median": {"repeats": "median"},
    "mode": {"repeats": "mode"},
    "cap": {"repeats": "sum", "cap": 9},
}
rng = np.random.default_rng(0)


def attempts(name, rate):
    highest = 1 if name == "at-least" else 3
    return [
        {
            "id": f"{name}{case % 20}-{case}",
            "try": turn,
            "score": int(rng.random() < rate) * int(rng.integers(1, highest + 1)),
        }
        for case in range(60)
        for turn in range(4)
    ]


def summaries(scale, lift):
    for segment, size, rate in (("android", 3000, 0.2), ("ios", 1500, 0.3), ("web", 400, 0.5)):
        n = size * scale
        p = int(rng.binomial(n, rate + lift)) / n
        yield {"metric": "score", "platform": segment, "n": n, "mean": p, "variance": p * (1 - p) * n / (n - 1)}


def write(client):
    for id, metric in METRICS.items():
        evidence = {"repeat": "try", "cluster": "id before last '-'"}
        client.preregister(plan(id, metrics={"score": {"value": "score", **metric}}, evidence=evidence))
        client.run(id, baseline=attempts(id, 0.5), challenger=attempts(id, 0.52))
        client.run(id, challenger=attempts(id, 0.9))
    client.preregister(
        plan(
            "segments",
            design="randomized",
            evidence={"summaries": {}, "segment": "platform"},
            weights={"android": 0.2, "ios": 0.3, "web": 0.5},
            guardrails={"web": {"metric": "score", "segment": "web", "at_least": -0.1}},
        )
    )
    for scale, lift in ((1, 0.0), (2, 0.06)):
        client.run("segments", baseline=list(summaries(scale, 0)), challenger=list(summaries(scale, lift)))


with tempfile.TemporaryDirectory() as folder:
    os.environ |= {"ONRECORD_KEY": Key(bytes(32)).secret, "ONRECORD_NAME": "founder", "ONRECORD_HOME": f"{folder}/home"}
    with onrecord.open(f"{folder}/ledger") as client:
        write(client)
        client.export(GOLDEN / "rules-2-metrics")
        gates = [[id, "challenger", {}, (g := client.gate(id)).exit_status, g.basis] for id in (*METRICS, "segments")]
        (GOLDEN / "rules-2-metrics.gates.json").write_text("[\n" + ",\n".join(map(json.dumps, gates)) + "\n]\n")
        for item in client.log():
            print(item.seq, item.experiment, item.summary[:110])
