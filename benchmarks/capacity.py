"""What one Redis primary holds, and how fast it takes entries."""

import tempfile
from pathlib import Path

import onrecord
from benchmarks.appending import CALLERS, concurrent_notes
from benchmarks.inputs import paired_tables, plan
from benchmarks.measuring import header, row
from benchmarks.serving import service


def capacity(work: Path, scale: float) -> None:
    experiments, notes = int(300 * scale), int(20_000 * scale)
    header("One Redis primary", "Measured")
    with tempfile.TemporaryDirectory(dir=work) as name, service(folder := Path(name), folder):
        client = onrecord.open(folder, home=folder)
        server = client.ledger.reader.redis
        before = server.info("memory")["used_memory"]
        for number in range(experiments):
            client.preregister(plan(f"trial-{number}", evidence={"suite": str(number)}))
            client.run(f"trial-{number}", **paired_tables(500, seed=number))
        each = (server.info("memory")["used_memory"] - before) / experiments
        row("memory for an experiment: a plan, a run of 500 pairs and its verdict", f"{each / 1e3:.0f} kB")
        row(
            f"durable appends a second, from {CALLERS} callers",
            f"{notes / concurrent_notes(client, notes).seconds:,.0f}",
        )
        client.close()
