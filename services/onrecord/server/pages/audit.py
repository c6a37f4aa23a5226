"""The audit page: the last full audit, and the ledger's entries."""

from litestar import Response, get, post

from onrecord.render.blocks import Block, Code, Commands, Facts, Items, Paragraph, Section, Table, Tag
from onrecord.render.phrases import moment, remainder
from onrecord.render.wording import count
from onrecord.server.pages.auditor import Auditor
from onrecord.server.pages.experiment import LOG_PAGE, log_table
from onrecord.server.pages.site import Entry, Visiting, answer
from onrecord_ledger.log.hashing import digest
from onrecord_ledger.queries.entries import log
from onrecord_schemas.errors import Tampered

FAULTS_LISTED = 100


@get("/audit", sync_to_thread=True)
def audit_page(visit: Visiting, before: Entry = None) -> Response[str]:
    # The unchecked reader: this page must open on a damaged ledger too.
    reader = visit.site.ledger.reader
    length, line = reader.last() or (0, b"")
    try:
        logged = log(reader, None, LOG_PAGE, before)
        entries: Block = log_table(logged, whole_ledger=True)
    except Tampered as damage:
        logged, entries = [], Paragraph(f"These entries cannot be listed: {damage}.")
    headline, statement, findings = _result(visit.site.auditor, length)
    own: list[Block] = [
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
        sections=[*findings, Section("Check it yourself", own), Section("The chain", [facts, entries])],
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
    later = f" It does not cover the {length - audit.entries:,} written since." * (length > audit.entries)
    when: list[Block] = [Paragraph(f"The audit of {moment(time)} read entries 1 to {audit.entries:,}.{later}")]
    if audit.ok:
        proofs = [Section("Proved", [Items(audit.proved)]), Section("Not proved", [Items(audit.not_proved)])]
        return Tag("Verified", "good"), when, proofs
    rows = [(str(fault.seq), fault.kind, fault.detail) for fault in audit.faults[:FAULTS_LISTED]]
    more = remainder(len(audit.faults), FAULTS_LISTED, "the output of onrecord verify")
    faults = Section("Faults", [Table("By entry", ("Entry", "Kind", "Fault"), rows), *more])
    return Tag(f"Not verified: {count(len(audit.faults), 'fault')}", "bad"), when, [faults]


@post("/audit", sync_to_thread=True)
def start_audit(visit: Visiting) -> Response[dict[str, bool]]:
    visit.require_cases()
    visit.site.auditor.start(visit.site.verify)
    return answer({})


ROUTES = (audit_page, start_audit)
