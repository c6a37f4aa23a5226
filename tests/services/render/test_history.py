"""The history of a standing plan and its flaky cases, on synthetic results."""

import json

import msgspec
import pytest
from msgspec.structs import replace

import onrecord
from onrecord import NotFound, Refused
from onrecord.render.html import html
from onrecord.render.markdown import markdown
from onrecord.render.parts.commits import history_sections
from onrecord.render.report import Chart, Report
from onrecord.render.terminal import terminal
from onrecord_ledger.queries.history import history
from onrecord_workers import flips
from tests.ledger.rules.test_batches import clear_win, to_the_end
from tests.ledger.rules.test_promotions import Team, standing
from tests.services.render.support import HOSTILE
from tests.support import call, plan, tie, win

COST = {
    "metrics": {"score": {"value": "score"}, "cost": {"value": "cost"}},
    "guardrails": {"cheap": {"metric": "cost", "compare": "ratio", "at_most": 1.2}},
}


def rows(*failing, size=300, start=0, cost=1.0):
    cases = range(start, start + size)
    return [{"id": f"c{n:03}", "score": int(n not in failing), "cost": cost + n % 7 / 10} for n in cases]


def begun(client, id="trial"):
    team = Team(client, id)
    team.begin(rows(1), rows(1, 2), **COST)
    return team


def eventful(client):
    """c000 flips back and forth, b fixes c001, and a pull request's own commits break c005."""
    team = begun(client)
    team.adopt("b", rows(0, 2, cost=1.01))
    team.run("pr1", rows(0, 2, 5, cost=1.02), line="pr-7")
    team.adopt("c", rows(2, cost=1.03))
    team.run("pr2", rows(0, 2, 5, cost=1.04), line="pr-7")
    team.adopt("d", rows(0, 2, cost=1.05))
    team.run("e", rows(0, 2, cost=1.9))
    team.run("broken", rows(0, 2, size=290, cost=1.06))
    team.run("f", rows(0, 2, *range(100, 112), cost=1.07))
    client.amend(standing(bar=-0.04, **COST), "Tighter.")
    team.run("g", rows(0, 2, *range(100, 110), cost=1.08))
    team.override("g", "adopt-challenger")
    team.run("e", rows(0, 2, cost=1.91))
    return team


def commits(found, of="candidate"):
    return [getattr(point, of).identity.get("commit") for point in found.points]


def shown(found, written=terminal):
    return written(Report(sections=history_sections(found, charts=written is not terminal)))


def charts(found):
    return [block for block in history_sections(found)[0].blocks if isinstance(block, Chart)]


def test_each_point_is_its_verdict_against_the_baseline_and_bar_of_its_day(client):
    eventful(client)
    found = client.history("trial")
    assert commits(found) == ["a", "b", "pr1", "c", "pr2", "d", "e", "broken", "f", "g", "e"]
    assert commits(found, "baseline") == [None, "a", "b", "b", "c", "c", "d", "d", "d", "d", "d"]
    for point in found.points:
        verdict = client.verdict("trial", point.seq)
        for name in ("outcome", "primary", "anchor", "try_number", "alpha", "line", "watch", "runs", "gate"):
            assert getattr(point, name) == getattr(verdict, name)
    assert [point.promotion for point in found.points if point.promotion] == [
        one.seq for one in client.show("trial").promotions
    ]
    assert [(one.line, one.tries) for one in found.tries] == [(None, 3), ("pr-7", 0)]
    primary = charts(found)[0]
    assert primary.columns[8].bars < primary.columns[9].bars and primary.columns[7].estimate is None
    text = shown(found)
    for words in (
        "primary >= -4 points",
        "(bar >= -5 points)",
        "binds no longer",
        "overridden: adopt-challenger",
        "INVALID",
        "Tighter.",
        "breached",
    ):
        assert words in text
    assert "History by commit" in client.report("trial") and "▲" in client.report("trial")
    assert "History by commit" not in client.report("trial", blind=True)


def test_only_a_case_that_goes_back_and_forth_is_flaky(client):
    team = eventful(client)
    found = client.history("trial").flips
    assert [(case.id, case.flips, case.reversals) for case in found.flaky] == [("c000", 3, 2)]
    changed = {case.id: case for case in found.changed}
    # Neither the pull request's runs nor the rerun of an older commit turn a case back.
    assert (changed["c001"].flips, changed["c001"].after, "c005" in changed) == (1, 1, False)
    assert (changed["c111"].flips, changed["c111"].reversals, list(found.skipped)) == (2, 1, ["invalid"])
    team.run("d", rows(0, 2, 9, cost=1.051))
    assert [(case.id, case.rerun_flips) for case in client.history("trial").flips.flaky] == [("c000", 0), ("c009", 1)]


