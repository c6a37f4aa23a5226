"""Each recipe runs as its page gives it, against the real tool."""

import json
import re
from pathlib import Path

import pytest

import onrecord
from tests.support import ROOT


@pytest.mark.parametrize("tool", sorted(setup.parent.name for setup in Path(__file__).parent.glob("*/setup.sh")))
def test_the_recipe_opens_the_gate_on_the_tools_own_figures(tool, shell):
    opening = (ROOT / "docs" / "harnesses" / f"{tool}.md").read_text().partition("\n## ")[0]
    recipe = "".join(re.findall(r"^```sh\n(.*?)^```", opening, re.DOTALL | re.MULTILINE))
    assert "onrecord gate my-experiment" in recipe
    shell(recipe)
    with onrecord.open(shell.folder / ".onrecord", home=shell.folder / "reader") as ledger:
        primary = ledger.verdict("my-experiment").primary
    assert [primary.baseline, primary.challenger] == pytest.approx(json.loads(shell("python headline.py")))
