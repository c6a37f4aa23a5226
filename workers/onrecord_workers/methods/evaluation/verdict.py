"""Checks a run, judges each challenger, and assembles the packet."""

from typing import Any

import numpy as np
from msgspec.structs import asdict, replace

from onrecord_ledger.log.hashing import digest_of, plan_hash
from onrecord_schemas.packet import ChallengerResult, Check, Packet
from onrecord_schemas.plan import CHALLENGER, Plan
from onrecord_schemas.words import sentence
from onrecord_workers.evidence import Evidence
from onrecord_workers.methods.evaluation.cases import CaseDataset
from onrecord_workers.methods.evaluation.caveats import caveats
from onrecord_workers.methods.evaluation.challenger import judge, read_tolerance, withhold
from onrecord_workers.methods.evaluation.checks import check, check_run
from onrecord_workers.methods.evaluation.dataset import Dataset
from onrecord_workers.methods.evaluation.disposition import best
from onrecord_workers.methods.evaluation.exploration import explore
from onrecord_workers.methods.evaluation.literals import examine
from onrecord_workers.methods.evaluation.negatives import negative_evidence
from onrecord_workers.methods.evaluation.summaries import SummaryDataset

# Raised whenever the same plan and evidence could give another packet.
METHOD = 1


@np.errstate(all="ignore")
def evaluate(plan: Plan, evidence: Evidence, evidence_hash: str) -> Packet:
    """Evidence that does not fit the plan gives an invalid packet, not an error."""
    dataset = SummaryDataset(plan, evidence) if plan.evidence.summaries else CaseDataset(plan, evidence)
    checks = check_run(dataset)
    if all(own.passed for own in checks.values()):
        checks |= _calibration(dataset)
    if failed := [own for own in checks.values() if not own.passed]:
        reason = f"the run is invalid: {failed[0].detail}"
        contests = {key: withhold(dataset, key, reason) for key in plan.challengers}
    else:
        contests = {key: judge(dataset, key) for key in plan.challengers}
    arm = CHALLENGER if failed else best(plan, contests)
    hashes: dict[str, Any] = {"plan_hash": plan_hash(plan), "evidence_hash": evidence_hash}
    discrete = {
        "method": METHOD,
        "look": dataset.look,
        "arm": arm,
        "checks": {name: [own.passed, own.case_count] for name, own in checks.items()},
        "contests": {key: _discrete(contest) for key, contest in contests.items()},
    }
    packet = Packet(
        **asdict(contests.pop(arm)),
        **({} if failed else explore(dataset, arm)),
        **hashes,
        result_hash=digest_of(hashes | discrete),
        experiment=plan.id,
        method=METHOD,
        arm=arm,
        rivals=contests,
        look=dataset.look,
        alpha=dataset.alpha,
        checks=checks,
        unmatched_literals=tuple(examine(plan, evidence).unmatched),
    )
    return replace(
        packet,
        negative_evidence=tuple(negative_evidence(plan, packet)),
        caveats=tuple(map(sentence, caveats(dataset, packet))),
    )


def _calibration(dataset: Dataset) -> dict[str, Check]:
    """A tolerance that asks for recalibration voids the run, so that the rerun is judged with no result seen."""
    plan = dataset.plan
    tolerances = {name: own for name, own in sorted(plan.tolerances.items()) if own.consequence == "recalibrate"}
    problems = [
        f"tolerance {name} is exceeded ({tolerance.metric} is above {tolerance.at_most:g}), so recalibrate"
        for name, tolerance in tolerances.items()
        if any(read_tolerance(dataset, tolerance, arm).status == "exceeded" for arm in plan.challengers)
    ]
    return {"tolerances": check(problems)} if tolerances else {}


def _discrete(contest: ChallengerResult) -> dict[str, object]:
    primary = contest.primary
    return {
        "outcome": contest.outcome,
        "disposition": contest.disposition,
        "primary": [primary.n, primary.gains, primary.losses] if primary else None,
        "guardrails": {name: [own.status, own.n, own.case_count] for name, own in contest.guardrails.items()},
        "tolerances": {name: own.status for name, own in contest.tolerances.items()},
    }
