"""Writes an export of synthetic work, by whichever release is on the path: python -m benchmarks.audited_work"""

import sys
from pathlib import Path
from typing import Any

import pyarrow as pa

import onrecord
from benchmarks.inputs import paired_tables, plan
from onrecord.client import Client


def nightly(client: Client, runs: int) -> None:
    """Standing plans. Each commit has results of its own, on the same 500 cases."""
    for run in range(runs):
        id = f"nightly-{run // 50}"
        if not run % 50:
            client.preregister(plan(id, standing=True, evidence={"suite": id}))
        client.run(id, **paired_tables(500, seed=run), identity={"commit": str(run)})


def experiments(client: Client, runs: int) -> None:
    """One run each, with segments and a second metric, on 2,000 cases that partly overlap the earlier ones."""
    metrics = {"score": {"value": "score"}, "latency": {"value": "m0"}}
    for run in range(runs):
        fields = plan(id := f"trial-{run}", metrics=metrics, evidence={"segment": "group"})
        fields["arms"]["challenger"]["name"] = f"new-{run}"
        client.preregister(fields)
        tables: dict[str, Any] = {}
        for arm, table in paired_tables(2000, seed=run, groups=8, measures=1).items():
            ids = [f"case-{int(case[5:]) + 100 * run:07}" for case in table["id"].to_pylist()]
            tables[arm] = table.drop_columns(["id", "model"]).append_column("id", pa.array(ids))
        client.run(id, **tables)


if __name__ == "__main__":
    folder, shape, runs = sys.argv[1:]
    with onrecord.open(Path(folder, "ledger"), home=Path(folder, "home")) as client:
        {"nightly": nightly, "experiments": experiments}[shape](client, int(runs))
        client.export(Path(folder, "export"))
