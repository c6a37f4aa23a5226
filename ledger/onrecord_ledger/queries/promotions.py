"""The promotions of a standing plan, and the baseline that its runs are judged against."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from onrecord_ledger.log.chain import Record
from onrecord_ledger.projections.documents import Experiment, Promotion
from onrecord_ledger.projections.state import State
from onrecord_ledger.queries.baseline_advice import after_lost_anchor, moving_anchor
from onrecord_ledger.queries.entries import oldest_first, records_at, stamp
from onrecord_ledger.rules.baselines import baseline_for, has_lost_anchor, standing
from onrecord_ledger.rules.candidates import candidate_for
from onrecord_ledger.rules.context import experiment_of
from onrecord_ledger.rules.promotions import promotions_topic
from onrecord_ledger.rules.stored_results import bar_to_promotion
from onrecord_ledger.rules.trials import trial_of
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas.plan import BASELINE, Identity
from onrecord_schemas.record.commands import Promote, Source, SubmitRun
from onrecord_schemas.record.events import CandidatePromoted
from onrecord_schemas.record.tasks import StoredBaseline
from onrecord_schemas.views import PromotionView
from onrecord_schemas.words import several


def promotions(reader: LedgerReader, id: str) -> list[PromotionView]:
    """Oldest first."""
    return list(promotion_views(State(reader.documents), id, oldest_first(reader, promotions_topic(id).topic, None)))


def promotion_views(state: State, id: str, records: Iterable[Record]) -> Iterator[PromotionView]:
    experiment, version = experiment_of(state, id)
    current = standing(state, experiment, version.plan)
    for record in records:
        command, event = record.entry.request.command, record.entry.event
        if isinstance(command, Promote) and isinstance(event, CandidatePromoted):
            yield PromotionView(
                **stamp(record),
                candidate=event.candidate,
                runs=event.runs,
                moved_anchor=command.anchor,
                reason=command.reason,
                in_force=bool(current and current.results and current.seq == record.seq),
            )


def notes_on_baseline(reader: LedgerReader, id: str) -> list[str]:
    return list(baseline_notes(State(reader.documents), id))


def baseline_notes(state: State, id: str) -> Iterator[str]:
    """What is amiss with the baseline or the anchor, each with the way on."""
    experiment, version = experiment_of(state, id)
    if (current := standing(state, experiment, plan := version.plan)) is None or bar_to_promotion(plan):
        return
    if not current.results:
        yield "No promoted results are in force, so a run needs --baseline until the next promotion."
    if not plan.allows_loss:
        return
    moving = moving_anchor(state, id)
    if has_lost_anchor(state, experiment, plan, current):
        yield f"The anchor was erased or amended away. {after_lost_anchor(state, id)}"
    elif not current.anchor:
        yield "The owner has given up the anchor. The baseline of the next promoted candidate will be the new one."
    elif taken := [part for part in current.anchor if part not in state.need(Promotion, current.seq).anchor]:
        runs = several([f"run {run.seq}" for part in taken for run in part])
        yield f"The anchor has lost results, and the oldest promoted ones that are left take their place: {runs}."
    if current.results and current.by_override and current.anchor != (current.results,):
        yield (
            f"{current.candidate} was adopted by override, and the anchor has not moved. If it fell short of the "
            f"anchor, so will the next candidates. To accept its loss, the owner first uses {moving}."
        )


def stored_baseline(reader: LedgerReader, id: str, identity: Identity, arm: str) -> StoredBaseline | None:
    """What a run of this challenger would be judged against."""
    state = State(reader.documents)
    if (experiment := state.get(Experiment, id)) and experiment.promotion_seq is None:
        return None
    experiment, version = experiment_of(state, id)
    trial = trial_of(state, experiment, version, candidate_for(state, id, identity, arm))
    return baseline_for(state, experiment, version.plan, trial)


def sources_of(reader: LedgerReader, stored: StoredBaseline) -> list[Source]:
    """The files that a stored baseline was read from, as the baseline's. The model is left out, since it moves on."""
    parts = [part for results in stored.results for part in results]
    commands = (record.entry.request.command for record in records_at(reader, [part.seq for part in parts]))
    return [
        replace(source, arm=BASELINE, model=None)
        for part, command in zip(parts, commands, strict=True)
        if isinstance(command, SubmitRun)
        for source in command.sources
        if source.arm in part.arms.values()
    ]
