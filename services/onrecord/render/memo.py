"""The decision memo: its sections, in order."""

from collections.abc import Callable, Iterator
from functools import partial

from msgspec.structs import replace

from onrecord.render.context import ReportContext, VerdictContext
from onrecord.render.parts import details, history, provenance, results
from onrecord.render.parts.commits import by_commit
from onrecord.render.parts.judges import judges
from onrecord.render.parts.rule import rule
from onrecord.render.parts.statement import headline, next_action, opening
from onrecord.render.parts.terms import terms_in
from onrecord.render.report import Block, Code, Paragraph, Report, Section
from onrecord.render.wording import moment
from onrecord_ledger.queries.history import history as recent_history
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas.history import History


def memo(reader: LedgerReader, context: ReportContext, history_of: Callable[[str], History] | None = None) -> Report:
    """A standing plan's memo also shows its newest commits, unless it is blind. `history_of` may fetch those."""
    history_of = history_of or partial(recent_history, reader)
    commits = history_of(context.plan.id) if context.plan.is_standing and not context.blind else None
    report = _report(context, _sections(context, commits))
    return replace(report, sections=[*report.sections, Section("Terms used here", [terms_in(report)])])


def brief(context: ReportContext) -> Report:
    """The statement and what the rule read, for a job summary or beside an override."""
    return _report(context, _what_the_rule_read(context))


def _report(context: ReportContext, sections: Iterator[Section]) -> Report:
    plan, verdict = context.plan, context.verdict
    about = [plan.kind, f"owner {context.dossier.owner}"]
    if verdict:
        times = [moment(item.time) for item in context.dossier.verdicts if item.seq == verdict.seq]
        about += [f"verdict at entry {verdict.seq}", *times]
    return Report(
        name=plan.id,
        title=plan.decision.strip() or plan.id,
        subtitle=" · ".join(about),
        headline=headline(context),
        opening=list(opening(context)),
        sections=[section for section in sections if section.blocks],
    )


def _what_the_rule_read(context: ReportContext) -> Iterator[Section]:
    if shown := context.of_verdict:
        yield Section("Results against the bars", _against_bars(shown))
        yield Section("Cases that count against a guardrail", [results.failing_cases(shown)])
        yield Section("Implementation checks", results.checks(shown.verdict))
        yield Section("What was checked", provenance.what_was_checked(shown))


def _against_bars(context: VerdictContext) -> Iterator[Block]:
    if context.verdict.primary:
        yield from results.plots(context)
        # The plots above name what each rule reads, and its bar.
        yield results.readings(context, results.rule_rows(context)).without("Reads", "Bar")
        yield from results.challengers(context)


def _details(context: VerdictContext) -> Iterator[Section]:
    verdict, blind = context.verdict, context.blind
    # These describe the challenger that did best, so among several they would name the winner.
    if blind and verdict.rivals:
        return
    of = f", for {context.called(verdict.arm)}" if verdict.rivals else ""
    yield Section("Ranking", [] if blind else [details.ranking(context)])
    yield Section(f"Segments{of}", details.segments(context))
    yield Section(f"Paired transitions{of}", details.transitions(context))
    yield Section(f"Strength of the evidence{of}", results.strength(context))
    yield Section(f"The judge and the labels{of}", judges(context))
    yield Section("Negative evidence", [] if blind or verdict.is_partial else details.negative_evidence(context))
    yield Section(f"Exploratory results{of}", [details.exploratory(context), *details.drift(context)])


def _kept_for_best(context: VerdictContext, best: str) -> Paragraph:
    command = f"onrecord report {context.plan.id} --verdict {context.verdict.seq}"
    kept = f"Figures by segment and caveats are kept only for {context.called(best)}, which did best: "
    return Paragraph((kept, Code(command), "."))


def _sections(context: ReportContext, commits: History | None) -> Iterator[Section]:
    shown = context.of_verdict
    yield Section("The rule as registered", rule(context.registered, context.arms, context.verdict))
    yield from _what_the_rule_read(context)
    if shown:
        yield from _details(shown)
        if (best := context.best_arm) and best != shown.verdict.arm and not context.blind:
            yield Section("Further details", [_kept_for_best(shown, best)])
    if commits and commits.points:
        yield Section("History by commit", by_commit(commits, context.address))
    yield Section("Confounds and prohibited inferences", details.limits(context))
    yield Section("Amendments, looks and overrides", history.history(context))
    yield Section("Expiry", history.expiry(context))
    yield Section("Next action", [] if context.blind else [Paragraph(next_action(context))])
    yield Section("Hashes, and how to verify them", history.hashes(context))
