"""Reads one task's samples file, with what the results file beside it says of them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from blake3 import blake3

from onrecord.inputs import jsontext
from onrecord.inputs.arrays import from_numpy, from_strings, repeated, to_numpy, unchunked
from onrecord.inputs.files import File
from onrecord.inputs.formats.lm_eval import text
from onrecord.inputs.formats.lm_eval.metrics import LoggedMetric, logged_metric
from onrecord.inputs.formats.lm_eval.results import ADDRESS, Count, Results, results_of
from onrecord.inputs.limits import MAX_COLUMNS, MAX_FILTERS, MAX_ROWS, MIB, at_most
from onrecord.inputs.records import from_records
from onrecord.inputs.sheet import ARM, FAILED, ID, OUTPUT, PROMPT, Sheet, WantedColumns
from onrecord_schemas.errors import Refused

STAMP = r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d(?:\.\d+)?"
SAMPLES = re.compile(rf"samples_(?P<task>.+)_(?P<stamp>{STAMP})\.jsonl(\.gz|\.zst)?")
MIB_TO_GUESS_FROM = 1
QUESTION = ("doc_hash", "filter")
BULKY = ("doc", "target", "arguments", "resps", "filtered_resps", "metrics", "prompt_hash", "target_hash")
# An image is logged as an object with an address, or as a hash of its pixels. `doc_hash` covers the address either way.
MEDIA = (
    re.compile(rb" at 0x[0-9a-fA-F]+>"),
    re.compile(rb'"(?<!doc_hash": ")(?<!prompt_hash": ")(?<!target_hash": ")[0-9a-f]{64}"'),
)

Record = dict[str, Any]


def read(file: File, wanted: WantedColumns) -> Sheet:
    name = SAMPLES.fullmatch(file.name)
    task, stamp = (name["task"], name["stamp"]) if name else ("", "")
    results = (results_of(file.path.parent, stamp) if name and file.path else None) or Results()
    first = jsontext.first_line(file)
    metrics = _metrics(first, task, results)
    figures = results.figures(task)
    # A guessed aggregation can be checked only on every document.
    needs_all = bool(figures) and any(metric.is_guess for metric in metrics)
    is_partial = wanted.guessing and file.size > MIB_TO_GUESS_FROM * MIB and not needs_all
    sheet = _sheet(file, wanted, first, metrics, results.task(task).has_media, is_partial)
    sheet.task, sheet.group = task or None, results.task_groups.get(task)
    if task not in results.counts:
        sheet.unvouched = "the results file that counts its documents is not beside it"
    elif not is_partial:
        _add_absent_documents(sheet, results.counts[task].effective, file.in_folder)
    _describe_scores(sheet, metrics, figures, is_partial)
    _identify(sheet, results, stamp)
    sheet.notes = [*sheet.notes, *_notes(sheet, metrics, results)]
    return sheet


def _metrics(first: Record, task: str, results: Results) -> list[LoggedMetric]:
    """In the order in which the task lists them."""
    logged = first["metrics"] if isinstance(first.get("metrics"), list) else []
    names = dict.fromkeys([*map(str, logged), *(name for some in results.figures(task).values() for name in some)])
    at_most(MAX_COLUMNS, len(names), "metrics")
    listed = [str(entry.get("metric")) for entry in results.task(task).metric_list or []]
    ordered = dict.fromkeys([*(name for name in listed if name in names), *names])
    return [logged_metric(name, first.get(name), task, results) for name in ordered]


def _sheet(
    file: File, wanted: WantedColumns, first: Record, metrics: Sequence[LoggedMetric], has_media: bool, is_partial: bool
) -> Sheet:
    asked = [metric for metric in metrics if any(name in wanted for name in (metric.name, *metric.columns))]
    fields = {"doc_id", *QUESTION, *(metric.name for metric in asked)}
    fields.update(field for field in first if field in wanted and not (wanted.guessing and field in BULKY))
    # A metric that the first document lacks may be known only by the plan's name for it.
    fields.update(name for name in wanted.columns if "." not in name)
    if wants_text := wanted.asks_for(PROMPT) or wanted.asks_for(OUTPUT):
        fields |= text.FIELDS
    rehash = has_media or _shows_media(file.head)
    converted = [metric for metric in asked if not metric.is_plain]

    def prepared(batch: list[Record]) -> list[Record]:
        for record in batch if converted or rehash or wants_text else ():
            if wants_text:
                record |= text.texts_of(record)
            for metric in converted:
                metric.convert(record)
            if rehash:
                _hash_without_addresses(record, has_media)
                if "doc" not in fields:
                    record.pop("doc", None)
        return batch

    batches = islice(_batches(file, fields | {"doc"} if rehash else fields), MIB_TO_GUESS_FROM if is_partial else None)
    columns = [*wanted.columns, "doc_id", *QUESTION, *(name for metric in asked for name in metric.columns)]
    sheet = from_records("lm-eval", map(prepared, batches), replace(wanted, columns=columns))
    if "doc_id" not in sheet.columns or not pa.types.is_integer(sheet.columns["doc_id"].type):
        raise Refused("its records have no whole number as doc_id")
    sheet.place = partial(jsontext.line_of, file)
    sheet.header = list(dict.fromkeys([*first, *sheet.header, *(name for one in metrics for name in one.columns)]))
    sheet.scoring_column = "filter" if "filter" in sheet.columns else None
    sheet.question_columns = [column for column in QUESTION if column in sheet.columns]
    return sheet


def _batches(file: File, fields: set[str]) -> Iterator[list[Record]]:
    """Decodes only these fields: documents, prompts and responses are nearly all of a file."""
    names = {f"f{position}": field for position, field in enumerate(sorted(fields))}
    record = msgspec.defstruct("Sample", [(name, Any, msgspec.UNSET) for name in names], rename=names, gc=False)
    return map(msgspec.to_builtins, jsontext.line_batches(file, msgspec.json.Decoder(record)))


def _shows_media(data: bytes) -> bool:
    return any(pattern.search(data) for pattern in MEDIA)


def _hash_without_addresses(record: Record, has_media: bool) -> None:
    document = msgspec.json.encode(record.get("doc"))
    if record.get("doc") and (has_media or _shows_media(document)):
        record["doc_hash"] = blake3(ADDRESS.sub(b"", document)).hexdigest()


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
    if not whole_run:
        sheet.unvouched = shortfall
        return
    sheet.notes = [*sheet.notes, shortfall]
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


def _describe_scores(
    sheet: Sheet, metrics: Sequence[LoggedMetric], figures: dict[str, dict[str, float]], is_partial: bool
) -> None:
    is_whole = not sheet.unvouched and FAILED not in sheet.columns
    metrics = [metric.checked(sheet, figures if is_whole else {}) for metric in metrics]
    sheet.score_columns = [one.column for one in metrics if one.aggregation] or [one.column for one in metrics]
    sheet.facts = {name: facts for metric in metrics for name, facts in metric.facts().items()}
    seen = pc.unique(sheet.columns["filter"].cast(pa.string())).drop_null().to_pylist() if sheet.scoring_column else []
    sheet.scorings = {
        filter: {one.column: own for one in metrics if (own := one.headline(figures.get(filter, {}))) is not None}
        for filter in dict.fromkeys([*figures, *seen] if is_partial or not seen else seen)
    }


def _identify(sheet: Sheet, results: Results, stamp: str) -> None:
    prefix = from_strings([f"{sheet.task}/" if sheet.task else "", ""])
    ids = pc.binary_join_element_wise(prefix[0], sheet.columns["doc_id"].cast(pa.string()), prefix[1])
    sheet.add({ID: ids, "id": ids} | ({"task": repeated(sheet.task, sheet.rows)} if sheet.task else {}))
    sheet.logged_arms = results.logged_arms(sheet.task or "")
    label = next(iter(sheet.logged_arms), None)
    if label:
        sheet.add({ARM: repeated(label, sheet.rows)})
    if len(sheet.scorings) == 1:
        [figures] = sheet.scorings.values()
        headed = {name: replace(sheet.facts[name], headlines={label: figure}) for name, figure in figures.items()}
        sheet.facts = {**sheet.facts, **headed}
    if results.date is not None:
        sheet.created = datetime.fromtimestamp(results.date, UTC)
    elif stamp:
        sheet.created = datetime.strptime(stamp[:19], "%Y-%m-%dT%H-%M-%S").astimezone()


def _notes(sheet: Sheet, metrics: Sequence[LoggedMetric], results: Results) -> Iterator[str]:
    count = results.counts.get(sheet.task or "", Count())
    if 0 < count.effective < count.original:
        yield f"the run was limited to {count.effective:,} of the task's {count.original:,} documents"
    if results.config.use_cache:
        yield "the run used --use_cache, so its answers may be older than its date"
    used = [metric for metric in metrics if metric.column in sheet.columns]
    if not results.counts and any(metric.higher_is_better is None for metric in used):
        yield "only the run's results file says whether higher or lower is better, so check the plan's direction"
    if any(metric.is_median for metric in used):
        yield "of two middle values, lm-eval's median is the higher, so it may differ from the one here"
    if any(metric.column != metric.name for metric in used):
        yield "lm-eval's perplexity is e to the power of the figure here, so a difference of 0.01 is about 1% of it"
