"""The parts of an Inspect log that bear on a verdict, from an archive or a document. The rest is skipped."""

from collections.abc import Iterator
from typing import Any

import msgspec

from onrecord.inputs import jsontext
from onrecord.inputs.files import File
from onrecord_schemas.errors import Refused

Fields = dict[str, Any]


class Dataset(msgspec.Struct):
    samples: int | None = None
    sample_ids: list[int | str] | None = None


class Config(msgspec.Struct):
    epochs: int | None = None
    epochs_reducer: list[str] | None = None


class Scorer(msgspec.Struct):
    name: str = ""
    options: Fields | None = None


class Spec(msgspec.Struct):
    created: str | None = None
    task: str = "task"
    task_version: int | str | None = None
    model: str = "unknown"
    model_roles: Fields | None = None
    dataset: Dataset = msgspec.field(default_factory=Dataset)
    config: Config = msgspec.field(default_factory=Config)
    scorers: list[Scorer] | None = None
    headline_metric: Fields | None = None


class Metric(msgspec.Struct):
    name: str = ""
    group: str | None = None
    value: float | None = None
    params: Fields = {}


class ScoreSummary(msgspec.Struct):
    name: str
    scorer: str | None = None
    reducer: str | None = None
    metrics: dict[str, Metric] = {}


class Headline(msgspec.Struct):
    scorer: str | None = None
    score: str | None = None
    metric: str | None = None
    reducer: str | None = None


class Results(msgspec.Struct):
    total_samples: int = 0
    early_stopping: Fields | None = None
    scores: list[ScoreSummary] = []
    headline: Headline | None = None


class Header(msgspec.Struct):
    status: str = "started"
    eval: Spec = msgspec.field(default_factory=Spec)
    results: Results | None = None


class Usage(msgspec.Struct):
    input_tokens: int | None = None
    input_tokens_cache_read: int | None = None
    input_tokens_cache_write: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    reasoning_tokens: int | None = None
    total_cost: float | None = None


class Fallback(msgspec.Struct):
    model: str
    fallback_model: str


class CallOutput(msgspec.Struct):
    usage: Usage | None = None


class Output(msgspec.Struct):
    choices: list[Fields] = []
    completion: str | None = None
    fallback: Fallback | None = None


class Event(msgspec.Struct):
    """Kinds of event share names, so all but `event` may be of any type."""

    event: str = ""
    timestamp: Any = None
    type: Any = None
    action: Any = None
    id: Any = None
    parent_id: Any = None
    span_id: Any = None
    model: Any = None
    role: Any = None
    cache: Any = None
    output: CallOutput | str | list[Any] | float | bool | None = None


class Sample(msgspec.Struct):
    id: int | str
    epoch: int = 1
    input: str | list[Fields] | None = None
    choices: list[str] | None = None
    target: Any = None
    output: Output | None = None
    scores: dict[str, Fields] | None = None
    metadata: Fields | None = None
    events: list[Event] | None = None
    model_usage: dict[str, Usage] | None = None
    role_usage: dict[str, Usage] | None = None
    model_fallbacks: list[Fallback] | None = None
    started_at: str | None = None
    total_time: float | None = None
    working_time: float | None = None
    limit: Any = None
    error: Any = None
    invalidation: Any = None


class ReducedScore(msgspec.Struct):
    sample_id: int | str | None = None
    value: Any = None


class Reduction(msgspec.Struct):
    scorer: str
    reducer: str | None = None
    samples: list[ReducedScore] = []


_SAMPLE, _HEADER = msgspec.json.Decoder(Sample), msgspec.json.Decoder(Header)
_REDUCTIONS = msgspec.json.Decoder(list[Reduction])


class Log:
    """`header` is filled as `samples` reaches it. Inspect writes it first."""

    def __init__(self, file: File) -> None:
        self.file, self.header = file, Header()
        self._is_archive = file.head.startswith(b"PK")

    def samples(self) -> Iterator[Sample]:
        return self._from_archive() if self._is_archive else self._from_document()

    def _from_archive(self) -> Iterator[Sample]:
        from onrecord.inputs import archives

        with archives.opened(self.file) as archive:
            names = dict.fromkeys(archive.namelist())
            # A run that is still going, or was killed, has only its journal.
            header = next((name for name in ("header.json", "_journal/start.json") if name in names), None)
            if header is None:
                raise Refused("the archive has no header.json, so it is no Inspect log")
            self.header = jsontext.decode(archives.member(archive, header), _HEADER)
            samples = [name for name in names if name.startswith("samples/") and name.endswith(".json")]
            archives.check_names(archive, names.keys() - samples)
            for name in samples:
                try:
                    yield jsontext.decode(archives.member(archive, name), _SAMPLE)
                except ValueError as error:
                    raise Refused(f"{name} is not an Inspect sample: {error}") from error
                self.file.advance(archive.getinfo(name).compress_size)

    def _from_document(self) -> Iterator[Sample]:
        fields: Fields = {}
        with jsontext.document(self.file) as cursor:
            for key in cursor.members():
                if key == "samples" and cursor.peek() == "[":
                    for number, sample in enumerate(cursor.items(), 1):
                        yield jsontext.typed(sample, Sample, f"sample {number}")
                elif key in Header.__struct_fields__:
                    fields[key] = cursor.value()
                    self.header = jsontext.typed(fields, Header, "its header")
                else:
                    cursor.skip()
            cursor.finish()

    def reductions(self) -> list[Reduction]:
        """Each sample's score over its epochs. A document is read again for these, so they are read only on demand."""
        from onrecord.inputs import archives

        if self._is_archive:
            with archives.opened(self.file) as archive:
                present = "reductions.json" in archive.namelist()
                return jsontext.decode(archives.member(archive, "reductions.json"), _REDUCTIONS) if present else []
        with jsontext.document(self.file) as cursor:
            for key in cursor.members():
                if key == "reductions":
                    return jsontext.typed(cursor.value() or [], list[Reduction], "its list of reductions")
                cursor.skip(1)
        return []
