"""The memo claims a check only where the record shows one."""

from xml.etree import ElementTree

from msgspec.structs import replace

from onrecord.render.context import VerdictContext
from onrecord.render.parts.provenance import summary_lines
from onrecord.render.screens.verdicts import verdict_screen
from onrecord.render.terminal import terminal
from tests.services.inputs.test_harnesses import as_document, inspect_header, sample
from tests.services.inputs.test_who_answered import FELL_BACK, log
from tests.services.render.reviewer import tables as tables_in
from tests.services.render.support import HOSTILE
from tests.support import call, plan, win

STATED = {"identity": {"model": "lab/new", "prompt": "p2"}, "per_run": ["commit"]}


def said(client, verdict):
    return summary_lines(VerdictContext(client.plan("trial"), verdict))


def run_logs(client, new=None, judge="lab/judge", **options):
    fields = {"metrics": {"score": {"value": "judge"}}, "evaluator": judge}
    client.preregister(plan(baseline={"name": "lab/old"}, challenger=STATED, **fields))
    logs = {"baseline": log("lab/old", judge, value="I"), "challenger": new or log("lab/new", judge)}
    return client.run("trial", **logs, identity={"commit": "a"}, **options)


def test_a_plain_table_vouches_for_nothing(client, tmp_path):
    client.preregister(plan(challenger=STATED, evaluator="judge-1"))
    verdict = client.run("trial", **win(), identity={"commit": "a", "prompt": "p2"})
    lines = [
        "Declared: prompt (challenger), commit (challenger).",
        "Not checked: age, completeness, questions, evaluator, identity (baseline), model (challenger).",
    ]
    assert said(client, verdict) == lines
    assert all(line in terminal(verdict_screen(client.plan("trial"), verdict)) for line in lines)
    assert "No fault found by: evidence, cases," in client.report("trial")
    call("gate", "trial", "--identity", "commit=a", "--junit", tmp_path / "gate.xml")
    assert lines[1] in ElementTree.parse(tmp_path / "gate.xml").find(".//*[@name='check identity']/system-out").text


def test_logs_vouch_for_what_they_name(client):
    assert said(client, run_logs(client, evaluator="lab/judge")) == [
        "Checked: age, completeness, questions, evaluator, model.",
        "Declared: commit (challenger).",
        "Not checked: prompt (challenger).",
    ]


def test_what_a_log_or_the_runner_contradicts(client):
    verdict = run_logs(client, log("lab/new", "lab/judge", **FELL_BACK), evaluator="another")
    assert verdict.outcome == "INVALID" and "fallback" in verdict.reason
    assert said(client, verdict)[-1] == "Contradicted: evaluator, fallback_model (challenger)."


def test_a_count_and_a_declared_evaluator(client):
    tables = win()
    client.preregister(plan(evidence={"count": len(tables["baseline"])}, evaluator="judge-1"))
    client.run("trial", **tables, evaluator="judge-1")
    rows = tables_in(client.report("trial"))["What bears out the plan's account of this run"]
    statuses = {row["What"]: row["Status"].strip("*✓? ") for row in rows}
    assert (statuses["completeness"], statuses["evaluator"], statuses["age"]) == ("checked", "declared", "not checked")


def test_an_older_entry_is_credited_only_with_what_it_shows(client):
    verdict = run_logs(client)
    older = replace(verdict, sources=[replace(source, evaluator=None, support=None) for source in verdict.sources])
    assert said(client, older) == [
        "Checked: age.",
        "Declared: commit (challenger).",
        "Not recorded: completeness, questions, evaluator, model, prompt (challenger).",
    ]


def test_a_files_notes_are_shown(client):
    client.preregister(plan(metrics={"score": {"value": "judge", "missing": 0}}))
    samples = [sample(1, "C"), sample(2, "C", error={"message": "timeout"}, scores=None)]
    head = inspect_header([1, 2])
    head["eval"] |= {"created": "2999-01-01T00:00:00+00:00"}
    verdict = client.run(
        "trial", baseline=log("lab/small", questions=["secret"] * 2), challenger=as_document(head, samples)
    )
    note = verdict.sources[1].notes[0]
    assert note in terminal(verdict_screen(client.plan("trial"), verdict)) and note in client.report("trial")


def test_a_judges_name_stays_text(client):
    run_logs(client, judge=HOSTILE[0])
    page = client.report("trial", format="html")
    assert "The log names <code>&lt;script&gt;" in page and HOSTILE[0] not in page
