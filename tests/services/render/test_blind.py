import random
import re
from typing import get_args

import pytest

from onrecord.render.wording import action
from onrecord_schemas.base import Disposition, Outcome, Status
from onrecord_schemas.steps import Readings, first_step, steps
from tests.services.render.reviewer import derive
from tests.services.render.reviewer import tables as tables_in
from tests.services.render.support import EXAMPLES, leaking, run_example
from tests.support import DIAGNOSTIC, NO_LEAKS, loss, plan, results, tie, win

# GO and DROP also name a diagnostic's bands, and "go" and "drop" are ordinary words.
TELLTALES = [
    *(word for word in (*get_args(Outcome), *get_args(Disposition)) if word.lower() not in ("go", "drop", "re-scope")),
    *get_args(Status),
    *("harmed", "exceeded", "Binding", "Next action", "Negative evidence", "settle it", "to eliminate"),
]


def named(disposition, challenger="new", baseline="old"):
    return action(disposition, challenger, baseline)


def assert_blind(client, id):
    page = client.report(id, format="html", blind=True).partition("</style>")[2]
    for text in (client.report(id, blind=True), page):
        assert not [word for word in TELLTALES if re.search(rf"\b{word}\b", text)]
        assert not re.search('[✓✗]|class="[^"]*(good|bad|open|tag)', text)


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_examples_disposition_follows_from_its_blind_memo(client, name):
    verdict = run_example(client, name)
    challenger = "that challenger" if verdict.rivals else verdict.candidate.name
    then = named(verdict.disposition, challenger, client.plan(name).arms["baseline"].name)
    assert derive(client.report(name, blind=True), verdict.candidate.name) == then
    assert_blind(client, name)


def random_experiment(draw, id):
    fields = plan(id, bar=draw.choice([-0.1, 0, 0.1]), challenger={"name": id}, n_min=draw.choice([0, 0, 0, 100]))
    fields["metrics"] |= {"leaks": {"value": "leak", "summary": draw.choice(["sum", "mean"])}, "cut": {"value": "cut"}}
    if draw.random() < 0.4:
        go, drop = draw.choice([(0.6, 0.4), (0.99, 0.5), (0.995, 0.99)])
        fields |= {"kind": "diagnostic", "primary": DIAGNOSTIC["primary"] | {"at_least": go, "drop_at": drop}}
    else:
        fields["primary"]["on_inconclusive"] = draw.choice(["acquire-evidence", "retain-baseline"])
        fields |= draw.choice([{}, {"horizon": 160, "looks": [0.5, 1]}, {"horizon": 80, "looks": [0.5, 1]}])
        guardrail = {"metric": "leaks", "compare": "challenger", "at_most": draw.choice([0, 0.02, 0.2, 2])}
        guardrail |= {
            "read": draw.choice(["interval", "observed"]),
            "on_breach": draw.choice(["revise", "reduce-scope"]),
        }
        fields["guardrails"] = draw.choice([{}, {"few-leaks": guardrail}, {"few-leaks": guardrail}])
    ceiling = {"consequence": "proceed", "ceiling": 0.06}
    consequence = draw.choice([{"consequence": "abort"}, {"consequence": "recalibrate"}, ceiling])
    fields["tolerances"] = {"cap": {"metric": "cut", "at_most": 0.025, **consequence}}
    tables = results(draw.choice([0, 4, 25]), draw.choice([0, 3, 25]), prefix=id, leak=0, cut=0)
    for column, counts in (("leak", [0, 0, 0, 1, 2, 9]), ("cut", [0, 0, 0, 0, 2, 4, 9])):
        for row in tables["challenger"][: draw.choice(counts)]:
            row[column] = 1
    return fields, tables


def test_the_printed_steps_agree_with_the_evaluator(client):
    draw, seen = random.Random(7), set()
    for number in range(80):
        fields, tables = random_experiment(draw, f"e{number}")
        client.preregister(fields)
        verdict = client.run(fields["id"], **tables)
        memo = client.report(fields["id"], blind=True)
        assert derive(memo, fields["id"]) == named(verdict.disposition, fields["id"]), memo
        seen.add(verdict.outcome)
    assert seen == set(get_args(Outcome)) - {"RANKED"}


def test_the_memo_prints_the_steps_that_the_evaluator_takes(client):
    draw, kinds = random.Random(11), set()
    for number in range(40):
        fields, tables = random_experiment(draw, f"e{number}")
        registered = client.preregister(fields).plan
        verdict = client.run(registered.id, **tables)
        printed = tables_in(client.report(registered.id))["The first step that applies decides"]
        assert [row["When"] for row in printed] == [step.when for step in steps(registered)]
        valid = all(check.passed for check in verdict.checks.values())
        taken = first_step(registered, Readings(verdict.primary, verdict.guardrails, verdict.tolerances, valid))
        [then] = [row["Then"] for row in printed if row["When"] == taken.when]
        assert verdict.outcome == taken.outcome
        if verdict.reason.endswith("carry on to the next look."):
            assert then.endswith("before it, carry on") and verdict.disposition == "acquire-evidence"
        else:
            assert then.startswith(named(verdict.disposition, fields["id"]))
        kinds.add(taken.kind)
    assert kinds == {"invalid", "breach", "abort", "too-little", "settled", "otherwise"}


def test_blind_memos_of_different_outcomes_differ_only_in_their_figures(client):
    shapes = set()
    for name, tables in (("a", win), ("b", tie), ("c", loss)):
        client.preregister(plan(name, metrics={"score": {"value": "score"}}))
        client.run(name, **tables(prefix=name))
        memo = client.report(name, blind=True)
        figures = r"```text.*?```|## Paired transitions.*?\n## |`\w+`|[-+]?\d[\d.e-]*"
        shapes.add(re.sub(figures, "#", memo, flags=re.S))
    assert len(shapes) == 1


def test_what_was_written_after_the_result_is_withheld(client):
    fields = plan(**NO_LEAKS)
    client.preregister(fields)
    client.run("trial", **leaking())
    before = client.report("trial", blind=True)
    client.override("trial", "adopt-challenger", "Shipping despite the leak.")
    client.note("trial", "A pity that it was refuted.")
    client.amend(fields | {"mechanism": "It leaked."}, "It lost.")
    client.expire("trial", "It lost.")
    assert client.report("trial", blind=True) == before
    assert "`case-030`" in before
    assert_blind(client, "trial")


def test_an_invalid_run_shows_its_fault_and_not_its_name(client):
    client.preregister(plan())
    tables = win()
    client.run("trial", baseline=tables["baseline"], challenger=tables["challenger"][1:])
    assert derive(client.report("trial", blind=True)) == named("rerun")
    assert_blind(client, "trial")


def test_rounding_never_moves_a_figure_across_its_bar(client):
    client.preregister(plan("first"))
    low = client.run("first", **win()).primary.low
    for name, bar, disposition in (("under", low - 1e-6, "adopt-challenger"), ("over", low + 1e-6, "acquire-evidence")):
        client.preregister(plan(name, bar=round(bar, 6)))
        assert client.run(name, **win()).disposition == disposition
        assert derive(client.report(name, blind=True)) == named(disposition)
