import json
import subprocess
import sys

from tests.support import ROOT


def test_nothing_is_lost_or_doubled_in_a_short_fault_benchmark():
    command = [sys.executable, "-m", "benchmarks.faults", "--runs", "200", "--kills", "6"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    faults = json.loads(done.stdout)["faults"]
    assert all(faults[name] for name in ("SIGKILL: worker", "SIGKILL: service", "SIGKILL: redis", "replies cut: Redis"))
