"""Judging one challenger against a stored baseline: its anchor too, and whatever a baseline file could hide."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace as with_fields

import numpy as np
from msgspec.structs import replace

from onrecord_ledger.log.hashing import digest_of
from onrecord_schemas import bars
from onrecord_schemas.base import Status
from onrecord_schemas.packet import AnchorReading, BaselineReading, Check, Negative, Packet, Reading
from onrecord_schemas.phrases import AGAINST_FILE, ON_STORED_CASES, RESTS_ON_SHARED_GAIN, WITHOUT_SHARED_ROWS
from onrecord_schemas.plan import BASELINE, Plan
from onrecord_schemas.record.tasks import StoredBaseline
from onrecord_schemas.steps import Readings, first_step
from onrecord_schemas.words import claim, count, number, sentence, several
from onrecord_workers.evidence import REPEAT, Evidence, Rows, take
from onrecord_workers.methods.evaluation.labels import Mask
from onrecord_workers.trials.baseline import (
    GROUPINGS,
    ArmRows,
    Joined,
    cases_of,
    differing_cases,
    overlaid,
    stored_rows,
)

Evaluate = Callable[[Plan, Evidence, str, Mapping[str, Check]], Packet]

_VERBS: dict[Status, str] = {"held": "shows", "breached": "rules out", "unresolved": "neither shows nor rules out"}


class References:
    """Wraps a method's `evaluate`, for a plan that is narrowed to one challenger."""

    def __init__(
        self, evaluate: Evaluate, plan: Plan, baseline: StoredBaseline, runs: Joined, load: Callable[[str], Evidence]
    ) -> None:
        self._evaluate, self._baseline, self._runs = evaluate, baseline, runs
        self._anchored = [key for key, bound in plan.bounds.items() if bound.allows_loss]
        has_anchor = self._anchored and baseline.anchor != baseline.results
        self._anchor = stored_rows(plan, baseline.anchor, load) if has_anchor else None
        known = runs.shared or runs.stored
        self._differing = differing_cases(plan, known, runs.sent) if known and runs.sent else 0
        promoted = baseline.candidate
        self._name = f"the promoted results of {promoted}" if promoted else "the baseline results on record"

    def evaluate(self, plan: Plan, evidence: Evidence, evidence_hash: str, checks: Mapping[str, Check]) -> Packet:
        checks = {**self._own_repeats(plan, evidence, evidence_hash, checks), **checks}
        packet = self._with_anchor(plan, evidence, evidence_hash, checks)
        if packet.outcome != "REFUTED":
            packet = next(self._hidden_refutations(plan, evidence, packet, checks), packet)
        packet = self._without_lift(plan, evidence, packet, checks)
        packet = self._without_shared_gain(plan, evidence, packet, checks)
        reading = BaselineReading(
            promotion=self._baseline.promotion,
            candidate=str(self._baseline.candidate) if self._baseline.candidate else None,
            differing=self._differing,
            extended=self._runs.extends,
            shared=self._runs.shared is not None,
        )
        notes = tuple(map(sentence, self._notes()))
        return replace(packet, stored_baseline=reading, caveats=(*notes, *packet.caveats))

    def _own_repeats(
        self, plan: Plan, evidence: Evidence, evidence_hash: str, checks: Mapping[str, Check]
    ) -> dict[str, Check]:
        """The check for retries, on the challenger alone. It would misfire on stored rows that several runs gave."""
        own, stored = evidence.arms.get(plan.challengers[0]), (self._runs.stored, self._anchor)
        if "repeats" in checks or own is None or not any(one and REPEAT in one.rows.columns for one in stored):
            return {}
        twice = with_fields(evidence, arms={**evidence.arms, BASELINE: own})
        return {"repeats": self._evaluate(plan, twice, evidence_hash, checks).checks.get("repeats", Check(passed=True))}

    def _notes(self) -> Iterator[str]:
        if self._runs.stored is None:
            yield "no promoted results are in force, so the baseline is the file that was sent"
            return
        extended = ", with the file's rows only where those had none" if self._runs.extends else ""
        yield f"the baseline is {self._name}{extended}"
        if self._runs.shared:
            runs = several([f"run {part.seq}" for results in self._baseline.shared for part in results])
            yield f"where those had no rows, the baseline's are those of {runs}"
        if self._differing:
            yield (
                f"the baseline file differs from {self._name} on {count(self._differing, 'case')}; "
                "there it can refute the challenger, but cannot help it to pass"
            )

    def _hidden_refutations(
        self, plan: Plan, evidence: Evidence, packet: Packet, checks: Mapping[str, Check]
    ) -> Iterator[Packet]:
        """Neither further cases nor a faulty file may hide a regression, and a stronger file is bad news too."""
        stored, sent = self._runs.stored, self._runs.sent
        if (
            stored is None
            or BASELINE not in evidence.arms
            or not packet.checks.get("horizon", Check(passed=True)).passed
        ):
            return
        whole = ArmRows(evidence.ids, evidence.arms[BASELINE])
        others: dict[str, Packet] = {}
        if self._runs.extends or self._runs.shared or packet.outcome == "INVALID":
            held = cases_of(stored.on(evidence.ids), len(evidence.ids)) & cases_of(whole.rows, len(evidence.ids))
            drift = {key: values for key, values in evidence.drift.items() if key != BASELINE}
            unfilled = with_fields(_against(evidence, overlaid(plan, stored, whole)), drift=drift)
            if held.any():
                narrowed = _only(plan, unfilled, held, packet)
                others[f"{ON_STORED_CASES} {self._name}"] = self._with_anchor(*narrowed, packet.evidence_hash, checks)
        if sent and self._differing and packet.outcome != "INVALID":
            against_file = _against(evidence, overlaid(plan, sent, whole))
            others[AGAINST_FILE] = self._evaluate(plan, against_file, packet.evidence_hash, checks)
        for where, other in others.items():
            if other.outcome == "REFUTED":
                yield replace(other, reason=f"{where}: {other.reason}")

    def _without_lift(self, plan: Plan, evidence: Evidence, packet: Packet, checks: Mapping[str, Check]) -> Packet:
        """Rows that another run shared were never promoted, so they earn no pass that this run's own would deny."""
        stored, sent = self._runs.stored, self._runs.sent
        if not (stored and sent and self._runs.shared and self._differing and packet.outcome in ("CONFIRMED", "GO")):
            return packet
        own = overlaid(plan, overlaid(plan, stored, sent), ArmRows(evidence.ids, evidence.arms[BASELINE]))
        other = self._with_anchor(plan, _against(evidence, own), packet.evidence_hash, checks)
        if other.outcome in ("CONFIRMED", "GO", "INVALID"):
            return packet
        return replace(other, reason=f"{WITHOUT_SHARED_ROWS}: {other.reason}")

    def _without_shared_gain(
        self, plan: Plan, evidence: Evidence, packet: Packet, checks: Mapping[str, Check]
    ) -> Packet:
        """Shared rows may come from a bad night, so each no-worse bar must also hold with a tie in their place."""
        stored, sent = self._runs.stored, self._runs.sent
        if not (stored and self._runs.shared and self._anchored and packet.outcome in ("CONFIRMED", "GO")):
            return packet
        tied = overlaid(plan, stored, sent) if sent else stored
        for key in (plan.challengers[0], BASELINE):
            tied = overlaid(plan, tied, ArmRows(evidence.ids, evidence.arms[key]), yielding=GROUPINGS)
        other = self._with_anchor(plan, _against(evidence, tied), packet.evidence_hash, checks)
        readings = [*((key, _reading(plan, key, other)) for key in self._anchored), *other.anchor.items()]
        # A tie that nobody measured can hold a pass back, and can refute nothing.
        unmet = {key: AnchorReading(status="unresolved") for key, one in readings if one.status != "held"}
        if (held_back := _concluded(plan, packet, replace(other, primary=None), unmet)) is packet:
            return packet
        return replace(
            held_back,
            reason=f"{packet.reason} {sentence(RESTS_ON_SHARED_GAIN)}",
            result_hash=digest_of([packet.result_hash, held_back.outcome, sorted(unmet)]),
        )

    def _with_anchor(self, plan: Plan, evidence: Evidence, evidence_hash: str, checks: Mapping[str, Check]) -> Packet:
        packet = self._evaluate(plan, evidence, evidence_hash, checks)
        if packet.primary is None or not (self._anchor or self._baseline.anchor_lost):
            return packet
        other = replace(packet, primary=None, checks={})
        if self._anchor:
            rows = overlaid(plan, self._anchor, ArmRows(evidence.ids, evidence.arms[BASELINE]), yielding=GROUPINGS)
            other = self._evaluate(plan, _against(evidence, rows), evidence_hash, checks)
        readings = {key: _reading(plan, key, other) for key in self._anchored}
        # A guardrail is told only if it is in the way, and nothing is while the anchor reads as the baseline does.
        told = {key: one for key, one in readings.items() if key == "primary" or one.status != "held"}
        told = {} if (other.primary, other.guardrails) == (packet.primary, packet.guardrails) else told
        words = {key: _in_words(plan, key, one, other) for key, one in told.items()}
        against = sentence(f"against the anchor, {several(list(words.values()), '; ')}") if words else ""
        unmet = (
            Negative(kind="anchor", detail=sentence(f"against the anchor, {words[key]}"))
            for key, one in told.items()
            if one.status != "held"
        )
        packet = replace(_concluded(plan, packet, other, readings), anchor=readings)
        hashed = [packet.result_hash, packet.outcome, {key: [one.status, one.n] for key, one in readings.items()}]
        return replace(
            packet,
            reason=f"{packet.reason} {against}".strip(),
            result_hash=digest_of(hashed),
            negative_evidence=(*packet.negative_evidence, *unmet),
        )


