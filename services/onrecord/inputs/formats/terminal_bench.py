"""Terminal-Bench's results.json. A task is a case, and its attempts are repeats."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from onrecord.inputs import jsontext
from onrecord.inputs.arrays import repeated
from onrecord.inputs.facts import ColumnFacts, LoggedArm
from onrecord.inputs.files import File
from onrecord.inputs.limits import MAX_ROWS, at_most
from onrecord.inputs.records import Record, fingerprint, from_log, name_model
from onrecord.inputs.sheet import ARM, FAILED, ID, REPEAT, SCORABLE, Confidence, Sheet, WantedColumns

METADATA = "run_metadata.json"
ATTEMPT = re.compile(r"\.(\d{1,9})-of-(\d{1,9})(\.|$)")
MAX_ATTEMPTS = 10_000
AGENT_FAULTS = ("agent_timeout", "context_length_exceeded", "output_length_exceeded", "fatal_llm_parse_error")
NO_FAULT = ("unset", "none", None)
UNMEASURED = "the trial is absent, or the agent's setup, its provider or the tests broke down"


class _Trial(msgspec.Struct):
    task_id: str
    trial_name: str
    instruction: str | None = None
    is_resolved: bool | None = None
    failure_mode: str | None = None
    total_input_tokens: float | None = None
    total_output_tokens: float | None = None
    trial_started_at: datetime | None = None

    @property
    def measured(self) -> bool:
        tested = self.is_resolved is not None and self.failure_mode in NO_FAULT
        return bool(self.is_resolved) or tested or self.failure_mode in AGENT_FAULTS


class _Metadata(msgspec.Struct):
    task_ids: list[str] | None = None
    n_attempts: int = 1
    model_name: str | None = None
    agent_name: str | None = None
    start_time: datetime | None = None


def recognise(file: File) -> Confidence:
    wrapped = file.opening.startswith("{") and jsontext.has_keys(file, "results", "trial_name", "is_resolved")
    return Confidence.HARNESS if wrapped and not jsontext.is_lines(file) else Confidence.NONE


def logs(path: Path) -> list[Path]:
    return [path / "results.json"] if path.is_dir() and (path / METADATA).is_file() else []


def read(file: File, wanted: WantedColumns) -> Sheet:
    # A results file that was renamed may lie beside another run's metadata.
    metadata = jsontext.beside(file, METADATA, _Metadata) if file.name.startswith("results.json") else None
    run = _Run(metadata or _Metadata())
    sheet = from_log("terminal-bench", run.records(file), wanted, ["instruction_hash"])
    _describe_arm(sheet, run.metadata)
    accuracy = jsontext.typed(run.summary.get("accuracy", 0), float, "accuracy")
    headlines: dict[str | None, float] = (
        {next(iter(sheet.logged_arms), None): accuracy} if "accuracy" in run.summary else {}
    )
    tokens = ColumnFacts(False, blank_because=UNMEASURED)
    sheet.facts = {
        "is_resolved": ColumnFacts(True, (0, 1), "mean", "mean", headlines=headlines, blank_because=UNMEASURED),
        "total_input_tokens": tokens,
        "total_output_tokens": tokens,
    }
    sheet.score_columns, sheet.question_columns = ["is_resolved"], ["instruction_hash"]
    sheet.created = min((time.astimezone() for time in run.starts if time), default=None)
    if not run.metadata.task_ids:
        sheet.unvouched = f"Terminal-Bench rewrites its results after each trial, and no {METADATA} lists the tasks"
    return sheet


def _describe_arm(sheet: Sheet, metadata: _Metadata) -> None:
    name_model(sheet, metadata.model_name)
    if agent := metadata.agent_name:
        label = metadata.model_name or agent
        arm = sheet.logged_arms.get(label, LoggedArm())
        sheet.add({ARM: repeated(label, sheet.rows)})
        sheet.logged_arms = {label: replace(arm, aliases=[*arm.aliases, agent], settings={"agent": agent})}


class _Run:
    def __init__(self, metadata: _Metadata) -> None:
        self.metadata, self.attempts = metadata, metadata.n_attempts
        self.summary: dict[str, Any] = {}
        self.starts = [metadata.start_time]
        self._counts = Counter(dict.fromkeys(metadata.task_ids or (), 0))
        self._seen: set[tuple[str, int]] = set()

    def records(self, file: File) -> Iterator[Record]:
        with jsontext.document(file) as cursor:
            for results in cursor.stream("results", self.summary):
                yield from (self._record(fields, number) for number, fields in enumerate(results.items(), 1))
            cursor.finish()
        at_most(MAX_ATTEMPTS, self.attempts, "attempts at a task")
        at_most(MAX_ROWS, len(self._counts) * self.attempts, "rows")
        for task in self._counts:
            for attempt in range(1, self.attempts + 1):
                if (task, attempt) not in self._seen:
                    yield {ID: task, "task_id": task, REPEAT: attempt, FAILED: True, "error": True}

    def _record(self, fields: Any, number: int) -> Record:
        trial = jsontext.typed(fields, _Trial, f"result {number}")
        self._counts[trial.task_id] += 1
        named = ATTEMPT.search(trial.trial_name)
        attempt, attempts = (int(named[1]), int(named[2])) if named else (self._counts[trial.task_id], 1)
        self.attempts = max(self.attempts, attempts)
        self._seen.add((trial.task_id, attempt))
        self.starts.append(trial.trial_started_at)
        failed = not trial.measured
        results = {
            "is_resolved": bool(trial.is_resolved),
            "total_input_tokens": trial.total_input_tokens,
            "total_output_tokens": trial.total_output_tokens,
        }
        question = fingerprint(trial.instruction) if trial.instruction else None
        own = {ID: trial.task_id, REPEAT: attempt, FAILED: failed, "error": failed, "instruction_hash": question}
        own[SCORABLE] = trial.failure_mode in ("unknown_agent_error", *AGENT_FAULTS)
        return {**fields, **own, **(dict.fromkeys(results) if failed else results)}
