"""How to run the arms: a cap on generation length, and the order of the work."""

import math
from collections.abc import Sequence
from hashlib import blake2b

from msgspec import Struct

from onrecord_schemas.errors import Refused


class Cap(Struct, frozen=True):
    cap: int
    length_at_quantile: float
    lengths: int
    # The share of the sample that the cap would have cut short.
    truncated: float
    warnings: tuple[str, ...]


def generation_cap(lengths: Sequence[float], quantile: float, headroom: float) -> Cap:
    """The smallest length that `quantile` of the sample does not exceed, times `headroom`, rounded up."""
    ordered, count = sorted(lengths), len(lengths)
    if not ordered:
        raise Refused("the sample holds no lengths")
    # Rounding first keeps 1.1 * 100 from becoming 111.
    length = ordered[max(0, math.ceil(round(quantile * count, 6)) - 1)]
    if not math.isfinite(length * headroom):
        raise Refused(f"a length of {length:g} is too large")
    cap = math.ceil(round(length * headroom, 6))
    warnings = []
    if (needed := math.ceil(math.log(0.05) / math.log(quantile))) > count:
        warnings.append(f"{count:,} lengths may all lie below the {quantile:g} quantile; measure at least {needed:,}.")
    if length == ordered[-1] and (tied := ordered.count(length)) > 1:
        warnings.append(f"{tied:,} lengths equal the longest, {length:g}: an earlier cap may have cut them short.")
    return Cap(cap, length, count, sum(other > cap for other in ordered) / count, tuple(warnings))


def run_order(cases: Sequence[str], arms: Sequence[str], seed: int) -> list[tuple[str, tuple[str, ...]]]:
    """The cases, shuffled, each with the order in which to run the arms.

    Within every block, each arm takes each position, and follows each other arm, equally often (a Williams design).
    The shuffle is by hash, so a seed gives the same order on every machine and from any order of input.
    """

    def shuffled(names: Sequence[str]) -> list[str]:
        return sorted(names, key=lambda name: blake2b(f"{seed}:{name}".encode()).digest())

    arms, count = shuffled(arms), len(arms)
    zigzag = [(place + 1) // 2 if place % 2 else -(place // 2) for place in range(count)]
    orders = [tuple(arms[(first + step) % count] for step in zigzag) for first in range(count)]
    if count % 2:
        orders += [order[::-1] for order in orders]
    return [(case, orders[place % len(orders)]) for place, case in enumerate(shuffled(cases))]
