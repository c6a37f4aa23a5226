"""What a log says of each of its score columns."""

import math
import re

import numpy as np

from onrecord.inputs.cells import Cells
from onrecord.inputs.facts import ColumnFacts
from onrecord.inputs.formats.inspect_ai.figures import Figure, chosen_reducer, figures, repeats_word
from onrecord.inputs.formats.inspect_ai.log import Log
from onrecord.inputs.formats.inspect_ai.samples import Samples
from onrecord.inputs.records import from_records, wanted_batches
from onrecord.inputs.sheet import FAILED, ID, Sheet, WantedColumns

REDUCED = "reduced"
# A score under the name that the log's own JSON gives it.
SCORE_PATH = re.compile(r"scores\.(.+?)\.value((?:\..+)?)")


def describe_scores(sheet: Sheet, log: Log, samples: Samples, wanted: WantedColumns) -> None:
    """Sets the sheet's facts and score columns. Where a plan cannot name the reducer, `reduced.x` stands in for `x`."""
    spec, reducer, printed = log.header.eval, chosen_reducer(log.header), figures(log.header)
    epochs = spec.config.epochs or 1
    scores = [name for name in sheet.columns if name in samples.scorers or name.partition(".")[0] in samples.scorers]
    paths = {name: found[1] + found[2] for name in sheet.columns if (found := SCORE_PATH.fullmatch(name))}
    own = paths | {score: score for score in scores}
    repeats = {name: repeats_word(reducer, epochs, score not in samples.fractional) for name, score in own.items()}
    if wanted.asks_for(REDUCED) or (wanted.guessing and not all(repeats.values())):
        _add_reduced(sheet, log, samples, wanted)
    reduced = {name: name.removeprefix(f"{REDUCED}.") for name in sheet.columns if name.startswith(f"{REDUCED}.")}
    facts = {}
    for column, score in (reduced | own).items():
        word, figure = repeats.get(column, "mean"), printed.get(score, Figure())
        refusal = None
        if word is None:
            refusal = f"a plan has no word for the reducer of its epochs, whose result is in {REDUCED}.{score}"
        elif samples.all_read and not _is_mean(figure, Cells(sheet, column), word):
            refusal = "Inspect's figure comes from a metric that is not the mean of these scores"
        facts[column] = ColumnFacts(
            range=None if score in samples.numeric or column in reduced else (0.0, 1.0),
            repeats=None if word == "mean" else word,
            equal_groups=figure.equal_groups,
            cluster=figure.cluster,
            refusal=refusal,
            headlines={} if figure.value is None else {spec.model: figure.value},
            blank_because="the grader failed" if score.partition(".")[0] in samples.ungraded else None,
        )
    leading = [score for score in printed if score in scores]
    ranked = leading[:1] if spec.headline_metric and leading else dict.fromkeys([*leading, *scores])
    stand_ins = {score: column for column, score in reduced.items() if not repeats.get(score)}
    sheet.facts, sheet.score_columns = facts, [stand_ins.get(score, score) for score in ranked]


def _add_reduced(sheet: Sheet, log: Log, samples: Samples, wanted: WantedColumns) -> None:
    """Gives every epoch of a sample the score to which Inspect reduced them all."""
    by_case: dict[str, dict[str, object]] = {}
    for reduction in log.reductions():
        for score in reduction.samples if reduction.reducer == chosen_reducer(log.header) else ():
            value = samples.graded(f"{REDUCED}.{reduction.scorer}", score.value)
            by_case.setdefault(str(samples.case_id(score.sample_id)), {})[reduction.scorer] = value
    rows = zip(sheet.columns[ID].to_pylist(), sheet.columns[FAILED].to_pylist(), strict=True)
    records = ({REDUCED: {} if failed else by_case.get(str(case), {})} for case, failed in rows)
    sheet.add(from_records("inspect", wanted_batches(records, wanted), wanted).columns)


def _is_mean(figure: Figure, cells: Cells, repeats: str) -> bool:
    """A metric of the task's own is taken for a mean if its figure is the mean."""
    if figure.is_mean or figure.value is None:
        return True
    numbers = cells.numbers() if repeats == "mean" and cells.is_numeric() else np.empty(0)
    known = numbers[np.isfinite(numbers)]
    return len(known) > 0 and math.isclose(known.mean(), figure.value, rel_tol=1e-6)
