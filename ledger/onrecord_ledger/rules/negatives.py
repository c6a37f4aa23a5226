"""The register of negative results: which challengers a verdict puts in it, and the text by which they are found."""

from collections.abc import Iterable, Iterator

from onrecord_ledger.projections.catalog import Card, CatalogPage, filed
from onrecord_ledger.projections.documents import Run
from onrecord_ledger.projections.state import Effect, State
from onrecord_schemas.plan import BASELINE, Plan
from onrecord_schemas.record.commands import RecordVerdict


class NegativeCard(Card, frozen=True):
    """For each challenger that is listed: its key, the two systems and the segments that it harmed, all casefolded."""

    arms: tuple[tuple[str, str, str], ...]


class NegativePage(CatalogPage, frozen=True):
    prefix = "negatives"
    cards: tuple[NegativeCard, ...] = ()


def harmed_by(plan: Plan, command: RecordVerdict, arm: str) -> tuple[str, ...]:
    """Of a rival under rules 1, the chain shows only the segments whose guardrail it breached."""
    if arm == command.result.arm:
        return command.result.harmed
    if arm in command.trials:
        return command.trials[arm].harmed
    breached = (name for name, status in command.result.findings[arm].guardrails.items() if status == "breached")
    return tuple(sorted({segment for name in breached if (segment := plan.guardrails[name].segment)}))


def _is_negative(command: RecordVerdict, arm: str) -> bool:
    finding = command.result.findings[arm]
    report = command.trials.get(arm)
    goes_on = report and (report.more_batches or (report.unlabelled and finding.disposition == "acquire-evidence"))
    return not (finding.passes or finding.outcome == "RANKED" or goes_on)


def _text(parts: Iterable[object]) -> str:
    return "\n".join(map(str, parts)).casefold()


def file_negatives(state: State, seq: int, plan: Plan, run: Run, command: RecordVerdict) -> Iterator[Effect]:
    harms = {arm: harmed_by(plan, command, arm) for arm in command.result.findings}
    listed = [arm for arm, harmed in harms.items() if harmed or _is_negative(command, arm)]
    if arms := tuple((arm, _text((run.arms[arm], run.arms[BASELINE])), _text(harms[arm])) for arm in listed):
        yield from filed(state, NegativePage, NegativeCard(seq, arms))
