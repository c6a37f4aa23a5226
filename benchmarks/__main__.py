"""onrecord beside its peers, on the same generated inputs, in one run: python -m benchmarks [PART ...]"""

import argparse
import compileall
import os
import platform
import tempfile
from pathlib import Path

from benchmarks import appending, budget, capacity, git_ledger, growth, long_ledger, reruns, serving, verdicts
from benchmarks.auditing import verifying
from benchmarks.features import features
from benchmarks.measuring import header

BESIDE_PEERS = {
    "csv": verdicts.csv_files,
    "harnesses": verdicts.harnesses,
    "online": verdicts.online_test,
    "service": serving.throughput,
    "appends": appending.appends,
    "replay": appending.replaying,
    "long-ledger": long_ledger.long_ledger,
    "verify": verifying,
    "start-up": verdicts.start_up,
}
ALONE = {"growth": growth.growth, "capacity": capacity.capacity, "reruns": reruns.reruns, "budget": budget.budget}
ALONE |= {"git": git_ledger.git_ledger, "features": features}


def main() -> None:
    parts = BESIDE_PEERS | ALONE
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; by default, all")
    parser.add_argument("--scale", type=float, default=1, help="shrink the large inputs, as in 0.1")
    parser.add_argument("--work", type=Path, help="keep generated inputs here; the long ledger is then built once")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    # An installed package has its bytecode, as the peers do. A checkout may not.
    for marker in Path(__file__).resolve().parent.parent.glob("*/onrecord*/py.typed"):
        compileall.compile_dir(marker.parent, quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        work = options.work or Path(scratch)
        work.mkdir(exist_ok=True)
        if not options.parts or BESIDE_PEERS.keys() & options.parts:
            header("Path", "onrecord", "Beside", "Ratio", "Target")
        for name, part in parts.items():
            if name in (options.parts or parts):
                part(work, options.scale)


if __name__ == "__main__":
    main()
