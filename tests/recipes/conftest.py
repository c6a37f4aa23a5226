"""Each folder here stands in for a user's project. CONTRIBUTING.md says what it holds."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import ONRECORD, ROOT

# These are the stand-in users' own tests.
collect_ignore_glob = ["*/evals"]


class Shell:
    """Runs scripts under `bash -e` in a copy of a tool's folder. None of the developer's keys or settings reach it."""

    def __init__(self, tool, scratch):
        installed = ROOT / ".recipes" / tool
        assert (installed / "installed").exists(), f"`make recipes` installs {tool}"
        self.folder = shutil.copytree(ROOT / "tests" / "recipes" / tool, scratch / "project")
        path = [installed / "bin", installed / "node_modules" / ".bin", Path(ONRECORD).parent, os.environ["PATH"]]
        self._environment = {
            "PATH": os.pathsep.join(map(str, path)),
            "HOME": str(scratch),
            "LANG": "C.UTF-8",
            "ONRECORD_NAME": "founder",
        }

    def __call__(self, script):
        done = subprocess.run(
            ["bash", "-ec", f". ./setup.sh\n{script}"],
            cwd=self.folder,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
        return done.stdout


@pytest.fixture
def tool(request):
    return request.path.parent.name


@pytest.fixture
def shell(tool, tmp_path):
    return Shell(tool, tmp_path)
