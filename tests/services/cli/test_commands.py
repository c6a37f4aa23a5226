"""The command line, as a user's shell sees it."""

import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from onrecord import cli
from onrecord.client import Client
from onrecord.client.asynchronous import AsyncClient
from tests.support import NO_LEAKS, arm_options, call, loss, plan, tie, win, write_csv, write_plan


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def invoke(*arguments, status=0):
    """In this process, which is quicker where the exit path is not what is tested."""
    result = CliRunner().invoke(cli.onrecord, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout


def test_the_main_job_and_its_exit_statuses(tmp_path):
    call("preregister", write_plan(tmp_path / "plan.json", plan()))
    broken = win() | {"challenger": win()["challenger"][1:]}
    assert "case-000" in call("run", "trial", *arm_options(tmp_path, broken), status=12).stdout
    screen = call("run", "trial", *arm_options(tmp_path, loss()), status=10).stdout
    assert screen.startswith("retain-baseline (REFUTED): ") and "Next: Keep old." in screen
    assert call("gate", "trial", status=10).stdout.startswith("SHUT")
    call("override", "trial", "--disposition", "adopt-challenger", "--reason", "The suite is stale.")
    shown = json.loads(call("show", "trial", "--json").stdout)
    assert (shown["computed"], shown["effective"], len(shown["verdicts"])) == ("retain-baseline", "adopt-challenger", 2)
    call("gate", "trial")
    call("export", "export")
    assert "Not proved" in call("verify", "export").stdout
    (tmp_path / "export" / "checkpoint.json").write_text("{}")
    assert json.loads(call("verify", "export", "--json", status=3).stdout)["faults"][0]["kind"] == "checkpoint"


def test_every_command_has_help_and_takes_json():
    for name in cli.onrecord.list_commands(None):
        command = cli.onrecord.get_command(None, name)
        assert name in invoke("--help") and command.help
        for leaf in getattr(command, "commands", {name: command}).values():
            assert any("--json" in option.opts for option in leaf.params), name


@pytest.mark.parametrize("as_json", [[], ["--json"]])
def test_the_rest_of_the_verbs_reach_the_ledger(tmp_path, client, as_json):
    client.preregister(plan(prediction=[0, 1]))
    run = client.run("trial", **tie()).run
    client.preregister(plan("online", design="randomized"))
    (tmp_path / "held.json").write_text(invoke("checkpoint"))
    for arguments, expected in [
        (("amend", write_plan(tmp_path / "plan.json", plan(bar=-0.1)), "--reason", "Looser."), "primary.at_least"),
        (("note", "trial", "We chose Wilson.", "--kind", "method-decision"), "method-decision"),
        (("link", "trial", "online", "--change", "retrieval"), "linked"),
        (("explain", "trial", "online", "--cause", "The mix.", "--action", "Reweight."), "The mix."),
        (("links",), "Reweight."),
        (("rung", "gap", 0, "exit", "--evidence", "Gold passes."), "instrument"),
        (("ladder",), "Gold passes."),
        (("predictions",), "hit"),
        (("negatives", "--system", "new"), "INCONCLUSIVE"),
        (("affect", "trial", run, "--reason", "Mislabelled."), "affected"),
        (("expire", "trial", "--reason", "Old."), "expired"),
        (("erase", "trial", "--run", run, "--reason", "Private."), "erased"),
        (("withdraw", "trial", "--reason", "Cut."), "withdrew"),
        (("token", "ci", "--role", "runner"), "onrecord-secret-"),
        (("invite", "auditor", "--role", "reader"), "onrecord-secret-"),
        (("grant", "other", "ab" * 32, "--role", "reader"), "reader"),
        (("revoke", "other", "--reason", "Left."), "revoked"),
        (("members",), "invitation"),
        (("rotate",), "took up"),
        (("list", "--stage", "withdrawn"), "trial"),
        (("log", "trial", "--limit", 1), "Cut."),
        (("show", "trial", "--at", 2), "planned"),
        (("rebuild",), "19"),
        (("verify", "--checkpoint", "held.json"), "evidence was erased"),
    ]:
        output = invoke(*arguments, *as_json)
        assert expected in output, arguments
        assert not as_json or json.loads(output)


def test_compare_offers_a_plan_that_binds_on_fresh_cases(tmp_path):
    files = arm_options(tmp_path, win())[1::2]
    assert "not binding" in invoke("compare", *files, "--write-plan", "plan.toml", status=11)
    id = json.loads(invoke("preregister", "plan.toml", "--json"))["plan"]["id"]
    invoke("run", id, *arm_options(tmp_path, win(prefix="fresh")))


def test_users_text_cannot_steer_the_terminal(tmp_path, client):
    hostile = "x\x1b[2J\u202e\nOPEN"
    client.preregister(plan(decision=hostile, challenger={"name": hostile}, evidence={"segment": "part"}, **NO_LEAKS))
    outputs = [invoke("run", "trial", *arm_options(tmp_path, win(prefix=hostile, part=hostile, leak=1)), status=10)]
    outputs += [
        invoke("note", "trial", hostile),
        invoke("gate", "trial", status=10),
        invoke("show", "trial"),
        invoke("log"),
    ]
    outputs += [invoke("negatives"), call("gate", hostile, status=2).stderr]
    for output in outputs:
        assert "x\\x1b[2J\\u202e\\nOPEN" in output
        assert not {"\x1b", "\u202e"} & set(output) and "\nOPEN" not in output


def test_bad_input_is_named_and_writes_nothing(tmp_path):
    (tmp_path / "plan.toml").write_text("id = \n")
    assert "plan.toml" in (message := call("preregister", "plan.toml", status=2).stderr) and "line 1" in message
    assert "absent.toml" in call("preregister", "absent.toml", status=2).stderr
    assert "no ledger" in call("gate", "trial", status=2).stderr
    assert not (tmp_path / "ledger").exists()
    call("preregister", write_plan(tmp_path / "plan.json", plan()))
    bad = write_csv(tmp_path / "bad.csv", [{"id": "a", "score": 1}, {"id": "b", "score": "high"}])
    message = call("run", "trial", "--baseline", bad, "--challenger", bad, status=2).stderr
    assert "bad.csv" in message and "high" in message
    assert len(json.loads(invoke("log", "--json"))) == 2


def test_ci_creates_no_ledger_that_nobody_named(tmp_path, monkeypatch):
    monkeypatch.delenv("ONRECORD_LEDGER")
    monkeypatch.setenv("CI", "true")
    path = write_plan(tmp_path / "plan.json", plan())
    assert "ONRECORD_LEDGER" in call("preregister", path, status=2).stderr
    monkeypatch.delenv("CI")
    call("preregister", path)
    assert (tmp_path / ".onrecord" / "ledger.sqlite").exists()


def test_an_unreachable_redis_exits_4_and_keeps_its_password(tmp_path, monkeypatch):
    monkeypatch.setenv("ONRECORD_LEDGER", f"unix://user:hunter2@{tmp_path}/absent.sock")
    assert "hunter2" not in call("gate", "trial", status=4).stderr


def test_the_demo_rejects_the_ranker_and_catches_the_forgery(tmp_path):
    story = json.loads(call("demo", "--json").stdout)
    verdict = story["verdict"]
    assert verdict["primary"]["low"] > 0 and verdict["disposition"] == "reject-challenger"
    assert [guardrail["status"] for guardrail in verdict["guardrails"].values()] == ["breached"] * 2
    assert story["audit"]["ok"] and "verdict" in {fault["kind"] for fault in story["audit_of_forgery"]["faults"]}
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("arguments", [["--help"], ["gate", "trial"], ["show", "trial"]], ids=" ".join)
def test_quick_commands_load_no_heavy_library(client, arguments):
    client.preregister(plan())
    command = [sys.executable, "-X", "importtime", "-c", "from onrecord.cli import main; main()", *arguments]
    loaded = {
        line.rpartition("|")[2].strip()
        for line in subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    }
    assert "click" in loaded
    assert not loaded & {"numpy", "scipy", "pyarrow", "redis", "litestar", "jinja2", "rich", "cryptography", "urllib3"}


def test_the_async_client_has_every_verb():
    verbs = {name for name in dir(Client) if not name.startswith("_") and callable(getattr(Client, name))}
    assert verbs - set(dir(AsyncClient)) == {"reader", "sender"}
