import os
import re
import subprocess

import pytest
import yaml
from markdown_it import MarkdownIt

from onrecord.ci.comment import update_comment
from onrecord.ci.job import Job, host_of
from onrecord.client import Client
from onrecord_schemas.errors import Refused, Unreachable
from tests.git.support import bare_repository, script
from tests.services.ci.hosts import BOT, PERSON, TOKEN, job_variables, standing_in
from tests.support import NO_LEAKS, ONRECORD, ROOT, arm_options, loss, plan, tie, win, write_csv

ONE, TWO = "a" * 40, "b" * 40
HOSTILE = [
    "@octo/team",
    "#12 GH-3 !4 ~bug %v1 $5 &6 [issue:7] [[8]]",
    "https://example.com www.example.com a@example.com :smile:",
    "[x](//example.com) ![x](y)",
    "<img src=x> @octo #12",
    "a|@octo #12",
    "`` ` @octo",
    "x\n/close\n/merge",
    "/close",
    "::error::forged ##[error]forged",
]
both_hosts = pytest.mark.parametrize("api", ["github", "gitlab"], indirect=True)


@pytest.fixture
def api(request):
    with standing_in(getattr(request, "param", "github"), lambda branch: api.tip) as api:
        api.tip = ONE
        yield api


@pytest.fixture
def judge(api, client, tmp_path, monkeypatch):
    """Runs the job in this process. What it says goes to `judge.said`."""

    def judge(tables, commit=ONE, **event):
        monkeypatch.setenv("ONRECORD_KEY", token)
        paths = {arm: str(write_csv(tmp_path / f"{arm}.csv", rows)) for arm, rows in tables.items()}
        judge.job = Job(host_of(job_variables(api, tmp_path, commit, **event)), client, "trial", judge.said.append)
        return judge.job.judge(paths["challenger"], paths.get("baseline"))

    client.create()
    judge.said, judge.token = [], (token := client.token("ci", ["runner", "worker"]))
    return judge


def standing(**fields):
    return plan(challenger={"per_run": ["commit"]}, **fields)


@both_hosts
def test_each_experiment_finds_its_own_comment_among_many(api, tmp_path):
    host = host_of(job_variables(api, tmp_path, ONE, number=7))
    update_comment(host, "trial", "first")
    copied = api.comments.pop()["body"]
    for _ in range(120):
        api.add(7, PERSON, copied)
    api.add(7, BOT, f"Another workflow quotes {copied}")
    for experiment, text in (("trial", "first"), ("trial-2", "other")):
        update_comment(host, experiment, text)
    for _ in range(120):
        api.add(7, PERSON, copied)
    update_comment(host, "trial", "second")
    own = [comment["body"].split()[-1] for comment in api.comments if comment["user"] == BOT]
    assert own == ["first", "second", "other"]
    assert {comment["body"] for comment in api.comments if comment["user"] == PERSON} == {copied}


@both_hosts
def test_an_earlier_push_leaves_the_comment_alone(api, tmp_path):
    for run, text in ((10, "newer"), (9, "older"), (10, "newer again")):
        update_comment(host_of(job_variables(api, tmp_path, ONE, number=7, run=run)), "trial", text)
        assert [comment["body"].split("\n")[-1] for comment in api.comments] == [text if run == 10 else "newer"]


@both_hosts
def test_a_comment_that_fails_leaves_the_exit_status(api, client, judge):
    client.preregister(standing())
    api.broken = "comments|notes"
    assert judge(win(), ONE, number=7) == 0 and "HTTP 500" in judge.said[-1]
    api.shutdown()
    api.server_close()
    assert judge(loss(), TWO, number=7) == 10 and "not posted" in judge.said[-1]


def test_a_job_keeps_text_and_publishes_none_of_it(api, client, judge):
    client.preregister(standing(keep=["answer"], **NO_LEAKS))
    assert judge(win(answer="Quince", leak=1), number=7) == 10
    assert client.cases("trial", show="answer").columns()["challenger.answer"][0] == "Quince"
    assert api.comments and "Quince" not in repr([api.comments, judge.said])


