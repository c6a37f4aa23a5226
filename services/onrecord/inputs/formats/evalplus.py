"""EvalPlus's eval_results.json. A task is a case, and its samples are repeats."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

import msgspec

from onrecord.inputs import jsontext
from onrecord.inputs.arrays import repeated
from onrecord.inputs.facts import ColumnFacts
from onrecord.inputs.files import File
from onrecord.inputs.records import Record, from_log
from onrecord.inputs.sheet import FAILED, ID, REPEAT, Confidence, Sheet, WantedColumns
from onrecord_schemas.errors import Refused

Status = Literal["pass", "fail", "timeout", "success", "failed", "timed out"]
PASSED = ("pass", "success")


class _Sample(msgspec.Struct):
    base_status: Status
    plus_status: Status | None = None
    solution: str | None = None


class _OlderTask(msgspec.Struct):
    """Up to version 0.2.0, each suite had a list of every sample's status and details."""

    base: list[tuple[Status, Any]]
    plus: list[tuple[Status, Any]] = []
    nfiles: int | None = None


class _Summary(msgspec.Struct):
    date: str | None = None
    hash: str | None = None
    pass_at_k: dict[str, dict[str, float]] = {}


def recognise(file: File) -> Confidence:
    if not (file.opening.startswith("{") and re.search(r'"eval"\s*:\s*\{', file.opening)) or jsontext.is_lines(file):
        return Confidence.NONE
    older = jsontext.has_keys(file, "base") and (jsontext.has_keys(file, "nfiles") or jsontext.has_keys(file, "files"))
    return Confidence.HARNESS if older or jsontext.has_keys(file, "base_status") else Confidence.NONE


def read(file: File, wanted: WantedColumns) -> Sheet:
    others: dict[str, Any] = {}
    sheet = from_log("evalplus", _records(file, others), wanted, ["plus"])
    summary = jsontext.typed(others, _Summary, "it")
    figures = {suite: rates["pass@1"] for suite, rates in summary.pass_at_k.items() if "pass@1" in rates}
    because = {"base": "the task has no sample", "plus": "the extra tests were not run, as with --base-only"}
    sheet.facts = {
        suite: ColumnFacts(
            True, (0, 1), None, "mean", headlines={None: figures[suite]} if suite in figures else {}, blank_because=why
        )
        for suite, why in because.items()
    }
    sheet.score_columns = ["plus" if sheet.rows and sheet.columns["plus"].null_count < sheet.rows else "base"]
    if summary.hash:
        sheet.add({"dataset_hash": repeated(summary.hash[:128], sheet.rows)})
        sheet.question_columns = ["dataset_hash"]
    with suppress(ValueError, OverflowError):
        sheet.created = _latest_start(summary.date or "")
    return sheet


def _records(file: File, others: dict[str, Any]) -> Iterator[Record]:
    with jsontext.document(file) as cursor:
        for tasks in cursor.stream("eval", others):
            for task in tasks.members():
                samples, names = _samples(tasks.value(), f"task {task[:120]!r}"), {ID: task, "task_id": task}
                if not samples:
                    yield {**names, REPEAT: 1, FAILED: True, "base": None, "plus": None}
                for number, sample in enumerate(samples, 1):
                    base = sample.base_status in PASSED
                    plus = None if sample.plus_status is None else base and sample.plus_status in PASSED
                    yield {**names, REPEAT: number, "base": base, "plus": plus, **msgspec.structs.asdict(sample)}
        cursor.finish()


def _samples(value: Any, what: str) -> list[_Sample]:
    if isinstance(value, list):
        return jsontext.typed(value, list[_Sample], what)
    task = jsontext.typed(value, _OlderTask, what)
    if task.nfiles not in (None, len(task.base)) or len(task.plus) not in (0, len(task.base)):
        raise Refused(f"{what} does not have one result for each of its samples")
    return [_Sample(base, task.plus[at][0] if task.plus else None) for at, (base, _) in enumerate(task.base)]


def _latest_start(date: str) -> datetime:
    """The date is cut to the minute, and a run that began just after its plan was registered must not seem older."""
    cut = timedelta(minutes=1) if ":" in date else timedelta(days=1)
    return min(datetime.fromisoformat(date).astimezone(), datetime.now(UTC) - cut) + cut
