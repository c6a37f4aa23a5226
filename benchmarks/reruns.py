"""One candidate run 400 times, each time with fresh results: do the last runs cost what the first did?"""

import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import islice, product
from pathlib import Path

import numpy as np
import pyarrow as pa

import onrecord
from benchmarks.inputs import plan
from benchmarks.measuring import header, row
from onrecord_ledger.rules.trials import MAX_POOL

RUNS, CASES, WINDOW = 400, 200, 10

# For each kind of candidate: the outcome of all its runs, its gain, and what happens to its rows.
CANDIDATES: dict[str, tuple[str, float, Callable[[pa.Table], pa.Table]]] = {
    "confirmed": ("CONFIRMED", 0.5, lambda rows: rows),
    "refuted": ("REFUTED", -0.5, lambda rows: rows),
    "undecided": ("INCONCLUSIVE", 0, lambda rows: rows),
    "invalid, a row twice": ("INVALID", 0, lambda rows: pa.concat_tables([rows, rows[:1]])),
    "invalid, rows absent": ("INVALID", 0, lambda rows: rows[20:]),
}


def _costs(work: Path, candidate: str, runs: int, *, new_cases: bool) -> Iterator[tuple[float, int]]:
    """Each run's processor time, and the bytes of its two entries."""
    (outcome, gain, spoil), random = CANDIDATES[candidate], np.random.default_rng(1)
    with tempfile.TemporaryDirectory(dir=work) as folder, onrecord.open(folder, home=folder) as client:
        client.preregister(plan())
        for number in range(runs):
            ids, scores = [f"case-{number * new_cases}-{case}" for case in range(CASES)], random.random(CASES)
            # Shuffled scores differ from the baseline's by exactly the gain, so no outcome comes by chance.
            challenger = spoil(pa.table({"id": ids, "score": random.permutation(scores) + gain}))
            baseline, started = pa.table({"id": ids, "score": scores}), time.process_time()
            verdict = client.run("trial", baseline=baseline, challenger=challenger)
            seconds = time.process_time() - started
            assert verdict.outcome == outcome
            yield seconds, sum(map(len, client.reader().lines(verdict.seq - 2, 2)))


def reruns(work: Path, scale: float) -> None:
    runs = max(MAX_POOL + WINDOW, int(RUNS * scale))
    ends = (WINDOW, MAX_POOL, runs)
    header("Candidate", "Cases", *(f"Runs {end - WINDOW + 1} to {end}" for end in ends), "Last over first")
    for candidate, new_cases in product(CANDIDATES, (False, True)):
        # Each window has a ledger of its own, so that they can take turns and a busy moment falls on all of them.
        windows = (islice(_costs(work, candidate, end, new_cases=new_cases), end - WINDOW, None) for end in ends)
        medians = np.median(list(zip(*windows, strict=True)), axis=0)
        cells = (f"{seconds * 1000:.1f} ms, {size:,.0f} B" for seconds, size in medians)
        ratios = (f"{ratio:.2f}x" for ratio in medians[-1] / medians[0])
        row(candidate, "new" if new_cases else "same", *cells, ", ".join(ratios))
