"""Run on commit 490020d, this wrote format-1-trials/, the two folders and their answers, from synthetic data."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import onrecord
from onrecord.submission import Results, prepare
from onrecord_ledger.keys import Key
from onrecord_ledger.rules.act import experiment_of
from onrecord_ledger.state import State
from tests.support import DIAGNOSTIC, NO_LEAKS, ONRECORD, loss, plan, results, tie, win

ALTERNATE = [n % 2 for n in range(200)]
BETTER = [1 if n >= 96 else n % 2 for n in range(200)]


def own(id, **fields):
    """A plan whose arms no other plan has."""
    challenger = {"name": f"{id}-new", **fields.pop("challenger", {})}
    return plan(id, baseline={"name": f"{id}-old"}, challenger=challenger, **fields)


def rivals(id, **fields):
    fields = own(id, **fields)
    fields["arms"]["third"] = {"name": f"{id}-third"}
    return fields


def rows(prefix, scores, **columns):
    return [
        {"id": f"{prefix}-{n:03}", "score": score, **{name: value(n) for name, value in columns.items()}}
        for n, score in enumerate(scores)
    ]


def arms(prefix, *scores, **columns):
    keys = ("baseline", "challenger", "third")
    return {key: rows(prefix, own, **columns) for key, own in zip(keys, scores, strict=False)}


def several_challengers(client):
    guardrails = {"kids": {"metric": "score", "segment": "kids", "at_least": -0.2}}
    client.preregister(
        rivals("rivals", guardrails=guardrails, evidence={"segment": "part"}, segment_owners={"kids": "cosigner"})
    )
    scores = [1] * 60 + ALTERNATE[60:], [0] * 60 + [1] * 140, [1] * 200
    client.run("rivals", arms=arms("rivals", *scores, part=lambda n: "kids" if n < 60 else "rest"))
    client.override("rivals", "adopt-challenger", "The gain elsewhere is large.", arm="challenger")
    client.preregister(rivals("rival-looks", horizon=200, looks=[0.5, 1.0]))
    for n in (100, 200):
        client.run("rival-looks", arms=arms("rival-looks", ALTERNATE[:n], BETTER[:n], [0] * n))
    client.preregister(rivals("screen", kind="screening"))
    client.run("screen", arms=arms("screen", ALTERNATE, BETTER, [0, 0, 1] * 66 + [0, 0]))


def planned_looks(client):
    client.preregister(own("looks", horizon=200, looks=[0.5, 1.0]))
    for n in (100, 104, 200):
        client.run("looks", arms=arms("looks", ALTERNATE[:n], BETTER[:n]))
    client.preregister(own("midway", horizon=200, looks=[0.5, 1.0]))
    client.run("midway", arms=arms("midway", ALTERNATE[:100], BETTER[:100]))


def aborted(client):
    metrics = {"score": {"value": "score"}, "cut": {"value": "cut"}}
    tolerances = {"cut": {"metric": "cut", "at_most": 0.1, "consequence": "abort"}}
    for id, sizes in (("aborted", [100]), ("aborted-and-resumed", [100, 200])):
        client.preregister(own(id, metrics=metrics, tolerances=tolerances, horizon=200, looks=[0.5, 1.0]))
        for n in sizes:
            client.run(id, arms=arms(id, ALTERNATE[:n], [1] * n, cut=lambda n: int(n < 15)))


def standing(client):
    client.preregister(own("nightly", bar=-0.05, challenger={"per_run": ["commit"]}, **NO_LEAKS))
    for commit, gains, losses, leak in [
        ("a1", 0, 0, 0),
        ("b2", 3, 9, 0),
        ("abcdef1234", 0, 60, 0),
        ("ABCDEF1234", 1, 0, 0),
        ("c3", 2, 0, 0),
        ("c3", 0, 50, 0),
        ("d4", 4, 0, 1),
        ("a1", 0, 0, 0),
    ]:
        client.run("nightly", **results(gains, losses, 200, "nightly", leak=leak), identity={"commit": commit})
    client.override("nightly", "revise", "It is too slow.", identity={"commit": "b2"})


def retries_and_amendments(client, cosigner):
    client.preregister(own("retried"))
    won = win(prefix="retried")
    client.run("retried", baseline=won["baseline"], challenger=won["challenger"][1:])
    client.run("retried", baseline=won["baseline"][1:], challenger=won["challenger"][1:])
    client.run("retried", **win(prefix="retried-fresh"))
    client.preregister(own("amended"))
    client.run("amended", **tie(prefix="amended"))
    client.amend(own("amended", bar=-0.2, n_min=10, second_signer="cosigner"), "The bar was set wrongly.")
    client.run("amended", **tie(prefix="amended"))
    cosigner.cosign("amended", client.override("amended", "adopt-challenger", "The risk is small.").hash)
    client.preregister(own("buried"))
    client.run("buried", **loss(prefix="buried"))
    client.run("buried", **results(12, 0, 12, "buried-fresh"))
    client.preregister(own("probe", **DIAGNOSTIC))
    client.preregister(own("expensive", requires=["probe"], challenger={"preexisting": True}))
    client.run("probe", **win(prefix="probe"))
    client.run("expensive", **win(prefix="expensive"))


def small(client):
    """A win, a loss, a tie, and a run that still waits for its verdict."""
    client.preregister(own("nightly", challenger={"per_run": ["commit"]}))
    for commit, tables in (("won", win()), ("lost", loss()), ("tied", tie())):
        client.run("nightly", **tables, identity={"commit": commit})
    version = experiment_of(State(client.reader().documents), "nightly")[1]
    waiting = Results(arms=results(30, 0), identity={"challenger": {"commit": "waiting"}})
    run = prepare(client.reader(), version, waiting)
    client.send(run.command, run.blobs)


def answers(client):
    found = []
    for item in client.list(limit=1_000):
        for view in client.show(item.id).plans[-1:]:
            runs = client.show(item.id).runs
            identities = {json.dumps(run.candidate.identity) for run in runs} or {"{}"}
            for arm in view.plan.challengers:
                for identity in map(json.loads, sorted(identities)):
                    ruling = client.gate(item.id, identity, arm=arm)
                    found.append([item.id, arm, identity, ruling.exit_status, ruling.basis])
    return "[\n" + ",\n".join(map(json.dumps, sorted(found, key=str))) + "\n]\n"


if __name__ == "__main__":
    target = Path(sys.argv[1])
    os.environ |= {"ONRECORD_NAME": "founder", "ONRECORD_KEY": Key(bytes(32)).secret}
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ONRECORD_HOME"] = f"{scratch}/home"
        with onrecord.open(f"{scratch}/trials") as founder:
            second = onrecord.client.Client(founder.location.address, key=Key())
            founder.grant("cosigner", second.key.public, ["owner"])
            for part in (several_challengers, planned_looks, aborted, standing):
                part(founder)
            retries_and_amendments(founder, second)
            founder.export(target / "format-1-trials")
            (target / "format-1-trials.gates.json").write_text(answers(founder))
        with onrecord.open(f"{scratch}/first") as reader:
            reader.restore(target / "format-1")
            (target / "format-1.gates.json").write_text(answers(reader))
        serve = [ONRECORD, "serve", "--port", "0"]
        with subprocess.Popen(serve, env=os.environ | {"ONRECORD_LEDGER": f"{scratch}/served"}, stdout=-1) as service:
            service.stdout.readline()
            service.terminate()
        for name in ("sqlite", "served"):
            with onrecord.open(f"{scratch}/{name}") as founder:
                small(founder)
            ignored = shutil.ignore_patterns("*.log")
            shutil.copytree(f"{scratch}/{name}", target / f"format-1-{name}-folder", ignore=ignored)
