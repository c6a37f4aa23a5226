"""What logs say of themselves: checked against the plan and one another, and kept as sources."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import pyarrow.compute as pc
from msgspec.structs import replace

from onrecord.inputs.arms import ArmPart
from onrecord.inputs.labels import coded
from onrecord.inputs.sheet import Sheet, listing
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import BASELINE, Plan
from onrecord_schemas.record.commands import Backing, Source, Support
from onrecord_workers.evidence import Codes, Text

LONGEST_LABEL = 512
MODEL, FALLBACK = "model", "fallback_model"
_AFTER_PROVIDER = "/:"


def check_one_scoring(parts: Sequence[ArmPart]) -> None:
    for part in parts:
        column = part.sheet.scoring_column
        if column and len(choices := pc.unique(part.cells(column).text).drop_null().to_pylist()) > 1:
            raise Refused(
                f"{part.sheet.name}: each case is scored once for each {column} ({listing(choices)}); "
                f"choose one with evidence.where (or --where), as in \"{column} == 'NAME'\""
            )


def check_who_answered(plan: Plan, parts: Sequence[ArmPart]) -> None:
    """A name or an evaluator may be a free label, so a doubt is a refusal: it records nothing, and shows no score."""
    for part in parts:
        if _may_be_another_model(plan, part, parts):
            raise Refused(
                f"{part.sheet.name}: it is a log of the model {part.logged.model!r}, but the plan's {part.arm} is "
                f"{plan.arms[part.arm].name!r}; give that model's log, or if the name is only a label, set "
                f"arms.{part.arm}.identity.model to the log's model, and amend the plan if it is on record"
            )
        if plan.evaluator and (judge := part.logged.evaluator) and not _names_all(plan.evaluator, judge):
            raise Refused(
                f"{part.sheet.name}: it was judged by {judge!r}, but the plan's evaluator is {plan.evaluator!r}; "
                "score it with that one, or if they are the same, add the judge's name to `evaluator`"
            )
    for first, second in combinations([part for part in parts if part.logged.evaluator], 2):
        judges = first.logged.evaluator, second.logged.evaluator
        if not plan.evaluator and first.sheet.task == second.sheet.task and judges[0] != judges[1]:
            raise Refused(
                f"the {first.arm} was judged by {judges[0]!r} and the {second.arm} by {judges[1]!r}; "
                "score both with one judge, or if that is meant, name them all in the plan's `evaluator`"
            )


def _may_be_another_model(plan: Plan, part: ArmPart, parts: Sequence[ArmPart]) -> bool:
    """Whether the arm's name, which is all that the plan says of its model, may mean another than the log's."""
    arm, model = plan.arms[part.arm], part.logged.model
    if not model or MODEL in arm.per_run or _is_its_model(part, arm.name):
        return False
    if MODEL in arm.identity:
        # `init` copies the challenger's name here, and without a provider it may have been meant as a label.
        return arm.identity[MODEL] == arm.name and not _has_provider(arm.name)
    can_bind = not all(plan.arms[key].preexisting for key in plan.challengers)
    if not can_bind or arm.name in (part.arm, part.label, *part.logged.aliases):
        return False
    if _has_provider(arm.name) and _has_provider(model):
        return True
    # Where the plan fixes the baseline's model, a label stands for some other change to that model.
    fixed = plan.arms[BASELINE].identity.get(MODEL, plan.arms[BASELINE].name)
    return any(old.arm == BASELINE and _is_its_model(old, fixed) and old.logged.model != model for old in parts)


def _has_provider(name: str) -> bool:
    return any(mark in name for mark in _AFTER_PROVIDER)


def _is_its_model(part: ArmPart, name: str) -> bool:
    return name.strip() in (part.logged.model, *part.logged.model_aliases)


def _names_all(text: str, models: str) -> bool:
    """Whether the plan's own words name each of the models, with or without its provider."""
    stated, logged = (re.findall(r"[^\s,;()]+", words.casefold()) for words in (text, models))
    return all(any(_shortens(word, model) or _shortens(model, word) for word in stated) for model in logged)


def _shortens(short: str, name: str) -> bool:
    return name == short or name.endswith(tuple(mark + short for mark in _AFTER_PROVIDER))


