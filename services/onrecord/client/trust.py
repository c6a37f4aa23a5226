"""How far a ledger can be trusted: what pages, memos and `show` say about damage and the last audit."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from onrecord.client.last_audit import LastAudit
from onrecord.render.report import Paragraph, Report, Tag, Tone
from onrecord.render.wording import moment
from onrecord_ledger.stores import LedgerReader, chain_end
from onrecord_schemas.words import count, sentence

# Stored bytes can change without any new entry.
FRESH_FOR = timedelta(days=1)
DISTRUST = "Do not rely on what is shown here."


class Notice(NamedTuple):
    tone: Tone
    headline: str
    detail: str = ""


def failure_of(last: LastAudit | None) -> Notice | None:
    """It quotes no fault, which could quote evidence."""
    if last is None or last.audit.ok:
        return None
    found = f"{count(last.faults, 'fault')}, the first at entry {min(fault.seq for fault in last.audit.faults)}"
    return Notice("bad", "This ledger failed its audit.", f"On {moment(last.time)} it had {found}. {DISTRUST}")


def notice_of(reader: LedgerReader, last: LastAudit | None, damage: str | None) -> Notice | None:
    """None after a recent audit of the whole chain that passed."""
    from onrecord_workers.audit.holdings import holds

    if failure := failure_of(last):
        return failure
    if damage:
        return Notice("bad", "This ledger cannot be trusted.", f"{sentence(damage.rstrip('.'))} {DISTRUST}")
    if last is None:
        return Notice("plain", "This ledger has not been audited here.")
    when, audit = moment(last.time), last.audit
    if not holds(reader, audit.entries, audit.head or ""):
        return Notice(
            "open", "The last audit was of another chain.", f"It passed on {when}, before a restore or reset."
        )
    if (later := chain_end(reader)[0] - audit.entries) > 0:
        since = f"the {later:,} entries" if later > 1 else "the entry"
        return Notice("plain", "The last audit is out of date.", f"It passed on {when}, before {since} written since.")
    if datetime.now(UTC) - last.time > FRESH_FOR:
        return Notice("plain", "The last audit is out of date.", f"It passed on {when}, more than a day ago.")
    return None


def qualified(memo: Report, notice: Notice | None) -> Report:
    """A saved memo has no page around it, so it carries the warning itself."""
    if notice is None or notice.tone != "bad":
        return memo
    warning = Paragraph((Tag(notice.headline, "bad"), f" {notice.detail}"))
    return replace(memo, headline=Tag(memo.headline.text), opening=[warning, *memo.opening])
