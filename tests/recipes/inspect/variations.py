"""Runs the task once for each way of summing up its scores, and prints Inspect's figure for each log."""

import json

from inspect_ai import eval
from task import sums

REDUCERS = ["mean", "max", "min", "median", "mode", "pass_at_2", "pass_k_2", "majority"]
TASKS = [sums(reducer, epochs=5 if reducer == "majority" else 4, size=12) for reducer in REDUCERS]

logs = eval([*TASKS, sums(equal_groups=True, size=12)], model="mockllm/old", log_dir="variations", log_realtime=False)
print(json.dumps({log.location: log.results.scores[0].metrics[log.results.headline.metric].value for log in logs}))
