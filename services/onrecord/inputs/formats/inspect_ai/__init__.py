"""Inspect AI logs: `.eval` archives and `.json` documents."""

import re
from dataclasses import replace
from datetime import datetime
from itertools import islice
from pathlib import Path

import pyarrow as pa

from onrecord.inputs import jsontext
from onrecord.inputs.arrays import repeated
from onrecord.inputs.facts import ColumnFacts, LoggedArm
from onrecord.inputs.files import File
from onrecord.inputs.formats.inspect_ai.figures import chosen_reducer
from onrecord.inputs.formats.inspect_ai.log import Header, Log
from onrecord.inputs.formats.inspect_ai.samples import QUESTION, TIMES, Samples, spellings
from onrecord.inputs.formats.inspect_ai.scores import REDUCED, describe_scores
from onrecord.inputs.formats.inspect_ai.usage import SUMS
from onrecord.inputs.records import fingerprint, from_log
from onrecord.inputs.sheet import ARM, ID, REPEAT, Confidence, Sheet, WantedColumns

KEYS = (r'"eval"\s*:\s*\{', '"dataset"', '"status"|"epoch"')
LOG_NAME = re.compile(r"\d{4}-\d\d-\d\dT[^_]*_(?P<task>.+)_(?P<task_id>[A-Za-z0-9]{22}\.\w+)")
SAMPLES_TO_GUESS_FROM = 500


def recognise(file: File) -> Confidence:
    if file.head.startswith(b"PK"):
        archive = file.suffix == ".eval" or re.match(rb"_journal/|samples/|header\.json", file.head[30:50])
        return Confidence.SIGNATURE if archive else Confidence.NONE
    ours = file.opening.startswith("{") and all(re.search(key, file.opening) for key in KEYS)
    return Confidence.HARNESS if ours and not jsontext.is_lines(file) else Confidence.NONE


def logs(path: Path) -> list[Path]:
    """A retry keeps its task's id and takes over the finished samples, so its log replaces the earlier one."""
    if not path.is_dir():
        return []
    found = sorted([*path.glob("*.eval"), *path.glob("????-??-??T??-??-??*_*.json")])
    latest = {named["task_id"] if (named := LOG_NAME.fullmatch(log.name)) else log.name: log for log in found}
    return list(latest.values())


def read(file: File, wanted: WantedColumns) -> Sheet:
    log = Log(file)
    samples = Samples(log, wanted, name_tasks=_is_among_other_tasks(file))
    records = islice(samples.records(), SAMPLES_TO_GUESS_FROM if wanted.guessing else None)
    sheet = from_log("inspect", records, wanted.also_under("metadata"), always=[QUESTION])
    sheet.place = lambda row: f"sample {sheet.columns[ID][row]}, epoch {sheet.columns[REPEAT][row]}"
    if not samples.scorers and samples.counts["failed"]:
        # Every sample may fail again when only those that are owed are run.
        declared = {scorer.name.rpartition("/")[2] for scorer in log.header.eval.scorers or ()}
        sheet.add({name: pa.nulls(sheet.rows) for name in wanted.columns if name.partition(".")[0] in declared})
    describe_scores(sheet, log, samples, wanted)
    cached = "the answer came from Inspect's cache" if samples.counts["cached"] else None
    spending = {name: ColumnFacts(blank_because=cached, is_expense=True) for name in (*SUMS, *TIMES)}
    sheet.facts = spending | {"cache_read_tokens": ColumnFacts(blank_because=cached), **sheet.facts}
    if samples.scorers and not wanted.guessing:
        sheet.lift("metadata")
    spec, (judges, fallbacks) = log.header.eval, samples.judges_and_fallbacks()
    short = spellings(spec.model)[1:]
    sheet.add({ARM: repeated(spec.model, sheet.rows)})
    arm = LoggedArm(spec.model, short, short, fallback_models=fallbacks, evaluator=", ".join(judges) or None)
    sheet.logged_arms = {spec.model: replace(arm, settings=_settings(log.header, wanted))}
    created = datetime.fromisoformat(spec.created).astimezone() if spec.created else None
    sheet.created = min(filter(None, [created, samples.oldest]), default=None)
    sheet.cached = cached is not None
    sheet.task = spec.task if samples.name_tasks else None
    sheet.question_columns, sheet.unvouched, sheet.notes = [QUESTION], samples.unvouched(), list(samples.notes())
    return sheet


def _settings(header: Header, wanted: WantedColumns) -> dict[str, str]:
    """Those that move a score though the answers are the same. A scorer's model is checked as the evaluator."""
    spec, settings = header.eval, {}
    if spec.task_version is not None:
        settings["task_version"] = str(spec.task_version)[:100]
    if scorers := [one for one in spec.scorers or () if one.name.rpartition("/")[2] in wanted] or spec.scorers:
        options = [[one.name, (one.options or {}) | {"model": None, "model_role": None}] for one in scorers]
        settings["task_scoring"] = f"hash {fingerprint(options)[:8]}"
    if wanted.asks_for(REDUCED):
        settings["epochs_reducer"] = f"{chosen_reducer(header) or 'mean'} of {spec.config.epochs or 1}"[:100]
    return settings


def _is_among_other_tasks(file: File) -> bool:
    """Tasks number their samples alike, so in a folder of several an id must name its task."""
    beside = logs(file.path.parent) if file.path and file.in_folder else []
    return len({named["task"] for log in beside if (named := LOG_NAME.fullmatch(log.name))}) > 1
