"""The cases behind a verdict, as its own method reads them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

from msgspec.structs import replace

from onrecord_ledger.queries.lost import stored_evidence
from onrecord_ledger.queries.runs import sources_on_record
from onrecord_ledger.queries.text import kept_columns
from onrecord_ledger.queries.verdicts import JudgedEvidence, judged_evidence
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas.errors import Refused
from onrecord_schemas.packet import CasePage
from onrecord_schemas.views import CaseFilters
from onrecord_schemas.words import several

if TYPE_CHECKING:
    from onrecord_workers.case_texts import Origin
    from onrecord_workers.evidence.text import CaseText

ALL = 2**53
ReadFiles = Callable[[Sequence[str], Sequence["Origin"]], Mapping["Origin", Sequence["CaseText"]]]


def verdict_cases(
    reader: LedgerReader,
    id: str,
    seq: int | None = None,
    *,
    offset: int = 0,
    limit: int = 100,
    show: str | Sequence[str] = (),
    read_files: ReadFiles | None = None,
    **filters: Unpack[CaseFilters],
) -> CasePage:
    """`show` names columns of text, as a list or with commas. Without `read_files`, the plan must keep them."""
    # Clients import this module at start-up, and most commands need no numpy.
    from onrecord_workers.case_texts import origins_of, with_text
    from onrecord_workers.methods import method
    from onrecord_workers.trials.judging import evidence_loader, pool_for

    judged = judged_evidence(reader, id, seq, filters.get("arm"))
    columns = _columns(reader, judged.run, show, has_files=read_files is not None)
    load = evidence_loader(partial(stored_evidence, reader))
    own = load(judged.evidence)
    plan, pool = pool_for(
        judged.plan,
        [judged.challenger],
        judged.earlier,
        own,
        load,
        judged.draw,
        seed=judged.seed,
        baseline=judged.baseline,
        free=judged.free,
    )
    chosen: dict[str, Any] = {**filters, "arm": judged.arm, "runs": [*(one.seq for one in judged.earlier), judged.run]}
    page = method(judged.method).case_table(plan, pool.evidence, offset=offset, limit=limit, **chosen)
    old, new = (str(system) if plan.is_standing else system.name for system in judged.systems)
    page = replace(page, systems=(old, new))
    if plan.evidence.summaries:
        return page
    page = replace(page, notes=(*page.notes, *_notes(judged, is_arm_chosen=bool(filters.get("arm")))))
    if not columns:
        return page
    origins = origins_of(judged, page, lambda hash: own if hash == judged.evidence else load(hash))
    from_files = read_files(columns, origins) if read_files else {}
    return with_text(reader, page, columns, origins, from_files, partial(_where_it_is, reader))


def _columns(reader: LedgerReader, run: int, show: str | Sequence[str], *, has_files: bool) -> list[str]:
    names = (name.strip() for name in (show.split(",") if isinstance(show, str) else show))
    columns = list(dict.fromkeys(filter(None, names)))
    kept = kept_columns(reader, run) if columns or has_files else ()
    if has_files and not (columns := columns or list(kept)):
        raise Refused("name the columns to show from these files, as in --show prompt,output")
    if not has_files and (others := [name for name in columns if name not in kept]):
        keeps = f"keeps only {several(kept)}" if kept else "keeps no text"
        raise Refused(
            f"the plan of run {run} {keeps}, so {others[0]!r} is only in the run's own files; "
            "give those to `onrecord cases`, as --baseline PATH --challenger PATH or as one file with every arm"
        )
    return columns


def _notes(judged: JudgedEvidence, *, is_arm_chosen: bool) -> Iterator[str]:
    plan = judged.plan
    if earlier := [str(part.seq) for part in judged.earlier if part.validity != "spoilt"]:
        yield f"The verdict pools the runs {several([*earlier, str(judged.run)])}."
    if stored := sorted({part.seq for parts in (judged.baseline.results if judged.baseline else ()) for part in parts}):
        yield f"The baseline's results are stored ones, from {several([f'run {seq}' for seq in stored])}."
    others = [f"{plan.arms[key].name} (arm {key})" for key in plan.challengers if key != judged.arm]
    if others and not is_arm_chosen:
        yield f"Only {plan.arms[judged.arm].name} is shown. Choose an arm to see {several(others)}."


def _where_it_is(reader: LedgerReader, origin: "Origin") -> str:
    sources = [source for source in sources_on_record(reader, origin.run) if source.arm == origin.arm]
    names = [source.name for source in sources if source.digest]
    return f"it was sent as {several(names)}" if names else "it was sent from memory, and not from a file"
