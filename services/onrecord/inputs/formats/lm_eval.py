"""lm-evaluation-harness: the samples files of `--log_samples`, each tied to a results file by its time stamp."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onrecord.inputs import jsontext
from onrecord.inputs.arrays import from_numpy, from_strings, repeated, to_numpy, unchunked
from onrecord.inputs.facts import LoggedArm
from onrecord.inputs.files import File
from onrecord.inputs.limits import MAX_FILTERS, MAX_RECORD_BYTES, MAX_ROWS, at_most, within
from onrecord.inputs.records import from_records
from onrecord.inputs.sheet import ARM, FAILED, ID, Confidence, Sheet, WantedColumns, listing
from onrecord_schemas.errors import Refused

STAMP = r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d(?:\.\d+)?"
SAMPLES = re.compile(rf"samples_(?P<task>.+)_(?P<stamp>{STAMP})\.jsonl(\.gz|\.zst)?")
RESULTS = re.compile(rf".+_(?P<stamp>{STAMP})\.json")
MIB_TO_GUESS_FROM = 1
QUESTION = ("doc_hash", "filter")
BULKY = ("doc", "target", "arguments", "resps", "filtered_resps", "metrics", "prompt_hash", "target_hash")


class _Count(msgspec.Struct):
    effective: Annotated[int, msgspec.Meta(ge=0, le=MAX_ROWS)] = 0


class _Results(msgspec.Struct):
    model_name: str | None = None
    date: Annotated[float, msgspec.Meta(ge=0, le=1e11)] | None = None
    counts: dict[str, _Count] = msgspec.field(name="n-samples", default_factory=dict)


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
        if lacking := sorted(set(_results(folder, stamp).counts) - set(tasks)):
            raise Refused(f"the run of {stamp} has no samples file for {listing(lacking)}")
    return [log for tasks in runs.values() for log in tasks.values()]


def _results(folder: Path, stamp: str) -> _Results:
    for path in sorted(folder.glob(f"*_{stamp}.json")):
        within(MAX_RECORD_BYTES, path.stat().st_size, path.name)
        try:
            results: _Results = jsontext.decode(path.read_bytes(), msgspec.json.Decoder(_Results))
        except ValueError as error:
            raise Refused(f"{path.name} is not an lm-eval results file: {error}") from error
        return results
    return _Results()


def read(file: File, wanted: WantedColumns) -> Sheet:
    name = SAMPLES.fullmatch(file.name)
    first = jsontext.first_line(file)
    scores = [str(score) for score in first["metrics"]] if isinstance(first.get("metrics"), list) else []
    asked = [field for field in dict.fromkeys([*first, *scores]) if field in wanted]
    fields = {"doc_id", *QUESTION, *(field for field in asked if not (wanted.guessing and field in BULKY))}
    # A metric that the first document lacks can only be known by the plan's name for it.
    fields.update(name for name in wanted.columns if "." not in name)
    wanted = replace(wanted, columns=[*wanted.columns, "doc_id", *QUESTION])
    sheet = from_records("lm-eval", _batches(file, sorted(fields), wanted.guessing), wanted)
    sheet.place = partial(jsontext.line_of, file)
    sheet.header = list(dict.fromkeys([*first, *sheet.header]))
    sheet.score_columns, sheet.task = scores, name["task"] if name else None
    sheet.scoring_column = "filter" if "filter" in sheet.columns else None
    sheet.question_columns = [column for column in QUESTION if column in sheet.columns]
    if "doc_id" not in sheet.columns or not pa.types.is_integer(sheet.columns["doc_id"].type):
        raise Refused("its records have no whole number as doc_id")
    results = _results(file.path.parent, name["stamp"]) if name and file.path else _Results()
    if not wanted.guessing:
        counted = results.counts.get(sheet.task) if sheet.task else None
        _add_absent_documents(sheet, counted.effective if counted else 0, file.in_folder)
    _identify(sheet, results, name["stamp"] if name else None)
    return sheet


def _batches(file: File, fields: list[str], guessing: bool) -> Iterator[list[dict[str, Any]]]:
    """Decodes only these fields: documents, prompts and responses are nearly all of a file."""
    names = {f"f{position}": field for position, field in enumerate(fields)}
    record = msgspec.defstruct("Sample", [(name, Any, msgspec.UNSET) for name in names], rename=names, gc=False)
    batches = map(msgspec.to_builtins, jsontext.line_batches(file, msgspec.json.Decoder(record)))
    return islice(batches, MIB_TO_GUESS_FROM if guessing else None)


def _add_absent_documents(sheet: Sheet, promised: int, whole_run: bool) -> None:
    """Where the user named the run, each document that its results count and its samples lack becomes a blank row."""
    documents = to_numpy(sheet.columns["doc_id"], np.int64)
    filters = unchunked(sheet.columns["filter"] if sheet.scoring_column else pa.nulls(sheet.rows))
    filters = filters.cast(pa.string()).dictionary_encode(null_encoding="encode")
    at_most(MAX_FILTERS, len(filters.dictionary), "filters")
    codes = to_numpy(filters.indices, np.int32)
    # The filters are written one after another, so a file that was cut short lacks documents under the last alone.
    present = [np.unique(documents[codes == code]) for code in range(len(filters.dictionary))]
    if (fewest := min(map(len, present))) >= promised:
        return
    shortfall = f"it holds {fewest:,} of the {promised:,} documents that the run's results file counts"
    sheet.notes = [shortfall]
    if not whole_run:
        return
    if documents.max() >= promised:
        raise Refused(shortfall)
    at_most(MAX_ROWS, promised * len(present), "rows")
    logged, place = sheet.rows, sheet.place
    for scoring, some in zip(filters.dictionary, present, strict=True):
        absent = np.setdiff1d(np.arange(promised), some)
        known = {"doc_id": from_numpy(absent), "filter": pa.repeat(scoring, len(absent))}
        for name, column in sheet.columns.items():
            added = known.get(name, pa.nulls(len(absent))).cast(column.type)
            sheet.columns[name] = pa.chunked_array([*column.chunks, added])
        sheet.rows += len(absent)
    sheet.columns[FAILED] = from_numpy(np.arange(sheet.rows) >= logged)
    sheet.place = lambda row: place(row) if row < logged else f"document {sheet.columns['doc_id'][row]}"


def _identify(sheet: Sheet, results: _Results, stamp: str | None) -> None:
    prefix = from_strings([f"{sheet.task}/" if sheet.task else "", ""])
    ids = pc.binary_join_element_wise(prefix[0], sheet.columns["doc_id"].cast(pa.string()), prefix[1])
    added = {ID: ids, "id": ids} | ({"task": repeated(sheet.task, sheet.rows)} if sheet.task else {})
    if model := results.model_name:
        added[ARM] = repeated(model, sheet.rows)
        sheet.logged_arms = {model: LoggedArm(model, [model.rpartition("/")[2], model.replace("/", "__")])}
    sheet.add(added)
    if results.date is not None:
        sheet.created = datetime.fromtimestamp(results.date, UTC)
    elif stamp:
        sheet.created = datetime.strptime(stamp[:19], "%Y-%m-%dT%H-%M-%S").astimezone()
