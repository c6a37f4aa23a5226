"""The core acts on what a reader reports, whatever the format."""

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from onrecord.cli.inputs import check, init, manifest
from onrecord.inputs import formats, gather
from onrecord.inputs.direction import direction_of
from onrecord.inputs.facts import ColumnFacts
from onrecord.plans import load_plan
from onrecord.plans.guessing import Hints, infer_plan
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan.expression import parse
from tests.services.inputs.support import plan, upload

TABLE = "id,epoch,topic,x,words\na,1,s,1,4\na,2,s,1,4\nb,1,t,1,2\nb,2,t,0,2\nc,1,t,0,1\nc,2,t,0,1\n"
HIGHER, LOWER = ColumnFacts(higher_is_better=True), ColumnFacts(higher_is_better=False)


@pytest.fixture
def logs(monkeypatch):
    """Makes both arms' tables, which report these facts of the column x."""
    read, said = formats.read, {}

    def reporting(file, wanted):
        sheet = read(file, wanted)
        vars(sheet).update(said[file.name])
        return sheet

    def make(old, new=None, table=TABLE, **more):
        said.update(old={"facts": {"x": old}, **more}, new={"facts": {"x": new or old}, **more})
        return {"baseline": upload(table, "old"), "challenger": upload(table, "new")}

    monkeypatch.setattr(formats, "read", reporting)
    return make


def of(metric=None, top=None, **evidence):
    return plan(top={"metrics": {"score": {"value": "x", **(metric or {})}}, **(top or {})}, repeat="epoch", **evidence)


def notes(gathered):
    return " ".join(note for source in gathered.sources for note in source.notes)


@pytest.mark.parametrize(
    ("direction", "sources"),
    [
        (
            1,
            ["up", "-down", "1 - down", "up > 3", "3 < up", "down <= 2", "100 * up", "up / 5", "1 / down", "down == 0"],
        ),
        (1, ["up - down", "up - baseline.up", "not other and up > 3", "up * (other > 0)", "down != 9", "down ** -1"]),
        (-1, ["down", "1 - up", "up < 3", "not up", "-2 * up", "up / -2", "9 == down", "down ** 2", "2 ** down"]),
        (0, ["other", "up + down", "up * other", "1 < up < 3", "up == 1", "up % 2", "up == 'C'", "baseline.up"]),
    ],
)
def test_direction_of_an_expression(direction, sources):
    facts = {"up": HIGHER, "down": ColumnFacts(higher_is_better=False, range=(0, 9))}
    found = {source: direction_of(parse(source), lambda name: facts.get(name, ColumnFacts())) for source in sources}
    assert found == dict.fromkeys(sources, direction)


@pytest.mark.parametrize(
    ("facts", "metric", "word"),
    [
        (LOWER, {}, "direction"),
        (HIGHER, {"value": "1 - x"}, "direction"),
        (ColumnFacts(range=(0, 10)), {"range": [0, 1]}, "range"),
        (ColumnFacts(repeats="all-of-2"), {}, "repeats"),
        (ColumnFacts(repeats="all-of-2"), {"value": "x > 0"}, "repeats"),
        (ColumnFacts(summary="median"), {}, "summary"),
        (ColumnFacts(per="words"), {}, "summary"),
        (ColumnFacts(refusal="it is a corpus score"), {}, "summary"),
        (ColumnFacts(equal_groups="topic"), {}, "summary"),
        (ColumnFacts(cluster="topic"), {}, "cluster"),
    ],
)
def test_contradiction_is_refused_unless_overruled(logs, facts, metric, word):
    arms = logs(ColumnFacts(), facts)
    with pytest.raises(Refused, match=rf'new: .* metrics.score.overrules = \["{word}"\]'):
        gather(of(metric), arms=arms)
    assert len(gather(of(metric | {"overrules": [word]}), arms=arms).evidence.ids) == 3


@pytest.mark.parametrize(
    ("key", "limit"), [("guardrails", {"at_most": 0.1}), ("tolerances", {"at_most": 0.1, "consequence": "abort"})]
)
def test_limits_are_held_to_the_direction_too(logs, key, limit):
    with pytest.raises(Refused, match=f"{key}.limit favours lower"):
        gather(of(top={key: {"limit": {"metric": "score", **limit}}}), arms=logs(HIGHER))


@pytest.mark.parametrize(
    ("facts", "metric"),
    [
        (ColumnFacts(repeats="mean", summary="mean"), {"repeats": "pass@2"}),
        (ColumnFacts(range=(0, 1)), {"range": [0, 5]}),
        (LOWER, {"where": "words > 9"}),
    ],
)
def test_what_contradicts_nothing_is_read(logs, facts, metric):
    assert len(gather(of(metric), arms=logs(facts)).evidence.ids) == 3


def test_guess_takes_its_defaults_from_the_facts(logs):
    arms = logs(ColumnFacts(False, (0, 1), "all-of-2", cluster="topic", equal_groups="topic"))
    guessed = infer_plan(arms=arms, hints=Hints(metric="x"))
    assert (guessed.primary.at_most, guessed.metrics["x"].range, guessed.metrics["x"].repeats) == (
        0,
        (0, 1),
        "all-of-2",
    )
    assert (guessed.evidence.cluster, guessed.weights) == ("topic", {"s": 0.5, "t": 0.5})
    assert len(gather(guessed, arms=arms).evidence.ids) == 3
    assert infer_plan(arms=arms, hints=Hints(metric="x >= 1")).metrics["score"].repeats == "all-of-2"
    assert infer_plan(arms=logs(LOWER), hints=Hints(metric="1 - x")).primary.at_least == 0
    assert infer_plan(arms=logs(ColumnFacts(per="words")), hints=Hints(metric="x")).metrics["x"].per == "words"
    assert infer_plan(arms=logs(ColumnFacts(range=(1, 9))), hints=Hints("x", missing=0)).metrics["x"].range is None


