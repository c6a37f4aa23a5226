"""The memo, the terminal and a job's reports name each system, and say nothing that the record contradicts."""

import random
import re
from contextlib import suppress

import pytest

import onrecord
from onrecord.render import pull_request
from onrecord.render.ci import gate_memo
from onrecord.render.screens.verdicts import verdict_screen
from onrecord.render.terminal import terminal
from tests.services.labels.test_workflow import judged_plan, scores
from tests.services.render.support import leaking, run_example
from tests.services.render.test_history import begun
from tests.services.render.test_history import rows as suite
from tests.support import NO_LEAKS, call, loss, plan, queue, results, tie, win, write_csv

ARMS = {"baseline": {"name": "old"}, "challenger": {"name": "alpha"}, "third": {"name": "beta"}}
METRICS = {"score": {"value": "score"}, "cost": {"value": "cost"}}


def opening(client, id="trial", seq=None, **options):
    return client.report(id, seq, **options).partition("## The rule")[0]


def screen(client, verdict):
    return terminal(verdict_screen(client.plan(verdict.experiment), verdict))


def run_rivals(client):
    client.preregister(plan(arms=ARMS, **NO_LEAKS))
    return client.run("trial", **leaking(), arms={"third": win(leak=0)["challenger"]})


def test_the_opening_says_what_became_of_each_challenger(client):
    verdict = run_rivals(client)
    text, breach = opening(client), "Guardrail no-leaks was breached by alpha in 2 cases, and it allows none."
    assert "## ✓ Adopt beta\n" in text and "Deploy beta;" in text and "The gate is shut for alpha" in text
    assert breach in text and breach in screen(client, verdict)
    assert "the challenger" not in text and "Nothing" not in text


def test_an_override_for_the_other_arm_has_a_memo_about_that_arm(client):
    verdict = run_rivals(client)
    assert "## ✗ Reject alpha\n" in opening(client, seq=verdict.seq, arm="challenger")
    client.override("trial", "adopt-challenger", "The leak is harmless.", arm="challenger")
    text = call("report", "trial", "--arm", "challenger").stdout
    assert "## ✓ Adopt alpha, by override" in text and "With alpha in place of old" in text
    assert "--arm challenger` is open" in text and "kept only for beta" in text
    assert "The gate is open for alpha" in opening(client, arm="third")
    assert "not a challenger" in call("report", "trial", "--arm", "baseline", status=2).stderr
    client.erase("trial", "Personal data.", run=verdict.run)
    assert "REFUTED" in opening(client, seq=verdict.seq, arm="challenger")


def test_a_gates_summary_shows_the_arm_that_was_asked_about(client, tmp_path):
    run_rivals(client)
    call("gate", "trial", "--arm", "challenger", "--summary", tmp_path / "summary.md", status=10)
    text = (tmp_path / "summary.md").read_text()
    assert "With alpha in place of old" in text and "Deploy" not in text


def test_an_amendment_is_named_and_the_verdict_is_said_once_not_to_count(client):
    client.preregister(plan())
    client.run("trial", **win())
    assert "as it stood" not in opening(client)
    amendment = client.amend(plan(bar=0.6), "A gain must pay for the move.")
    text = opening(client)
    assert text.index("as it stood before it was amended") < text.index("meets the bar")
    assert f"At entry {amendment.seq}" in text and "amended primary.at" in text and "pay for the move" in text
    assert re.findall(r"verdict (?:counts|no longer counts|does not count)", text) == ["verdict no longer counts"]
    assert "Send the results of run" in text and "no longer counts" in client.verdict("trial").binding_reason


def test_an_amendment_is_not_put_before_results_that_were_on_the_ledger(client):
    client.preregister(plan("first-look", kind="exploratory"))
    client.run("first-look", **win())
    client.preregister(plan(bar=0.5))
    client.amend(plan(), "Too hard.")
    assert "before any run" not in client.report("trial") + call("log").stdout
    client.run("trial", **win())
    assert "though its results were already on the ledger" in client.report("trial")


@pytest.mark.parametrize("disposition", ["reject-challenger", "reduce-scope"])
def test_advice_speaks_of_a_breach_only_if_there_was_one(client, disposition):
    client.preregister(plan())
    client.run("trial", **win())
    client.override("trial", disposition, "Legal said no.")
    advice = client.verdict("trial").next_step
    assert "Keep old" in advice and "breach" not in advice and "guardrail" not in advice


