"""The peers' own environment."""

import subprocess
import sys
from functools import cache
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
ENVIRONMENT = FOLDER.parent / ".peers"


@cache
def peer(program: str) -> Path:
    """A program of the peers' environment, which is installed on first use."""
    if not (ENVIRONMENT / "bin" / "errorbars").exists():
        if sys.version_info < (3, 12):
            raise SystemExit("tea-tasting needs Python 3.12 or later: remove .venv, and give make PYTHON=python3.12")
        # Builds of Python differ in speed, so both sides get the same one.
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
        subprocess.run([ENVIRONMENT / "bin" / "pip", "install", "--quiet", "-r", FOLDER / "peers.txt"], check=True)
    return ENVIRONMENT / "bin" / program
