"""FastChat's MT-Bench judgments. A question is a case, its turns are repeats, and each model is an arm."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from statistics import fmean
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from onrecord.inputs import jsontext
from onrecord.inputs.facts import ColumnFacts, LoggedArm
from onrecord.inputs.files import File
from onrecord.inputs.limits import MAX_ROWS, at_most
from onrecord.inputs.records import Record, from_log, to_array
from onrecord.inputs.sheet import ARM, FAILED, ID, REPEAT, Confidence, Sheet, WantedColumns, fold

NO_GRADE = -1
GRADES = (1, 10)
# The benchmark's own questions have two turns, and every first turn is judged before any second.
OWN_QUESTIONS = frozenset(map(str, range(81, 161)))
JUDGE = re.compile(r'"judge"\s*:\s*\[\s*"[^"]*"\s*,\s*"single-')
NUMBER = re.compile(r"\s*-?\d+(\.\d*)?\s*")
PAIRWISE = ("model_1", "model_2", "g1_winner", "g2_winner")
Winner = Literal["model_1", "model_2", "tie", "error"]


class _Judgment(msgspec.Struct, kw_only=True):
    question_id: int | str
    turn: int = 1
    # The judge's model, and the name of its prompt, which varies with the question and the turn.
    judge: Annotated[list[str], msgspec.Meta(min_length=1)] | str | None = None
    tstamp: Annotated[float, msgspec.Meta(ge=0, le=1e11)] | None = None


class _Grade(_Judgment):
    model: str
    score: float | None


class _Match(_Judgment):
    model_1: str
    model_2: str
    g1_winner: Winner
    g2_winner: Winner
    m1_score: float | None = None
    m2_score: float | None = None

    def share_of(self, side: Winner) -> float | None:
        """The judge sees the answers in both orders. Where it disagrees with itself, the match is a tie."""
        if "error" in (self.g1_winner, self.g2_winner) or NO_GRADE in (self.m1_score, self.m2_score):
            return None
        return 0.5 if self.g1_winner == "tie" or self.g1_winner != self.g2_winner else float(self.g1_winner == side)


class _Series(NamedTuple):
    """One pass over the questions."""

    model: str
    judge: str | None
    against: str | None


class _Row(NamedTuple):
    series: _Series
    question: str
    turn: int
    score: float | None
    time: float | None = None
    fields: Record = {}

    @property
    def key(self) -> tuple[_Series, str, int]:
        return self.series, self.question, self.turn


def recognise(file: File) -> Confidence:
    if not jsontext.has_keys(file, "question_id") or not (jsontext.is_lines(file) or file.opening.startswith("[")):
        return Confidence.NONE
    if jsontext.has_keys(file, *PAIRWISE):
        return Confidence.HARNESS
    judged = JUDGE.search(file.opening) or jsontext.has_keys(file, "judge", "tstamp")
    return Confidence.HARNESS if judged and jsontext.has_keys(file, "model", "score") else Confidence.NONE


def blank_failed_grades(sheet: Sheet) -> None:
    """Judgments that were saved without the judge's fields are a plain table, in which -1 is still no grade."""
    if not {"question_id", "model"} <= set(map(fold, sheet.header)):
        return
    for name in [name for name in sheet.columns if fold(name) == "score"]:
        with suppress(pa.ArrowException):
            text = sheet.columns[name].cast(pa.string())
            numbers = {one: float(one) for one in pc.unique(text).to_pylist() if NUMBER.fullmatch(one or "")}
            failures = [one for one, number in numbers.items() if number == NO_GRADE]
            if failures and _are_grades(set(numbers.values()) - {NO_GRADE}):
                sheet.add({name: pc.if_else(pc.is_in(text, to_array(failures)), pa.nulls(len(text), text.type), text)})
                because = f"MT-Bench writes {NO_GRADE} for a failed judgment (if it is a real score, rename the column)"
                sheet.facts = {**sheet.facts, name: ColumnFacts(blank_because=because)}


def _are_grades(scores: set[float]) -> bool:
    """A short scale that runs on through 0, or that is only -1 and 1, is a signed one."""
    return not scores or (min(scores) >= 0 and (5 if 0 in scores else 1) < max(scores) <= GRADES[1])


def read(file: File, wanted: WantedColumns) -> Sheet:
    pairwise = jsontext.has_keys(file, *PAIRWISE)
    rows = _without_retried_failures(list(_rows(file, wanted, pairwise)))
    if pairwise and wanted.guessing and len(wanted.arms) > 1:
        # A model that is only the opponent must not be taken for the arm that is yet to be run.
        rows = [row for row in rows if row.series.model in wanted.arms] or rows
    turns = _turns(rows)
    rows += _absent_turns(rows, turns)
    models = dict.fromkeys(row.series.model for row in rows)
    # Two arms that met only each other are compared head to head. Otherwise both must have met the same third.
    duel = " and ".join(sorted(models)) if pairwise and len(models) == 2 and set(models) <= {*wanted.arms} else None
    records = (_record(row, len(turns[row.question]), duel) for row in rows)
    sheet = from_log("mt-bench", records, wanted, ["judge", "against", "turns"])
    sheet.score_columns, sheet.question_columns = ["score"], ["against", "turns"]
    sheet.scoring_column = "judge" if len({row.series.judge for row in rows}) > 1 else "against"
    sheet.unvouched = "MT-Bench adds one judgment at a time, and does not say how many there should be"
    sheet.created = _oldest(rows)
    _describe(sheet, rows, pairwise)
    return sheet


