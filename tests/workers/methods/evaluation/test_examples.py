import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

EXAMPLES = ROOT / "examples"
LISTED = re.findall(r"^\| `(\S+)` \|.*\| `(\S+)` \| `(\S+)` \| (\d+) \|$", (EXAMPLES / "README.md").read_text(), re.M)


def test_every_example_is_listed_and_its_results_come_from_the_generator():
    generated = dict(runpy.run_path(str(EXAMPLES / "generate.py"))["results"]())
    assert generated == {path: path.read_text() for path in EXAMPLES.glob("*/results.csv")}
    assert {name for name, *_ in LISTED} == {path.parent.name for path in generated}


@pytest.mark.parametrize(("name", "outcome", "disposition", "status"), LISTED)
def test_an_example_gives_the_verdict_listed_for_it_and_the_audit_recomputes_it(
    tmp_path, name, outcome, disposition, status
):
    def onrecord(*arguments):
        places = {"ONRECORD_LEDGER": str(tmp_path / "ledger"), "ONRECORD_HOME": str(tmp_path / "home")}
        command = [Path(sys.executable).parent / "onrecord", *arguments, "--json"]
        done = subprocess.run(command, env=os.environ | places, cwd=EXAMPLES, capture_output=True, text=True)
        assert done.stdout, done.stderr
        return done.returncode, json.loads(done.stdout)

    assert onrecord("preregister", f"{name}/plan.toml")[0] == 0
    code, packet = onrecord("run", name, f"{name}/results.csv")
    assert (packet["outcome"], packet["disposition"], code) == (outcome, disposition, int(status))
    assert onrecord("verify")[1]["ok"]
