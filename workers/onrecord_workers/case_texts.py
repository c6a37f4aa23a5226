"""Gives a page of cases its text, from each of the runs that its verdict rests on."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from onrecord_ledger.queries.verdicts import JudgedEvidence
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas.packet import CaseOutput, CasePage
from onrecord_schemas.plan import BASELINE
from onrecord_schemas.record.tasks import PooledRun
from onrecord_schemas.words import count
from onrecord_workers.evidence import Evidence
from onrecord_workers.evidence.text import CaseText
from onrecord_workers.texts import kept_text
from onrecord_workers.trials.rows import holds_only_labels


class Origin(NamedTuple):
    """One arm of one run, by the key that it had there, and those of a page's cases that the verdict took from it."""

    run: int
    arm: str
    is_baseline: bool
    cases: frozenset[str]


def origins_of(judged: JudgedEvidence, page: CasePage, load: Callable[[str], Evidence]) -> list[Origin]:
    """A stored baseline's rows count wherever it has any, so a file that was sent beside it must not speak for them."""
    own = PooledRun(judged.run, judged.evidence, {BASELINE: BASELINE, judged.arm: judged.arm})
    pool, listed = (*judged.earlier, own), frozenset(row.id for row in page.rows)

    def among(parts: Sequence[PooledRun], key: str, cases: frozenset[str]) -> list[Origin]:
        found = []
        for part in (part for part in parts if key in part.arms):
            rows = (evidence := load(part.evidence)).arms.get(part.arms[key])
            if rows is not None and not holds_only_labels(judged.plan, rows):
                held = evidence.ids.select(np.bincount(rows.case, minlength=len(evidence.ids)) > 0)
                found.append(Origin(part.seq, part.arms[key], key == BASELINE, cases.intersection(held.tolist())))
        return found if judged.plan.is_paired else _newest_only(found)

    origins, left = among(pool, judged.arm, listed), listed
    for parts in (*(judged.baseline.results if judged.baseline else ()), pool):
        found = [] if judged.plan.design == "preference" else among(parts, BASELINE, left)
        origins, left = origins + found, left.difference(*(one.cases for one in found))
    return origins


def _newest_only(origins: Sequence[Origin]) -> list[Origin]:
    """A randomized unit's later row replaces its earlier one."""
    return [
        one._replace(cases=one.cases.difference(*(later.cases for later in origins[at + 1 :])))
        for at, one in enumerate(origins)
    ]


def with_text(
    reader: LedgerReader,
    page: CasePage,
    columns: Sequence[str],
    origins: Sequence[Origin],
    from_files: Mapping[Origin, Sequence[CaseText]],
    files_of: Callable[[Origin], str],
) -> CasePage:
    """Each origin's text is that of the files given for it, or else what its run kept."""
    kept_by = cache(partial(kept_text, reader))
    outputs: dict[tuple[bool, str], dict[object, CaseOutput]] = {}
    notes: list[str] = []
    for origin in (one for one in origins if one.cases):
        lacking, texts = set(origin.cases), from_files.get(origin)
        if not texts:
            kept = kept_by(origin.run)
            texts = [kept.text] if kept.text and set(columns) <= set(kept.text.columns) else []
            notes += [kept.absent] if kept.absent else []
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
    places = {name: text.columns.index(name) for name in columns}
    for case, rows in text.rows(origin.arm, origin.cases).items():
        for row in rows:
            values = {name: row.values[at] for name, at in places.items()}
            yield case, CaseOutput(run=origin.run, repeat=row.repeat, columns=values)
