"""Runs in the peers' environment: answers each pickled batch of draws with errorbars' and evalstats' intervals."""

import pickle
import sys
import warnings
from typing import Any

import numpy as np
from errorbars.compare import paired_compare
from errorbars.stats import mean_ci_clt
from evalstats import mean_ci, pairwise_differences
from evalstats.core.router import resolve_auto_robustness_method


def intervals(old: Any, new: Any, clusters: Any) -> list[tuple[float, float]]:
    """Each peer's default interval. evalstats takes no clusters. Without `old`, the interval of one mean."""
    if old is None:
        return [(found.ci_low, found.ci_high) for found in (mean_ci_clt(new), mean_ci(new))]
    first = paired_compare(new, old, clusters)
    scores = np.array([new, old])
    method, _, score_range, _ = resolve_auto_robustness_method(scores)
    second = pairwise_differences(scores, 0, 1, method=method, score_range=score_range)
    bounds = (first.ci_low, first.ci_high) if clusters is None else (first.ci_low_clustered, first.ci_high_clustered)
    return [bounds, (second.ci_low, second.ci_high)]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    while sys.stdin.buffer.peek():
        batch = pickle.load(sys.stdin.buffer)
        pickle.dump([intervals(*draw) for draw in batch], sys.stdout.buffer)
        sys.stdout.buffer.flush()
