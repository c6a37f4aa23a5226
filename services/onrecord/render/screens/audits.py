"""An audit: its faults, or what it has and has not proved."""

from onrecord.render.terminal import plain, table
from onrecord.render.wording import count
from onrecord_schemas.views import Audit


def audit_screen(audit: Audit) -> str:
    if not audit.ok:
        rows = ((fault.seq, fault.kind, fault.detail) for fault in audit.faults)
        return f"NOT VERIFIED: {count(len(audit.faults), 'fault')}.\n\n{table(('entry', 'kind', 'fault'), rows)}"
    proved, not_proved = ("\n".join(f"- {plain(line)}" for line in lines) for lines in (audit.proved, audit.not_proved))
    return f"Verified, up to {audit.head}.\n\nProved:\n{proved}\n\nNot proved:\n{not_proved}"
