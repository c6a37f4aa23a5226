"""Writes `rules-1-to-2` and `rules-2-sqlite-folder`, once. The data are synthetic.

Run it with `begin FOLDER` on the code of 490020d, and then with `finish FOLDER` on this commit's.
"""

import json
import os
import sys
from pathlib import Path

import onrecord
from tests.support import loss, plan, results, tie, win, write_csv

if sys.argv[1] == "begin":
    from onrecord_ledger.keys import Key
else:
    from onrecord_ledger.log.keys import Key

STANDING = {"challenger": {"per_run": ["commit"]}}
COMMITS = {"nightly": ["a", "b", "c"], "kept": ["shown", "unsaid", "gone"]}


def member(seed):
    """The member whose key has a seed of 32 such bytes."""
    os.environ["ONRECORD_KEY"] = Key(bytes([seed]) * 32).secret
    return onrecord.open("ledger")


def with_text(tables):
    return {
        arm: [row | {"output": f" {arm} says {(7 * n) % 11} é\n" if n else None} for n, row in enumerate(rows)]
        for arm, rows in tables.items()
    }


def begin(client):
    for id, tables in {"open": tie, "overridden": loss, "won": win}.items():
        client.preregister(plan(id))
        client.run(id, **tables(prefix=id))
    client.override("overridden", "adopt-challenger", "The loss is accepted.")
    client.grant("safety", Key(bytes([1]) * 32).public, ["owner"])
    client.preregister(plan("guarded", second_signer="safety"))
    client.run("guarded", **loss(prefix="guarded"))
    client.override("guarded", "adopt-challenger", "Asked under the first rules.")
    client.preregister(plan("nightly", -0.1, **STANDING))
    client.run("nightly", **win(prefix="nightly"), identity={"commit": "a"})


def carry_on(client):
    client.run("open", **win(prefix="more"))
    client.amend(plan("won", 0.05), "A higher bar.")
    client.run("won", **results(30, 1, prefix="won"))
    client.promote("nightly", {"commit": "a"})
    for commit, failures in {"b": 2, "c": 40}.items():
        rows = results(0, failures, prefix="nightly")["challenger"]
        client.run("nightly", challenger=rows, identity={"commit": commit}, line=f"pr-{commit}")
    client.reset_budget("nightly", "The work starts again.", line="pr-c")
    client.grant("safety", spare := Key(bytes([2]) * 32).public, ["owner"])
    with member(1) as safety:
        safety.decline("guarded", safety.show("guarded").overrides[-1].hash, "Too risky.")
        safety.revoke("safety", "The spare key is no longer used.", key=spare)


def keep_text(client):
    client.preregister(plan("kept", keep=["output"], **STANDING))
    for gains, commit in enumerate(COMMITS["kept"], 20):
        tables = with_text(results(gains, 1, 40, prefix="kept"))
        files = {arm: write_csv(Path(f"{arm}.csv"), rows) for arm, rows in tables.items()}
        run = client.submit("kept", Results(arms=files, identity={"challenger": {"commit": commit}}))
        client.wait("kept", run)
        if commit != "shown":
            client.erase("kept", "The outputs are personal.", run=run, text=commit == "unsaid")


def draw(client):
    from tests.services.labels import test_workflow as judged

    tables = judged.scores(0.8, cases=range(100))
    client.preregister(judged.judged_plan("judge"))
    client.run("judge", arms=tables)
    client.run("judge", labels=judged.filled(client.draw("judge", arms=tables, show=judged.SHOW, count=60)))
    tables = results(90, 5, 160, prefix="early")
    manifest = write_csv(Path("cases.csv"), [{"id": row["id"]} for row in tables["baseline"]])
    client.preregister(plan("early", stopping="early", evidence={"manifest": str(manifest)}))
    client.run_batches("early", lambda arm, cases: [row for row in tables[arm] if row["id"] in cases])


def export(client):
    client.export("rules-1-to-2")
    asked = [(one.id, {}) for one in client.list() if one.id not in COMMITS]
    asked += [(id, {"commit": commit}) for id, commits in COMMITS.items() for commit in commits]
    gates = [[id, "challenger", one, (g := client.gate(id, one)).exit_status, g.basis] for id, one in asked]
    Path("rules-1-to-2.gates.json").write_text("[\n" + ",\n".join(map(json.dumps, gates)) + "\n]\n")


def folder(client):
    from tests.support import queue

    client.preregister(plan("nightly", keep=["output"], **STANDING))
    for commit, tables in {"won": win(), "lost": loss(), "tied": tie()}.items():
        client.run("nightly", **with_text(tables), identity={"commit": commit})
    queue(client, with_text(results(30, 1)), "nightly", commit="waiting")


os.chdir(sys.argv[2])
os.environ |= {"ONRECORD_NAME": "founder", "ONRECORD_HOME": "home"}
with member(0) as founder:
    if sys.argv[1] == "begin":
        begin(founder)
    else:
        from onrecord.inputs.submission import Results

        for step in (carry_on, keep_text, draw, export):
            step(founder)
        os.environ["ONRECORD_KEY"] = founder.key.secret
        with onrecord.open("rules-2-sqlite-folder") as fresh:
            folder(fresh)
