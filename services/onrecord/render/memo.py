"""The decision memo: its sections, in order."""

from collections.abc import Iterator

from onrecord.render import details, history, results
from onrecord.render.blocks import Memo, Paragraph, Section
from onrecord.render.context import ReportContext
from onrecord.render.phrases import moment
from onrecord.render.rule import rule
from onrecord.render.statement import headline, next_action, opening


def memo(context: ReportContext) -> Memo:
    return _with(context, _sections(context))


def brief(context: ReportContext) -> Memo:
    """The statement and what the rule read, for a job summary or beside an override."""
    return _with(context, _read(context))


def _with(context: ReportContext, sections: Iterator[Section]) -> Memo:
    plan, verdict = context.plan, context.verdict
    about = [plan.kind, f"owner {context.dossier.owner}"]
    if verdict:
        times = [moment(item.time) for item in context.dossier.verdicts if item.seq == verdict.seq]
        about += [f"verdict at entry {verdict.seq}", *times]
    return Memo(
        experiment=plan.id,
        title=plan.decision.strip() or plan.id,
        subtitle=" · ".join(about),
        headline=headline(context),
        opening=list(opening(context)),
        sections=[section for section in sections if section.blocks],
    )


def _read(context: ReportContext) -> Iterator[Section]:
    if verdict := context.verdict:
        yield Section("Results against the bars", results.readings(context, verdict))
        yield Section("Cases that count against a guardrail", results.failing_cases(context))
        yield Section("Implementation checks", results.checks(verdict))


def _sections(context: ReportContext) -> Iterator[Section]:
    verdict, blind = context.verdict, context.blind
    yield Section("The rule as registered", rule(context.registered, context.arms))
    yield from _read(context)
    # These describe the challenger that did best, so among several they would name the winner.
    if verdict and not (blind and verdict.rivals):
        of = f", for {verdict.candidate.name}" * bool(verdict.rivals)
        yield Section("Ranking", [] if blind else details.ranking(context, verdict))
        yield Section(f"Segments{of}", details.segments(context, verdict))
        yield Section(f"Paired transitions{of}", details.transitions(context, verdict))
        yield Section(f"Strength of the evidence{of}", results.strength(verdict))
        yield Section("Negative evidence", [] if blind or context.erased else details.negative_evidence(verdict))
        yield Section(f"Exploratory results{of}", details.exploratory(context, verdict))
    yield Section("Confounds and prohibited inferences", details.limits(context))
    yield Section("Amendments, looks and overrides", history.history(context))
    yield Section("Expiry", history.expiry(context))
    yield Section("Next action", [] if blind else [Paragraph(next_action(context))])
    yield Section("Hashes, and how to verify them", history.hashes(context))
