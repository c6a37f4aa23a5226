"""What a signer weighs, in words. Their page shows them any change in these, and the server refuses one unseen."""

from onrecord.render.context import ReportContext, VerdictContext
from onrecord.render.parts.findings import reason
from onrecord.render.wording import ACTIONS
from onrecord_ledger.queries.signing import objections
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas.record.commands import Cosign, Decline, Override
from onrecord_schemas.views import OverrideView, Ruling


def state_of(item: OverrideView) -> str:
    if item.declined:
        return f"declined by {item.declined.by}: {item.declined.reason}"
    if item.waiting:
        return f"waits for {', '.join(item.awaiting)}"
    return "in force" if item.in_force else "not in force"


def stakes(reader: LedgerReader, about: ReportContext, written: OverrideView | None) -> dict[str, str]:
    """`written` is the candidate's newest override."""
    verdict = about.verdict
    assert verdict
    why = reason(VerdictContext(about.plan, verdict))
    against = (f"Entry {item.seq}: {item.reason}" for item in objections(reader, about.plan.id, verdict.candidate))
    override = written and f"Entry {written.seq}, by {written.by}: {ACTIONS[written.disposition]}; {state_of(written)}"
    return {
        "The newest verdict": f"Entry {verdict.seq}, {verdict.outcome.lower()}. {why}",
        "What stands": about.stands.reason,
        "Breaches and linked tests": " ".join(against) or "None counts against it.",
        "The plan": f"As of entry {about.dossier.plans[-1].seq}.",
        "The newest override": override or "None.",
    }


def outdates(objection: Ruling, written: OverrideView | None) -> bool:
    """Whether a breach came after an override that still waits, which then cannot set it aside."""
    return bool(written and written.waiting and objection.basis == "breach" and (objection.seq or 0) > written.seq)


def is_on_record(command: Override | Cosign | Decline, by: str, written: OverrideView, against: list[Ruling]) -> bool:
    """Whether the newest override already holds this: it comes again after a lost reply, or from another tab."""
    if isinstance(command, Decline):
        return command.override == written.hash and written.declined is not None and written.declined.by == by
    if not (written.in_force or written.waiting):
        return False
    if isinstance(command, Cosign):
        return command.override == written.hash and by not in written.awaiting
    if any(outdates(objection, written) for objection in against):
        return False
    said = by, command.verdict, command.disposition, command.ground, command.reason
    return said == (written.by, written.verdict, written.disposition, written.ground, written.reason)
