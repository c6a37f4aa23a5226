"""Turns samples into records, and keeps what they say of the whole run."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from itertools import product
from string import ascii_uppercase
from typing import Any

from onrecord.inputs.formats.inspect_ai import usage
from onrecord.inputs.formats.inspect_ai.log import Fields, Log, Output, Sample
from onrecord.inputs.limits import MAX_ROWS, at_most
from onrecord.inputs.records import fingerprint, transcript
from onrecord.inputs.sheet import FAILED, ID, PROMPT, REPEAT, SCORABLE, WantedColumns, fold
from onrecord_schemas.errors import Refused

QUESTION = "task_input"
GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
CUT_SHORT = ("max_tokens", "model_length")
TIMES = ("total_time", "working_time")
NOTES = {
    "failed": "an error or invalidation left {:,} of its samples without a result",
    "absent": "it lacks {:,} of the samples that it lists",
    "cached": "Inspect's cache answered {:,} of its samples, so those answers are older than the log",
    "limited": "a limit stopped {:,} of its samples, which were scored as they stood",
    "edited": "scores were edited after the run in {:,} of its samples",
}


class Samples:
    """With `name_tasks`, an id begins with its task's name. A plan by task asks for that, unless it means metadata."""

    def __init__(self, log: Log, wanted: WantedColumns, *, name_tasks: bool) -> None:
        self._log, self._wanted, self.name_tasks = log, wanted, name_tasks
        self._as_text = {fold(name) for name in wanted.text}
        self._sums = [column for column in usage.SUMS if column in wanted]
        self._wants_prompt = wanted.asks_for(PROMPT)
        self._seen: set[tuple[str, int]] = set()
        self.counts: Counter[str] = Counter()
        self.scorers: dict[str, None] = {}
        # Scores that were not all letters or booleans, that were not all 0 or 1, and whose grader failed.
        self.numeric: set[str] = set()
        self.fractional: set[str] = set()
        self.ungraded: set[str] = set()
        self.oldest: datetime | None = None
        self.all_read = False
        self._judges: set[str] = set()
        self._used: set[str] = set()
        self._fallbacks: set[tuple[str, str]] = set()

    def records(self) -> Iterator[Fields]:
        for sample in self._log.samples():
            if self._wanted.by_task and not self._seen:
                self.name_tasks |= "task" not in map(fold, sample.metadata or ())
            self._seen.add((str(sample.id), sample.epoch))
            yield self._record(sample)
        header = self._log.header
        if not self._seen:
            raise Refused(f"the log holds no samples (its status is {header.status!r})")
        ids, epochs = header.eval.dataset.sample_ids or [], header.eval.config.epochs or 1
        at_most(MAX_ROWS, len(ids) * epochs, "rows")
        for case, epoch in product(map(str, ids), range(1, epochs + 1)) if ids else ():
            if (case, epoch) not in self._seen:
                self.counts["absent"] += 1
                yield self._keys(case, epoch, failed=True)
        self.all_read = True

    def case_id(self, sample_id: int | str | None) -> int | str | None:
        return f"{self._log.header.eval.task}/{sample_id}" if self.name_tasks else sample_id

    def _keys(self, sample_id: int | str, epoch: int, failed: bool) -> Fields:
        case = self.case_id(sample_id)
        keys = {ID: case, REPEAT: epoch, FAILED: failed, "epoch": epoch, "error": failed}
        return keys | ({"task": self._log.header.eval.task} if self.name_tasks else {})

    def _record(self, sample: Sample) -> Fields:
        failed = sample.error is not None or sample.invalidation is not None
        self.counts["failed"] += failed
        record = {"metadata": sample.metadata} | self._keys(sample.id, sample.epoch, failed)
        if not self._wanted.guessing:
            record |= {"input": sample.input, "target": sample.target}
        if self._wants_prompt:
            record[PROMPT] = transcript(sample.input) if isinstance(sample.input, list) else sample.input
        record[QUESTION] = _question(sample)
        if failed:
            return record | {SCORABLE: _system_failed(sample)}
        self._note_origin(sample)
        scores = sample.scores or {}
        self.scorers.update(dict.fromkeys(scores))
        self.counts["edited"] += any(score.get("history") for score in scores.values())
        values = {name: self._value(name, score) for name, score in scores.items()}
        logged = {name: score | {"value": None} if values[name] is None else score for name, score in scores.items()}
        return record | self._measured(sample) | values | ({} if self._wanted.guessing else {"scores": logged})

    def _note_origin(self, sample: Sample) -> None:
        """`eval-retry` copies finished samples into a log with a new date."""
        if started := sample.started_at or (sample.events[0].timestamp if sample.events else None):
            time = datetime.fromisoformat(str(started)).astimezone()
            self.oldest = min(time, self.oldest or time)
        last = sample.output.fallback if sample.output else None
        self._fallbacks.update((one.model, one.fallback_model) for one in sample.model_fallbacks or ())
        if last:
            self._fallbacks.add((self._log.header.eval.model, last.fallback_model))

    def _value(self, name: str, score: Fields) -> Any:
        # Older releases scored a reply with no grade in it as incorrect.
        no_grade = str(score.get("explanation")).startswith("Grade not found in model output")
        if (no_grade and not score.get("history")) or score.get("reason") in ("grader_failed", "scoring_failed"):
            self.ungraded.add(name)
            return None
        return self.graded(name, score.get("value"))

    def graded(self, name: str, value: Any) -> Any:
        """A letter is its number, unless the plan compares that column with text."""
        if isinstance(value, dict):
            return {key: self.graded(f"{name}.{key}", inner) for key, inner in value.items()}
        is_letter = isinstance(value, str) and value in GRADES
        if not is_letter and not isinstance(value, bool):
            self.numeric.add(name)
        if value not in ("C", "I", "N", 0, 1) and str(value) not in ("nan", "None"):
            self.fractional.add(name)
        return GRADES[value] if is_letter and fold(name) not in self._as_text else value

    def _measured(self, sample: Sample) -> Fields:
        work = usage.work_on(sample, self._log.header.eval.model, self._declared_judges)
        self._judges |= work.judges
        self._used.update(sample.model_usage or ())
        self.counts["cached"] += work.cached
        self.counts["limited"] += sample.limit is not None
        spent = dict.fromkeys(usage.SUMS) | {column: work.used(column) for column in self._sums}
        spent |= {"total_time": sample.total_time, "working_time": sample.working_time}
        output = sample.output or Output()
        first = output.choices[0] if output.choices else {}
        stop, message = first.get("stop_reason"), first.get("message")
        record = (dict.fromkeys(spent) if work.cached else spent) | {
            "grader_tokens": usage.total(work.grading, "total_tokens"),
            "stop_reason": stop,
            "truncated": stop in CUT_SHORT or sample.limit is not None,
        }
        if not self._wanted.guessing:
            content = message.get("content") if isinstance(message, dict) else None
            record["output"] = content if output.completion is None else output.completion
        return record

    @cached_property
    def _declared_judges(self) -> set[str]:
        return usage.declared_judges(self._log.header.eval)

    def judges_and_fallbacks(self) -> tuple[list[str], list[str]]:
        """The judges, with any model that stood in for one, and the models that stood in for any other."""
        judges = self._judges or self._declared_judges
        only_judging = {name for judge in judges for name in spellings(judge)}
        only_judging -= set(spellings(self._log.header.eval.model))
        for_judges = {other for asked, other in self._fallbacks if asked in only_judging}
        for_model = {other for asked, other in self._fallbacks if asked not in only_judging}
        return sorted(judges | for_judges), sorted(for_model)

    def unvouched(self) -> str | None:
        """A log that lists its samples vouches for them, since each one that it lacks becomes a row with no values."""
        header = self._log.header
        if header.status != "success" and not header.eval.dataset.sample_ids:
            return "the run did not finish, and the log does not list the samples that it should hold"
        if self.all_read and header.results and header.results.total_samples > len(self._seen) + self.counts["absent"]:
            return "the log holds fewer samples than its results count"
        return None

    def notes(self) -> Iterator[str]:
        header = self._log.header
        if header.status != "success":
            yield "the run was cancelled" if header.status == "cancelled" else "the run did not finish"
        yield from (note.format(self.counts[kind]) for kind, note in NOTES.items() if self.counts[kind])
        if header.results and (header.results.early_stopping or {}).get("early_stops"):
            yield "early stopping skipped some of its samples"
        listed, whole = len(header.eval.dataset.sample_ids or ()), header.eval.dataset.samples or 0
        if 0 < listed < whole:
            yield f"it ran {listed:,} of the {whole:,} samples in its dataset"
        answering = self._used - self._judges - self._declared_judges
        if answering and not any(spellings(name)[2] == spellings(header.eval.model)[2] for name in self._used):
            yield "the model that it names was never called, and another was"
        if not self.scorers:
            yield "no sample has a score"


def _system_failed(sample: Sample) -> bool:
    """An error is not the model's if the run was cancelled, or if scoring had begun."""
    scoring = any(event.type == "scorer" for event in sample.events or ())
    return sample.invalidation is None and not scoring and "CancelledError" not in str(sample.error)


def spellings(model: str) -> list[str]:
    """A model's name with and without its provider."""
    return [model, model.partition("/")[2] or model, model.rpartition("/")[2]]


def _question(sample: Sample) -> str:
    """A digest of what the dataset asks, before any solver changes it, whatever the order of the choices."""
    asked = _texts(sample.input) if isinstance(sample.input, list) else [sample.input]
    choices = dict(zip(ascii_uppercase, sample.choices or (), strict=False))
    targets = map(str, sample.target if isinstance(sample.target, list) else [sample.target])
    question = [asked, sorted(sample.choices or ()), sorted(choices.get(target, target) for target in targets)]
    return fingerprint(question)


def _texts(messages: list[Fields]) -> list[Any]:
    """Messages have random ids, and a log may leave out images."""
    contents = [message.get("content") for message in messages if message.get("role") != "system"]
    parts = [part for content in contents for part in (content if isinstance(content, list) else [content])]
    return [part.get("text") if isinstance(part, dict) else part for part in parts]
