"""The peers' own environment."""

import shutil
import subprocess
from functools import cache
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
ENVIRONMENT = FOLDER.parent / ".peers"


@cache
def peer(program: str) -> Path:
    """A program of the peers' environment, which is installed on first use."""
    if not (ENVIRONMENT / "bin" / "errorbars").exists():
        python = next(filter(None, map(shutil.which, ("python3.12", "python3.13", "python3.14"))), None)
        if python is None:
            raise SystemExit("tea-tasting needs Python 3.12 or later; put python3.12 on PATH")
        subprocess.run([python, "-m", "venv", ENVIRONMENT], check=True)
        subprocess.run([ENVIRONMENT / "bin" / "pip", "install", "--quiet", "-r", FOLDER / "peers.txt"], check=True)
    return ENVIRONMENT / "bin" / program