def test_each_pull_request_pays_for_its_own_tries(client, judge):
    client.preregister(standing())
    tries = []
    for index, number in enumerate((7, 7, 8)):
        assert judge(tie(cases=80 + index), str(index) * 40, number=number) == 11
        tries.append(client.verdict("trial").try_number)
    assert tries == [1, 2, 1]


def test_a_refusal_or_an_invalid_run_replaces_an_earlier_pass(api, client, judge):
    client.preregister(standing())
    assert judge(win(), ONE, number=7) == 0
    with pytest.raises(Refused):
        judge(win() | {"challenger": [{"id": "a", "other": 1}]}, TWO, number=7, run=2)
    [comment] = api.comments
    assert "No verdict" in comment["body"] and " open" not in comment["body"] and TWO in comment["body"]
    assert judge(win() | {"challenger": win()["challenger"][1:]}, TWO, number=7, run=2) == 12
    assert "Failed check" in comment["body"] and "`case-000`" in comment["body"]


def test_the_gate_job_passes_after_an_override_and_fails_after_an_amendment(api, client, judge):
    client.preregister(standing())
    assert judge(loss(), number=7) == 10
    client.override("trial", "adopt-challenger", "The labels are wrong.", identity={"commit": ONE})
    assert judge(loss(), number=7) == 0 and "The labels are wrong." in api.comments[0]["body"]
    client.amend(standing(bar=0.01), "A higher bar.")
    assert judge(loss(), number=7) == 10


@both_hosts
def test_a_fork_records_nothing_even_with_a_key(api, client, judge):
    client.preregister(standing())
    assert [judge(tables, number=7, fork=True) for tables in (win(), loss())] == [11, 11]
    assert client.show("trial").attempts == 0 and not api.comments
    assert all("Not recorded" in text and "gate is open" not in text for text in judge.said)


@both_hosts
def test_only_the_default_branch_deploys_and_never_unasked(api, client, judge, tmp_path):
    client.preregister(standing())
    assert judge(win(), branch="other") == 0
    with pytest.raises(Refused, match="default branch"):
        judge.job.clear_to_deploy()
    deploy = Job(host_of(job_variables(api, tmp_path, ONE)), client, "trial", judge.said.append).clear_to_deploy
    assert deploy() == 0
    api.broken = "."
    with pytest.raises(Unreachable):
        deploy()
    client.override("trial", "reject-challenger", "It is too slow.", identity={"commit": ONE})
    assert deploy() == 10


@pytest.mark.parametrize(
    ("event", "ref", "line", "default_branch"),
    [
        ("merge_group", f"refs/heads/gh-readonly-queue/main/pr-7-{TWO}", "pr-7", None),
        ("push", f"refs/heads/x/pr-7-{TWO}", "branches", None),
        ("push", "refs/tags/main", "branches", None),
        ("schedule", "refs/heads/main", None, "main"),
        ("workflow_dispatch", "refs/heads/main", None, "main"),
    ],
)
def test_the_line_of_each_event(api, tmp_path, event, ref, line, default_branch):
    host = host_of(job_variables(api, tmp_path, ONE) | {"GITHUB_EVENT_NAME": event, "GITHUB_REF": ref})
    assert (host.line, host.default_branch, host.pull_request) == (line, default_branch, None)


@pytest.mark.parametrize("event", ["pull_request_target", "workflow_run", "issue_comment"])
def test_events_that_name_another_commit_are_refused(api, tmp_path, event):
    with pytest.raises(Refused, match="wrong commit"):
        host_of(job_variables(api, tmp_path, ONE, number=7) | {"GITHUB_EVENT_NAME": event})


def test_dependabot_is_an_outsider_until_it_has_a_key(api, tmp_path):
    given = job_variables(api, tmp_path, ONE, number=7) | {"GITHUB_ACTOR": "dependabot[bot]"}
    assert host_of(given).is_outsider and not host_of(given | {"ONRECORD_KEY": "a key"}).is_outsider


