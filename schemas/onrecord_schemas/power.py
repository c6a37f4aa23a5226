"""How many more cases would settle a result, worked out from the figures in its packet."""

import math
from statistics import NormalDist

from msgspec import Struct

from onrecord_schemas.packet import Packet, Reading
from onrecord_schemas.plan import Assumptions, Bound, Plan

MAX_CASES = 10**12


def normal_points(alpha: float, power: float) -> tuple[float, float]:
    """How many standard errors the interval spans on one side, and how many more give the power."""
    z, normal = -NormalDist().inv_cdf(alpha / 2), NormalDist()
    # With no effect at all the power is already alpha / 2.
    return z, max(-z, normal.inv_cdf(power))


class Shortfall(Struct, frozen=True):
    """How many more are needed. `clusters` is None where cases are independent, or their number is not known."""

    cases: int
    clusters: int | None


def cases_to_settle(plan: Plan, packet: Packet) -> Shortfall | None:
    """How many more cases would settle an inconclusive packet at the plan's power, if its estimates are the truth.

    None where more of the same cannot be shown to help: a reading has no bound, or lies on its bar.
    """
    primary = packet.primary
    if packet.outcome != "INCONCLUSIVE" or primary is None or not primary.n:
        return None
    z, z_power = normal_points(packet.alpha or plan.alpha, (plan.assumptions or Assumptions()).power)
    open_guardrails = [(plan.guardrails[name], one) for name, one in packet.guardrails.items() if one.status != "held"]
    narrowing = max(_narrowing(bound, reading) for bound, reading in [(plan.primary, primary), *open_guardrails])
    root = narrowing * max(1.0, 1 + z_power / z)
    needed = max(primary.n * root * root, plan.n_min)
    if not primary.n < needed <= MAX_CASES:
        return None
    more, size = math.ceil(needed) - primary.n, primary.cluster_size
    return Shortfall(more, math.ceil(more / size) if size else None)


def _narrowing(bound: Bound, reading: Reading) -> float:
    """How many times narrower the interval must be to leave every bar that it holds; 0 if it holds none."""
    if reading.estimate is None:
        return math.inf
    narrowing = 0.0
    for bar in bound.bars:
        end = reading.low if bar < reading.estimate else reading.high
        if end is None or bar == reading.estimate:
            return math.inf
        if (times := (end - reading.estimate) / (bar - reading.estimate)) >= 1:
            narrowing = max(narrowing, times)
    return narrowing