def _against(evidence: Evidence, baseline: ArmRows) -> Evidence:
    """The same cases, with other rows for the baseline."""
    rows, wanted = baseline.on(evidence.ids), cases_of(evidence.arms[BASELINE], len(evidence.ids))
    return with_fields(evidence, arms={**evidence.arms, BASELINE: take(rows, wanted[rows.case])})


def _only(plan: Plan, evidence: Evidence, cases: Mask, packet: Packet) -> tuple[Plan, Evidence]:
    """These cases alone, with a plan that asks for no more and keeps the packet's level."""
    if look := evidence.look:
        sample = look.sample & cases
        share = look.share * float(sample.sum() / look.sample.sum())
        part = replace(look, sample=sample, first=look.first & cases, share=share, number=0, count=0)
        return plan, with_fields(evidence, look=part) if sample.any() else evidence
    codes = np.cumsum(cases) - 1
    kept = {key: take(rows, cases[rows.case]) for key, rows in evidence.arms.items()}
    arms = {key: Rows(codes[rows.case], rows.columns) for key, rows in kept.items()}
    spec = replace(plan.evidence, count=None, manifest=None)
    plan = replace(plan, evidence=spec, horizon=None, looks=(), stopping="fixed", alpha=packet.alpha or plan.alpha)
    return plan, Evidence(evidence.ids.select(cases), arms, drift=evidence.drift)