@both_hosts
def test_the_token_is_offered_only_to_its_own_host(api, tmp_path):
    given = job_variables(api, tmp_path, ONE, server="https://git.example")
    assert host_of(given).ledger.endswith(f":{TOKEN}@git.example/team/app.git")
    for other in ("git+https://git.example.org/a.git", "git+https://me:mine@git.example/a.git", "https://git.example/"):
        assert host_of(given | {"ONRECORD_LEDGER": other}).ledger == other


def with_ids(tables, ids):
    for rows in tables.values():
        for row, id in zip(rows, ids, strict=False):
            row["id"] = id
    return tables


def test_users_text_stays_text(api, client, judge):
    words = " ".join(HOSTILE)
    guardrails = {name.replace("\n", " "): NO_LEAKS["guardrails"]["no-leaks"] for name in HOSTILE}
    client.preregister(standing(decision=words, metrics=NO_LEAKS["metrics"], guardrails=guardrails))
    assert judge(with_ids(win(leak=1), HOSTILE), number=7) == 10
    client.override("trial", "revise", words, identity={"commit": ONE})
    assert judge(with_ids(win(leak=1), HOSTILE), number=7) == 10
    body = api.comments[0]["body"].split("\n", 1)[1]
    blocks = MarkdownIt("commonmark").enable("table").parse(body)
    inline = [token for block in blocks for token in block.children or ()]
    assert not {"html_block", "html_inline", "link_open", "image"} & {token.type for token in blocks + inline}
    prose = " ".join(token.content for token in inline if token.type == "text")
    assert not re.findall(r"[@#!~%$&]\w|GH-\d|://|www\.|:smile|issue:7|\[\[", prose) and not re.findall(
        "^ */", body, re.M
    )
    assert words.replace("\n", " ") in prose.replace("\u2060", "")
    assert "@octo/team" in [token.content for token in inline if token.type == "code_inline"]


def test_a_huge_report_is_shortened_and_keeps_its_answer(api, client, judge):
    guardrails = {f"rule-{number}": NO_LEAKS["guardrails"]["no-leaks"] for number in range(60)}
    client.preregister(standing(decision="@" * 4000, metrics=NO_LEAKS["metrics"], guardrails=guardrails))
    assert judge(with_ids(win(leak=1), [f"{number}{'🙂' * 150}" for number in range(80)]), number=7) == 10
    body = api.comments[0]["body"]
    assert len(body.encode()) <= 65_536 and "The gate is shut" in body and "more, which `onrecord report`" in body


def test_the_action_takes_inputs_as_data_and_stops_workflow_commands(api, client, judge, tmp_path):
    client.preregister(standing())
    _, baseline, _, challenger = arm_options(tmp_path, with_ids(win(), HOSTILE))
    script(tmp_path / "onrecord/bin/onrecord", f'exec {ONRECORD} "$@"')
    given = job_variables(api, tmp_path, ONE, number=7) | {
        "RUNNER_TEMP": str(tmp_path),
        "ONRECORD_KEY": judge.token,
        "EXPERIMENT": "trial",
        "BASELINE": str(baseline),
        "CHALLENGER": str(challenger.rename(tmp_path / '"; $(touch ran) .csv')),
        "DEPLOY": "false",
    }
    text = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"][-1]["run"]
    done = subprocess.run(["bash", "-ec", text], cwd=tmp_path, env=os.environ | given, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "") and not (tmp_path / "ran").exists()
    first, *log, last = done.stdout.splitlines()
    assert last == f"::{re.fullmatch('::stop-commands::([0-9a-f]{32})', first)[1]}::" and "##[error]" in "".join(log)
    assert (tmp_path / "summary.md").read_text().strip() in api.comments[0]["body"]


def failing(cases):
    return [{"id": f"case-{number}", "score": int(number >= cases)} for number in range(2000)]


