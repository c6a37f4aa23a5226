"""A first answer with no plan: the plan is guessed from the files, and marked so that it can never bind."""

import dataclasses
from typing import Annotated, Any, Literal, TypedDict

import msgspec
from msgspec.structs import replace

from onrecord.inputs import Table, rereadable
from onrecord.inputs.submission import Results, by_arm
from onrecord.plans.guessing import Hints, infer_plan, render_plan
from onrecord.plans.sample_size import with_enough_cases
from onrecord_ledger.log.hashing import plan_hash
from onrecord_schemas.errors import Refused
from onrecord_schemas.packet import ChallengerResult
from onrecord_schemas.plan import CHALLENGER, Plan
from onrecord_schemas.rates import rates_of
from onrecord_workers.progress import Progress


class CompareOptions(TypedDict, total=False):
    """The options of `onrecord compare` that say how to read the files."""

    metric: str | None
    proxy: str | None
    lower_is_better: bool
    higher_is_better: bool
    missing: Literal["invalid", "drop"] | float
    design: Literal["paired", "randomized", "preference"] | None
    count: Annotated[int, msgspec.Meta(ge=1)] | None
    id: str | None
    arm_column: str | None
    baseline_name: str | None
    challenger_name: str | None
    segment: str | None
    cluster: str | None
    repeat: str | None
    where: str | None


_AS_HINTS = {"arm_column": "arm", "baseline_name": "baseline", "challenger_name": "challenger"}


def with_options(hints: Hints, options: CompareOptions) -> Hints:
    if unknown := options.keys() - CompareOptions.__annotations__.keys():
        raise TypeError(f"compare has no option {min(unknown)!r}; it has {', '.join(CompareOptions.__annotations__)}")
    try:
        checked = msgspec.convert(options, CompareOptions)
    except msgspec.ValidationError as error:
        raise Refused(f"an option of compare is not valid: {error}") from error
    given: dict[str, Any] = {_AS_HINTS.get(name, name): value for name, value in checked.items()}
    return dataclasses.replace(hints, **given)


def exploration(
    first: Table,
    second: Table | None,
    hints: Hints,
    side: Table | None,
    progress: Progress,
    remarks: list[str] | None = None,
    *,
    may_assume: bool = True,
) -> tuple[Plan, Results]:
    if second is None:
        results = Results(rereadable(first), side=side)
    else:
        results = Results(arms=by_arm(rereadable(first), rereadable(second), None), side=side)
    guess = infer_plan(results.table, results.arms, hints, progress, remarks=remarks, may_assume=may_assume)
    if not guess.arms[CHALLENGER].preexisting:
        raise Refused(
            "the file seems to hold one arm; give a second file, or name the column that tells the arms apart with "
            "--arm-column, or each arm's own column with --baseline-name and --challenger-name"
        )
    arms = {key: replace(arm, preexisting=True) for key, arm in guess.arms.items()}
    plan = replace(guess, kind="exploratory", arms=arms)
    return replace(plan, id=f"compare-{plan_hash(plan)[:10]}"), results


def plan_for_fresh_cases(explored: Plan, result: ChallengerResult, remarks: list[str]) -> str:
    """The same question as a plan to preregister."""
    arms = {key: replace(arm, preexisting=False) for key, arm in explored.arms.items()}
    evidence = replace(explored.evidence, count=None, manifest=None)
    id = explored.id.replace("compare", "confirm", 1)
    plan = replace(explored, id=id, kind="confirmatory", arms=arms, evidence=evidence)
    return render_plan(plan if plan.primary.metric in rates_of(plan, result) else with_enough_cases(plan, remarks))
