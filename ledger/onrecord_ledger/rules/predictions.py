"""An experiment's prediction is scored once, and only if it came before the results (docs/record.md)."""

from collections.abc import Iterator

from msgspec.structs import replace

from onrecord_ledger.log.chain import Record
from onrecord_ledger.projections.documents import (
    Experiment,
    OpenPrediction,
    PlanVersion,
    PredictionCount,
    Run,
    ScoredPrediction,
    Sighting,
)
from onrecord_ledger.projections.state import Effect, Index, State
from onrecord_ledger.rules.comparisons import was_compared_before
from onrecord_ledger.rules.sightings import are_results_seen
from onrecord_schemas.plan import Plan
from onrecord_schemas.record.commands import RecordVerdict, SubmitRun
from onrecord_schemas.record.events import VerdictRecorded

PREDICTIONS = Index("predictions")


def miss(predicted: tuple[float, float], estimate: float) -> float:
    """How far outside the predicted interval the estimate lies."""
    return max(predicted[0] - estimate, estimate - predicted[1], 0)


def _measure(plan: Plan) -> object:
    """What a prediction is about. The bar is no part of that."""
    bound = replace(plan.primary, at_least=None, at_most=None, drop_at=None, on_inconclusive="acquire-evidence")
    return bound, plan.metrics[bound.metric], plan.weights_of(bound)


def after_plan(experiment: Experiment, record: Record, plan: Plan, before: Plan | None = None) -> Experiment:
    """From the first run on, an amendment can neither make a prediction nor take one back."""
    if experiment.runs or not (plan.prediction or experiment.open_predictions):
        return experiment
    if before and (before.prediction, _measure(before)) == (plan.prediction, _measure(plan)):
        return experiment
    made = OpenPrediction(record.seq, record.entry.time)
    return replace(experiment, open_predictions=(*experiment.open_predictions, made))


def after_run(state: State, experiment: Experiment, run: Run, command: SubmitRun) -> Experiment:
    """Leaves out what was predicted when these results already existed."""
    if not experiment.open_predictions:
        return experiment
    plan, arm = state.need(PlanVersion, run.plan_seq).plan, run.challengers[0]
    written = [source.created for source in command.sources if source.arm == arm and source.created]

    def came_after(made: OpenPrediction) -> bool:
        def seen(mark: str) -> bool:
            return (sighting := state.get(Sighting, mark)) is not None and sighting.first_run_seq < made.plan_seq

        return (
            plan.arms[arm].preexisting
            # Logs record whole seconds.
            or any(time < made.time.replace(microsecond=0) for time in written)
            or are_results_seen(plan, run, arm, seen)
            or was_compared_before(state, plan, run, arm, made.plan_seq)
        )

    return replace(
        experiment, open_predictions=tuple(one for one in experiment.open_predictions if not came_after(one))
    )


def after_verdict(
    state: State, experiment: Experiment, seq: int, run: Run, command: RecordVerdict, event: VerdictRecorded
) -> Iterator[Effect]:
    """The first challenger answers for the prediction, since the best of several is chosen by the results."""
    if not experiment.open_predictions:
        return
    plan, arm = state.need(PlanVersion, run.plan_seq).plan, run.challengers[0]
    if (estimate := command.result.findings[arm].estimate) is None or not _ends_try(plan, arm, command, event):
        return
    yield replace(experiment, open_predictions=())
    plan_seq = experiment.open_predictions[-1].plan_seq
    predicting = state.need(PlanVersion, plan_seq).plan
    was_compared = arm in command.trials and command.trials[arm].clash == "look-spent"
    if predicting.prediction and _measure(predicting) == _measure(plan) and not was_compared:
        count = state.get(PredictionCount, "") or PredictionCount("")
        yield replace(count, scored=count.scored + 1, hits=count.hits + (miss(predicting.prediction, estimate) == 0))
        yield ScoredPrediction(str(seq), plan_seq)
        yield PREDICTIONS


def _ends_try(plan: Plan, arm: str, command: RecordVerdict, event: VerdictRecorded) -> bool:
    """Whether no batch, look or label is still to come."""
    outcome, report = command.result.findings[arm].outcome, command.trials.get(arm)
    if outcome != "INCONCLUSIVE":
        return outcome != "INVALID"
    if report is None:
        return command.result.look >= len(plan.looks)
    goes_on = report.more_batches or report.has_later_look(len(plan.looks)) or event.steps[arm].effect == "kept"
    return report.aborted or not goes_on
