"""An audit: its faults, or what it has and has not proved."""

from collections.abc import Iterable

from onrecord.render.parts.record import entry_link
from onrecord.render.report import Items, Section, Table
from onrecord_schemas.views import Audit, Fault


def fault_table(faults: Iterable[Fault]) -> Table:
    rows = [(entry_link(one.seq), one.kind, one.detail) for one in faults]
    return Table("By entry", ("Entry", "Kind", "Fault"), rows, unbroken=("Entry", "Kind"))


def proofs(audit: Audit) -> list[Section]:
    return [Section("Proved", [Items(audit.proved)]), Section("Not proved", [Items(audit.not_proved)])]