def test_a_fork_and_a_branch_meet_the_same_baseline_and_anchor(api, client, judge):
    client.preregister(standing(bar=-0.05, baseline={"preexisting": True}))
    assert judge({"baseline": failing(0), "challenger": failing(70)}) == 0 and "now the baseline" in judge.said[-1]
    assert judge({"challenger": failing(140)}, TWO, number=7, fork=True) == 11
    assert "would be REFUTED" in judge.said[-1] and "anchor" in judge.said[-1]
    assert judge({"challenger": failing(140)}, TWO, number=7) == 10 and "anchor" in api.comments[0]["body"]


def test_an_override_outlasts_running_the_gate_job_after_a_promotion(api, client, judge):
    client.preregister(standing(bar=-0.05, baseline={"preexisting": True}))
    assert judge({"baseline": failing(0), "challenger": failing(0)}) == 0
    assert judge({"challenger": failing(100)}, "c" * 40, number=7) == 11
    client.override("trial", "adopt-challenger", "It is worth it.", identity={"commit": "c" * 40})
    api.tip = TWO
    assert judge({"challenger": failing(5)}, TWO) == 0 and "now the baseline" in judge.said[-1]
    assert judge({"challenger": failing(5)}, TWO) == 0 and "now the baseline" in judge.said[-1]
    assert judge({"challenger": failing(100)}, "c" * 40, number=7) == 0
    assert client.verify().ok


def test_a_branch_that_is_reset_to_an_older_commit_passes_and_keeps_its_baseline(api, client, judge):
    client.preregister(standing(bar=-0.05, baseline={"preexisting": True}))
    first = {"baseline": failing(10), "challenger": failing(10)}
    for api.tip, tables in ((ONE, first), (TWO, {"challenger": failing(0)}), (ONE, first)):
        assert judge(tables, api.tip) == 0
    assert "not promoted" in judge.said[-1]


def test_an_invalid_run_of_a_commit_that_passed_fails_the_job_and_promotes_nothing(api, client, judge):
    client.preregister(standing(bar=-0.05, baseline={"preexisting": True}))
    assert judge({"baseline": failing(0), "challenger": failing(0)}) == 0
    assert judge({"challenger": failing(5)}, TWO, number=7) == 0
    body = api.comments[0]["body"]
    assert "Merge the change" in body and "Deploy" not in body and "primary against the anchor" not in body
    assert re.search(r"\d\d:\d\d", body)
    api.tip = TWO
    assert judge({"challenger": failing(5)[:500]}, TWO) == 12
    assert "This run is invalid" in judge.said[-1] and "now the baseline" not in judge.said[-1]
    assert judge({"challenger": failing(6)}, TWO) == 0 and "own run is a watch" in judge.said[-1]


def test_an_override_excuses_only_the_invalid_run_before_it(api, client, judge):
    client.preregister(standing())
    broken = [win() | {"challenger": win()["challenger"][cut:]} for cut in (1, 2)]
    assert judge(broken[0], number=7) == 12 and "owed (`case-000`" in api.comments[0]["body"]
    client.override("trial", "adopt-challenger", "That case is broken.", identity={"commit": ONE})
    assert [judge(tables, number=7) for tables in broken] == [0, 12]


def test_cases_that_are_kept_from_the_repository_are_not_named(api, tmp_path, monkeypatch):
    monkeypatch.setenv("ONRECORD_EVIDENCE", str(tmp_path / "evidence"))
    (client := Client(f"git+file://{bare_repository(tmp_path)}")).preregister(standing(**NO_LEAKS))
    monkeypatch.setenv("ONRECORD_KEY", client.token("ci", ["runner", "worker"]))
    said, short = [], win(leak=0) | {"challenger": win(leak=0)["challenger"][9:]}
    for commit, tables, fork in ((ONE, win(leak=1), False), (TWO, short, False), ("c" * 40, win(leak=1), True)):
        _, baseline, _, challenger = arm_options(tmp_path, tables)
        host = host_of(job_variables(api, tmp_path, commit, number=7, fork=fork))
        Job(host, client, "trial", said.append).judge(str(challenger), str(baseline))
    published = "".join(said) + (tmp_path / "summary.md").read_text()
    assert "ids withheld" in published and not re.search(r"case-\W?\d", published)
