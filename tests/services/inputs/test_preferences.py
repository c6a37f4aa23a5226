"""Reading who won. The rows are synthetic."""

import json
import re

import pytest
from pytest import approx

import onrecord
from onrecord.inputs.fit import fit_of
from onrecord.plans import load_plan
from onrecord.plans.guessing import Hints, infer_plan
from onrecord_schemas.errors import Refused
from onrecord_workers.progress import silent
from tests.support import plan, write_csv

WIN_RATE = {"metric": "score", "compare": "challenger", "at_least": 0.5}
PAIRS = {"model_a": ["old", "new", "old", "new"], "model_b": ["new", "old", "new", "old"]}


def preferences(value="winner", **fields):
    return plan(**{"design": "preference", "metrics": {"score": {"value": value}}, "primary": WIN_RATE} | fields)


def table(**columns):
    return [
        {"id": f"q{n}", **dict(zip(columns, cells, strict=False))}
        for n, cells in enumerate(zip(*columns.values(), strict=False))
    ]


def tally(rows, *value, **fields):
    primary = onrecord.preview(preferences(*value, **fields), rows).primary
    return primary.gains, primary.n - primary.gains - primary.losses, primary.losses


@pytest.mark.parametrize(
    "columns",
    [
        {"winner": [1, 0.9, 0.5, 0]},
        {"winner": ["win", "Won", "TIE", "loss"]},
        {"winner": ["new", "New", "draw", "old"]},
        {"winner": ["challenger", "new wins", "both bad", "baseline"]},
        {"winner": ["model_b", "model_a", "tie (bothbad)", "model_b"], **PAIRS},
        {"winner": ["**B**", "[[A]]", "[[C]]", "Response B"], **PAIRS},
        {"winner": ["B>>A", "A>B", "A=B", "A<B"], **PAIRS},
        {"winner": ["new", "new", "tie", "old"], **PAIRS},
        {"winner": ["second", "first", "equal", "second"], "first": PAIRS["model_a"]},
        {"winner": ["b", "a", "neither", "b"], "order": ["baseline-first", "new first", "old,new", "new vs old"]},
        {"winner": ["right", "left", "tie", "right"], "challenger_first": [False, True, False, True]},
        {"winner": ["B", "A", "tie", "B"], "challenger_position": ["B", "A", "B", "A"]},
        {"winner": [1, 1, 0.5, 0], "first": PAIRS["model_a"]},
    ],
)
def test_each_way_to_say_who_won_is_read_for_the_challenger(columns, tmp_path):
    assert tally(table(**columns)) == tally(write_csv(tmp_path / "votes.csv", table(**columns))) == (2, 1, 1)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"winner": ["tie", "A"]}, "record 2, column 'winner': 'A' is a position, and nothing says which arm"),
        ({"winner": ["A", "B"], "order": ["AB", "BA"]}, "record 1.*is a position"),
        ({"winner": ["win", "third"]}, "record 2.*'third' does not say who won"),
        ({"winner": ["1", "2", "tie"]}, "record 1.*'1' does not say who won"),
        ({"winner": [1, 0, 1, 0], **PAIRS}, "could be the result of either"),
        ({"winner": ["win"] * 4, **PAIRS}, "could be the result of either"),
        ({"winner": ["A"], "model_a": ["x"], "model_b": ["old"]}, "no row compares 'new' with 'old'"),
        ({"winner": ["A", "A"], "model_a": ["new", None], "model_b": ["old"] * 2}, "record 2.*blank"),
        ({"winner": ["A", "A"], "first": ["new", "nwe"]}, "record 2.*'nwe' does not say which"),
        ({"winner": ["A", "A"], "model_a": ["new", "new."], "model_b": ["old"] * 2}, "record 2.*looks like 'new'"),
        ({"winner": [1, 1], "arm": ["old", "new"]}, "the baseline has results of its own"),
    ],
)
def test_what_could_mean_either_arm_is_refused(columns, cause):
    with pytest.raises(Refused, match=cause):
        tally(table(**columns))


@pytest.mark.parametrize(("evidence", "name"), [({}, "(who was shown first)"), ({"first": "first"}, "first")])
def test_check_says_where_the_order_comes_from(evidence, name):
    rows = table(winner=["new", "old", "tie", "new"], first=PAIRS["model_a"])
    fit = fit_of(load_plan(preferences(evidence=evidence)), rows, {}, None, silent)
    assert [(one.name, one.read_as) for one in fit.columns] == [("winner", "number"), (name, "order")]


def test_an_arms_name_that_is_also_a_position_or_a_number_is_refused():
    named = {"arms": {"baseline": {"name": "A"}, "challenger": {"name": "B"}}}
    assert tally(table(winner=["B", "B", "A"]), **named) == (2, 0, 1)
    with pytest.raises(Refused, match=r"record 2.*another meaning"):
        tally(table(winner=["A", "A"], model_a=["A", "B"], model_b=["B", "A"]), **named)
    with pytest.raises(Refused, match="another meaning"):
        tally(table(winner=[1, 1]), arms={"baseline": {"name": "1"}, "challenger": {"name": "2"}})


