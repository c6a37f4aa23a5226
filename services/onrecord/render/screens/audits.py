"""An audit."""

from onrecord.render.parts.audit import fault_table, proofs
from onrecord.render.report import Paragraph, Report
from onrecord.render.terminal import compact, screen
from onrecord_schemas.views import Audit
from onrecord_schemas.words import count


def audit_screen(audit: Audit) -> Report:
    if audit.ok:
        return screen([Paragraph(f"Verified, up to {audit.head}.")], *proofs(audit))
    headline = Paragraph(f"NOT VERIFIED: {count(len(audit.faults), 'fault')}.")
    return screen([headline], [compact(fault_table(audit.faults))])