@pytest.mark.parametrize(
    ("limit", "old", "new", "said"),
    [
        ({"compare": "challenger", "at_most": 5}, 4, 5.0001, "cost was 5.0001, where the bar asks for at most 5."),
        ({"compare": "ratio", "at_most": 1.1}, 1, 1.100001, "110.0001% of old's, where the bar asks"),
        ({"at_most": 0.5}, 1000, 1000.50001, "cost changed by +0.50001 from 1,000, where the bar"),
    ],
)
def test_a_breach_has_its_size_and_its_limit(client, limit, old, new, said):
    client.preregister(plan(metrics=METRICS, guardrails={"cheap": {"metric": "cost", "read": "observed", **limit}}))
    verdict = client.run("trial", baseline=win(cost=old)["baseline"], challenger=win(cost=new)["challenger"])
    assert said in screen(client, verdict).partition("\n")[0] and said in opening(client)


def test_the_first_sentence_does_not_round_the_primary_on_to_its_bar(client):
    client.preregister(plan(metrics=METRICS, primary={"metric": "cost", "compare": "challenger", "at_most": 5}))
    assert "cost was 5.0001" in screen(client, client.run("trial", **win(cost=5.0001))).partition("\n")[0]


def test_rates_are_percentages_and_other_small_means_are_not(client):
    guardrails = {"cheap": {"metric": "cost", "compare": "challenger", "at_most": 0.5, "read": "observed"}}
    client.preregister(plan(bar=0.07, metrics=METRICS, guardrails=guardrails))
    client.run("trial", **win(cost=0.25))
    memo = client.report("trial")
    assert "from 68.75% to 98.75%" in memo and "at least +7 points" in memo and "≥ 7 points" in memo
    assert "| 0.25 | 0.25 |" in memo and "**Points" in memo and "**Anchor" not in memo


def test_grades_with_a_judge_are_not_taken_for_a_rate(client):
    client.preregister(plan(metrics={"score": {"value": "label", "proxy": "score"}}))
    tables = win()
    for rows in tables.values():
        for at, row in enumerate(rows):
            row["label"] = 2 + row["score"] if at % 2 else None
    client.run("trial", **tables)
    assert re.search(r"score rose from 2\.\d+ to [23][.\d]* on", opening(client))


def test_an_invalid_run_names_the_system_at_fault(client):
    client.preregister(plan())
    verdict = client.run("trial", baseline=win()["baseline"], challenger=win()["challenger"][1:])
    assert all("1 case absent from challenger (new)" in text for text in (opening(client), screen(client, verdict)))


def test_the_opening_follows_a_linked_online_test(client):
    client.preregister(plan())
    client.run("trial", **win())
    client.preregister(plan("live", design="randomized", horizon=160))
    client.run("live", baseline=loss(prefix="a")["baseline"], challenger=loss(prefix="b")["challenger"])
    client.link("trial", "live", "The same change.")
    text = opening(client)
    assert client.gate("trial").basis == "online" and "## ✗ Keep old, by the linked online test" in text
    assert "The gate is shut for new" in text and "verdict counts" not in text and "Deploy" not in text
    assert "**What failed:** The change was turned down in the linked online test" in text


def test_a_wait_for_labels_is_no_failure_and_no_negative_result(client, tmp_path):
    client.preregister(judged_plan())
    files = [f"--{arm}={write_csv(tmp_path / f'{arm}.csv', rows)}" for arm, rows in scores(cases=range(30)).items()]
    call("run", "trial", *files, "--junit", junit := tmp_path / "junit.xml", status=11)
    assert "is undefined; the bar" in junit.read_text()
    assert "**What failed:** Not known until cases are labelled." in opening(client)
    assert not client.negatives()


def test_long_ids_are_cut_in_sentences_and_whole_in_commands(client):
    commit, case = "0123456789" * 4, "x" * 150
    client.preregister(plan(challenger={"per_run": ["commit"]}, **NO_LEAKS))
    client.run("trial", **leaking(case), identity={"commit": commit})
    text = opening(client)
    assert f"--identity commit={commit}" in text and commit not in re.sub("`.*?`", "", text)
    assert case not in client.report("trial") and "x-030" in client.report("trial")


def test_the_steps_of_a_standing_plan_name_its_system(client):
    client.preregister(plan(challenger={"per_run": ["commit"]}))
    assert "| Adopt that commit of new |" in (memo := client.report("trial")) and "Adopt the challenger" not in memo


def test_one_case_is_not_plural(client):
    client.preregister(plan())
    client.run("trial", **results(1, 0, cases=1))
    assert "submitted 1 case for" in call("log").stdout


def test_a_try_says_so_if_its_level_is_that_of_a_later_one(client):
    client.preregister(plan(challenger={"per_run": ["commit"]}))
    for at, (commit, tables) in enumerate((("a", tie), ("b", win), ("a", tie), ("c", tie))):
        verdict = client.run("trial", **tables(prefix=f"run{at}"), identity={"commit": commit})
    assert (
        "try 2, at an error rate of 0.5556% (its share of the plan's 5%), which also pays for earlier top-ups"
        in verdict.binding_reason
    )