def test_an_expression_may_not_count_a_positions_wins_or_the_baselines():
    with pytest.raises(Refused, match="wins of a position"):
        tally(table(winner=["model_b"] * 4, **PAIRS), "winner == 'model_b'")
    with pytest.raises(Refused, match="1 - baseline_won"):
        tally(table(baseline_won=[1, 1, 0]), "baseline_won")
    assert tally(table(baseline_won=[1, 1, 0]), "1 - baseline_won") == (1, 0, 2)


def test_numbers_beside_two_systems_are_read_once_the_plan_says_whose_they_are():
    rows = table(b=[1, 0, 0.5, 1], **PAIRS)
    assert tally(rows, "b if model_b == 'new' else 1 - b") == (2, 1, 1)
    assert tally(table(challenger_won=[1, 0, 0.5, 1], **PAIRS), "challenger_won") == (2, 1, 1)
    with pytest.raises(Refused, match="result of either"):
        tally(rows, "b", evidence={"first": "model_a"})


@pytest.mark.parametrize(
    ("value", "columns", "cause"),
    [
        ("winner_model_a", {"winner_model_a": [1, 0], **PAIRS}, "result of either"),
        ("first_won", {"first_won": [1, 0], "first": ["old", "new"]}, "result of a position"),
        ("a_wins + tie / 2", {"a_wins": [1, 0], "tie": [0, 0], "order": ["AB", "BA"]}, "result of a position"),
        ("winner == 'A'", {"winner": ["A", "B"], "first": ["old", "new"]}, "wins of a position"),
        ("result", {"result": ["win", "loss"], "model": ["new", "old"]}, "arm in 'model'"),
        ("result", {"result": ["win"] * 2, "opponent": ["old", "third"]}, "record 2.*expects 'old' here"),
        ("winner", {"winner": ["baseline"], "baseline": ["new"], "challenger": ["old"]}, "expects 'old' here"),
        ("old_wins", {"old_wins": ["win", "loss"]}, "write 1 - old_wins"),
        ("prefers_baseline", {"prefers_baseline": [1, 0]}, "write 1 - prefers_baseline"),
        ("new_lost", {"new_lost": [1, 0]}, "write 1 - new_lost"),
        ("loser", {"loser": ["old", "new"]}, "write 1 - loser"),
    ],
)
def test_a_result_that_the_file_gives_to_another_is_refused(value, columns, cause):
    with pytest.raises(Refused, match=cause):
        tally(table(**columns), value)


@pytest.mark.parametrize(
    ("value", "columns"),
    [
        ("x if first == 'new' else 1 - x", {"x": [0, 1, 1], "first": ["old", "new", "old"]}),
        ("first_won if first == 'new' else 1 - first_won", {"first_won": [0, 1, 1], "first": ["old", "new", "old"]}),
        ("x if model == 'new' else 1 - x", {"x": ["loss", "win", "win"], "model": ["old", "new", "old"]}),
        ("result", {"result": ["win", "win", "loss"], "model": ["new"] * 3, "opponent": ["old"] * 3}),
        ("win_vs_old", {"win_vs_old": [1, 1, 0]}),
        ("win_loss", {"win_loss": ["win", "win", "loss"]}),
        ("old_lost", {"old_lost": [1, 1, 0]}),
        ("1 - loser", {"loser": ["old", "old", "new"]}),
        ("winner", {"winner": ["new", "new", "old"], "baseline": ["An answer."] * 3, "challenger": ["Another."] * 3}),
    ],
)
def test_a_result_is_read_once_it_is_plain_whose_it_is(value, columns):
    assert tally(table(**columns), value) == (2, 0, 1)


def test_alpaca_evals_preference_is_held_to_its_generators():
    rows = table(preference=[1.9, 2, 1.5, 1], generator_1=["new"] * 4, generator_2=["old"] * 4)
    assert tally(rows, "2 - preference") == (1, 1, 2)
    for value in ("preference - 1", "preference"):
        with pytest.raises(Refused, match="share is 2 - preference"):
            tally(rows, value)


def test_a_number_beyond_1_makes_the_run_invalid():
    packet = onrecord.preview(preferences(), table(winner=[1, 2, 2]))
    assert packet.outcome == "INVALID" and packet.checks["values"].cases == ("q1", "q2")


def test_an_arena_gives_each_challenger_its_own_battles_with_the_baseline():
    battles = [("old", "new", "model_b"), ("big", "old", "model_b"), ("new", "big", "model_a")]
    battles += [(b, a, "model_a") for a, b, _ in battles]
    rows = [{"id": f"q{n}", "model_a": a, "model_b": b, "winner": won} for n in range(30) for a, b, won in battles]
    arms = plan()["arms"] | {"big": {"name": "big"}}
    packet = onrecord.preview(preferences(arms=arms), rows)
    assert (packet.primary.estimate, packet.rivals["big"].primary.estimate) == approx((1, 0))


