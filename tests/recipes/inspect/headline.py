"""Prints Inspect's own headline figure for each arm."""

import json

from inspect_ai.log import list_eval_logs, read_eval_log

logs = [read_eval_log(list_eval_logs(folder)[0]) for folder in ("logs/old", "logs/new")]
print(json.dumps([log.results.scores[0].metrics[log.results.headline.metric].value for log in logs]))