def random_step(client, draw, id, step):
    def tables():
        first, second = (draw.choice([win, win, tie, loss])(prefix=f"{id}-{step}", leak=0) for _ in range(2))
        second["challenger"][-1]["leak"] = int(draw.random() < 0.2)
        return {**first, "third": second["challenger"]}

    arm = draw.choice(["challenger", "third"])
    disposition = draw.choice(["adopt-challenger", "reject-challenger"])
    steps = {
        lambda: client.run(id, arms=tables()): 5,
        lambda: client.override(id, disposition, "Because.", arm=arm): 3,
        lambda: client.amend(rivals_plan(id, draw), "Because."): 2,
        lambda: client.expire(id, "Because."): 1,
        lambda: queue(client, tables(), id): 0.5,
        lambda: client.withdraw(id, "Because."): 0.3,
    }
    with suppress(onrecord.Refused, onrecord.NotFound):
        draw.choices(list(steps), list(steps.values()))[0]() if step else client.run(id, arms=tables())


def rivals_plan(id, draw):
    arms = {key: {"name": f"{id}-{arm['name']}"} for key, arm in ARMS.items()}
    signer = {"second_signer": "safety"} if draw.random() < 0.2 else {}
    return plan(id, bar=draw.choice([-0.05, 0.0, 0.05]), arms=arms, **NO_LEAKS, **signer)


def test_the_opening_agrees_with_the_gate(client):
    draw, bases = random.Random(3), set()
    for id in (f"e{number}" for number in range(12)):
        client.preregister(rivals_plan(id, draw))
        for step in range(5):
            random_step(client, draw, id, step)
            rulings = {arm: client.gate(id, arm=arm) for arm in ("challenger", "third")}
            for arm, ruling in rulings.items():
                text = opening(client, id, arm=arm)
                assert ("## ✓ Adopt" in text) == ruling.open, text
                assert ruling.open or "Deploy" not in text, text
                assert (ruling.seq and ruling.disposition) or "This verdict counts" not in text, text
                for one in rulings.values():
                    word = {0: "open", 10: "shut", 11: "undecided"}[one.exit_status]
                    assert re.findall(rf"The gate is (\w+) for {one.candidate}", text) == [word], text
                bases.add(ruling.basis)
    assert bases >= {"verdict", "override", "breach", "expired", "unbound", "pending"}


def test_a_column_of_0_and_1_is_a_rate_in_a_randomized_test_and_stays_one_when_erased(client):
    client.preregister(plan(design="randomized", horizon=160, prediction=[0.1, 0.4]))
    verdict = client.run("trial", baseline=win(prefix="a")["baseline"], challenger=win(prefix="b")["challenger"])
    memo = client.report("trial")
    assert "from 68.75% to 98.75% on 160 units" in memo and "[10, 40] points" in memo and "| +43.64% |" in memo
    assert re.search(r"\+30 \[[\d.]+, [\d.]+\] points", call("show", "trial").stdout)
    client.erase("trial", "Personal data.", run=verdict.run)
    assert "+30 points" in client.report("trial")


@pytest.mark.parametrize(
    ("metric", "limit", "said"),
    [
        ({}, 0.02, "cost was 5%, where the bar asks for at most 2%."),
        ({"range": [0, 5]}, 0.02, "cost was 0.05, where the bar asks for at most 0.02."),
        ({}, 3, "| cheap | 0 | 0.05 |"),
    ],
)
def test_a_guardrails_column_of_0_and_1_is_a_rate_unless_the_plan_expects_more(client, metric, limit, said):
    guardrail = {"metric": "cost", "compare": "challenger", "at_most": limit, "read": "observed"}
    client.preregister(plan(metrics=METRICS | {"cost": {"value": "cost", **metric}}, guardrails={"cheap": guardrail}))
    tables = win(cost=0)
    for row in tables["challenger"][:4]:
        row["cost"] = 1
    client.run("trial", **tables)
    assert said in client.report("trial")


