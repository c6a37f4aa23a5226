"""Seeded synthetic plans and results."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

ONLINE_METRICS = ("converted", "retained", "orders", "revenue", "minutes")


def plan(id: str = "trial", *, standing: bool = False, **fields: Any) -> dict[str, Any]:
    challenger = {"name": "new", "per_run": ["commit"] if standing else []}
    return {
        "id": id,
        "decision": "Adopt the new system?",
        "hypothesis": "It passes more cases.",
        "arms": {"baseline": {"name": "old"}, "challenger": challenger},
        "metrics": {"score": {"value": "score"}},
        "primary": {"metric": "score", "at_least": 0},
        **fields,
    }


def write_plan(folder: Path, fields: dict[str, Any]) -> Path:
    path = folder / f"{fields['id']}.json"
    path.write_text(json.dumps(fields))
    return path


def paired_tables(cases: int, *, seed: int = 1, groups: int = 0, measures: int = 0) -> dict[str, pa.Table]:
    """Pass or fail in two arms, each in its own row order; optionally a `group` and continuous columns m0, m1, ..."""
    random = np.random.default_rng(seed)
    ids = pa.array([f"case-{number:07}" for number in range(cases)])
    baseline = random.random(cases) < 0.6
    scores = {"baseline": baseline, "challenger": baseline ^ (random.random(cases) < np.where(baseline, 0.08, 0.2))}
    shared = {"group": pa.array([f"group-{n}" for n in random.integers(groups, size=cases)])} if groups else {}
    tables = {}
    for (arm, score), name in zip(scores.items(), ("old", "new"), strict=True):
        continuous = {f"m{number}": random.lognormal(6, 0.5, cases).round(2) for number in range(measures)}
        columns = {"id": ids, "model": pa.repeat(name, cases), "score": score.astype(np.int8), **shared, **continuous}
        tables[arm] = pa.table(columns).take(random.permutation(cases))
    return tables


def write_tables(folder: Path, tables: dict[str, pa.Table]) -> dict[str, Path]:
    paths = {arm: folder / f"{arm}.csv" for arm in tables}
    for arm, table in tables.items():
        pyarrow.csv.write_csv(table, paths[arm], pyarrow.csv.WriteOptions(quoting_style="none", quoting_header="none"))
    return paths


def write_online_test(path: Path, units: int, seed: int = 1) -> Path:
    random = np.random.default_rng(seed)
    treated = random.random(units) < 0.5
    orders = random.poisson(0.5 + 0.01 * treated)
    values = (
        orders > 0,
        random.random(units) < 0.4,
        orders,
        (orders * random.lognormal(3, 0.6, units)).round(2),
        random.exponential(12, units).round(1),
    )
    columns = {"id": random.permutation(units) + 10**7, "variant": np.where(treated, "new", "old")}
    metrics = {
        name: value.astype(np.int64) if value.dtype == bool else value
        for name, value in zip(ONLINE_METRICS, values, strict=True)
    }
    pyarrow.parquet.write_table(pa.table(columns | metrics), path)
    return path
