"""The guide's commands run, and print what the guide shows.

`python -m tests.project.test_guide` rewrites the guide's output from a real run. Read the diff afterwards: the prose
quotes figures and entry numbers, and is not rewritten.
"""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support import ONRECORD, ROOT

GUIDE = ROOT / "docs" / "guide.md"
EXAMPLE = ROOT / "examples" / "adoption-rule"

CONSOLE_BLOCK = re.compile(r"(?<=^```console\n).*?(?=^```$)", re.DOTALL | re.MULTILINE)
# A command follows "$ ", and goes on to the next line after a backslash.
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n", re.MULTILINE)
HASH_KEY_OR_TIME = re.compile(r"\b[0-9a-f]{16,64}\b|\b\d{4}-\d\d-\d\d \d\d:\d\d(:\d\d)?\b")


def with_real_output(guide: str, folder: Path) -> str:
    """The guide, with each command followed by what it prints in `folder`, and by its exit status unless that is 0."""
    shutil.copytree(EXAMPLE, folder / EXAMPLE.relative_to(ROOT))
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
        return f"$ {command}\n{done.stdout}{status}"

    return CONSOLE_BLOCK.sub(lambda block: "".join(map(transcript, COMMAND.findall(block[0]))), guide)


def masked(text: str) -> str:
    return HASH_KEY_OR_TIME.sub("...", text)


def test_the_guide_shows_what_its_commands_print(tmp_path):
    shown = GUIDE.read_text()
    real = with_real_output(shown, tmp_path)
    assert masked(real) == masked(shown), "if the change is meant, run `python -m tests.project.test_guide`"
    assert (tmp_path / "audit" / "ledger.jsonl").exists()


def test_the_guide_still_tells_its_story():
    """Rewriting the output must not quietly turn a step into a refusal, or open a gate that the prose calls shut."""
    shown = GUIDE.read_text()
    assert re.findall(r"^(UNDECIDED|OPEN|SHUT) ", shown, re.MULTILINE) == ["UNDECIDED", "OPEN", "SHUT", "OPEN"]
    assert re.findall(r"^\[exit (\d+)\]$", shown, re.MULTILINE) == ["11", "12", "11", "10"]


def test_the_guide_names_the_last_lines_of_a_verdict_as_they_are_printed():
    shown = GUIDE.read_text()
    assert "\nThis verdict counts: " in shown and "- **This verdict counts**" in shown and "**Binding**" not in shown


def test_the_guide_explains_the_whole_of_the_examples_plan():
    parts = re.findall(r"^```toml\n(.*?)^```", GUIDE.read_text(), re.DOTALL | re.MULTILINE)
    assert "\n".join(parts) == (EXAMPLE / "plan.toml").read_text()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        GUIDE.write_text(with_real_output(GUIDE.read_text(), Path(temporary)))
