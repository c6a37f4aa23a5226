"""The manual's commands run, and its links and references hold."""

import re
import subprocess
from pathlib import Path

import pytest

from onrecord import cli
from tests.support import ONRECORD, ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.md")]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def test_make_demo_runs():
    assert "make demo" in blocks("README.md", "sh")[0]
    command = ["make", "--old-file=.venv/installed", "demo", f"BIN={Path(ONRECORD).parent}"]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert "reject-challenger (REFUTED)" in output and "NOT VERIFIED" in output


def test_the_python_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {}
    exec("\n".join(blocks("docs/python.md", "python")), scope)
    assert scope["verdict"].disposition == "adopt-challenger"


def test_the_command_page_names_every_command():
    text = (ROOT / "docs" / "cli.md").read_text()
    assert [name for name in cli.onrecord.list_commands(None) if not re.search(f"`{name}[ `]", text)] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
