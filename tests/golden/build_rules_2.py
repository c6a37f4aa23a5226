"""Writes the golden export `rules-2`, once. The data are synthetic."""

import json
import os
import tempfile

import onrecord
from onrecord_ledger.log.keys import Key
from onrecord_workers.judge import judge
from tests.golden.support import GOLDEN
from tests.support import loss, plan, queue, results, tie, win

os.environ |= {"ONRECORD_KEY": Key(bytes(32)).secret, "ONRECORD_NAME": "founder"}


def first(count, tables):
    return {arm: rows[:count] for arm, rows in tables.items()}


def write(client):
    client.preregister(plan("pooled"))
    client.run("pooled", **tie(prefix="a", cases=40))
    client.run("pooled", **results(6, 2, 40, "a"))
    more = win(prefix="b", cases=40)
    client.run("pooled", **more | {"challenger": more["challenger"][2:]})
    client.run("pooled", challenger=more["challenger"][:2])
    client.run("pooled", **tie(prefix="a", cases=40))
    client.amend(plan("pooled", bar=0.01), "A stricter bar.")
    client.run("pooled", **more)

    client.preregister(plan("nightly", challenger={"per_run": ["commit"]}))
    for commit, tables in (("abcdef1", win), ("ABCDEF1", loss), ("b2", tie), ("c3", tie)):
        client.run("nightly", **tables(prefix="n", cases=40), identity={"commit": commit}, line="pr-1")
    client.reset_budget("nightly", "A new approach.", line="pr-1")
    waiting = [queue(client, results(20 + n, 0, 40, "n"), "nightly", commit=f"d{n}") for n in (1, 2)]
    for run in waiting:
        judge(client.sender(), run)

    rivals = plan("rivals", horizon=80, looks=[0.5, 1.0])
    rivals["arms"]["third"] = {"name": "other"}
    client.preregister(rivals)
    tables = {arm: rows[::-1] for arm, rows in win(prefix="r").items()}
    client.run("rivals", **tables | {"challenger": tables["challenger"][:40]},
               arms={"third": [row | {"score": 0} for row in tables["challenger"][:40]]})  # fmt: skip
    client.run("rivals", **tables)

    client.preregister(plan("eased"))
    spoilt = tie(prefix="e", cases=40)
    client.run("eased", **spoilt | {"challenger": spoilt["challenger"] * 2})
    client.amend(plan("eased", bar=-0.3), "An easier bar.")
    client.run("eased", **results(5, 3, 40, "e"))
    client.affect("eased", client.run("eased", **results(0, 35, 40, "f")).run, "A wrong label.")
    client.run("eased", **results(0, 35, 40, "f"))

    client.preregister(plan("online", design="randomized"))
    for gains in (2, 25):
        units = results(gains, 0, 60, "u")
        client.run("online", **units | {"challenger": [row | {"id": f"t{row['id']}"} for row in units["challenger"]]})


with tempfile.TemporaryDirectory() as folder, onrecord.open(f"{folder}/ledger", home=f"{folder}/home") as client:
    write(client)
    client.export(GOLDEN / "rules-2")
    asked = [(id, "challenger", {}) for id in ("pooled", "rivals", "eased", "online")] + [("rivals", "third", {})]
    asked += [("nightly", "challenger", {"commit": commit}) for commit in ("abcdef1", "b2", "c3", "d1", "d2")]
    gates = [
        [id, arm, identity, (g := client.gate(id, identity, arm=arm)).exit_status, g.basis]
        for id, arm, identity in asked
    ]
    (GOLDEN / "rules-2.gates.json").write_text("[\n" + ",\n".join(map(json.dumps, gates)) + "\n]\n")
    for item in client.log():
        print(item.seq, item.experiment, item.summary[:90])
