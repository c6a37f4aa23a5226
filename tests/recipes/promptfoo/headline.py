"""Prints promptfoo's own pass rate for each arm."""

import json
from pathlib import Path

totals = [prompt["metrics"] for prompt in json.loads(Path("results.json").read_text())["results"]["prompts"]]
tests = [arm["testPassCount"] + arm["testFailCount"] + arm["testErrorCount"] for arm in totals]
print(json.dumps([arm["testPassCount"] / count for arm, count in zip(totals, tests, strict=True)]))
