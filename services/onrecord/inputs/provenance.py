"""What logs say of themselves: checked against the plan and one another, and kept as sources."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from onrecord.inputs.arms import ArmPart
from onrecord.inputs.labels import coded
from onrecord.inputs.sheet import Sheet, listing
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import Plan
from onrecord_schemas.record.commands import Source
from onrecord_workers.evidence import Text

LONGEST_LABEL = 512


def check_one_scoring(parts: Sequence[ArmPart]) -> None:
    for part in parts:
        column = part.sheet.scoring_column
        if column and len(choices := pc.unique(part.cells(column).text).drop_null().to_pylist()) > 1:
            raise Refused(
                f"{part.sheet.name}: each case is scored once for each {column} ({listing(choices)}); "
                f"choose one with evidence.where (or --where), as in \"{column} == 'NAME'\""
            )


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
                    f"in {len(differing):,} of the cases, such as {listing(case.labels[i] for i in differing[:5])}"
                )
            first[known] = codes


def drift_of(plan: Plan, parts: Sequence[ArmPart]) -> dict[str, dict[str, str]]:
    return {
        part.arm: {"model": model[:LONGEST_LABEL]}
        for part in parts
        if (model := part.logged.model)
        and plan.arms[part.arm].identity.get("model", model) not in (model, *part.logged.model_aliases)
    }


def sources_of(parts: Sequence[ArmPart], side: Sheet | None) -> tuple[Source, ...]:
    return (
        *(_source(part.sheet, part.arm, len(part), part.left_out, part.logged.model) for part in parts),
        *([_source(side, None, side.rows, 0, None)] if side else []),
    )


def _source(sheet: Sheet, arm: str | None, rows: int, left_out: int, model: str | None) -> Source:
    name = sheet.name.replace("\\", "/").rpartition("/")[2].encode(errors="replace").decode()[:LONGEST_LABEL]
    model = model[:LONGEST_LABEL] if model else None
    created = sheet.created if arm else None
    return Source(name or "upload", sheet.digest, arm, sheet.format, rows, left_out, model, created, tuple(sheet.notes))
