"""lm-evaluation-harness: the samples files of `--log_samples`, each tied to a results file by its time stamp."""

import re
from pathlib import Path

from onrecord.inputs import jsontext
from onrecord.inputs.files import File
from onrecord.inputs.formats.lm_eval.results import Results, results_of
from onrecord.inputs.formats.lm_eval.samples import SAMPLES, STAMP, read
from onrecord.inputs.sheet import Confidence, listing
from onrecord_schemas.errors import Refused

__all__ = ["logs", "read", "recognise"]

RESULTS = re.compile(rf".+_(?P<stamp>{STAMP})\.json(\.gz|\.zst)?")


def recognise(file: File) -> Confidence:
    fields = jsontext.first_line(file) if '"doc_id"' in file.opening else {}
    # A retrieval experiment's own records may well have a doc_id, a doc_hash and metrics.
    marked = "filtered_resps" in fields or isinstance(fields.get("metrics"), list)
    ours = marked and isinstance(fields.get("doc_id"), int) and "id" not in fields
    return Confidence.HARNESS if ours or SAMPLES.fullmatch(file.name) else Confidence.NONE


def logs(path: Path) -> list[Path]:
    """The samples files of a results file, or those in a folder and in the folders for each model under it."""
    if path.is_dir():
        found = [log for depth in ("", "*/", "*/*/") for log in path.glob(f"{depth}samples_*")]
    elif run := RESULTS.fullmatch(path.name):
        found = list(path.parent.glob(f"samples_*_{run['stamp']}.jsonl*"))
    else:
        return []
    runs: dict[tuple[Path, str], dict[str, Path]] = {}
    for log in found:
        if name := SAMPLES.fullmatch(log.name):
            runs.setdefault((log.parent, name["stamp"]), {})[name["task"]] = log
    for (folder, stamp), tasks in runs.items():
        if lacking := sorted(set((results_of(folder, stamp) or Results()).counts) - set(tasks)):
            raise Refused(f"the run of {stamp} has no samples file for {listing(lacking)}")
    return [log for tasks in runs.values() for log in tasks.values()]