@pytest.mark.parametrize(
    ("old", "new", "hints", "message"),
    [
        (HIGHER, None, Hints("x", lower_is_better=True), "leave out --lower-is-better"),
        (HIGHER, LOWER, Hints("x"), "old says higher is better, and new says lower"),
        (ColumnFacts(repeats="mean"), ColumnFacts(repeats="pass@2"), Hints("x"), "new says repeats = pass@2"),
        (ColumnFacts(repeats="pass@2"), None, Hints("1 - x"), "no plain mean"),
        (ColumnFacts(refusal="it is a corpus score"), None, Hints("x"), "corpus score; choose another with --metric"),
    ],
)
def test_guess_refuses(logs, old, new, hints, message):
    with pytest.raises(Refused, match=message):
        infer_plan(arms=logs(old, new), hints=hints)


@pytest.mark.parametrize(
    ("headline", "planned", "reason"),
    [
        (0.5, of(), ""),
        (0.33, of({"repeats": "all-of-2"}), ""),
        (33.3 / 100, of({"repeats": "all-of-2"}), ""),
        (0.25, of({"where": "topic == 't'"}), ""),
        (0.51, of(), "do not add up"),
        (0.5, of(where="topic == 't'"), "only the selected rows"),
        (0.5, of({"repeats": "pass@2"}), "combines repeats by pass@2"),
        (0.5, of({"summary": "sum"}), "in another way"),
        (0.5, of(top={"weights": {"s": 0.5, "t": 0.5}}, segment="topic"), "weights its segments"),
    ],
)
def test_figure_is_the_harness_s_or_a_note_says_why_not(logs, headline, planned, reason):
    said = notes(gather(planned, arms=logs(ColumnFacts(headlines={None: headline}))))
    assert reason in said and bool(said) == bool(reason)
    assert not any(digits in said for digits in ("0.", "25", "33"))


@pytest.mark.parametrize(("missing", "reason"), [("invalid", ""), ("drop", "are left out"), (1, "missing value as 1")])
def test_blanks_come_with_their_reason(logs, missing, reason):
    facts = ColumnFacts(headlines={None: 0.5}, blank_because="the grader failed")
    said = notes(
        gather(
            of({"missing": missing, "overrules": ["unmeasured"]}),
            arms=logs(facts, table=TABLE.replace("t,0,1", "t,,1")),
        )
    )
    assert "x is missing in 2 rows: the grader failed" in said
    assert reason in said and ("own figure" in said) == bool(reason)


def test_blank_that_stands_for_a_failure_is_not_empty_text(logs):
    arms = logs(ColumnFacts(blank_because="the grader failed"), table=TABLE.replace("t,0,1", "t,,1"))
    with pytest.raises(Refused, match=r"would read it as blank text.*the grader failed"):
        gather(of({"value": "x == ''"}), arms=arms)


def test_unvouched_run_is_refused_only_where_it_could_open_a_gate(logs):
    arms = logs(HIGHER, unvouched="it has no summary")
    with pytest.raises(Refused, match=r"it has no summary.*evidence\.count"):
        gather(of(), arms=arms)
    assert "opens no gate" in notes(gather(replace(of(), kind="exploratory"), arms=arms))
    assert [notes(gather(counted, arms=arms)) for counted in (of(count=3), of(top={"horizon": 3}))] == ["", ""]


def test_init_freezes_nothing_from_an_unvouched_file(logs, tmp_path, monkeypatch):
    logs(HIGHER, unvouched="it has no summary")
    monkeypatch.chdir(tmp_path)
    for name in ("old", "new"):
        (tmp_path / name).write_text(TABLE)
    assert "evidence.count" in CliRunner().invoke(init, ["old", "--metric", "x"]).output
    assert (load_plan("plan.toml").evidence.count, load_plan("plan.toml").evidence.manifest) == (None, None)
    assert "finished" in str(CliRunner().invoke(check, ["plan.toml", "old", "new"]).exception)
    assert "no summary" in CliRunner().invoke(manifest, ["old"]).stderr
    CliRunner().invoke(init, ["old", "--metric", "x", "--count", "4", "--output", "counted.toml"])
    assert CliRunner().invoke(check, ["counted.toml", "old", "new"]).exit_code == 12


@pytest.mark.parametrize(
    "planned",
    [
        of({"repeats": "max"}),
        of({"repeats": "pass@2", "missing": "drop"}),
        of({"summary": "p95", "missing": "drop"}, cluster="topic"),
        of({"per": "words", "range": [0, 1], "missing": 0}),
        of(top={"weights": {"s": 0.5, "other": 0.5}}, segment="topic"),
        of(top={"design": "randomized"}, cluster="topic"),
    ],
)
@pytest.mark.parametrize("fault", ["a,1,s,1,4\n", "d,1,,7,-1\n", "a,3,t,1,0\n", "d,,,,\n"])
def test_faulty_rows_are_left_for_the_verdict_to_name(logs, planned, fault):
    arms = logs(ColumnFacts(headlines={None: 0.5}), table=TABLE + fault)
    assert [source.rows for source in gather(planned, arms=arms).sources] == [7, 7]
    arms["baseline"] = upload(TABLE, "old")
    assert [source.rows for source in gather(planned, arms=arms).sources] == [6, 7]
