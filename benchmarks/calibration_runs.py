"""Puts synthetic draws through the evaluator, and counts how often each method's interval is wrong."""

import math
import zlib
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln, stdtrit

from benchmarks.calibration_draws import CLUSTERED, Columns, Draw, Scenario, clustered_rates, paired, passes
from onrecord.plans import load_plan
from onrecord_schemas.packet import Packet
from onrecord_schemas.plan import Plan
from onrecord_workers.evidence import CLUSTER, Evidence, Labels, Numbers, Rows, Text
from onrecord_workers.methods.evaluation import evaluate

# Takes draws as (baseline, challenger, clusters), and gives each peer's interval for each.
Peers = Callable[[list[tuple[Any, Any, Any]]], Any]

# The chances of a gain and of a loss. Power is that of the last cell, at the last concentration.
CELLS = [(0.05, 0.05), (0.15, 0.15), (0.02, 0.07), (0.005, 0.035), (0.20, 0.05), (0.03, 0.13), (0.13, 0.03)]
CONCENTRATIONS = (math.inf, 30, 9)
# A bar this many standard deviations from the truth gives an exact normal test a power of 0.8.
BAR_DISTANCE = 2.8


class Rates(NamedTuple):
    """For onrecord, the textbook and then each peer: the larger one-sided miss rate, and the power."""

    miss: Numbers
    power: Numbers


def seeded(*name: object) -> Generator:
    return np.random.default_rng(zlib.crc32(repr(name).encode()))


def plan_of(
    compare: str = "difference", metric: dict[str, Any] | None = None, *, cost: bool = False, **fields: Any
) -> Plan:
    arms = {key: {"name": key} for key in ("baseline", "challenger", *fields.pop("rivals", ()))}
    primary = {"metric": "y", "compare": compare, "at_most" if cost else "at_least": int(compare == "ratio")}
    words = {"id": "calibration", "decision": "Adopt it?", "hypothesis": "It is better."}
    return load_plan(
        words | {"arms": arms, "metrics": {"y": {"value": "y"} | (metric or {})}, "primary": primary} | fields
    )


@cache
def _labels(count: int) -> Labels:
    return Labels.of([f"{code:06}" for code in range(count)])


def judge(plan: Plan, *arms: Columns) -> Packet:
    tables = {}
    for key, arm in zip(plan.arms, arms, strict=True):
        columns = {
            name: Text(_labels(int(cells.max()) + 1), cells) if name.startswith("@") else cells
            for name, cells in arm.items()
            if name != "case"
        }
        tables[key] = Rows(arm.get("case", np.arange(len(arm["y"]))), columns)
    ids = _labels(max(int(rows.case.max()) for rows in tables.values()) + 1)
    return evaluate(plan, Evidence(ids, tables), "0" * 64)


def intervals(plan: Plan, draws: Sequence[Draw], units: int, peers: Peers | None) -> tuple[Numbers, Numbers]:
    """The estimates, and bounds indexed by draw, method and side. An unknown bound is NaN."""
    readings = []
    for draw in draws:
        packet = judge(plan, draw.baseline, draw.challenger)
        assert packet.primary, packet.reason
        readings.append((packet.primary.estimate, packet.primary.low, packet.primary.high))
    found = np.array(readings, float)
    half = stdtrit(units - 1, 0.975) * np.array([draw.error for draw in draws])
    bounds = np.stack([found[:, 1:], found[:, :1] + half[:, None] * (-1, 1)], axis=1)
    if peers:
        alone = plan.primary.compare == "challenger"
        batch = [(None if alone else old["y"], new["y"], new.get(CLUSTER)) for old, new, _ in draws]
        bounds = np.concatenate([bounds, np.array(peers(batch), float)], axis=1)
    return found[:, 0], bounds