@pytest.mark.parametrize("models", [["new"], ["new", "other"]])
def test_mt_benchs_matches_count_only_against_the_baseline(tmp_path, models):
    matches = [
        {"question_id": n, "model_1": "old", "model_2": model, "g1_winner": won, "g2_winner": won}
        for model in models
        for n, won in enumerate(["model_2", "model_2", "tie", "model_1"])
    ]
    (path := tmp_path / "matches.jsonl").write_text("\n".join(map(json.dumps, matches)))
    assert tally(path, "score", evidence={"count": 4}) == (2, 1, 1)


def test_the_baseline_takes_no_file():
    with pytest.raises(Refused, match="no file for the baseline"):
        onrecord.preview(preferences(), baseline=table(winner=[0]), challenger=table(winner=[1]))


def test_a_plan_is_guessed_only_where_the_baseline_is_plain():
    guess = infer_plan(table(winner=["model_a"] * 4, **PAIRS))
    assert (guess.design, guess.arms["baseline"].name, guess.primary.at_least) == ("preference", "old", 0.5)
    unclear = table(winner=["model_a"] * 4, model_a=list("xyxy"), model_b=list("yxyx"))
    with pytest.raises(Refused, match="--baseline-name"):
        infer_plan(unclear)
    assert infer_plan(unclear, hints=Hints(baseline="y")).arms["challenger"].name == "x"
    assert infer_plan(table(result=["win", "tie"])).metrics["win_rate"].value == "result"
    assert infer_plan(table(p=[0.2, 0.9]), hints=Hints(design="preference")).metrics["win_rate"].value == "p"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"primary": {"metric": "score", "at_least": 0}}, 'needs compare = "challenger"'),
        ({"primary": WIN_RATE | {"at_least": 0}}, "between 0 and 1"),
        ({"primary": {"metric": "score", "compare": "challenger", "at_most": 0.5}}, "needs an at_least"),
        ({"metrics": {"score": {"value": "winner", "repeats": "max"}}}, "is a win rate"),
        ({"metrics": {"score": {"value": "baseline.winner"}}}, "no row of its own"),
        ({"design": "paired", "evidence": {"first": "x"}}, 'needs design = "preference"'),
    ],
)
def test_a_plan_whose_bar_would_mislead_is_refused(fields, cause):
    with pytest.raises(Refused, match=cause):
        onrecord.preview(preferences(**fields), table(winner=[1]))


def test_a_column_for_each_outcome_is_read_as_the_winner(tmp_path):
    rows = table(winner_model_a=[0, 1, 0, 1], winner_model_b=[1, 0, 0, 0], winner_tie=[0, 0, 1, 0], **PAIRS)
    rows[3] |= {"winner_model_a": 0, "winner_model_b": 1}
    guess = infer_plan(path := write_csv(tmp_path / "arena.csv", rows))
    assert (guess.design, guess.arms["baseline"].name) == ("preference", "old")
    assert tally(path, guess.metrics["win_rate"].value) == (2, 1, 1)
    with pytest.raises(Refused, match='write value = "winner"'):
        tally(rows, "winner_model_a")
    with pytest.raises(Refused, match=r"record 1.*must be 1"):
        tally([rows[0] | {"winner_tie": 1}, *rows[1:]])


@pytest.mark.parametrize("order", [PAIRS, {"first": PAIRS["model_a"]}])
@pytest.mark.parametrize(
    ("column", "wins"), [("a_won", [0, 1, 0, 0]), ("prefers_second", ["win", "loss", "win", "win"])]
)
def test_the_way_to_turn_a_positions_wins_round_is_advised_and_checked(order, column, wins):
    rows = table(**{column: wins}, **order)
    with pytest.raises(Refused, match="turn it round") as refusal:
        tally(rows, column)
    advised = re.sub(r"\bx\b", column, re.search(r"as in (.*? else (1 - )?x)", str(refusal.value))[1])
    assert tally(rows, advised) == (3, 0, 1)
    with pytest.raises(Refused, match="gives to the other arm"):
        tally(rows, advised.replace("==", "!="))


@pytest.mark.parametrize(
    ("columns", "where"),
    [
        (
            {"model_a": ["old", "new", "old"], "model_b": ["new", "old", "new-v2"], "winner": ["new", "new", "old"]},
            "model_a in ['old', 'new'] and model_b in ['old', 'new']",
        ),
        ({"arm": ["new", "new", "new-v2"], "winner": ["win", "win", "loss"]}, "arm in ['old', 'new']"),
    ],
)
def test_only_the_plan_leaves_out_a_third_system(columns, where):
    for evidence in ({}, {"where": "id != 'other'"}):
        with pytest.raises(Refused, match=f"record 3: the plan has no arm 'new-v2', in 1 of.*{re.escape(where)}"):
            tally(table(**columns), evidence=evidence)
    assert tally(table(**columns), evidence={"where": where}) == (2, 0, 0)
