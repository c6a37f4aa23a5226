"""A notification in plain words, as the body of a Slack incoming webhook."""

import html
import re
from collections.abc import Callable
from typing import Any

from onrecord.render.terminal import plain
from onrecord_schemas import notifications as n
from onrecord_schemas.views import Basis
from onrecord_schemas.words import count, number, several

Quote = Callable[[object], str]

LONGEST_NAME, LONGEST_SECTION = 256, 3_000

_REASONS: dict[Basis, str] = {
    "kind": "A plan of this kind never opens a gate.",
    "withdrawn": "The plan was withdrawn.",
    "expired": "The evidence has expired.",
    "affected": "A run was marked as affected.",
    "override": "The owner overrode the verdict.",
    "breach": "The candidate breached a zero-tolerance guardrail, here or in another experiment.",
    "online": "A linked online test decides.",
    "verdict": "Its verdict decides.",
    "pending": "A run waits for its verdict.",
    "untested": "This candidate has no verdict.",
    "unbound": "No verdict counts under the current rule.",
}


def slack_message(notification: n.Notification) -> dict[str, Any]:
    """Slack shows the blocks, and parses no markup in plain text. Services that copy its API show `text`."""
    url, words = notification.data.url, _escaped(_words(notification, _shortened))
    words = words if len(words) <= LONGEST_SECTION else re.sub(r"&\w*$", "", words[: LONGEST_SECTION - 1]) + "…"
    blocks: list[object] = [{"type": "section", "text": {"type": "plain_text", "text": words, "emoji": False}}]
    if url:
        blocks.append({"type": "context", "elements": [{"type": "mrkdwn", "text": f"<{url}|Open in onrecord>"}]})
    text = f"{_escaped(_words(notification, _as_code))}\n{url}".strip()
    return {"text": text, "blocks": blocks, "unfurl_links": False, "unfurl_media": False}


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)


def _shortened(value: object) -> str:
    text = plain(value)
    return text if len(text) <= LONGEST_NAME else f"{text[: LONGEST_NAME - 1]}…"


def _as_code(value: object) -> str:
    """Some services find mentions and links even in code, so a space of no width breaks each."""
    broken = re.sub(r"[@#:]|\.(?=[^\W\d])", "\\g<0>\u200b", _shortened(value).replace("`", "'"))
    return f"`{broken}`"


def _words(notification: n.Notification, quote: Quote) -> str:
    match notification:
        case n.NewVerdict(data=verdict):
            lines = (_judged(one, quote) for one in verdict.challengers.values())
            return "\n".join([f"{_run(verdict, quote)} has its verdict.", *lines])
        case n.FailedRun(data=run):
            return f"{_run(run, quote)} could not be judged. Its page has the cause."
        case n.ChangedGate(data=gate):
            before = f" It was {gate.previous}." if gate.previous else ""
            subject = f"The gate of {quote(gate.experiment)} is now {gate.gate.upper()} for {quote(gate.candidate)}."
            return f"{subject}{before} {_REASONS[gate.basis]}"
        case n.OutdatedGates(data=plan):
            change = f"{quote(plan.experiment)} was amended, expired or withdrawn, or its baseline was marked affected"
            return (
                f"{change}, so the gates of its older candidates may have changed too. Ask the gate before deploying."
            )
        case n.CosignRequest(data=override):
            return (
                f"{quote(override.by)} wants to override {quote(override.experiment)} with {override.disposition} for "
                f"{quote(override.candidate)}. It waits for {several([*map(quote, override.awaiting)])} to cosign: "
                f"{quote(f'onrecord cosign {override.experiment} {override.override}')}"
            )
        case n.DeclinedCosign(data=refusal):
            return (
                f"{quote(refusal.by)} declined to cosign the override of {quote(refusal.experiment)} for "
                f"{quote(refusal.candidate)}, so it will not take effect. {quote(refusal.owner)} can read why, and "
                f"write another: {quote(f'onrecord show {refusal.experiment}')}"
            )
        case n.UnreportedPlan(data=due):
            return f"{quote(due.experiment)} was due on {due.due}, and has no run. Its owner is {quote(due.owner)}."
        case n.FailedAudit(data=audit) if audit.faults:
            faults = f"{count(audit.faults, 'fault')} ({', '.join(audit.kinds)}), the first at entry {audit.first_seq}"
            return f"The ledger FAILED its audit: {faults}. Run onrecord verify before relying on a gate."
        case n.FailedAudit():
            return "The ledger's audit could not finish. The service's log has the cause."
        case n.AddressTest():
            return "This is a test from onrecord. Its notifications will arrive here."


def _run(run: n.AboutRun, quote: Quote) -> str:
    return f"Run {run.run} of {quote(run.experiment)}{f' on {quote(run.line)}' if run.line else ''}"


def _judged(judged: n.Judged, quote: Quote) -> str:
    figures = "" if judged.estimate is None else f" The estimate is {number(judged.estimate)}"
    if figures:
        figures += (
            "." if None in (judged.low, judged.high) else f", from {number(judged.low)} to {number(judged.high)}."
        )
    force = f" This verdict does not count ({judged.not_binding})." if judged.not_binding else ""
    force = " This run only watched a candidate that had passed." if judged.watch else force
    return f"{quote(judged.candidate)} is {judged.outcome}.{figures}{force} Its gate is {judged.gate.upper()}."
