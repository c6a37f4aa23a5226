"""An audit."""

from onrecord.render.parts.audit import fault_table, proofs
from onrecord.render.parts.entry import entry_sections
from onrecord.render.report import Paragraph, Report
from onrecord.render.terminal import compact, screen
from onrecord_schemas.views import Audit, StoredEntry
from onrecord_schemas.words import count, sentence


def entry_screen(entry: StoredEntry) -> Report:
    damage = [Paragraph(sentence(entry.damage))] if entry.damage else []
    return screen([Paragraph(f"Entry {entry.seq} of {entry.entries}"), *damage], *entry_sections(entry))


def audit_screen(audit: Audit) -> Report:
    if audit.ok:
        extent = f"Checked only what came after entry {audit.resumed_after:,}" if audit.new_only else "Verified"
        return screen([Paragraph(f"{extent}, up to {audit.head}.")], *proofs(audit))
    headline = Paragraph(f"NOT VERIFIED: {count(len(audit.faults), 'fault')}.")
    return screen([headline], [compact(fault_table(audit.faults))])
