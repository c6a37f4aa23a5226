"""What the runs of rules 1 leave in the budget."""

import shutil

import onrecord
from onrecord_ledger.projections.state import State
from onrecord_ledger.rules.budget import budget_of
from tests.support import ROOT


def test_only_the_run_that_still_waits_is_remembered(tmp_path):
    with onrecord.open(shutil.copytree(ROOT / "tests/golden/format-1-sqlite-folder", tmp_path / "copy")) as client:
        client.rebuild()
        runs = client.show("nightly").runs
        assert [run.status for run in runs] == ["judged", "judged", "judged", "pending"]
        assert list(budget_of(State(client.reader().documents), "nightly", None).overtaken) == [runs[-1].seq]
