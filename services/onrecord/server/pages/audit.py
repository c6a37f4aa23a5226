"""The audit page: the last full audit, and the ledger's entries."""

from litestar import Response, get, post

from onrecord.render.parts.audit import fault_table, proofs
from onrecord.render.parts.record import log_table
from onrecord.render.report import Block, Code, Commands, Facts, Paragraph, Section, Tag
from onrecord.render.wording import moment, remainder
from onrecord.server.pages.auditor import Auditor
from onrecord.server.pages.experiment import LOG_PAGE
from onrecord.server.pages.site import Entry, Visiting, answer
from onrecord_ledger.log.hashing import digest
from onrecord_ledger.queries.entries import log
from onrecord_ledger.stores import chain_end
from onrecord_schemas.errors import Tampered
from onrecord_schemas.words import count

FAULTS_LISTED = 100


@get("/audit", sync_to_thread=True)
def audit_page(visit: Visiting, before: Entry = None) -> Response[str]:
    # The unchecked reader: this page must open on a damaged ledger too.
    reader = visit.site.ledger.reader
    length, line = chain_end(reader)
    try:
        logged = log(reader, None, LOG_PAGE, before)
        entries: Block = log_table(reversed(logged), "Entries, newest first")
    except Tampered as damage:
        logged, entries = [], Paragraph(f"These entries cannot be listed: {damage}.")
    headline, statement, findings = _result(visit.site.auditor, length)
    advice: list[Block] = [
        Paragraph("An audit here is this server's word about itself. To rely on nobody, verify a copy elsewhere."),
        Commands(["onrecord export audit-copy", "onrecord verify audit-copy"]),
    ]
    facts = Facts({"Ledger": Code(visit.site.ledger_id), "Entries": f"{length:,}", "Head": Code(digest(line))})
    return visit.page(
        "audit.html",
        "Audit",
        live=True,
        headline=headline,
        statement=statement,
        sections=[*findings, Section("Check it yourself", advice), Section("The chain", [facts, entries])],
        older=logged[0].seq if logged and logged[0].seq > 1 else None,
    )


def _result(auditor: Auditor, length: int) -> tuple[Tag, list[Block], list[Section]]:
    if auditor.running:
        return Tag("Verifying"), [Paragraph(f"{auditor.checked:,} of {length:,} entries so far.")], []
    if auditor.last is None:
        what = "An audit checks the chain and every signature, replays the rules, and recomputes every verdict."
        return Tag("Not audited since this server started"), [Paragraph(what)], []
    time, audit = auditor.last
    if isinstance(audit, str):
        return Tag("The audit did not finish", "bad"), [Paragraph(f"{moment(time)}: {audit}.")], []
    later = f" It does not cover the {length - audit.entries:,} written since." if length > audit.entries else ""
    when: list[Block] = [Paragraph(f"The audit of {moment(time)} read entries 1 to {audit.entries:,}.{later}")]
    if audit.ok:
        return Tag("Verified", "good"), when, proofs(audit)
    more = remainder(len(audit.faults), FAULTS_LISTED, "the output of onrecord verify")
    faults = Section("Faults", [fault_table(audit.faults[:FAULTS_LISTED]), *more])
    return Tag(f"Not verified: {count(len(audit.faults), 'fault')}", "bad"), when, [faults]


@post("/audit", sync_to_thread=True)
def start_audit(visit: Visiting) -> Response[dict[str, bool]]:
    visit.require_cases()
    visit.site.auditor.start(visit.site.verify)
    return answer({})


ROUTES = (audit_page, start_audit)
