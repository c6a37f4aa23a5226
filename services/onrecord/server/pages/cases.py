"""The case browser, its CSV, and one case with its text."""

import shlex
from typing import Annotated, Any, NamedTuple

import msgspec
from litestar import Response, get
from litestar.params import FromPath, FromQuery, QueryParameter
from litestar.response import Stream

from onrecord.render.differences import Marked, differences, unmarked
from onrecord.render.parts.cases import (
    TextPair,
    cases_table,
    extent,
    metrics_table,
    notes,
    offence,
    subject,
    text_pairs,
    transition_text,
)
from onrecord.render.report import Block, Hyperlink, Paragraph, Section, with_code
from onrecord.render.spreadsheet import csv_chunks
from onrecord.server.pages.experiment import experiment_page
from onrecord.server.pages.site import HEADERS, Entry, Visit, Visiting
from onrecord_ledger.queries import experiments, plans, verdicts
from onrecord_ledger.queries.text import kept_columns
from onrecord_schemas.errors import Lost, NotFound, Refused
from onrecord_schemas.packet import CasePage
from onrecord_schemas.plan import Plan
from onrecord_schemas.views import CaseFilters, Verdict
from onrecord_schemas.words import called, sentence, shortened
from onrecord_workers.cases import ALL, verdict_cases

PAGE = 100
SEGMENTS_OFFERED = 200
LONGEST_ID = 100
# Of a case's repeats and runs, for each column.
PAIRS_SHOWN = 20


class Compared(NamedTuple):
    """One text that both arms share, or each arm's under its heading."""

    column: str
    sides: list[tuple[str, Marked | None]]


def _transition(text: str) -> tuple[str, str] | None:
    try:
        return msgspec.json.decode(text, type=tuple[str, str]) if text else None
    except msgspec.DecodeError as error:
        raise Refused('a transition is written as ["from","to"]') from error


