"""What to do next. Every screen, memo and page that gives this advice takes it from here."""

from onrecord_schemas.base import Disposition
from onrecord_schemas.packet import Packet
from onrecord_schemas.plan import Plan
from onrecord_schemas.record.events import NotBinding
from onrecord_schemas.views import Ruling
from onrecord_schemas.words import count

AFTER_WITHDRAWAL = "Preregister a new plan."

BY_DISPOSITION: dict[Disposition, str] = {
    "adopt-challenger": "Deploy the challenger; `onrecord gate {id}` is open for it.",
    "retain-baseline": "Keep the baseline.",
    "reject-challenger": "Keep the baseline. Fix what breached, and test that as a new candidate.",
    "reduce-scope": "Keep the baseline where the guardrail failed, and preregister a narrower claim.",
    "revise": "Keep the baseline. Revise the challenger, and test that as a new candidate.",
    "acquire-evidence": "Keep the baseline for now. Run fresh cases, or have the owner decide: `onrecord override`.",
    "rerun": "Repair the results and run again on the same cases.",
    "go": "Go ahead with the experiment that this diagnostic was holding.",
    "re-scope": "Hold the expensive experiment: narrow it, or probe more cases.",
    "drop": "Drop the expensive experiment.",
}


def after_registration(plan: Plan) -> str:
    one_file = plan.evidence.arm or any(arm.columns for arm in plan.arms.values())
    files = "FILE" if one_file else "--baseline PATH --challenger PATH"
    return f"Produce the results, then submit them with `onrecord run {plan.id} {files}`."


def before_verdict(plan: Plan, stands: Ruling) -> str:
    match stands.basis:
        case "withdrawn":
            return AFTER_WITHDRAWAL
        case "pending":
            return "Wait for a worker to judge the run."
    return after_registration(plan)


def awaiting_cosigners(proposer: str, disposition: Disposition, cosigners: tuple[str, ...]) -> str:
    return f"{proposer} proposes {disposition}, which waits for {', '.join(cosigners)} to cosign."


def after_verdict(plan: Plan, packet: Packet, not_binding: NotBinding | None, stands: Ruling) -> str:
    match stands.basis:
        case "withdrawn":
            return AFTER_WITHDRAWAL
        case "expired" | "affected":
            return "Run fresh evidence: this verdict no longer counts."
        case "override" if stands.disposition:
            return f"{stands.reason} {BY_DISPOSITION[stands.disposition].format(id=plan.id)}"
    return f"{_action(plan, packet, not_binding, stands)} {_cases_needed(plan, packet)}".rstrip()


def _action(plan: Plan, packet: Packet, not_binding: NotBinding | None, stands: Ruling) -> str:
    if not_binding in ("screening", "exploratory", "retrospective"):
        return "To decide, preregister a plan and run it on results that do not exist yet."
    if not_binding not in (None, "invalid"):
        return "Run fresh cases, or have the owner decide with `onrecord override`."
    if not_binding is None and stands.disposition != packet.disposition:
        return f"This verdict is not what stands. {stands.reason}"
    if packet.outcome == "INCONCLUSIVE" and not packet.aborted and packet.look < len(plan.looks):
        return f"Carry on to look {packet.look + 1} of {len(plan.looks)}."
    return BY_DISPOSITION[packet.disposition].format(id=plan.id)


def _cases_needed(plan: Plan, packet: Packet) -> str:
    if packet.outcome != "INCONCLUSIVE" or packet.aborted or packet.erased:
        return ""
    from onrecord_schemas.power import cases_to_settle  # `gate` and `show` need not load the statistics module.

    if packet.primary is None or (more := cases_to_settle(plan, packet)) is None:
        return "These figures cannot say how many more cases would settle it."
    clusters = f" ({count(more.clusters, 'more cluster')})" if more.clusters else ""
    size = f"If the estimates hold, about {count(more.cases, 'more case')}{clusters} would likely settle it"
    total = f"{packet.primary.n + more.cases:,}"
    if packet.look < len(plan.looks):
        return f"{size}: {total} in all."
    return f"{size}. These cases have had their look, so that means a new run of {total}, none of them used before."
