"""The commands in the README, in the guide and in the worked examples of docs/record.md, print what those pages show.

`python -m tests.project.test_guide` rewrites their output from a real run. Read the diff afterwards: the prose
quotes figures and entry numbers, and is not rewritten.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import get_args

from onrecord_schemas.record.events import NotBinding, TrialStep
from onrecord_schemas.views import Basis
from tests.support import ONRECORD, ROOT

README = ROOT / "README.md"
GUIDE = ROOT / "docs" / "guide.md"
RECORD = ROOT / "docs" / "record.md"
EXAMPLE = ROOT / "examples" / "adoption-rule"

CONSOLE_BLOCK = re.compile(r"(?<=^```console\n).*?(?=^```$)", re.DOTALL | re.MULTILINE)
# A command follows "$ ", and goes on to the next line after a backslash.
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n", re.MULTILINE)
HASH_KEY_OR_TIME = re.compile(r"\b[0-9a-f]{16,64}\b|\b\d{4}-\d\d-\d\d \d\d:\d\d(:\d\d)?\b")
# A slow step announces itself, so these lines come and go with the load.
PROGRESS = re.compile(r"^[A-Z][a-z]+\.\.\.\n", re.MULTILINE)
IF_MEANT = "if the change is meant, run `python -m tests.project.test_guide`"


def real_readme(folder: Path) -> str:
    shutil.copytree(ROOT / "examples", folder / "examples")
    return with_real_output(README.read_text(), folder, two_paragraphs)


def real_guide(folder: Path) -> str:
    shutil.copytree(ROOT / "examples", folder / "examples")
    return with_real_output(GUIDE.read_text(), folder)


def real_record(folder: Path) -> str:
    subprocess.run([sys.executable, ROOT / "examples" / "trials" / "write.py"], cwd=folder, check=True)
    return with_real_output(RECORD.read_text(), folder, headline_and_standing)


def two_paragraphs(output: str) -> str:
    """Long sentences are wrapped, as a terminal would wrap them. A table's rows are not."""
    lines = "\n\n".join(output.split("\n\n")[:2]).splitlines()
    return "".join(f"{line if '  ' in line else textwrap.fill(line, 125)}\n" for line in lines)


def headline_and_standing(output: str) -> str:
    headline, *rest = output.splitlines(keepends=True)
    return headline + "".join(line for line in rest if line.startswith(("This ", "- Failed check")))


def with_real_output(page: str, folder: Path, cut: Callable[[str], str] = str) -> str:
    """The page, with each command followed by what it prints in `folder`, and by its exit status unless that is 0."""
    environment = {name: value for name, value in os.environ.items() if not re.fullmatch("CI|ONRECORD_.*", name)}
    environment |= {
        "PATH": f"{Path(ONRECORD).parent}{os.pathsep}{os.environ['PATH']}",
        "ONRECORD_HOME": str(folder / "home"),
        "ONRECORD_NAME": "release-owner",
    }

    def transcript(command: str) -> str:
        done = subprocess.run(
            ["sh", "-c", command],
            cwd=folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )
        status = f"[exit {done.returncode}]\n" if done.returncode else ""
        return f"$ {command}\n{cut(PROGRESS.sub('', done.stdout))}{status}"

    return CONSOLE_BLOCK.sub(lambda block: "".join(map(transcript, COMMAND.findall(block[0]))), page)


def masked(text: str) -> str:
    return HASH_KEY_OR_TIME.sub("...", text)


def test_the_readme_shows_what_its_commands_print(tmp_path):
    shown = README.read_text()
    assert masked(real_readme(tmp_path)) == masked(shown), IF_MEANT
    assert re.findall(r"^(?:SHUT|Verified|\[exit \d+\])", shown, re.M) == ["[exit 10]", "SHUT", "[exit 10]", "Verified"]


def test_the_readme_shows_the_plan_that_it_runs():
    [plan] = re.findall(r"^```toml\n(.*?)^```", README.read_text(), re.DOTALL | re.MULTILINE)
    assert tomllib.loads(plan) == tomllib.loads((ROOT / "examples" / "weighted-segments" / "plan.toml").read_text())


def test_the_guide_shows_what_its_commands_print(tmp_path):
    assert masked(real_guide(tmp_path)) == masked(GUIDE.read_text()), IF_MEANT
    assert (tmp_path / "audit" / "ledger.jsonl").exists()


def test_the_guide_still_tells_its_story():
    """Rewriting the output must not quietly turn a step into a refusal, or open a gate that the prose calls shut."""
    shown = GUIDE.read_text()
    assert re.findall(r"^(UNDECIDED|OPEN|SHUT) ", shown, re.MULTILINE) == ["UNDECIDED", "OPEN", "SHUT", "OPEN"]
    assert re.findall(r"^\[exit (\d+)\]$", shown, re.MULTILINE) == ["11", "12", "10", "10"]


def test_the_guide_names_the_last_lines_of_a_verdict_as_they_are_printed():
    shown = GUIDE.read_text()
    assert "\nThis verdict counts: " in shown and "- **This verdict counts**" in shown and "**Binding**" not in shown


def test_the_guide_explains_the_whole_of_the_examples_plan():
    parts = re.findall(r"^```toml\n(.*?)^```", GUIDE.read_text(), re.DOTALL | re.MULTILINE)
    assert "\n".join(parts) == (EXAMPLE / "plan.toml").read_text()


def test_the_worked_examples_show_what_their_commands_print(tmp_path):
    assert masked(real_record(tmp_path)) == masked(RECORD.read_text()), IF_MEANT


def test_the_worked_examples_still_tell_their_stories():
    def statuses(block: str) -> list[int]:
        ends = (re.search(r"^\[exit (\d+)\]$", output, re.MULTILINE) for output in COMMAND.split(block)[2::2])
        return [int(end[1]) if end else 0 for end in ends]

    top_up, watch, owed, standing, rivals, stricter, easier = map(statuses, CONSOLE_BLOCK.findall(RECORD.read_text()))
    assert (top_up, watch, owed) == ([0, 11, 0], [10, 10], [0, 12, 0])
    assert (standing, rivals) == ([0, 11, 0, 0, 11, 2], [0, 11, 0, 0, 10])
    assert (stricter, easier) == ([0, 11, 0], [0, 11, 0, 11])


def test_the_record_page_names_every_step_reason_and_basis():
    words = {*get_args(TrialStep.__annotations__["effect"]), *get_args(NotBinding), *get_args(Basis)}
    # Only rules 1 give `cases-shed`.
    assert {word for word in words if f"`{word}`" not in RECORD.read_text()} == {"cases-shed"}


if __name__ == "__main__":
    for path, real in ((README, real_readme), (GUIDE, real_guide), (RECORD, real_record)):
        with tempfile.TemporaryDirectory() as temporary:
            path.write_text(real(Path(temporary)))
