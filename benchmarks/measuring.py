"""Times whole processes and calls, and prints each comparison as a table row."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

ONRECORD = Path(sys.executable).with_name("onrecord")
VERDICT_STATUSES = (0, 10, 11)


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float | None = None

    def __str__(self) -> str:
        time = f"{self.seconds:.2f} s" if self.seconds >= 0.1 else f"{self.seconds * 1000:.1f} ms"
        return time if self.megabytes is None else f"{time}, {self.megabytes:,.0f} MB"


# A child's peak memory starts from its parent's, so a small process stands between this one and the one measured.
_METER = """
import os, sys, time
started = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
print(os.waitstatus_to_exitcode(status), time.perf_counter() - started, megabytes)
"""


def process(*command: object, env: Mapping[str, object] | None = None, statuses: tuple[int, ...] = (0,)) -> Cost:
    environment = os.environ | {name: str(value) for name, value in (env or {}).items()}
    done = subprocess.run(
        [sys.executable, "-S", "-c", _METER, *map(str, command)], env=environment, capture_output=True
    )
    status, seconds, megabytes = done.stdout.split()
    if int(status) not in statuses:
        raise SystemExit(f"{command} exited {int(status)}: {done.stderr.decode()}")
    return Cost(float(seconds), float(megabytes))


def onrecord(ledger: object, home: Path, *arguments: object) -> Cost:
    environment = {"ONRECORD_LEDGER": ledger, "ONRECORD_HOME": home}
    return process(ONRECORD, *arguments, env=environment, statuses=VERDICT_STATUSES)


def timed(call: Callable[[], object]) -> Cost:
    started = time.perf_counter()
    call()
    return Cost(time.perf_counter() - started)


def medians(*trials: Callable[[], Cost], rounds: int) -> list[Cost]:
    """The trials take turns, so that a busy moment does not fall on one of them alone."""
    costs = zip(*([trial() for trial in trials] for _ in range(rounds)), strict=True)
    return [
        Cost(statistics.median(cost.seconds for cost in own), max(cost.megabytes or 0 for cost in own) or None)
        for own in costs
    ]


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    print("|---" * len(names) + "|")


def faster(path: str, ours: Cost, peer: str, theirs: Cost, target: float) -> None:
    ratio = theirs.seconds / ours.seconds
    row(path, ours, f"{peer}: {theirs}", f"{ratio:.2f}x as fast", f"{target:g}x: {met(ratio >= target)}")


def within(path: str, ours: Cost, peer: str, theirs: Cost, target: float) -> None:
    ratio = ours.seconds / theirs.seconds
    row(path, ours, f"{peer}: {theirs}", f"{ratio:.2f}x its time", f"at most {target:g}x: {met(ratio <= target)}")


def met(met: bool) -> str:
    return "met" if met else "missed"
