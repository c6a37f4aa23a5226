"""Prints, for each arm, the mean of lm-eval's own figures for the three benchmarks that share a scale."""

import json
from pathlib import Path
from statistics import mean

HEADLINES = {"sums": "exact_match,strict", "by_size": "acc,none", "last_word": "acc,none"}

runs = [json.loads(next(Path("out", arm).glob("*/results_*.json")).read_text())["results"] for arm in ("old", "new")]
print(json.dumps([mean(results[name][key] for name, key in HEADLINES.items()) for results in runs]))