def check_same_questions(parts: Sequence[ArmPart], cases: Sequence[Text]) -> None:
    for column in dict.fromkeys(name for part in parts for name in part.sheet.question_columns):
        having = [
            (part, case) for part, case in zip(parts, cases, strict=False) if column in part.sheet.question_columns
        ]
        first = np.full(len(cases[0].labels), -1)
        for (part, case), text in zip(having, coded([part.cells(column).text for part, _ in having]), strict=True):
            known, codes = case.codes[text.codes >= 0], text.codes[text.codes >= 0]
            if len(differing := np.unique(known[(first[known] >= 0) & (first[known] != codes)])):
                raise Refused(
                    f"{part.sheet.name}: the arms did not answer the same questions: {column} differs "
                    f"in {len(differing):,} of the cases, such as {listing(case.labels[i] for i in differing[:5])}; "
                    + _likely_cause(first[first >= 0], codes)
                )
            first[known] = codes


def _likely_cause(earlier: Codes, own: Codes) -> str:
    is_shared = np.isin(own, earlier)
    if not is_shared.any():
        return "they have no question in common, so the logs are probably of different tasks"
    if is_shared.all():
        return "the same questions have other ids, as when a task's dataset is shuffled before it is numbered"
    return "the logs may be of different tasks, or of two versions of one"


def drift_of(plan: Plan, parts: Sequence[ArmPart]) -> dict[str, dict[str, str]]:
    drift: dict[str, dict[str, str]] = {}
    for part in parts:
        for key, value in _departures(plan, part):
            drift.setdefault(part.arm, {})[key] = value[:LONGEST_LABEL]
    return drift


def _departures(plan: Plan, part: ArmPart) -> Iterator[tuple[str, str]]:
    identity, model = plan.arms[part.arm].identity, part.logged.model
    if model and not _is_its_model(part, identity.get(MODEL, model)):
        yield MODEL, model
    fallbacks = ", ".join(sorted(part.logged.fallback_models))
    if not _names_all(identity.get(FALLBACK, ""), fallbacks):
        yield FALLBACK, fallbacks


def sources_of(parts: Sequence[ArmPart], side: Sheet | None, plan: Plan) -> tuple[Source, ...]:
    return (*(_arm_source(plan, part, parts) for part in parts), *([_source(side)] if side else []))


def _source(sheet: Sheet) -> Source:
    name = _label(sheet.name.replace("\\", "/").rpartition("/")[2]) or "upload"
    return Source(name, sheet.digest, format=sheet.format, rows=sheet.rows, notes=tuple(sheet.notes))


def _label(text: str | None) -> str | None:
    return text.encode(errors="replace").decode()[:LONGEST_LABEL] if text else None


def _arm_source(plan: Plan, part: ArmPart, parts: Sequence[ArmPart]) -> Source:
    sheet, logged = part.sheet, part.logged
    return replace(
        _source(sheet),
        arm=part.arm,
        rows=len(part),
        left_out=part.left_out,
        model=_label(logged.model),
        created=logged.created or sheet.created,
        evaluator=_label(logged.evaluator),
        support=Support(
            "unknown" if sheet.unvouched else "log" if sheet.score_columns else "plain-table",
            _identity_backing(plan, part),
            "log" if plan.evaluator and logged.evaluator else None,
            _compared_questions(part, parts),
            cached=sheet.cached or bool(logged.response_cache),
        ),
    )


def _identity_backing(plan: Plan, part: ArmPart) -> dict[str, Backing]:
    arm, logged = plan.arms[part.arm], part.logged
    agreed = [key for key, value in arm.identity.items() if logged.settings.get(key) == value]
    # An alias that is no part of the model's name is a label that the user chose.
    named = arm.identity.get(MODEL, arm.name).strip()
    if (
        logged.model
        and _is_its_model(part, named)
        and (_shortens(named, logged.model) or logged.model.startswith(f"{named}@"))
    ):
        agreed.append(MODEL)
    if logged.fallback_models:
        agreed.append(FALLBACK)
    backing: dict[str, Backing] = dict.fromkeys(agreed, "log")
    return backing | {key: "contradicted" for key, _ in _departures(plan, part)}


def _compared_questions(part: ArmPart, parts: Sequence[ArmPart]) -> tuple[str, ...]:
    others = [other for other in parts if other.arm != part.arm and other.sheet.task == part.sheet.task]
    return tuple(
        column
        for column in part.sheet.question_columns
        if others and column != part.sheet.scoring_column and all(_states(one, column) for one in (part, *others))
    )


def _states(part: ArmPart, column: str) -> bool:
    """Whether the log gives this for every case that has a result."""
    return column in part.sheet.question_columns and not (part.cells(column).blank() & ~part.failed).any()