def _rates(bounds: Numbers, truth: float, bar: float, chances: Numbers | None = None) -> Rates:
    low, high = bounds[..., 0], bounds[..., 1]
    wrong = (low > truth + 1e-12, high < truth - 1e-12, low > bar if bar <= truth else high < bar)
    above, below, power = (np.average(event, axis=0, weights=chances) for event in wrong)
    return Rates(np.maximum(above, below), power)


def _worst(cells: Sequence[Rates]) -> Rates:
    return Rates(np.max([cell.miss for cell in cells], axis=0), cells[-1].power)


def independent_grid(n: int, peers: Peers | None) -> Rates:
    """Exact: every table of gains and losses is judged once, and weighted by its chance."""
    gains, losses = np.nonzero(np.add.outer(np.arange(n + 1), np.arange(n + 1)) <= n)
    counts = np.array([gains, losses, n - gains - losses])
    logs = np.log([(gain, loss, 1 - gain - loss) for gain, loss in CELLS]) @ counts
    chances = np.exp(gammaln(n + 1) - gammaln(counts + 1).sum(axis=0) + logs)
    likely = chances.max(axis=0) > 1e-8
    draws = [paired(np.repeat([0.0, 1, 0], table), np.repeat([1.0, 0, 0], table)) for table in counts.T[likely]]
    _, bounds = intervals(plan_of(), draws, n, peers)
    return _worst([_rates(bounds, g - lost, 0, row[likely]) for (g, lost), row in zip(CELLS, chances, strict=True)])


def clustered_cell(sizes: Sequence[int], cell: tuple[float, float, float], count: int, peers: Peers | None) -> Rates:
    rng = seeded(*sizes, *cell)
    draws = [clustered_rates(rng, sizes, *cell) for _ in range(count)]
    return _rates(intervals(plan_of(**CLUSTERED), draws, len(sizes), peers)[1], cell[0] - cell[1], 0)


def clustered_grid(sizes: Sequence[int], count: int, peers: Peers | None) -> Rates:
    return _worst([clustered_cell(sizes, (*cell, each), count, peers) for each in CONCENTRATIONS for cell in CELLS])


@np.errstate(invalid="ignore", divide="ignore")
def scenario_rates(scenario: Scenario, units: int, count: int, peers: Peers | None) -> Rates:
    rng = seeded(scenario.name, units)
    draws = [scenario.draw(rng, units) for _ in range(count)]
    plan = plan_of(scenario.compare, scenario.metric, cost=scenario.cost, **scenario.plan)
    offered = scenario.compare != "ratio" and not scenario.metric and scenario.plan in ({}, CLUSTERED)
    estimates, bounds = intervals(plan, draws, units, peers if offered else None)
    distance = BAR_DISTANCE * float(np.nanstd(estimates))
    return _rates(bounds, scenario.truth, scenario.truth + (distance if scenario.cost else -distance))


def confirmations(challengers: int, looks: int, gain: float, count: int) -> Numbers:
    """How often onrecord, and an unadjusted t interval, confirm anything on 500 cases. One challenger has `gain`."""
    rng, horizon, confirmed = seeded(challengers, looks, gain), 500, np.zeros(2)
    shares = [(look + 1) / looks for look in range(looks)]
    plan = plan_of(rivals=[f"rival-{arm}" for arm in range(1, challengers)], horizon=horizon, looks=shares)
    for _ in range(count):
        ease = rng.uniform(0.1, 0.8, horizon)
        arms = [passes(rng, ease + gain * (arm == 1), horizon) for arm in range(challengers + 1)]
        seen = [[arm[: round(share * horizon)] for arm in arms] for share in shares]
        outcomes = (judge(plan, *({"y": arm} for arm in so_far)).outcome for so_far in seen)
        confirmed[0] += next((one for one in outcomes if one != "INCONCLUSIVE"), None) == "CONFIRMED"
        confirmed[1] += any(
            (new - old).mean() > stdtrit(len(old) - 1, 0.975) * paired(old, new).error
            for old, *others in seen
            for new in others
        )
    return confirmed / count
