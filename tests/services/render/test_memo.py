import json
import re

import pytest

import onrecord
from tests.services.render.support import leaking, run_example
from tests.support import NO_LEAKS, call, loss, plan, tie, win


def headline(client, id="trial", seq=None):
    return re.search("^## (.*)", client.report(id, seq), re.M)[1]


def test_a_rejection_says_what_improved_and_what_failed(client):
    client.preregister(
        plan(**NO_LEAKS, confounds=["One grader."], prohibited_inferences=["Safety."], expires="2999-01-01")
    )
    verdict = client.run("trial", **leaking())
    memo = client.report("trial")
    opening = memo.partition("## The rule")[0]
    assert headline(client) == "✗ Reject new"
    for part in ("score, from 68.75% to 98.75%", "in 2 cases", "REFUTED", "reject-challenger", "the 80 cases"):
        assert part in opening
    for part in (
        "One grader.",
        "Safety.",
        "2999-01-01",
        "1.25 points",
        "case-030",
        "onrecord verify",
        verdict.result_hash,
        verdict.hash,
    ):
        assert part in memo


def test_the_headline_is_what_stands(client):
    client.preregister(plan())
    assert headline(client) == "No verdict yet"
    first = client.run("trial", **win())
    assert headline(client) == "✓ Adopt new"
    client.run("trial", **loss(prefix="fresh"))
    assert headline(client) == "✗ Keep old"
    assert headline(client, seq=first.seq) == "✗ Keep old, by another verdict than this one"
    client.override("trial", "adopt-challenger", "It is cheaper.")
    assert headline(client) == "✓ Adopt new, by override"
    assert headline(client, seq=first.seq) == "✓ Adopt new, by an override of another verdict"
    client.expire("trial", "The model changed.")
    assert headline(client) == "No decision: the evidence has expired"
    client.withdraw("trial", "Abandoned.")
    assert headline(client) == "No decision: the plan was withdrawn"


def test_a_win_that_does_not_bind_never_reads_as_a_release(client):
    client.preregister(plan(challenger={"preexisting": True}))
    assert client.run("trial", **win()).outcome == "CONFIRMED"
    memo = client.report("trial")
    assert headline(client) == "? No decision: this verdict does not count"
    assert "retrospective" in memo and "✓ CONFIRMED" not in memo and "Deploy" not in memo


def test_a_win_after_a_breach_is_still_a_rejection(client):
    client.preregister(plan(**NO_LEAKS))
    client.run("trial", **leaking())
    assert client.run("trial", **win(prefix="fresh", leak=0)).outcome == "CONFIRMED"
    assert headline(client) == "✗ Reject new"


def test_an_inconclusive_memo_says_how_much_more_it_would_take(client):
    run_example(client, "quantization-recovery")
    assert re.search(r"about [\d,]+ more cases \([\d,]+ more clusters\)", client.report("quantization-recovery"))


def test_amendments_and_attempts_are_listed(client):
    client.preregister(plan(bar=0.2))
    client.run("trial", **tie())
    client.amend(plan(bar=-0.2), "Loosened.")
    client.run("trial", **tie())
    memo = client.report("trial")
    assert "| `primary.at_least` | `0.2` | `-0.2` | **✗ easier** |" in memo
    assert "after 1 run, the last of them REFUTED" in memo and "no: seen" in memo


def test_erased_evidence_leaves_a_memo_that_claims_nothing_more(client):
    client.preregister(plan(**NO_LEAKS))
    verdict = client.run("trial", **leaking())
    client.erase("trial", "Personal data.", run=verdict.run)
    memo = client.report("trial")
    assert "erased" in memo and "case-030" not in memo and "What failed" not in memo
    assert "erased" in client.report("trial", blind=True)


def test_the_html_file_needs_nothing_else(client):
    run_example(client, "diagnostic-gate")
    page = client.report("diagnostic-gate", format="html")
    assert not re.search(r"<script|<link|<img|href=|src=|url\(|@import", page)
    assert all(f">{band}</text>" in page for band in ("DROP", "GO"))


def test_the_commands(client, tmp_path):
    client.preregister(plan(**NO_LEAKS))
    client.run("trial", **leaking())
    assert call("report", "trial").stdout == client.report("trial")
    call("report", "trial", "--blind", "--output", tmp_path / "memo.HTML")
    assert (tmp_path / "memo.HTML").read_text() == client.report("trial", format="html", blind=True)
    assert ".md or .html" in call("report", "trial", "--output", tmp_path / "memo.pdf", status=2).stderr
    call("report", "absent", "--output", tmp_path / "absent.md", status=2)
    assert not (tmp_path / "absent.md").exists()
    page = json.loads(call("cases", "trial", "--guardrail", "no-leaks", "--json").stdout)
    assert [row["id"] for row in page["rows"]] == ["case-030", "case-031"]
    assert "1 to 10 of 25 cases" in call("cases", "trial", "--transition", "fail", "pass", "--limit", 10).stdout
    assert len(call("cases", "trial", "--csv").stdout.splitlines()) == 81
    with pytest.raises(onrecord.Refused, match="markdown or html"):
        client.report("trial", format="pdf")


def test_the_memo_says_why_one_leak_can_be_a_fraction(client):
    client.preregister(plan(**NO_LEAKS, evidence={"repeat": "turn"}))
    rows = [{"id": n, "turn": turn, "score": 1, "leak": int(n == turn == 0)} for n in range(40) for turn in range(3)]
    client.run("trial", baseline=rows, challenger=rows)
    memo = client.report("trial")
    assert all(part in memo for part in ("in 1 case", "0.3333", "sum of `leak`, each case's repeats averaged"))
    assert "mean of `score` |" in memo