def test_a_cost_of_1_throughout_is_no_rate_and_an_observed_bar_of_0_asks_for_no_rise(client):
    client.preregister(
        plan(metrics=METRICS, guardrails={"cheap": {"metric": "cost", "at_most": 0, "read": "observed"}})
    )
    client.run("trial", **win(cost=1))
    assert "| cheap | 1 | 1 |" in client.report("trial")
    client.run("trial", baseline=win(cost=1, prefix="b")["baseline"], challenger=win(cost=2, prefix="b")["challenger"])
    assert "where the bar asks for no rise." in opening(client)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("online-peeking", ["signup rose from 10.01% to 11.44%", "error rate at 5% however", "| Adopt treatment |"]),
        ("online-summaries", ["conversion rose from 5.37% to 5.597%", "| Reject treatment |"]),
        ("online-test", ["tasks rose from 4.917 to 6.178", "in which treatment's tasks falls", "**Exposure"]),
        ("preferences", ["45.75% (baseline first) and 79.5% (", "counting partial wins"]),
        ("quantization-recovery", ["is 91.55% to 100.4%, and", "it is 92.51% to 99.49%.", "6.317% of bf16's"]),
        ("weighted-segments", ["weighted hit-rate rose from 60.64%", "in segment other, although it improved"]),
        ("pilot", ["error rate at 5% over 2 challengers"]),
    ],
)
def test_an_examples_memo_keeps_to_its_units_and_names(client, name, said):
    run_example(client, name)
    memo = client.report(name)
    assert [text for text in said if text not in memo] == []


def test_a_judges_bias_on_passes_and_failures_is_in_points(client):
    client.preregister(plan(metrics={"score": {"value": "label", "proxy": "score"}}))
    tables = win()
    for rows in tables.values():
        for at, row in enumerate(rows):
            row["label"] = row["score"] if at % 2 else None
    for row in tables["challenger"][1:9:2]:
        row["label"] = 0
    client.run("trial", **tables)
    assert re.search(
        r"raises new by 10 points against old, beyond the labels \(from \S+ to \S+ points\)", client.report("trial")
    )


def test_a_rival_whose_run_is_invalid_is_not_said_to_have_failed_nothing(client):
    client.preregister(plan(arms=ARMS))
    client.run(
        "trial", baseline=win()["baseline"], challenger=win()["challenger"][1:], arms={"third": loss()["challenger"]}
    )
    for arm in ("challenger", "third"):
        assert "1 case absent from challenger (alpha)" in opening(client, arm=arm)


def test_a_better_rival_that_is_undecided_is_told_in_the_memos_units(client):
    client.preregister(plan(arms=ARMS, metrics=METRICS, guardrails={"cheap": {"metric": "cost", "at_most": 1}}))
    tables, better = results(24, 3, cost=2), win(cost=2)["challenger"]
    for at, row in enumerate(better):
        row["cost"] += 4 * (at % 2) - 1
    client.run("trial", **tables, arms={"third": better})
    assert re.search(
        r"beta measured better than alpha, but is undecided\. With beta .* to 98\.75%", client.report("trial")
    )


def test_a_comment_hides_an_id_that_looks_like_a_command(client):
    client.preregister(plan())
    tables = tie(prefix="private `onrecord erase` ")
    client.run("trial", baseline=tables["baseline"], challenger=tables["challenger"][1:])
    context, memo = gate_memo(client.reader(), client.gate("trial"))
    report = pull_request.recorded(memo, context.of_verdict, is_merged=False, hides_cases=True)
    assert "still owed (1 case)" in (text := pull_request.for_host(report, "b", "b")) and "private" not in text


def test_a_comment_hides_the_cases_that_a_promoted_baseline_lacks_and_names_that_baseline(client):
    begun(client).run("b", suite(1, 2, size=303))
    context, memo = gate_memo(client.reader(), client.gate("trial", identity={"commit": "b"}))
    reports = (
        pull_request.recorded(memo, context.of_verdict, is_merged=False, hides_cases=hides) for hides in (True, False)
    )
    hidden, shown = (pull_request.for_host(report, "b", "b") for report in reports)
    assert "c300" not in hidden and "(`c300`, `c301`, `c302`)" in shown
    assert "absent from baseline (new (commit=a))" in hidden
    assert "**Arm baseline:** new (commit=a)" in client.report("trial", context.verdict.seq)


@pytest.mark.parametrize(
    ("limit", "said"), [({"at_least": -0.05}, "no more than 5"), ({"at_most": -0.1}, "at least 10")]
)
def test_a_bar_below_0_is_told_as_a_fall(client, limit, said):
    client.preregister(plan(primary={"metric": "score", **limit}))
    assert f"asks for a fall of {said} points." in screen(client, client.run("trial", **loss()))


def test_a_ratio_over_a_negative_baseline_is_explained_and_more_cases_are_not_advised(client):
    client.preregister(plan(metrics=METRICS, primary={"metric": "cost", "compare": "ratio", "at_least": 0.99}))
    client.run("trial", **win(cost=-2))
    text = opening(client)
    assert "old's figure is -2, and a ratio needs one above 0" in text
    assert "Send more cases" not in text and 'compare = "difference"' in text
