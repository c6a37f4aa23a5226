"""The error budget: each further try gets a smaller share of `alpha`, until a candidate is adopted (docs/budget.md)."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec.structs import replace

from onrecord_ledger.log.chain import Record
from onrecord_ledger.projections.documents import Budget, CaseOrder, Run, Trial
from onrecord_ledger.projections.state import Effect, State
from onrecord_ledger.rules.context import CommandContext, history_topic, live_experiment, require_text
from onrecord_schemas.errors import NotAuthorized, NotFound
from onrecord_schemas.record.commands import Finding, ResetBudget, TrialReport
from onrecord_schemas.record.events import BudgetReset, Try
from onrecord_schemas.record.tasks import Draw

# Costs are whole numbers of tenths of a try, so that every machine adds them up alike.
WHOLE_TRY, NEAR_MISS = 10, 1
MAX_OPEN_ORDERS = 50


def budget_of(state: State, experiment: str, line: str | None) -> Budget:
    id = f"{experiment}:{line or ''}"
    return state.get(Budget, id) or Budget(id)


def own_tries(budget: Budget, trial: Trial) -> int:
    """The trial's tries since the owner last reset the budget."""
    was_reset = budget.reset_at_seq and trial.last_try_seq and trial.last_try_seq < budget.reset_at_seq
    return 0 if was_reset else trial.tries


def next_try(budget: Budget, trials: Collection[Trial]) -> Try:
    """A pending run counts as a failed try, and so does another pool's open draw, whose labels may have been seen.

    Neither another line nor a rival's adoption pays for a trial's own.
    """
    own = max((own_tries(budget, trial) + len(trial.pending) for trial in trials), default=0)
    unsettled = len(budget.pending) + len(without_draws(budget, (trial.draw for trial in trials)).open_draws)
    tries, spent = budget.tries + unsettled, budget.tenths + WHOLE_TRY * unsettled
    return Try(1 + max(tries, own), WHOLE_TRY + max(spent, WHOLE_TRY * own))


def cost_of(finding: Finding, report: TrialReport, *, goes_on: bool) -> int:
    """What a failed first try costs. This is ADDIS-spending: a clear loss or a near miss is rarely an equal system."""
    if finding.fails or (report.closeness == "far" and not goes_on):
        return 0
    return NEAR_MISS if report.closeness == "near" and not goes_on else WHOLE_TRY


def charged(budget: Budget, attempt: Try, costs: Sequence[int], *, top_up: bool) -> Budget:
    """A top-up shares its data with the try before it, so both cost in full."""
    tenths = max(budget.tenths + WHOLE_TRY, attempt.tenths) if top_up else budget.tenths + max(costs)
    return replace(budget, tries=budget.tries + 1, tenths=tenths)


def with_waiting(budget: Budget, seq: int, attempt: Try) -> Budget:
    """A free run is not pending, since its try is paid for, but it can be overtaken."""
    if attempt.free:
        return replace(budget, overtaken=budget.overtaken | {seq: (0, 0)})
    return replace(budget, pending=(*budget.pending, seq))


def _waiting(budget: Budget) -> list[int]:
    return sorted({*budget.pending, *budget.overtaken})


def failed(budget: Budget, seq: int, attempt: Try, costs: Sequence[int], *, top_up: bool) -> Budget:
    """An earlier run's adoption does not pay for this one, in whichever order workers judge the two."""
    overtaken = dict(budget.overtaken)
    for earlier in _waiting(budget):
        if earlier < seq:
            left = charged(Budget(budget.id, *overtaken.get(earlier, (0, 0))), attempt, costs, top_up=top_up)
            overtaken[earlier] = left.tries, left.tenths
    return replace(charged(budget, attempt, costs, top_up=top_up), overtaken=overtaken)


def adopted(state: State, run: Run) -> Budget:
    """Of the failures so far, only those of later runs are left. An earlier run's adoption starts from the same."""
    tries, tenths = budget_of(state, run.experiment, run.line).overtaken.get(run.seq, (0, 0))
    budget = without_pending(state, run)
    overtaken = budget.overtaken | {seq: (tries, tenths) for seq in _waiting(budget) if seq < run.seq}
    return replace(budget, tries=tries, tenths=tenths, open_orders=(), open_draws=(), overtaken=overtaken)


def after_left(budget: Budget, draws: Iterable[int]) -> Budget:
    """Each of these entries drew at random and was left. It costs a whole try, unless the owner has since said no."""
    left = sum(seq > (budget.reset_at_seq or 0) for seq in draws)
    return replace(budget, tries=budget.tries + left, tenths=budget.tenths + WHOLE_TRY * left)


def with_order(budget: Budget, order: CaseOrder, *, top_up: bool) -> Budget:
    budget = charged(budget, order.attempt, [WHOLE_TRY], top_up=top_up)
    return budget if top_up else replace(budget, open_orders=(*budget.open_orders, order.seq)[-MAX_OPEN_ORDERS:])


def refunded(budget: Budget, order: CaseOrder, costs: Sequence[int]) -> Budget:
    """When all of an order's trials end together, it costs what the dearest of them does."""
    if order.seq not in budget.open_orders or len(costs) < order.trials:
        return budget
    others = tuple(seq for seq in budget.open_orders if seq != order.seq)
    return replace(budget, tenths=budget.tenths - WHOLE_TRY + max(costs), open_orders=others)


def without_draws(budget: Budget, draws: Iterable[Draw | None]) -> Budget:
    seqs = {batch.seq for draw in draws if draw for batch in draw.batches}
    return replace(budget, open_draws=tuple(seq for seq in budget.open_draws if seq not in seqs))


def without_pending(state: State, run: Run) -> Budget:
    budget = budget_of(state, run.experiment, run.line)
    overtaken = {seq: left for seq, left in budget.overtaken.items() if seq != run.seq}
    return replace(budget, pending=tuple(seq for seq in budget.pending if seq != run.seq), overtaken=overtaken)


def reset(state: State, context: CommandContext, command: ResetBudget) -> BudgetReset:
    experiment, _ = live_experiment(state, command.experiment)
    if context.by != experiment.owner:
        raise NotAuthorized(f"only the owner of {experiment.id} ({experiment.owner}) may reset its budget")
    require_text(command.reason)
    if command.line and state.get(Budget, budget_of(state, experiment.id, command.line).id) is None:
        raise NotFound(f"no try of {experiment.id} has named the line {command.line!r}")
    return BudgetReset(context.by)


def was_reset(state: State, record: Record, command: ResetBudget, event: BudgetReset) -> Iterator[Effect]:
    budget = budget_of(state, command.experiment, command.line)
    overtaken = dict.fromkeys(budget.overtaken, (0, 0))
    yield Budget(budget.id, pending=budget.pending, reset_at_seq=record.seq, overtaken=overtaken)
    yield history_topic(command.experiment)
