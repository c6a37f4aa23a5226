"""What the advice on a verdict adds where a plan has a stored baseline."""

import shlex

from onrecord_ledger.projections.state import State
from onrecord_ledger.rules.baselines import standing
from onrecord_ledger.rules.context import experiment_of
from onrecord_schemas.packet import Packet
from onrecord_schemas.phrases import RESTS_ON_SHARED_GAIN
from onrecord_schemas.plan import CHALLENGER


def about_baseline(state: State, experiment: str, packet: Packet) -> str | None:
    promoted = packet.stored_baseline and packet.stored_baseline.candidate
    faults = " ".join(check.detail for check in packet.checks.values() if not check.passed)
    if promoted and "baseline" in faults:
        return f"For whatever the baseline lacks, run {promoted} on just those cases, and send them with --baseline."
    if promoted and "absent from" in faults:
        return "If cases have left the suite, amend the plan with a manifest of those that remain."
    if RESTS_ON_SHARED_GAIN in packet.reason:
        return (
            f"Or run {promoted} on the cases that were added since its promotion, or on all if a column was, "
            "and send them with --baseline."
        )
    kinds = {item.kind for item in packet.negative_evidence}
    if "anchor" in kinds and kinds.isdisjoint(("primary-missed", "guardrail-breached")):
        moving = moving_anchor(state, experiment)
        return (
            f"The anchor keeps small losses from piling up. To accept those so far, the owner moves it with {moving}."
        )
    return None


def moving_anchor(state: State, id: str) -> str:
    """The command that moves it to the present baseline, if there is one."""
    experiment, version = experiment_of(state, id)
    plan, words = version.plan, ["onrecord", "promote", id]
    current = standing(state, experiment, plan)
    promoted = current.candidate if current and current.results else None
    arm = next((key for key in plan.challengers if promoted and plan.arms[key].name == promoted.name), CHALLENGER)
    words += ["--arm", arm] if len(plan.challengers) > 1 else []
    for key in plan.arms[arm].per_run:
        words += ["--identity", f"{key}={promoted.identity.get(key, 'VALUE') if promoted else 'VALUE'}"]
    return f"`{shlex.join(words)} --anchor --reason TEXT`"


def after_lost_anchor(state: State, id: str) -> str:
    return (
        f"Nothing passes until the owner makes an adopted candidate the anchor, with {moving_anchor(state, id)}, "
        f"or starts afresh with `onrecord expire {id} --reason TEXT`. Then run the candidate again."
    )
