"""The audit page, with the last full audit and the ledger's entries, and a page for each entry."""

from typing import Annotated

from litestar import Response, get, post
from litestar.params import FromPath, FromQuery, QueryParameter

from onrecord.client.last_audit import FAULTS_KEPT, LastAudit
from onrecord.render.parts.audit import fault_table, proofs
from onrecord.render.parts.entry import entry_sections
from onrecord.render.parts.record import log_table
from onrecord.render.report import Block, Code, Commands, Facts, Paragraph, Section, Tag
from onrecord.render.wording import moment, remainder
from onrecord.server.pages.experiment import LOG_PAGE
from onrecord.server.pages.site import Entry, Visit, Visiting, answer
from onrecord.server.read_roles import may_read_cases
from onrecord_ledger.log.hashing import digest
from onrecord_ledger.queries.stored_entry import stored_entry, stored_log
from onrecord_ledger.stores import chain_end
from onrecord_schemas.words import count, sentence

WHAT_IT_IS = "An audit checks the chain and every signature, replays the rules, and recomputes every verdict."


@get("/audit", sync_to_thread=True)
def audit_page(visit: Visiting, before: Entry = None) -> Response[str]:
    # The unchecked reader: these pages must open on a damaged ledger too.
    reader = visit.site.ledger.reader
    length, line = chain_end(reader)
    newest = min(length, before - 1) if before else length
    seqs = [*range(newest, max(0, newest - LOG_PAGE), -1)]
    listed = ((seq, entry) if isinstance(entry, str) else entry for seq, entry in stored_log(reader, seqs).items())
    may_audit = visit.access is None or may_read_cases(visit.access.roles)
    last = visit.site.auditor.last()
    headline, statement = _statement(visit, last, length)
    advice: list[Block] = [
        Paragraph("An audit here is this server's word about itself. To rely on nobody, verify a copy elsewhere."),
        Commands(["onrecord export audit-copy", "onrecord verify audit-copy"]),
    ]
    head = Code(digest(line)) if length else None
    facts = Facts({"Ledger": Code(visit.site.ledger_id), "Entries": f"{length:,}", "Head": head})
    is_overtaken = last and last.audit.ok and headline.tone == "bad"
    return visit.page(
        "audit.html",
        "Audit",
        headline=headline,
        statement=statement,
        may_audit=may_audit,
        sections=[
            *(_findings(last, may_audit) if last and not is_overtaken else []),
            Section("Check it yourself", advice),
            Section("The chain", [facts, log_table(listed, "Entries, newest first")]),
        ],
        older=seqs[-1] if seqs and seqs[-1] > 1 else None,
    )


def _statement(visit: Visit, last: LastAudit | None, length: int) -> tuple[Tag, list[Block]]:
    auditor, notice = visit.site.auditor, visit.notice()
    if auditor.running:
        return Tag("Verifying"), [Paragraph(f"{min(auditor.checked, length):,} of {length:,} entries so far.")]
    said: list[Block] = [Paragraph(WHAT_IT_IS)]
    if last:
        said = [Paragraph(f"The audit of {moment(last.time)} read the chain up to entry {last.audit.entries:,}.")]
    if auditor.unfinished:
        said.insert(0, Paragraph(sentence(f"the newest audit did not finish: {auditor.unfinished.rstrip('.')}")))
    if last and not last.audit.ok:
        return Tag(f"Not verified: {count(last.faults, 'fault')}", "bad"), said
    if notice and notice.detail:
        said.append(Paragraph(notice.detail))
    if auditor.unfinished:
        return Tag("The audit did not finish", "bad"), said
    return Tag(notice.headline.removesuffix("."), notice.tone) if notice else Tag("Verified", "good"), said


def _findings(last: LastAudit, may_audit: bool) -> list[Section]:
    if last.audit.ok:
        return proofs(last.audit)
    table = fault_table(last.audit.faults)
    if not may_audit:
        why = Paragraph("A fault's words can quote evidence, which your role may not read.", aside=True)
        return [Section("Faults", [table.without("Fault"), why])]
    return [Section("Faults", [table, *remainder(last.faults, FAULTS_KEPT, "the output of onrecord verify")])]


@post("/audit", sync_to_thread=True)
def start_audit(visit: Visiting) -> Response[dict[str, bool]]:
    visit.require_cases()
    visit.site.auditor.start(visit.site.verify)
    return answer({})


@get("/entries/{seq:int}", sync_to_thread=True)
def entry_page(visit: Visiting, seq: FromPath[int], blind: FromQuery[bool] = False) -> Response[str]:
    entry = stored_entry(visit.site.ledger.reader, seq, visit.site.damage())
    sections, query = entry_sections(entry, blind=blind), "?blind=true" if blind else ""
    return visit.page("entry.html", f"Entry {seq}", entry=entry, sections=sections, query=query)


@get("/entries", sync_to_thread=False)
def find_entry(visit: Visiting, seq: Annotated[int, QueryParameter(ge=1)]) -> Response[str]:
    response = answer("", 303, "text/plain")
    response.set_header("Location", f"/entries/{seq}")
    return response


ROUTES = (audit_page, start_audit, entry_page, find_entry)