@pytest.mark.parametrize("promoted", [True, False])
def test_a_case_is_flaky_though_each_commit_comes_by_a_line_of_its_own(client, promoted):
    team = begun(client)
    for at, commit in enumerate("bcde"):
        failing = (1, 2) if at % 2 else (1, 2, 7)
        team.run(commit, rows(*failing, cost=1.01 + at / 100), line=f"pr-{at}")
        if promoted:
            team.promote(commit)
        else:
            team.run(commit, rows(*failing, cost=1.015 + at / 100))
    found = client.history("trial")
    assert [(case.id, case.flips, case.rerun_flips) for case in found.flips.flaky] == [("c007", 4, 0)]
    assert charts(found)[0].columns[1].label == "pr-0 b"


def test_a_rerun_that_is_pooled_still_shows_what_differed(client):
    client.preregister(standing(bar=-0.02))
    for last in (4, 9):
        Team(client).run("a", rows(1, 2, 3, last), rows())
    found = client.history("trial")
    assert len(found.points) == 1
    assert [(case.id, case.rerun_flips) for case in found.flips.flaky] == [("c004", 1), ("c009", 1)]


def test_the_gate_of_a_diagnostic_is_never_shown_open(client):
    client.preregister(standing(kind="diagnostic", primary={"metric": "score", "at_least": -0.05, "drop_at": -0.1}))
    assert Team(client).run("a", rows(1), rows()).outcome == "GO"
    assert client.history("trial").points[0].gate == client.gate("trial", {"commit": "a"})


def test_no_two_commits_are_shown_alike(client):
    team = begun(client)
    alike = [f"{n:040}" for n in (1, 2)]
    for at, commit in enumerate([*alike, "abcdef01" * 5, *(f"release/candidate/2027-01-04-{end}" for end in "ab")]):
        team.run(commit, rows(at + 3))
    table = shown(client.history("trial"))
    assert all(
        f" {name} " in table for name in (*alike, "abcdef0", "release/can…2027-01-04-a", "release/can…2027-01-04-b")
    )


def test_the_table_shows_a_drift_and_which_verdict_the_gate_follows(client):
    team = Team(client)
    team.begin(rows(size=1000), rows(*range(15), size=1000))
    passed = team.adopt("b", rows(*range(30), size=1000))
    team.run("c", rows(*range(45), size=1000))
    team.run("b", rows(*range(1, 31), size=1000))
    *_, drifted, watch = (line for line in shown(client.history("trial")).splitlines() if "] met" in line)
    assert " 95.5% " in drifted and "against the anchor: -4.5 points [" in drifted and "] points" not in drifted
    assert f"the gate follows entry {passed.seq}" in watch


def test_a_watch_of_a_commit_from_before_the_stretch_flips_nothing(client):
    team = begun(client)
    for at, commit in enumerate("bcd"):
        team.adopt(commit, rows(2, cost=1.01 + at / 100))
        team.run("a", rows(1, 2, cost=1.001 + at / 1000))
    found = client.history("trial", limit=6)
    assert (found.flips.flaky, found.flips.changed) == ((), ()) and shown(found).count("a watch") == 3


def test_pages_join_up_and_read_no_more_than_they_show(client, monkeypatch):
    eventful(client)
    whole, points, before = client.history("trial"), (), None
    while (page := client.history("trial", limit=2, before=before)).older:
        assert f"--history --before {page.older}" in shown(page)
        points, before = page.points + points, page.older
    assert page.points + points == whole.points and "older ones" not in shown(whole)
    reader, read = client.reader(), []
    monkeypatch.setattr(reader, "blob", lambda hash, blob=reader.blob: read.append(hash) or blob(hash))
    history(reader, "trial", 3)
    assert len(read) == 3 and not {run.evidence_hash for run in client.show("trial").runs} & set(read)
    monkeypatch.setattr(flips, "MAX_RESULTS", 1)
    assert client.history("trial").flips.read == 4 and "too many results" in shown(client.history("trial"))
    for note in range(21):
        client.note("trial", f"Note {note}.")
    assert "No verdict in this stretch" in shown(client.history("trial", limit=1))
    with pytest.raises(Refused, match="1 to 200"):
        client.history("trial", limit=0)
    with pytest.raises(NotFound):
        client.history("absent")


def test_erased_and_lost_evidence_is_skipped_and_said_to_be(client, monkeypatch):
    team = begun(client)
    erased, lost = team.run("b", rows(3)), team.run("c", rows(4))
    client.erase("trial", "Asked to.", run=erased.run)
    reader = client.reader()
    monkeypatch.setattr(
        reader, "blob", lambda hash, blob=reader.blob: None if hash == lost.evidence_hash else blob(hash)
    )
    found = flips.history_with_flips(reader, "trial")
    assert found.flips.skipped == {"evidence erased": (erased.seq,), "evidence lost": (lost.seq,)}
    assert (found.points[1].missing, found.points[1].primary.low) == ("erased", erased.primary.low)
    assert f"Skipped (evidence lost): entry {lost.seq}" in shown(found, markdown) and "erased" in shown(found, html)