def _reading(plan: Plan, key: str, packet: Packet) -> AnchorReading:
    if packet.primary is None:
        return AnchorReading(status="unresolved")
    guardrail = packet.guardrails.get(key.removeprefix("guardrails.")) if key != "primary" else None
    figures = {name: getattr(guardrail or packet.primary, name) for name in Reading.__struct_fields__}
    return AnchorReading(**figures, status=guardrail.status if guardrail else bars.status(plan.primary, packet.primary))


def _in_words(plan: Plan, key: str, reading: AnchorReading, packet: Packet) -> str:
    bound = plan.bounds[key]
    if packet.primary is None:
        faults = several([name for name, check in packet.checks.items() if not check.passed])
        why = f"fail the check {faults}" if faults else "were erased or amended away"
        return f"{bound.metric} cannot be read, since the anchor's results {why}"
    what = bound.metric if key == "primary" else f"{bound.metric} (guardrail {key.removeprefix('guardrails.')})"
    change = f"went from {number(reading.baseline)} to {number(reading.challenger)}"
    return f"{what} {change}, and the evidence {_VERBS[reading.status]} {claim(bound)}"


def _concluded(plan: Plan, packet: Packet, other: Packet, readings: Mapping[str, AnchorReading]) -> Packet:
    """The anchor can refute a challenger or hold back its pass, and nothing else."""
    if packet.outcome == "REFUTED" or packet.aborted or all(one.status == "held" for one in readings.values()):
        return packet
    assert packet.primary
    guardrails = {
        name: replace(one, status=anchored.status)
        if (anchored := readings.get(f"guardrails.{name}")) and anchored.status != "held"
        else one
        for name, one in packet.guardrails.items()
    }
    primary = packet.primary
    if "primary" in readings and readings["primary"].status != "held":
        primary = other.primary or replace(primary, estimate=None)
    step = first_step(plan, Readings(primary, guardrails, packet.tolerances))
    if step.outcome == packet.outcome:
        return packet
    batch = packet.batch
    goes_on = step.outcome == "INCONCLUSIVE" and (batch.cases < batch.suite if batch else plan.interim(primary.n))
    return replace(
        packet,
        outcome=step.outcome,
        disposition="acquire-evidence" if goes_on else step.disposition,
        batch=batch and replace(batch, goes_on=goes_on),
    )
