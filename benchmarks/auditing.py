"""`verify` of an export beside the first release's, and `verify` again after a few more entries."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.ledgers import home_of, ledger_of
from benchmarks.measuring import ONRECORD, Cost, faster, medians, onrecord, process, row, within

FIRST_RELEASE = "490020d"
PACKAGES = ("schemas", "ledger", "workers", "services")
ROOT = Path(__file__).resolve().parent.parent
RUNS = {"nightly": 4000, "experiments": 1500}
NEW_ENTRIES = 100


def _first_release(folder: Path) -> dict[str, str]:
    """The variables under which its code runs in place of this one's."""
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", FIRST_RELEASE, *PACKAGES])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    process(sys.executable, "-m", "compileall", "-q", folder)
    return {"PYTHONPATH": os.pathsep.join(str(folder / package) for package in PACKAGES)}


def _export(folder: Path, shape: str, runs: int, release: dict[str, str]) -> Path:
    process(sys.executable, "-m", "benchmarks.audited_work", folder, shape, runs, env=release)
    return folder / "export"


def _first_audit(export: Path, release: dict[str, str]) -> Cost:
    with tempfile.TemporaryDirectory(dir=export.parent) as home:
        return process(ONRECORD, "verify", export, env=release | {"ONRECORD_HOME": home})


def _exports(folder: Path, scale: float) -> None:
    first = _first_release(folder / "first-release")
    for shape, runs in RUNS.items():
        runs = int(runs * scale)
        old = _export(folder / f"{shape}-1", shape, runs, first)
        new = _export(folder / f"{shape}-2", shape, runs, {})
        trials = (partial(_first_audit, *side) for side in ((old, first), (old, {}), (new, {})))
        theirs, *ours = medians(*trials, rounds=3)
        for rules, cost in enumerate(ours, 1):
            faster(f"`verify`, {runs:,} verdicts, {shape}, rules {rules}", cost, FIRST_RELEASE, theirs, 2)


def _again(folder: Path, length: int) -> None:
    ledger, audited = ledger_of(length, folder), folder / "audited-home"
    whole = onrecord(ledger, audited, "verify")
    for suffix in ("", "-home"):
        Path(f"{ledger}{suffix}").rename(folder / f"ledger-{length + NEW_ENTRIES}{suffix}")
    ledger, tiny = ledger_of(length + NEW_ENTRIES, folder), ledger_of(4, folder)

    def again(*options: str) -> Cost:
        with tempfile.TemporaryDirectory(dir=folder) as home:
            shutil.copytree(audited / "audits", Path(home, "audits"), copy_function=os.link)
            return onrecord(ledger, Path(home), "verify", *options)

    # A ledger with one verdict loads all that an audit needs.
    start_up, hashed, new_only = medians(
        partial(onrecord, tiny, home_of(tiny), "verify"), again, partial(again, "--new-only"), rounds=5
    )
    allowed = Cost(2 * whole.seconds * NEW_ENTRIES / length + start_up.seconds)
    after = f"after {NEW_ENTRIES} more entries on {length:,}"
    row(f"`verify` {after}", hashed, f"the whole audit: {whole}", f"{whole.seconds / hashed.seconds:.1f}x as fast", "")
    for command, cost in (("verify", hashed), ("verify --new-only", new_only)):
        within(f"`{command}` {after}", cost, "twice those entries, and start-up", allowed, 1)


def verifying(work: Path, scale: float) -> None:
    with tempfile.TemporaryDirectory(dir=work) as name:
        _exports(Path(name), scale)
        _again(Path(name), max(1000, int(scale * 1000) * 100))
