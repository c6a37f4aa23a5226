"""Inspect AI logs: `.eval` archives and `.json` documents."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice, product
from pathlib import Path
from typing import Any

import msgspec

from onrecord.inputs import jsontext
from onrecord.inputs.arrays import repeated
from onrecord.inputs.facts import LoggedArm
from onrecord.inputs.files import File
from onrecord.inputs.limits import MAX_ROWS, at_most
from onrecord.inputs.records import from_records, wanted_batches
from onrecord.inputs.sheet import ARM, FAILED, ID, REPEAT, Confidence, Sheet, WantedColumns, fold
from onrecord_schemas.errors import Refused

KEYS = (r'"eval"\s*:\s*\{', '"dataset"', '"status"|"epoch"')
SAMPLES_TO_GUESS_FROM = 500
GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
TOKENS = ("input_tokens", "output_tokens", "total_tokens", "reasoning_tokens")
CUT_SHORT = ("max_tokens", "model_length")


class _Header(msgspec.Struct):
    status: str = "started"
    eval: dict[str, Any] = {}


class _Sample(msgspec.Struct):
    """The fields that become columns. Messages and events, nearly all of a log, are skipped unparsed."""

    id: int | str
    epoch: int = 1
    input: Any = None
    target: Any = None
    output: dict[str, Any] | None = None
    scores: dict[str, dict[str, Any]] | None = None
    metadata: dict[str, Any] | None = None
    model_usage: dict[str, dict[str, Any]] | None = None
    total_time: float | None = None
    working_time: float | None = None
    limit: Any = None
    error: Any = None
    invalidation: Any = None


_SAMPLE, _HEADER = msgspec.json.Decoder(_Sample), msgspec.json.Decoder(_Header)


def recognise(file: File) -> Confidence:
    if file.head.startswith(b"PK"):
        archive = file.suffix == ".eval" or re.match(rb"_journal/|samples/|header\.json", file.head[30:50])
        return Confidence.SIGNATURE if archive else Confidence.NONE
    ours = file.opening.startswith("{") and all(re.search(key, file.opening) for key in KEYS)
    return Confidence.HARNESS if ours and not jsontext.is_lines(file) else Confidence.NONE


def logs(path: Path) -> list[Path]:
    if not path.is_dir():
        return []
    return [*path.glob("*.eval"), *path.glob("????-??-??T??-??-??*_*.json")]


def read(file: File, wanted: WantedColumns) -> Sheet:
    log = _Log(wanted)
    samples = log.from_archive(file) if file.head.startswith(b"PK") else log.from_document(file)
    records = islice(log.records(samples), SAMPLES_TO_GUESS_FROM if wanted.guessing else None)
    wanted = wanted.also_under("metadata")
    sheet = from_records("inspect", wanted_batches(records, wanted), wanted)
    if log.scorers and not wanted.guessing:
        sheet.lift("metadata")
    about = log.header.eval
    model = str(about.get("model") or "unknown")
    sheet.add({ARM: repeated(model, sheet.rows)})
    short = [model.partition("/")[2], model.rpartition("/")[2]]
    sheet.logged_arms = {model: LoggedArm(model, short, model_aliases=short)}
    sheet.created = datetime.fromisoformat(str(about["created"])).astimezone() if "created" in about else None
    sheet.score_columns = [name for name in sheet.columns if name.partition(".")[0] in log.scorers]
    sheet.place = lambda row: f"sample {sheet.columns[ID][row]}, epoch {sheet.columns[REPEAT][row]}"
    sheet.notes = list(log.notes())
    return sheet


class _Log:
    def __init__(self, wanted: WantedColumns) -> None:
        self.wanted, self.header = wanted, _Header()
        self.as_text = {fold(name) for name in wanted.text}
        self.scorers: set[str] = set()
        self.failed = self.absent = 0

    def from_archive(self, file: File) -> Iterator[_Sample]:
        from onrecord.inputs import archives

        with archives.opened(file) as archive:
            names = dict.fromkeys(archive.namelist())
            # A run that is still going, or was killed, has only its journal.
            header = next((name for name in ("header.json", "_journal/start.json") if name in names), None)
            if header is None:
                raise Refused("the archive has no header.json, so it is no Inspect log")
            self.header = jsontext.decode(archives.member(archive, header), _HEADER)
            for name in names:
                if name.startswith("samples/") and name.endswith(".json"):
                    try:
                        yield jsontext.decode(archives.member(archive, name), _SAMPLE)
                    except ValueError as error:
                        raise Refused(f"{name} is not an Inspect sample: {error}") from error
                    file.advance(archive.getinfo(name).compress_size)

    def from_document(self, file: File) -> Iterator[_Sample]:
        with jsontext.document(file) as cursor:
            for key in cursor.members():
                if key == "samples" and cursor.peek() == "[":
                    yield from (msgspec.convert(sample, _Sample) for sample in cursor.items())
                elif key == "eval":
                    self.header.eval = msgspec.convert(cursor.value(), dict[str, Any])
                elif key == "status":
                    self.header.status = str(cursor.value())
                else:
                    cursor.skip()
            cursor.finish()

    def records(self, samples: Iterable[_Sample]) -> Iterator[dict[str, Any]]:
        seen = set()
        for sample in samples:
            seen.add((str(sample.id), sample.epoch))
            yield self._record(sample)
        if not seen:
            raise Refused(f"the log holds no samples (its status is {self.header.status!r})")
        for case, epoch in self._promised():
            if (case, epoch) not in seen:
                self.absent += 1
                yield _keys(case, epoch, failed=True)

    def _promised(self) -> Iterable[tuple[str, int]]:
        ids = msgspec.convert(self.header.eval.get("dataset", {}), dict[str, Any]).get("sample_ids")
        epochs = msgspec.convert(self.header.eval.get("config", {}), dict[str, Any]).get("epochs")
        if ids is None and self.header.status != "success":
            raise Refused(f"its status is {self.header.status!r}, and it does not list the samples that it should hold")
        ids, epochs = msgspec.convert([ids or [], epochs or 1], tuple[list[int | str], int])
        at_most(MAX_ROWS, len(ids) * epochs, "rows")
        return product(map(str, ids), range(1, epochs + 1)) if ids else ()

    def _record(self, sample: _Sample) -> dict[str, Any]:
        failed = sample.error is not None or sample.invalidation is not None
        self.failed += failed
        record = {"metadata": sample.metadata} | _keys(sample.id, sample.epoch, failed)
        if not self.wanted.guessing:
            record |= {"input": sample.input, "target": sample.target}
        if failed:
            return record
        scores = sample.scores or {}
        self.scorers.update(scores)
        values = {name: self._graded(name, score.get("value")) for name, score in scores.items()}
        return record | _measured(sample, self.wanted) | values | ({} if self.wanted.guessing else {"scores": scores})

    def _graded(self, name: str, value: Any) -> Any:
        """A letter is its number, unless the plan compares that column with text."""
        if isinstance(value, dict):
            return {key: self._graded(f"{name}.{key}", inner) for key, inner in value.items()}
        return GRADES.get(value, value) if isinstance(value, str) and fold(name) not in self.as_text else value

    def notes(self) -> Iterator[str]:
        if self.header.status != "success":
            yield "the run was cancelled" if self.header.status == "cancelled" else "the run did not finish"
        if self.failed:
            yield f"an error or invalidation left {self.failed:,} of its samples without a result"
        if self.absent:
            yield f"it lacks {self.absent:,} of the samples that it lists"
        if not self.scorers:
            yield "no sample has a score"


def _keys(case: int | str, epoch: int, failed: bool) -> dict[str, Any]:
    return {ID: case, REPEAT: epoch, FAILED: failed, "id": case, "epoch": epoch, "error": failed}


def _measured(sample: _Sample, wanted: WantedColumns) -> dict[str, Any]:
    record: dict[str, Any] = {"total_time": sample.total_time, "working_time": sample.working_time}
    usage = (sample.model_usage or {}).values()
    for name in TOKENS:
        asked = usage and name in wanted
        record[name] = sum(msgspec.convert(model.get(name) or 0, int) for model in usage) if asked else None
    choices = msgspec.convert((sample.output or {}).get("choices") or [], list[dict[str, Any]])
    stop = choices[0].get("stop_reason") if choices else None
    record |= {"stop_reason": stop, "truncated": stop in CUT_SHORT or sample.limit is not None}
    if not wanted.guessing:
        message = choices[0].get("message") if choices else None
        content = message.get("content") if isinstance(message, dict) else None
        record["output"] = (sample.output or {}).get("completion", content)
    return record
