"""What surrounds a verdict on the record: amendments, looks, overrides, expiry, and the hashes that pin it."""

from collections.abc import Iterator

from onrecord.render.context import ReportContext
from onrecord.render.parts.record import attempts_table, changes_table
from onrecord.render.report import Block, Code, Commands, Facts, Items, Paragraph, Table, Tag, Text
from onrecord.render.wording import moment, remainder, tag
from onrecord_schemas.views import OverrideView, PlanView
from onrecord_schemas.words import called, count

RUNS_LISTED = 20

# Entries that have a table of their own.
_TABULATED = ("plan-registered", "plan-amended", "run-requested", "verdict-recorded", "verdict-overridden")


def amendment(view: PlanView, *, blind: bool = False, was_seen: bool = False) -> Iterator[Block]:
    """`was_seen` says that results which were run later had been on the ledger before it."""
    seen = f"after {count(view.runs_seen, 'run')}" if view.runs_seen else "before this experiment's first run"
    if was_seen and not view.runs_seen and not blind:
        seen += ", though its results were already on the ledger"
    if view.outcome_seen and not blind:
        seen += f", the last of them {view.outcome_seen}"
    yield changes_table(view, f"Amended at entry {view.seq} by {view.by}, {moment(view.time)}, {seen}")
    if not blind:
        yield Paragraph(f"Reason: {view.reason}")


def history(context: ReportContext) -> Iterator[Block]:
    """What people wrote or did after a result gives it away, so a blind memo keeps only the earlier amendments."""
    dossier, verdict = context.dossier, context.verdict
    amendments = [v for v in dossier.plans if v.changes and not (context.blind and v.seq > context.registered.seq)]
    if start := dossier.complete_from:
        yield Paragraph(f"Most runs, notes and promotions before entry {start:,} are left out. The timeline has all.")
    for view in amendments:
        under_it = {run.seq for run in dossier.runs if run.plan == view.seq}
        was_seen = any(one.not_binding == "seen" and one.run in under_it for one in dossier.verdicts)
        yield from amendment(view, blind=context.blind, was_seen=was_seen)
    if verdict:
        use = f"{count(verdict.candidates_tried, 'candidate')} in {count(verdict.runs_on_cases, 'run')}"
        yield Paragraph(f"Up to this verdict, its run's cases had been used for {use}, across the ledger.")
    if context.blind:
        yield Paragraph("Overrides, notes, other verdicts and later amendments, if any, are withheld.", aside=True)
        return
    runs, this_run = dossier.runs[-RUNS_LISTED:], verdict.run if verdict else None
    attempts = attempts_table(dossier, runs, looks=context.plan.has_looks, this_run=this_run, page=context.address)
    yield attempts.without("Estimate")
    yield from remainder(dossier.attempts, len(runs), "the timeline")
    header = ("Entry", "By", "For", "Disposition", "Ground", "Reason", "State")
    yield Table("Overrides", header, [_override(item) for item in dossier.overrides])
    others = [item for item in dossier.timeline if item.type not in _TABULATED]
    yield Items([f"Entry {item.seq}: {item.by} {item.summary}" for item in others])
    absent = [noun for noun, items in (("amendment", amendments), ("override", dossier.overrides)) if not items]
    if absent:
        yield Paragraph(f"There has been no {' and no '.join(absent)}.")


def _override(item: OverrideView) -> tuple[Text, ...]:
    state = "in force" if item.in_force else f"waits for {', '.join(item.awaiting)}" if item.waiting else "not in force"
    if item.declined:
        state = f"declined by {item.declined.by} at entry {item.declined.seq}"
    disposition = tag(item.disposition) if item.in_force else Tag(item.disposition)
    return (
        str(item.seq),
        f"{item.by}, {moment(item.time)}",
        called(item.candidate),
        disposition,
        item.ground,
        item.reason,
        state,
    )


def expiry(context: ReportContext) -> Iterator[Block]:
    plan = context.current
    terms = [f"The evidence counts through {plan.expires} (UTC)."] if plan.expires else []
    terms += [f"It expires on any of: {', '.join(plan.expires_on)}."] if plan.expires_on else []
    lapsed = [context.stands.reason] if context.stands.basis in ("expired", "affected") and not context.blind else []
    yield Paragraph(" ".join(lapsed + (terms or ["The plan sets no date and no trigger."])))


def hashes(context: ReportContext) -> Iterator[Block]:
    view, verdict = context.registered, context.verdict
    facts: dict[str, Text | None] = {"Ledger": Code(context.ledger), "Plan": Code(view.plan_hash)}
    facts["Rule"] = Code(view.rule_hash)
    if verdict:
        facts["Evidence"] = Code(verdict.evidence_hash)
        facts[f"Result (method {verdict.method})"] = Code(verdict.result_hash)
        facts[f"Entry {verdict.seq}"] = Code(verdict.hash)
        facts |= {f"File {source.name}": source.digest and Code(source.digest) for source in verdict.sources}
    yield Facts(facts)
    yield Paragraph("These commands check every signature and recompute every verdict. The second needs no server.")
    yield Commands(["onrecord export audit-copy", "onrecord verify audit-copy"])
