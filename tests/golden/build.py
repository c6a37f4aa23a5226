"""Made format-1/ from synthetic data: python -m tests.golden.build FOLDER. A released export is never made again."""

import os
import random
import sys
import tempfile
from pathlib import Path

import msgspec

import onrecord
from onrecord.readers import Upload
from onrecord.submission import Results, prepare
from onrecord_ledger.hashing import digest
from onrecord_ledger.keys import Key
from onrecord_ledger.rules.act import experiment_of
from onrecord_ledger.state import State
from onrecord_schemas.commands import Publication, PublishedFile
from onrecord_workers.judge import fail
from tests.support import NO_LEAKS, ROOT, loss, plan, tie, win

chance = random.Random(1)

METRICS = {
    "score": {"value": "score"},
    "graded": {"value": "grade", "range": [0, 1]},
    "signed": {"value": "grade - 0.5"},
    "cost": {"value": "cost"},
    "spend": {"value": "cost", "summary": "sum"},
    "tail": {"value": "cost", "summary": "p90"},
    "steps": {"value": "cost // 2", "summary": "median"},
    "precision": {"value": "score", "where": "grade > 0.3 and label not in ['skip']"},
    "per-success": {"value": "cost", "per": "score"},
    "constant": {"value": "score * 0 + 0.5"},
}


def rows(arm, *, prefix, cases=60, repeats=1):
    return [
        {
            "id": f"{prefix}-{case}",
            "part": f"part-{case % 6}",
            "family": f"{prefix}-family-{case * case % 23}",
            "attempt": repeat,
            "label": chance.choice(["keep", "keep", "skip"]),
            "score": int(chance.random() < 0.55 + 0.1 * arm),
            "grade": round(chance.random(), 2),
            "cost": round(chance.lognormvariate(1, 0.6), 2),
            "before": case % 5,
        }
        for case in range(cases)
        for repeat in range(repeats)
    ]


def every_method(client):
    """Each kind of metric under each comparison, in each design."""
    weights = {f"part-{number}": share for number, share in enumerate([0.3, 0.2, 0.2, 0.1, 0.1, 0.1])}
    repeated = {name: {"value": "score", "repeats": name} for name in ("pass@2", "all-of-2")}
    designs = {
        "paired": {},
        "clustered": {"evidence": {"cluster": "family"}},
        "weighted": {"weights": weights},
        "weighted-clustered": {"weights": weights, "evidence": {"cluster": "family"}},
        "repeated": {"evidence": {"repeat": "attempt"}, "metrics": repeated},
        "randomized": {"design": "randomized", "metrics": {"adjusted": {"value": "cost", "covariate": "before"}}},
        "randomized-clustered": {"design": "randomized", "evidence": {"cluster": "family"}},
    }
    for id, design in designs.items():
        metrics = METRICS | design.get("metrics", {})
        guardrails = {
            f"{name} {compare}": {"metric": name, "compare": compare, "at_most": 1_000}
            for name in metrics
            for compare in ("difference", "ratio", "challenger")
        }
        guardrails["median"] = {"metric": "cost", "compare": "ratio", "across": "segment-median", "at_most": 9}
        evidence = {"segment": "part", **design.get("evidence", {})}
        fields = plan(id, **design | {"metrics": metrics, "guardrails": guardrails, "evidence": evidence})
        keys = ["baseline", "challenger"]
        if id in ("paired", "randomized"):
            keys += ["rival", "both"]
            fields["arms"] |= {"rival": {"name": "rival"}, "both": {"name": "both", "role": "ablation"}}
            fields["interaction"] = keys[1:]
        client.preregister(fields)
        prefixes = [f"{id}-{key}" if "design" in design else id for key in keys]
        tables = [rows(n, prefix=prefix, repeats=3 if id == "repeated" else 1) for n, prefix in enumerate(prefixes)]
        client.run(id, arms=dict(zip(keys, tables, strict=True)))
    client.preregister(plan("summaries", design="randomized", evidence={"summaries": {}}))
    summaries = {"baseline": 12.5, "challenger": 13.4}
    client.run(
        "summaries",
        arms={arm: [{"metric": "score", "n": 900, "mean": mean, "variance": 30.0}] for arm, mean in summaries.items()},
    )
    client.preregister(plan("sequential", horizon=120, looks=[0.3, 0.6, 1.0]))
    for cases in (40, 80, 120):
        client.run("sequential", **tie(prefix="sequential", cases=cases))
    for path in sorted(ROOT.glob("examples/*/plan.toml")):
        client.run(client.preregister(path).plan.id, path.with_name("results.csv"))


def every_event(client, folder):
    second = onrecord.open(client.location.address, home=folder / "second")
    second.join(client.invite("second-signer", ["owner"]))
    (folder / "cases.txt").write_text("".join(f"{row['id']}\n" for row in win()["baseline"]))
    fields = {"evidence": {"manifest": str(folder / "cases.txt")}, "challenger": {"per_run": ["commit"]}, **NO_LEAKS}
    client.preregister(plan(**fields))
    client.amend(plan(bar=-0.01, second_signer="second-signer", prediction=[0, 0.5], **fields), "A small loss will do.")
    for commit, tables in (("a", win(leak=0)), ("b", loss(leak=1)), ("c", win(leak=None)), ("b", loss(leak=1))):
        verdict = client.run("trial", **tables, identity={"commit": commit})
    override = client.override("trial", "adopt-challenger", "The detector is wrong.", ground="measurement-invalid")
    second.cosign("trial", override.hash)
    client.affect("trial", verdict.run, "A label was wrong.")
    client.expire("trial", "The model changed.")
    client.note("trial", 'Text stays text: "é\u2028\t\\.', kind="method-decision")
    client.preregister(plan("plain", metrics={"score": {"value": "score > -0.0 + 0.5"}}, challenger={"name": "plain"}))
    published_failed_and_retried(client)
    client.run("plain", **win(prefix="published", cases=90))
    client.erase("plain", "Personal ids.", run=client.run("plain", **tie(prefix="private")).run)
    client.link("plain", "online-test", "a synthetic change")
    client.explain("plain", "online-test", "The mixes differ.", ["Reweight the suite."], reweighted_gap=-0.014)
    client.rung("gap", 0, "exit", "The gold answers pass.", cites=["adoption-rule"])
    client.withdraw("trial", "The feature was cut.")
    client.revoke("second-signer", "The role has ended.")
    client.rotate()


def published_failed_and_retried(client):
    publisher = Key.parse(client.token("publisher", ["runner"]))
    files = {arm: Upload(f"{arm}.json", msgspec.json.encode(own)) for arm, own in tie(prefix="published").items()}
    listed = tuple(PublishedFile(file.name, digest(file.data), arm) for arm, file in files.items())
    publication = publisher.sign("publication", Publication(client.create(), "one", "plain", listed))
    run = prepare(client.reader(), experiment_of(State(client.reader().documents), "plain")[1], Results(arms=files))
    seq = client.send(msgspec.structs.replace(run.command, publication=publication), run.blobs).seq
    fail(client.ledger, client.key, seq, "The worker ran out of time.")
    client.retry("plain", seq)


if __name__ == "__main__":
    os.environ["ONRECORD_NAME"] = "founder"
    with tempfile.TemporaryDirectory() as scratch, onrecord.open(scratch, home=scratch) as founder:
        every_method(founder)
        every_event(founder, Path(scratch))
        founder.export(sys.argv[1])