def _rows(file: File, wanted: WantedColumns, pairwise: bool) -> Iterator[_Row]:
    for number, fields in enumerate(jsontext.records(file), 1):
        at_most(MAX_ROWS, number, "rows")
        one: _Match | _Grade
        if pairwise:
            one = jsontext.typed(fields, _Match, f"judgment {number}")
            sides: list[tuple[str, str | None, float | None]] = [
                (one.model_1, one.model_2, one.share_of("model_1")),
                (one.model_2, one.model_1, one.share_of("model_2")),
            ]
        else:
            one = jsontext.typed(fields, _Grade, f"judgment {number}")
            sides = [(one.model, None, None if one.score == NO_GRADE else one.score)]
        judge = one.judge[0] if isinstance(one.judge, list) else one.judge
        kept = {name: value for name, value in fields.items() if wanted.asks_for(name) or name == "category"}
        for model, against, score in sides:
            yield _Row(_Series(model, judge, against), str(one.question_id), one.turn, score, one.tstamp, kept)


def _without_retried_failures(rows: list[_Row]) -> list[_Row]:
    """A rerun adds to the file. Its grade replaces a failure, but two grades stay, as duplicates."""
    graded = {row.key for row in rows if row.score is not None}
    failures = {row.key: row for row in rows if row.key not in graded}
    return [row for row in rows if row.score is not None] + list(failures.values())


def _turns(rows: list[_Row]) -> dict[str, set[int]]:
    own = all(row.question in OWN_QUESTIONS and row.series.judge for row in rows)
    turns: dict[str, set[int]] = defaultdict(lambda: {1, 2} if own else set())
    for row in rows:
        turns[row.question].add(row.turn)
    return turns


def _absent_turns(rows: list[_Row], turns: dict[str, set[int]]) -> list[_Row]:
    begun, judged = dict.fromkeys((row.series, row.question) for row in rows), {row.key for row in rows}
    at_most(MAX_ROWS, sum(len(turns[question]) for _, question in begun), "rows")
    expected = ((series, question, turn) for series, question in begun for turn in sorted(turns[question]))
    return [_Row(*key, None) for key in expected if key not in judged]


def _record(row: _Row, turns: int, duel: str | None) -> dict[str, Any]:
    model, judge, against = row.series
    own = {ID: row.question, ARM: model, REPEAT: row.turn, FAILED: row.score is None, "error": row.score is None}
    names = {"question_id": row.question, "model": model, "turn": row.turn, "turns": turns}
    return {**row.fields, **own, **names, "score": row.score, "judge": judge, "against": duel or against}


def _oldest(rows: list[_Row]) -> datetime | None:
    times = [row.time for row in rows if row.time is not None]
    return datetime.fromtimestamp(min(times), UTC) if times else None


def _scale(grades: list[float]) -> tuple[float, float] | None:
    """A judge may answer 0, which FastChat averages. Where most grades are above 10, a fork has its own scale."""
    if 2 * sum(grade > GRADES[1] for grade in grades) > len(grades):
        return None
    return (0, GRADES[1]) if any(0 <= grade < GRADES[0] for grade in grades) else GRADES


def _describe(sheet: Sheet, rows: list[_Row], pairwise: bool) -> None:
    by_model = defaultdict(list)
    for row in rows:
        by_model[row.series.model].append(row)
    arms: dict[str, LoggedArm] = {}
    headlines: dict[str | None, float] = {}
    for model, own in by_model.items():
        judges = {row.series.judge for row in own}
        arms[model] = LoggedArm(model, evaluator=judges.pop() if len(judges) == 1 else None, created=_oldest(own))
        scores = [row.score for row in own if row.score is not None]
        if scores and len({row.series for row in own}) == 1:
            headlines[model] = fmean(scores)
    because = f"the judgment is absent, or it failed and MT-Bench wrote {'error' if pairwise else NO_GRADE}"
    scale = (0, 1) if pairwise else _scale([row.score for row in rows if row.score is not None])
    sheet.logged_arms = arms
    sheet.facts = {"score": ColumnFacts(True, scale, "mean", "mean", headlines=headlines, blank_because=because)}
    if repeated := sum(count > 1 for count in Counter(row.key for row in rows).values()):
        sheet.notes = [f"{repeated:,} of its turns were judged more than once, as when a rerun adds to the same file"]
