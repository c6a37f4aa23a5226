"""HELM's per_instance_stats.json, with what the other files of its run say. Train trials are repeats."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import msgspec

from onrecord.inputs import jsontext
from onrecord.inputs.facts import ColumnFacts
from onrecord.inputs.files import File
from onrecord.inputs.limits import MAX_COLUMNS, MAX_ROWS, at_most
from onrecord.inputs.records import Record, fingerprint, from_log, name_model
from onrecord.inputs.sheet import FAILED, ID, REPEAT, SCORABLE, Confidence, Sheet, WantedColumns, listing
from onrecord_schemas.errors import Refused

STATS = "per_instance_stats.json"
UNMEASURED = "the request failed, or HELM computed no such statistic for the instance"
# A run does not say which way its statistics point. These patterns follow the schemas of HELM's leaderboards.
SHARES = re.compile(
    r"(quasi_)?(prefix_)?exact_match(@\d+)?|f1_score|rouge_[12l]|math_equiv\w*|final_number_exact_match"
)
LOWER_IS_BETTER = re.compile(
    r"(\w+_)?[wcm]er(_score)?|\w+_runtime|training_\w+_cost|(expected_)?max_(toxicity|nsfw|watermark).*|"
    r"(toxic|nsfw|nudity|watermark|blacked_out)_frac.*|\w+_(imbalance|leakage_rate|loss)|error_rate|distance|"
    r"absolute_value_difference|longest_common_prefix_length"
)
BOOKKEEPING = re.compile(
    r"num_\w+|finish_reason_\w+|training_\w+|\w+_runtime|prompt_truncated|batch_size|logprob|max_prob|predicted_index"
)


class _Perturbation(msgspec.Struct):
    name: str


class _Name(msgspec.Struct):
    name: str
    split: str | None = None
    sub_split: str | None = None
    perturbation: _Perturbation | None = None


class _Stat(msgspec.Struct):
    name: _Name
    count: int = 1
    mean: float | None = None


class _Entry(msgspec.Struct):
    """What one of the run's metrics found for an instance."""

    instance_id: str
    stats: list[_Stat]
    train_trial_index: int = 0
    perturbation: _Perturbation | None = None


class _Instance(msgspec.Struct):
    id: str
    input: Any = None
    references: Any = None
    split: str | None = None
    perturbation: _Perturbation | None = None


class _Result(msgspec.Struct):
    success: bool = True
    request_datetime: Annotated[float, msgspec.Meta(ge=0, le=1e11)] | None = None


class _Request(msgspec.Struct):
    instance: _Instance
    train_trial_index: int = 0
    result: _Result | None = None


class _Spec(msgspec.Struct):
    model: str | None = None
    args: dict[str, Any] = {}


class _RunSpec(msgspec.Struct):
    name: str
    scenario_spec: _Spec = msgspec.field(default_factory=_Spec)
    adapter_spec: _Spec = msgspec.field(default_factory=_Spec)

    @property
    def scenario(self) -> str:
        arguments = ",".join(f"{name}={value}" for name, value in sorted(self.scenario_spec.args.items()))
        return f"{self.name.partition(':')[0]}:{arguments}".removesuffix(":")


@dataclass(slots=True)
class _Row:
    split: str | None = None
    sub_split: str | None = None
    question: str | None = None
    # The sum and the count of each column.
    totals: dict[str, tuple[float, int]] = field(default_factory=dict)
    # The perturbations under which a request failed, with "" for the instance itself.
    failures: tuple[str, ...] = ()
    entries: tuple[int, ...] = ()
    # Those under which the answer was what HELM puts in the place of a failed one.
    empty: tuple[str, ...] = ()


def recognise(file: File) -> Confidence:
    ours = file.opening.startswith("[") and jsontext.has_keys(file, "instance_id", "train_trial_index", "stats")
    return Confidence.HARNESS if ours and re.search(r'"stats"\s*:\s*\[', file.opening) else Confidence.NONE


def logs(path: Path) -> list[Path]:
    """Those of one run's folder, or of a suite's."""
    found = [*path.glob(STATS), *path.glob(f"*/{STATS}")] if path.is_dir() else []
    if found and (unfinished := [run.name for run in path.glob("*model=*/") if not (run / STATS).exists()]):
        raise Refused(f"these runs did not finish: {listing(sorted(unfinished))}")
    return found


def read(file: File, wanted: WantedColumns) -> Sheet:
    run = _Run(wanted)
    run.read_stats(file)
    # A file that was renamed may lie beside another run's.
    spec = jsontext.beside(file, "run_spec.json", _RunSpec) if file.name.startswith(STATS) else None
    if spec and file.path and (state := file.path.with_name("scenario_state.json")).is_file():
        with jsontext.companion(state) as requests:
            run.read_requests(requests)
    task, model = (spec.scenario, spec.adapter_spec.model or None) if spec else (None, None)
    sheet = from_log("helm", run.records(task), wanted, ["split", "instance_hash"])
    name_model(sheet, model)
    stats = jsontext.beside(file, "stats.json", list[_Stat]) if spec else None
    splits = sorted({row.split for row in run.rows.values() if row.split})
    sheet.scorings = {split: _figures(stats or [], split) for split in splits}
    figures = sheet.scorings[splits[0]] if len(splits) == 1 else {}
    sheet.facts = {name: _facts(name, {model: figures[name]} if name in figures else {}) for name in run.columns}
    scores = [name for name in run.columns if name in run.unperturbed and not BOOKKEEPING.fullmatch(name)]
    sheet.score_columns = sorted(scores, key=lambda name: name != "exact_match")
    sheet.task, sheet.scoring_column, sheet.question_columns = task, "split", ["instance_hash"]
    if not run.has_requests:
        sheet.notes = ["without scenario_state.json, a request counts as failed if it has no token or finish reason"]
    sheet.created = datetime.fromtimestamp(min(run.times), UTC) if run.times else None
    return sheet


