"""The decision memo: its sections, in order."""

from collections.abc import Iterator

from onrecord.reports import details, history, results
from onrecord.reports.blocks import Memo, Paragraph, Section
from onrecord.reports.matter import Matter
from onrecord.reports.phrases import moment
from onrecord.reports.rule import rule
from onrecord.reports.statement import headline, next_action, opening


def memo(matter: Matter) -> Memo:
    return _with(matter, _sections(matter))


def brief(matter: Matter) -> Memo:
    """The statement and what the rule read, for a job summary or beside an override."""
    return _with(matter, _read(matter))


def _with(matter: Matter, sections: Iterator[Section]) -> Memo:
    plan, verdict = matter.plan, matter.verdict
    about = [plan.kind, f"owner {matter.dossier.owner}"]
    if verdict:
        times = [moment(item.time) for item in matter.dossier.verdicts if item.seq == verdict.seq]
        about += [f"verdict at entry {verdict.seq}", *times]
    return Memo(
        experiment=plan.id,
        title=plan.decision.strip() or plan.id,
        subtitle=" · ".join(about),
        headline=headline(matter),
        opening=list(opening(matter)),
        sections=[section for section in sections if section.blocks],
    )


def _read(matter: Matter) -> Iterator[Section]:
    if verdict := matter.verdict:
        yield Section("Results against the bars", results.readings(matter, verdict))
        yield Section("Cases that count against a guardrail", results.failing_cases(matter))
        yield Section("Implementation checks", results.checks(verdict))


def _sections(matter: Matter) -> Iterator[Section]:
    verdict, blind = matter.verdict, matter.blind
    yield Section("The rule as registered", rule(matter.registered, matter.arms))
    yield from _read(matter)
    # These describe the challenger that did best, so among several they would name the winner.
    if verdict and not (blind and verdict.rivals):
        of = f", for {verdict.candidate.name}" * bool(verdict.rivals)
        yield Section("Ranking", [] if blind else details.ranking(matter, verdict))
        yield Section(f"Segments{of}", details.segments(matter, verdict))
        yield Section(f"Paired transitions{of}", details.transitions(matter, verdict))
        yield Section(f"Strength of the evidence{of}", results.strength(verdict))
        yield Section("Negative evidence", [] if blind or matter.erased else details.negative_evidence(verdict))
        yield Section(f"Exploratory results{of}", details.exploratory(matter, verdict))
    yield Section("Confounds and prohibited inferences", details.limits(matter))
    yield Section("Amendments, looks and overrides", history.history(matter))
    yield Section("Expiry", history.expiry(matter))
    yield Section("Next action", [] if blind else [Paragraph(next_action(matter))])
    yield Section("Hashes, and how to verify them", history.hashes(matter))
