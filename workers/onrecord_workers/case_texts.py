"""Gives a page of cases its text, from each of the runs that its verdict rests on."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from onrecord_ledger.queries.verdicts import JudgedEvidence
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas.packet import CaseOutput, CasePage
from onrecord_schemas.plan import BASELINE, Plan
from onrecord_schemas.plan.columns import label_columns
from onrecord_schemas.record.tasks import PooledRun
from onrecord_schemas.words import count, several
from onrecord_workers.evidence import REPEAT, Evidence
from onrecord_workers.evidence.text import CaseText, cell
from onrecord_workers.texts import kept_text
from onrecord_workers.trials.baseline import counted_rows
from onrecord_workers.trials.labelling import without_columns
from onrecord_workers.trials.pool import Earlier
from onrecord_workers.trials.rows import holds_only_labels


class Origin(NamedTuple):
    """One arm of one run, by the key that it had there, and those of a page's cases that the verdict took from it."""

    run: int
    arm: str
    is_baseline: bool
    cases: frozenset[str] = frozenset()
    # The repeats of those cases that do not count.
    unused: frozenset[tuple[str, str | None]] = frozenset()


def origins_of(judged: JudgedEvidence, page: CasePage, load: Callable[[str], Evidence]) -> list[Origin]:
    """A stored baseline's rows count wherever it has any, so a file that was sent beside it must not speak for them."""
    own = PooledRun(judged.run, judged.evidence, {BASELINE: BASELINE, judged.arm: judged.arm}, free=judged.free)
    pool, left = (*judged.earlier, own), frozenset(row.id for row in page.rows)
    origins = _among(judged.plan, pool, judged.arm, left, load)
    for parts in (*(judged.baseline.results if judged.baseline else ()), pool):
        found = [] if judged.plan.design == "preference" else _among(judged.plan, parts, BASELINE, left, load)
        origins, left = origins + found, left.difference(*(one.cases for one in found))
    return origins


def _among(
    plan: Plan, parts: Sequence[PooledRun], key: str, cases: frozenset[str], load: Callable[[str], Evidence]
) -> list[Origin]:
    """A rerun that was left out, an attempt that was retried and a spoilt run give no result, and so no text."""
    found, runs = {}, []
    for part in (part for part in parts if key in part.arms):
        rows = (evidence := load(part.evidence)).arms.get(part.arms[key])
        if rows is not None and not holds_only_labels(plan, rows):
            found[part.seq] = Origin(part.seq, part.arms[key], key == BASELINE)
            runs.append(Earlier(part, without_columns(Evidence(evidence.ids, {key: rows}), label_columns(plan))))
    runs = [run for run in runs if not run.spoilt]
    for at, counts in counted_rows(plan, runs, key).items():
        seq, ids, rows = runs[at].run.seq, runs[at].evidence.ids.tolist(), runs[at].evidence.arms[key]
        held = cases.intersection(map(ids.__getitem__, rows.case[counts].tolist()))
        others = (row for row in np.flatnonzero(~counts).tolist() if ids[rows.case[row]] in held)
        unused = frozenset((ids[rows.case[row]], cell(rows.columns.get(REPEAT), row)) for row in others)
        found[seq] = found[seq]._replace(cases=held, unused=unused)
    return list(found.values())


def with_text(
    reader: LedgerReader,
    page: CasePage,
    columns: Sequence[str],
    origins: Sequence[Origin],
    from_files: Mapping[Origin, Sequence[CaseText]],
    files_of: Callable[[Origin], str],
) -> CasePage:
    """Each origin's text is that of the files given for it, or else what its run kept."""
    kept_by = cache(partial(kept_text, reader, columns=columns))
    outputs: dict[tuple[bool, str], dict[object, CaseOutput]] = {}
    notes: list[str] = []
    for origin in (one for one in origins if one.cases):
        lacking, texts = set(origin.cases), from_files.get(origin)
        if not texts:
            kept = kept_by(origin.run)
            others = [name for name in columns if not kept.text or name not in kept.text.columns]
            texts = [kept.text] if kept.text and len(others) < len(columns) else []
            notes += [kept.absent] if kept.absent else []
            notes += [f"Run {origin.run} did not keep {several(others)}."] if texts and others else []
        for case, output in (pair for text in texts for pair in _outputs(text, origin, columns)):
            lacking.discard(case)
            # The same rows are often sent with several runs.
            same = (output.repeat, *output.columns.values())
            outputs.setdefault((origin.is_baseline, case), {}).setdefault(same, output)
        if lacking:
            side = "baseline" if origin.is_baseline else "challenger"
            notes.append(
                f"The {side}'s text from run {origin.run} is not shown for {count(len(lacking), 'case')}: "
                f"{files_of(origin)}."
            )
    rows = (
        replace(
            row,
            baseline_text=tuple(outputs.get((True, row.id), {}).values()),
            challenger_text=tuple(outputs.get((False, row.id), {}).values()),
        )
        for row in page.rows
    )
    return replace(page, rows=tuple(rows), shown=tuple(columns), notes=(*page.notes, *dict.fromkeys(notes)))


def _outputs(text: CaseText, origin: Origin, columns: Sequence[str]) -> Iterator[tuple[str, CaseOutput]]:
    for case, rows in text.rows(origin.arm, origin.cases).items():
        for row in (row for row in rows if (case, row.repeat) not in origin.unused):
            values = dict(zip(text.columns, row.values, strict=True))
            yield (
                case,
                CaseOutput(run=origin.run, repeat=row.repeat, columns={name: values.get(name) for name in columns}),
            )
