import pytest

from onrecord.plans import load_plan
from onrecord.render.screens.verdicts import verdict_screen
from onrecord.render.terminal import terminal
from tests.support import ROOT
from tests.workers.methods.evaluation.support import plan, table

EXAMPLES = ROOT / "examples"


@pytest.mark.parametrize(
    ("example", "phrases"),
    [
        ("diagnostic-gate", ["64 cases of 80", "upper bound", "One case is worth 1.562 points", "(MDE)"]),
        ("weighted-segments", ["weighted hit-rate", "Drift: ", "worsened"]),
        ("pilot", ["leader", "too uncertain to eliminate"]),
        ("quantization-recovery", ["clusters", "ICC", "design effect"]),
        ("adoption-rule", ["from state"]),
        ("online-test", ["sample ratio fits", "relative lift", "novelty"]),
    ],
)
def test_the_screen_states_what_qualifies_a_result(client, example, phrases):
    loaded = load_plan(EXAMPLES / example / "plan.toml")
    client.preregister(loaded)
    screen = terminal(verdict_screen(loaded, client.run(example, EXAMPLES / example / "results.csv")))
    assert [phrase for phrase in phrases if phrase not in screen] == []


def test_the_screen_names_bundles_and_cases_that_always_fail(client):
    arms = {key: {"name": key, "identity": {"model": key, "prompt": key}} for key in ("baseline", "challenger")}
    repeated = plan(arms=arms, evidence={"repeat": "epoch"})
    rows = [row for epoch in range(2) for row in table([0, 1, epoch], epoch=epoch)]
    client.preregister(repeated)
    screen = terminal(verdict_screen(repeated, client.run("trial", baseline=rows, challenger=rows)))
    assert "Cases failing every repeat of challenger: c00000\n" in screen and "bundle" in screen