def test_a_top_up_and_batches_are_one_point(client, tmp_path):
    client.preregister(standing(bar=0.0))
    assert "No verdict yet" in shown(client.history("trial"))
    for tables in (tie(), win(prefix="more")):
        client.run("trial", identity={"commit": "a"}, **tables)
    (point,) = (found := client.history("trial")).points
    assert (len(point.runs), point.try_number, charts(found)[-1].name) == (2, 2, "Tries")
    tables = clear_win()
    (cases := tmp_path / "cases.txt").write_text("\n".join(row["id"] for row in tables["baseline"]))
    client.preregister(standing("early", 0.6, stopping="early", evidence={"manifest": str(cases)}))
    verdicts = to_the_end(client, tables, "early", identity={"commit": "b"})
    (point,) = (found := client.history("early")).points
    assert len(verdicts) > 1 and point.batch == verdicts[-1].batch and "of 200 cases" in shown(found)


def test_each_challenger_has_its_own_point(client):
    arms = {"baseline": {"name": "old"}, **{key: {"name": key, "per_run": ["commit"]} for key in ("challenger", "b")}}
    client.preregister(plan(bar=-0.05, arms=arms))
    for commit in range(4):
        tables = {"baseline": rows(), "challenger": rows(10 + commit), "b": rows(*range(50, 100), 20 + commit)}
        identity = {"commit": str(commit)}
        client.run("trial", arms=tables, identity=identity, arm_identity={"b": identity})
    found = client.history("trial")
    assert [(one.arm, one.outcome) for one in found.points] == [("challenger", "CONFIRMED"), ("b", "REFUTED")] * 4
    assert found.flips.flaky == () and "3 b" in shown(found)


def test_another_metric_gets_its_own_chart_and_flips_nothing(client):
    team = begun(client)
    client.amend(standing(**COST | {"metrics": COST["metrics"] | {"score": {"value": "1 - score"}}}), "Turned.")
    team.run("b", rows(1, 2, cost=1.01))
    found = client.history("trial")
    first, _, second = charts(found)[:3]
    assert second.name.startswith("primary from entry") and found.flips.changed == ()
    assert (first.columns[1].estimate, second.columns[0].estimate) == (None, None)


def test_an_unbounded_interval_runs_off_the_chart(client):
    begun(client)
    (point,) = (found := client.history("trial")).points
    found = replace(found, points=(replace(point, primary=replace(point.primary, low=None)),))
    assert "at most" in shown(found) and 'class="range unbounded"' in shown(found, html)
    assert " :\n" in shown(found, markdown)


def test_users_text_stays_text(client):
    client.preregister(standing())
    for at, text in enumerate(HOSTILE[:4]):
        cases = [{"id": id, "score": at % 2} for id in HOSTILE] + rows(size=300 + at)
        client.run("trial", baseline=cases, challenger=cases, identity={"commit": text})
    found = client.history("trial")
    assert {case.id for case in found.flips.flaky} == set(HOSTILE)
    assert "\x1b" not in shown(found) and "\u202e" not in shown(found, markdown) + shown(found, html)
    assert not any(markup in shown(found, html) for markup in ("<script", "<img", "<h1>owned"))
    assert "<script" not in "".join(shown(found, markdown).split("```")[::2])


def test_the_command(client):
    begun(client)
    assert "--history" in call("show", "trial").stdout and "promoted" in call("show", "trial", "--history").stdout
    printed = json.loads(call("show", "trial", "--history", "--json").stdout)
    assert printed == json.loads(msgspec.json.encode(client.history("trial")))
    assert "go with --history" in call("show", "trial", "--limit", 3, status=2).stderr


def test_a_runner_gets_no_flaky_cases_from_the_service(served, name, api, tmp_path):
    team = Team(served.admin, name)
    team.begin(rows(start=7000), rows(7001, start=7000))
    with onrecord.open(served.url, home=tmp_path / "runner") as runner:
        served.admin.grant("history-runner", runner.key.public, ["runner"])
        found = runner.history(name)
    assert found.flips is None and "may not read" in shown(found)
    path = f"/api/experiments/{name}/history"
    assert api.get(path).json() == json.loads(msgspec.json.encode(served.admin.history(name)))
    with served.http(served.admin.token("history-ci", ["runner"])) as as_runner:
        assert as_runner.get(path).json() == json.loads(msgspec.json.encode(found))
