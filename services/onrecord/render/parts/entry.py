"""One entry in full, for its page and for `log --entry`."""

from onrecord.render.parts.addresses import experiment_link
from onrecord.render.parts.record import deed
from onrecord.render.report import Block, Code, Commands, Facts, Items, Paragraph, Section
from onrecord_schemas.views import StoredEntry
from onrecord_schemas.words import sentence

CHECKED = "Its signature and its links to its neighbours hold. Only an audit checks the rules and the verdicts."
WITHHELD = "What it did, and its stored line, are left out of a blind reading, since they can give the conclusion away."


def entry_sections(entry: StoredEntry, *, blind: bool = False) -> list[Section]:
    logged = entry.logged
    facts = {
        "What it did": deed(logged) if logged and not blind else None,
        "Experiment": experiment_link(logged.experiment) if logged and logged.experiment and not blind else None,
        "Time": f"{logged.time:%Y-%m-%d %H:%M:%S} UTC" if logged else None,
        "Signed by": logged.by if logged else None,
        "Signer's key": Code(entry.key) if entry.key else None,
        "Hash": Code(entry.hash) if entry.hash else None,
        "Previous hash": Code(entry.prev) if entry.prev else None,
    }
    note = WITHHELD if blind else "The hash is the BLAKE3 of this line."
    line: list[Block] = [Paragraph(note, aside=True), *([] if blind else [Commands([entry.line or ""])])]
    return [
        Section("This entry is damaged", [Items([sentence(fault) for fault in entry.faults])]),
        Section("", [Facts({**facts}), *([] if entry.faults else [Paragraph(CHECKED, aside=True)])]),
        Section("Stored line", [] if entry.line is None else line),
    ]