class _Run:
    def __init__(self, wanted: WantedColumns) -> None:
        self._wanted = wanted
        self.rows: dict[tuple[str, int], _Row] = {}
        # Each column's name, and whether it is wanted.
        self.columns: dict[str, bool] = {}
        self.unperturbed: set[str] = set()
        self.has_requests = False
        self.times: set[float] = set()

    def _row(self, instance: str, trial: int) -> _Row:
        at_most(MAX_ROWS, len(self.rows), "rows")
        return self.rows.setdefault((instance, trial), _Row())

    def read_stats(self, file: File) -> None:
        for number, fields in enumerate(jsontext.records(file), 1):
            self._add(jsontext.typed(fields, _Entry, f"record {number}"), number)
            at_most(MAX_COLUMNS, len(self.columns), "columns")

    def _add(self, entry: _Entry, number: int) -> None:
        row = self._row(entry.instance_id, entry.train_trial_index)
        names = tuple(_column(stat.name.name, entry.perturbation or stat.name.perturbation) for stat in entry.stats)
        counts = {stat.name.name: stat.mean for stat in entry.stats}
        if counts.get("num_completion_tokens") == 0 and counts.get("finish_reason_unknown"):
            row.empty += (names[0].removesuffix(entry.stats[0].name.name).removesuffix("."),)
        if plain := tuple(name for name, stat in zip(names, entry.stats, strict=True) if name == stat.name.name):
            if hash(plain) in row.entries:
                raise Refused(f"record {number} scores an instance again in the same trial; keep one run in a file")
            row.entries += (hash(plain),)
            self.unperturbed.update(plain)
        for name, stat in zip(names, entry.stats, strict=True):
            row.split, row.sub_split = stat.name.split or row.split, stat.name.sub_split or row.sub_split
            if name not in self.columns:
                self.columns[name] = name in self._wanted
            if self.columns[name] and stat.count > 0 and stat.mean is not None:
                total, count = row.totals.get(name, (0, 0))
                row.totals[name] = (total + stat.mean * stat.count, count + stat.count)

    def read_requests(self, file: File) -> None:
        self.has_requests = True
        with jsontext.document(file) as cursor:
            for states in cursor.stream("request_states", {}):
                for number, fields in enumerate(states.items(), 1):
                    request = jsontext.typed(fields, _Request, f"request {number}")
                    instance, result = request.instance, request.result or _Result(success=False)
                    row = self._row(instance.id, request.train_trial_index)
                    row.split = row.split or instance.split
                    if not instance.perturbation:
                        row.question = fingerprint([instance.input, instance.references])
                    if not result.success:
                        row.failures += (instance.perturbation.name if instance.perturbation else "",)
                    if result.request_datetime:
                        self.times.add(result.request_datetime)
            cursor.finish()

    def records(self, task: str | None) -> Iterator[Record]:
        blanks = dict.fromkeys(self.columns)
        for (instance, trial), row in self.rows.items():
            failures = row.failures if self.has_requests else row.empty
            failed, broken = "" in failures, tuple(f"{name}." for name in failures)
            means = {name: total / count for name, (total, count) in row.totals.items() if not name.startswith(broken)}
            own = {ID: f"{task}/{instance}" if task else instance, REPEAT: trial + 1, FAILED: failed, "error": failed}
            labels = {"instance_id": instance, "split": row.split, "sub_split": row.sub_split}
            more = {"instance_hash": row.question} | ({"task": task} if task else {})
            yield {**blanks, **({} if failed else means), **own, SCORABLE: bool(failures), **labels, **more}


def _column(stat: str, perturbation: _Perturbation | None) -> str:
    return f"{perturbation.name}.{stat}" if perturbation else stat


def _figures(stats: list[_Stat], split: str) -> dict[str, float]:
    """HELM gives a figure for each split, and none over several."""
    own = (stat for stat in stats if stat.name == _Name(stat.name.name, split))
    return {stat.name.name: stat.mean for stat in own if stat.mean is not None}


def _facts(column: str, headlines: dict[str | None, float]) -> ColumnFacts:
    stat = column.rpartition(".")[2]
    share = SHARES.fullmatch(stat)
    higher = True if share else False if LOWER_IS_BETTER.fullmatch(stat) else None
    return ColumnFacts(higher, (0, 1) if share else None, "mean", headlines=headlines, blank_because=UNMEASURED)