@get("/experiments/{id:str}/cases", sync_to_thread=True)
def cases(
    visit: Visiting,
    id: FromPath[str],
    verdict: Entry = None,
    arm: FromQuery[str] = "",
    segment: FromQuery[str] = "",
    transition: FromQuery[str] = "",
    guardrail: FromQuery[str] = "",
    case: FromQuery[str] = "",
    page: Annotated[int, QueryParameter(ge=1, le=2**40)] = 1,
    csv: FromQuery[bool] = False,
) -> Response[Any]:
    visit.require_cases()
    reader, standing = visit.reader, experiments.summary_of(visit.reader, id).verdict
    if not (seq := verdict or standing):
        return _without_cases(visit, id, "There are no cases until a run has its verdict.")
    shown = verdicts.verdict(reader, id, seq)
    if shown.outcome == "INVALID":
        return _without_cases(
            visit, id, "This run is invalid, so its scores are withheld. The memo names the faulty cases."
        )
    plan, offset = plans.plan(reader, id, shown.run), (page - 1) * PAGE
    if (guardrail and guardrail not in plan.guardrails) or (arm and arm not in plan.arms):
        raise NotFound(f"the plan of the verdict at entry {shown.seq} has no such arm or guardrail")
    filters = CaseFilters(arm=arm or None, guardrail=guardrail or None, case=case or None)
    filters |= {"segment": segment or None, "transition": _transition(transition)}
    kept = kept_columns(reader, shown.run)
    if csv:
        every = verdict_cases(reader, id, seq, **filters, limit=ALL, show=kept)
        saved = {"Content-Disposition": f'attachment; filename="{id}-cases.csv"'}
        return Stream(csv_chunks(every), media_type="text/csv", headers=HEADERS | saved)
    try:
        matching = verdict_cases(
            reader, id, seq, **filters, offset=0 if case else offset, limit=PAGE, show=kept if case else ()
        )
    except (Refused, Lost) as error:
        # The verdict stands, though its evidence is gone or this challenger's run is invalid.
        return _without_cases(visit, id, sentence(f"the cases cannot be shown: {error}"))
    remarks: list[Block] = [Paragraph(note, aside=bool(matching.rows)) for note in notes(matching)]
    if standing and standing != shown.seq:
        link = Hyperlink(f"the one at entry {standing}", visit.url(verdict=None, page=None, case=None))
        remarks.insert(
            0, Paragraph((f"This is the verdict at entry {shown.seq}. The verdict that stands is ", link, "."))
        )
    if case:
        return _one_case(visit, plan, shown, filters, matching, remarks)

    def opening(case: str) -> Hyperlink:
        return Hyperlink(shortened(case, LONGEST_ID), visit.url(verdict=shown.seq, case=case), is_code=True)

    caption = f"{subject(matching)}, in the verdict at entry {shown.seq}: {extent(matching, offset)}"
    table = cases_table(matching, caption, opening) if matching.rows else Paragraph(f"{extent(matching, offset)}.")
    chosen = {"arm": arm or shown.arm, "segment": segment, "transition": transition, "guardrail": guardrail}
    return experiment_page(
        visit,
        id,
        "cases.html",
        "Cases",
        seq=shown.seq,
        pinned=verdict,
        choices={name: (chosen[name], options) for name, options in _choices(plan, shown, matching).items()},
        typed=["segment"] if len(shown.segments) > SEGMENTS_OFFERED else [],
        has_cases=not plan.evidence.summaries,
        shown=remarks if plan.evidence.summaries else [*remarks, table],
        page=page,
        pages=-(-matching.total // PAGE),
    )


def _without_cases(visit: Visit, id: str, why: str) -> Response[str]:
    return experiment_page(visit, id, "sections.html", "Cases", sections=[Section("", [Paragraph(with_code(why))])])


def _choices(plan: Plan, shown: Verdict, page: CasePage) -> dict[str, dict[str, str]]:
    moves = {transition_text(old, new): f"{old} → {new}" for old, new in page.transitions}
    return {
        "arm": {key: plan.arms[key].name for key in plan.challengers} if shown.rivals else {},
        "segment": {name: name for name in list(shown.segments)[:SEGMENTS_OFFERED]},
        "transition": moves,
        "guardrail": {name: name for name in plan.guardrails},
    }


def _one_case(
    visit: Visit, plan: Plan, shown: Verdict, filters: CaseFilters, page: CasePage, remarks: list[Block]
) -> Response[str]:
    if not page.rows:
        raise NotFound(f"the verdict at entry {shown.seq} has no such case under these filters")
    [row] = page.rows
    pairs = {column: list(text_pairs(row, column)) for column in page.shown}
    texts = (row.baseline_text, row.challenger_text)
    is_whole = all(texts) if plan.design == "paired" else any(texts)
    return experiment_page(
        visit,
        plan.id,
        "case.html",
        "Cases",
        row=row,
        subject=f"{called(page.systems[1])} against {called(page.systems[0])}, in the verdict at entry {shown.seq}",
        shown=[metrics_table(page, row), *offence(row), *remarks],
        keeps=bool(page.shown),
        texts=[_compared(page, column, pair) for column, some in pairs.items() for pair in some[:PAIRS_SHOWN]],
        is_cut=any(len(some) > PAIRS_SHOWN for some in pairs.values()),
        command=None if is_whole else _command(plan, shown.seq, filters.get("arm"), row.id, page.shown),
    )


def _command(plan: Plan, seq: int, arm: str | None, case: str, kept: tuple[str, ...]) -> str:
    """Shows a case from the original files."""
    files = ["PATH"] if plan.design == "preference" else ["--baseline", "PATH", "--challenger", "PATH"]
    chosen = ["--verdict", str(seq), *(["--arm", arm] if arm else []), f"--case={case}"]
    return shlex.join(["onrecord", "cases", plan.id, *chosen, "--show", ",".join(kept) or "COLUMNS", *files])


def _compared(page: CasePage, column: str, pair: TextPair) -> Compared:
    if pair.new is not None and (pair.old == pair.new or page.design == "preference"):
        whose = "In the comparison" if page.design == "preference" else "The same in both"
        return Compared(column, [(", ".join(filter(None, (whose, pair.labels[1]))), unmarked(pair.new))])
    roles = zip(("Baseline", "Challenger"), page.systems, pair.labels, strict=True)
    headings = [", ".join(filter(None, (f"{role}: {called(system)}", label))) for role, system, label in roles]
    if pair.old is not None and pair.new is not None:
        return Compared(column, list(zip(headings, differences(pair.old, pair.new), strict=True)))
    both = zip(headings, (pair.old, pair.new), strict=True)
    sides = [(heading, text) for heading, text in both if text is not None or page.design == "paired"]
    return Compared(column, [(heading, None if text is None else unmarked(text)) for heading, text in sides])


ROUTES = (cases,)
