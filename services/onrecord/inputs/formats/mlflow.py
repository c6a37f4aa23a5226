"""The table of an MLflow evaluation: {"columns": [...], "data": [[...]]}, with a NAME/score or NAME/value column."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from onrecord.inputs import jsontext
from onrecord.inputs.facts import ColumnFacts
from onrecord.inputs.files import File
from onrecord.inputs.limits import MAX_COLUMNS, at_most
from onrecord.inputs.records import Record, fingerprint, from_records, wanted_batches
from onrecord.inputs.sheet import FAILED, ID, SCORABLE, Confidence, Sheet, WantedColumns, fold
from onrecord_schemas.errors import Refused

QUESTION_NAMES = ("inputs", "request", "input", "question", "questions", "query")
# A prompt may be the very thing under test, so it stands for the question only where nothing else names the case.
PROMPT = "prompt"
_OWN_ID = re.compile(r"((case|question|query|item|example|sample|instance|task)_|q)?id")
QUESTION = "question_hash"
UNMEASURED = "the scorer or the model failed"
# The table holds no direction, so these come from MLflow's definitions of its own metrics.
_LOWER_IS_BETTER = re.compile(
    r"(toxicity|perplexity|flesch_kincaid_grade_level|ari_grade_level)(/v\d+)?/(score|value)|latency|execution_duration"
)
_HIGHER_IS_BETTER = re.compile(
    r"(answer_(similarity|correctness|relevance)|faithfulness|relevance|rouge\w+|bleu|exact_match)/v1/score"
    r"|(precision|recall|ndcg)_at_\d+/score"
)
# What the dataset expects is written like a score.
_EXPECTATION = re.compile(r"expected_\w+/value")
_OPENING = re.compile(r'\{\s*"(columns|data|index)"\s*:\s*\[')
_SCORE_IN_HEADER = re.compile(r'"columns"\s*:\s*\[(\s*("(\\.|[^"\\])*+"|\d+)\s*,)*?\s*"[^"]*/(score|value)"')


def recognise(file: File) -> Confidence:
    ours = _OPENING.match(file.opening) and _SCORE_IN_HEADER.search(file.opening) and not jsontext.is_lines(file)
    return Confidence.HARNESS if ours and re.search(r'"data"\s*:\s*\[\s*\[', file.opening) else Confidence.NONE


def read(file: File, wanted: WantedColumns) -> Sheet:
    header = _header(file)
    scores = [name for name in header if name.endswith(("/score", "/value")) and not _EXPECTATION.fullmatch(name)]
    ids = [name for name in header if _OWN_ID.fullmatch(fold(name))]
    question = next((name for name in (*QUESTION_NAMES, *([] if ids else [PROMPT])) if name in header), None)
    # Where the plan names the id, the prompt is not needed for one.
    if question == PROMPT and not wanted.guessing and not wanted.asks_for("id"):
        question = None
    wanted = replace(wanted, columns=[*wanted.columns, QUESTION, *ids[:1], "request_time"])
    sheet = from_records("mlflow", wanted_batches(_records(file, header, scores, question), wanted), wanted)
    sheet.score_columns = [name for name in scores if name in sheet.columns]
    sheet.facts = {name: _facts(name) for name in header if name in scores or _LOWER_IS_BETTER.fullmatch(name)}
    if QUESTION in sheet.columns:
        sheet.question_columns = [QUESTION]
        sheet.add({ID: sheet.columns[QUESTION]})
    elif ids and ids[0] in sheet.columns:
        sheet.add({ID: sheet.columns[ids[0]]})
    if "trace_id" in header and "request_time" in sheet.columns:
        sheet.created = _oldest(sheet.columns["request_time"])
    return sheet


def _header(file: File) -> list[str]:
    with jsontext.document(file) as cursor:
        for key in cursor.members():
            if key == "columns":
                header = [str(name) for name in jsontext.typed(cursor.value(), list[str | int], "columns")]
                at_most(MAX_COLUMNS, len(header), "columns")
                if len(set(header)) < len(header):
                    raise Refused("two of its columns have the same name; rename one")
                return header
            cursor.skip()
    raise Refused("it has no list of columns")


def _records(file: File, header: Sequence[str], scores: Sequence[str], question: str | None) -> Iterator[Record]:
    errors = {name: f"{name.rpartition('/')[0]}/error_message" for name in scores}
    for number, row in enumerate(_rows(file), 1):
        if not isinstance(row, list) or len(row) != len(header):
            raise Refused(f"record {number} is not a list of {len(header)} values, one for each column")
        record = dict(zip(header, row, strict=True))
        # A scorer is still run on the empty answer of a model that raised.
        record[FAILED] = failed = "trace_id" in record and record.get("state") == "ERROR"
        for name, error in errors.items():
            if failed or record.get(error):
                record[name] = None
        record[SCORABLE] = failed or all(record[name] is not None for name in scores)
        if failed:
            record["execution_duration"] = None
        if question:
            record[QUESTION] = fingerprint(record[question])
        yield record


def _rows(file: File) -> Iterator[Any]:
    with jsontext.document(file) as cursor:
        for key in cursor.members():
            if key == "data":
                yield from cursor.items()
            else:
                cursor.skip()
        cursor.finish()


def _facts(name: str) -> ColumnFacts:
    better = False if _LOWER_IS_BETTER.fullmatch(name) else True if _HIGHER_IS_BETTER.fullmatch(name) else None
    return ColumnFacts(better, blank_because=UNMEASURED)


def _oldest(milliseconds: pa.ChunkedArray) -> datetime | None:
    oldest = pc.min(milliseconds).as_py()
    return datetime.fromtimestamp(oldest / 1000, UTC) if isinstance(oldest, int | float) and 0 < oldest < 1e14 else None
