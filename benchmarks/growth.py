"""Each operation at a usual size and at ten times that, through the command line, the Python client and HTTP."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onrecord
from benchmarks import measuring
from benchmarks.inputs import paired_tables, plan, write_tables
from benchmarks.ledgers import home_of, ledger_of
from benchmarks.measuring import Cost, header, row, timed
from benchmarks.serving import service

# For each: the usual size, and the plan's fields and the tables' shape at a size.
RUNS: dict[str, tuple[int, Callable[[int], tuple[dict[str, Any], dict[str, int]]]]] = {
    "pairs": (100_000, lambda size: ({}, {"cases": size})),
    "pairs, p95": (
        100_000,
        lambda size: ({"metrics": {"score": {"value": "m0", "summary": "p95"}}}, {"cases": size, "measures": 1}),
    ),
    "segments": (1_000, lambda size: ({"evidence": {"segment": "group"}}, {"cases": 20 * size, "groups": size})),
    "metrics": (
        5,
        lambda size: (
            {"metrics": {"score": {"value": "score"}} | {f"m{n}": {"value": f"m{n}"} for n in range(size - 1)}},
            {"cases": 20_000, "measures": size - 1},
        ),
    ),
}

INTERFACES = ("Command line", "Python client", "Python client over HTTP")
Costs = dict[str, list[Cost | None]]


def print_growth(name: str, usual: int, small: Costs, large: Costs) -> None:
    for verb in small:
        pairs = zip(small[verb], large[verb], strict=True)
        cells = (f"{a} → {b} ({b.seconds / a.seconds:.1f}x)" if a and b else "" for a, b in pairs)
        row(f"`{verb}`, {usual:,} → {10 * usual:,} {name}", *cells)


def _run_and_report(work: Path, served: tuple[str, Path], fields: dict[str, Any], shape: dict[str, int]) -> Costs:
    costs: Costs = {"run": [], "report": []}
    with tempfile.TemporaryDirectory(dir=work) as name:
        folder = Path(name)
        files, memo, id = write_tables(folder, paired_tables(**shape)), folder / "memo.html", f"run-{folder.name}"
        for ledger, home in ((folder / "command", folder), (folder / "client", folder), served):
            with onrecord.open(ledger, home=home) as client:
                client.preregister(plan(id, **fields | {"evidence": fields.get("evidence", {}) | {"suite": id}}))
                if costs["run"]:
                    costs["run"].append(timed(lambda client=client: client.run(id, **files)))
                    costs["report"].append(timed(lambda client=client: client.report(id, format="html")))
                else:
                    arms = ("--baseline", files["baseline"], "--challenger", files["challenger"])
                    costs["run"].append(measuring.onrecord(ledger, home, "run", id, *arms))
                    costs["report"].append(measuring.onrecord(ledger, home, "report", id, "--output", memo))
    return costs


def _audit(work: Path, length: int) -> Costs:
    ledger = ledger_of(length, work)
    home = home_of(ledger)
    with tempfile.TemporaryDirectory(dir=work) as name:
        folder = Path(name)
        export = folder / "export"
        costs: Costs = {
            "export": [measuring.onrecord(ledger, home, "export", export)],
            "verify": [measuring.onrecord(ledger, home, "verify", "--whole")],
            "import": [measuring.onrecord(folder / "served", home, "import", export)],
        }
        with onrecord.open(ledger, home=home) as client, onrecord.open(folder / "copy", home=home) as copy:
            costs["export"].append(timed(lambda: client.export(folder / "by-client")))
            costs["verify"].append(timed(lambda: client.verify(jobs=2, whole=True)))
            costs["import"] += [timed(lambda: copy.restore(export, jobs=2)), None]
        with service(folder / "served", home) as url, onrecord.open(url, home=home) as remote:
            costs["export"].append(timed(lambda: remote.export(folder / "by-http")))
            costs["verify"].append(timed(lambda: remote.verify(jobs=2, whole=True)))
    return costs


def growth(work: Path, scale: float) -> None:
    header("Operation", *INTERFACES)
    with tempfile.TemporaryDirectory(dir=work) as folder, service(Path(folder), Path(folder)) as url:
        served = (url, Path(folder))
        _run_and_report(work, served, *RUNS["pairs, p95"][1](100))
        for name, (usual, sized) in RUNS.items():
            usual = max(2, int(usual * scale))
            print_growth(name, usual, *(_run_and_report(work, served, *sized(size)) for size in (usual, 10 * usual)))
    usual = int(2_000 * scale)
    print_growth("entries", usual, _audit(work, usual), _audit(work, 10 * usual))
