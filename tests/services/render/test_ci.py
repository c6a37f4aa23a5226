import os
import re
import subprocess
import sys
from xml.etree import ElementTree

from tests.services.render.support import leaking
from tests.support import NO_LEAKS, ROOT, arm_options, call, loss, plan, win


def results_in(path):
    """Each test case's result, once the totals are known to agree with them."""
    suite = ElementTree.parse(path).find("testsuite")
    found = {case.get("name"): case[0].tag.replace("system-out", "passed") for case in suite.iter("testcase")}
    totals = [len(found), *(list(found.values()).count(kind) for kind in ("failure", "skipped"))]
    assert [int(suite.get(name)) for name in ("tests", "failures", "skipped")] == totals
    return found


def test_junit_fails_exactly_when_the_command_does(client, tmp_path):
    xml, summary = tmp_path / "out.xml", tmp_path / "summary.md"
    files = ("--junit", xml, "--summary", summary)
    client.preregister(plan(**NO_LEAKS))
    call("gate", "trial", *files, status=11)
    assert results_in(xml) == {"gate": "failure"}

    call("run", "trial", *arm_options(tmp_path, leaking()), *files, status=10)
    assert [name for name, result in results_in(xml).items() if result != "passed"] == ["verdict", "guardrail no-leaks"]
    assert "case-030" in xml.read_text()

    client.override("trial", "adopt-challenger", "Both leaks are mislabelled.")
    call("gate", "trial", *files)
    assert "failure" not in results_in(xml).values() and results_in(xml)["guardrail no-leaks"] == "skipped"

    call("gate", "trial", "--identity", "commit=untested", *files, status=11)
    assert results_in(xml) == {"gate": "failure"}
    headlines = re.findall("^## ([✓✗?].*)", summary.read_text(), re.M)
    undecided = "? The gate is undecided"
    assert headlines == [undecided, "✗ Reject new", "✓ The gate is open", undecided]


def test_a_win_that_does_not_bind_fails(client, tmp_path):
    client.preregister(plan(challenger={"preexisting": True}))
    call("run", "trial", *arm_options(tmp_path, win()), "--junit", tmp_path / "out.xml", status=11)
    assert results_in(tmp_path / "out.xml")["verdict"] == "failure"


def test_a_bad_path_records_nothing_and_a_refusal_leaves_no_stale_pass(client, tmp_path):
    client.preregister(plan())
    call("run", "trial", *arm_options(tmp_path, win()), "--junit", tmp_path / "absent" / "out.xml", status=2)
    assert client.show("trial").attempts == 0
    (tmp_path / "out.xml").write_text("an earlier pass")
    call("gate", "absent", "--junit", tmp_path / "out.xml", status=2)
    assert (tmp_path / "out.xml").read_text() == ""


def documented(language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.S)[1]


def write_documented_plan(folder):
    (folder / "experiments").mkdir()
    (path := folder / "experiments/nightly.toml").write_text(documented("toml"))
    return path


def test_the_pytest_recipe(client, tmp_path):
    client.preregister(write_documented_plan(tmp_path))
    (tmp_path / "test_recipe.py").write_text(documented("python"))
    for commit, tables, status in (("good", win(), 0), ("bad", loss(), 1)):
        arm_options(tmp_path, tables)
        env = os.environ | {"GITHUB_SHA": commit, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        done = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == status, done.stdout
    assert "## ✗ Keep " in done.stdout
