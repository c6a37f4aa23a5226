"""Each feature at a usual size and at ten times that, in the table of `growth`."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import onrecord
from benchmarks import git_ledger, measuring, streaks
from benchmarks.growth import INTERFACES, Costs, print_growth
from benchmarks.harness_files import HARNESSES, Harness
from benchmarks.harness_logs import prose
from benchmarks.inputs import paired_tables, plan, write_tables
from benchmarks.measuring import Cost, header, timed
from benchmarks.serving import service
from onrecord.client import Client

Steps = Iterator[tuple[str, Cost]]
# Each experiment has its own id and seed, since results that a ledger has seen are neither stored nor pooled again.
_NUMBERS = count()


@dataclass
class Way:
    """One interface to a ledger."""

    client: Client
    home: Path
    # The ledger, if the command line is what is timed.
    command_on: object = None

    def cost(self, call: Callable[[], object], *arguments: object) -> Cost:
        return measuring.onrecord(self.command_on, self.home, *arguments) if self.command_on else timed(call)

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.home))

    def register(self, evidence: dict[str, Any] | None = None, **fields: Any) -> str:
        id = f"trial-{next(_NUMBERS)}"
        # A challenger of its own, or the cases of an earlier experiment would keep its runs from counting.
        arms = {"baseline": {"name": "old"}, "challenger": {"name": "new", "identity": {"build": id}}}
        self.client.preregister(plan(id, arms=arms, evidence=evidence or {}, **fields))
        return id

    def write(self, tables: dict[str, pa.Table]) -> dict[str, Path]:
        return write_tables(self.folder(), tables)

    def run(self, id: str, files: dict[str, Path], **identity: str) -> Cost:
        def run() -> None:
            assert (verdict := self.client.run(id, **files, identity=identity)).outcome != "INVALID", verdict.reason

        return self.cost(run, "run", id, *_options(files), *(f"--identity={k}={v}" for k, v in identity.items()))


def _options(files: dict[str, Path]) -> list[str]:
    return [f"--{arm}={path}" for arm, path in files.items()]


def _tied(cases: int, prefix: str) -> dict[str, pa.Table]:
    """Both arms pass as many cases, so that no verdict is reached."""
    random, ids = np.random.default_rng(next(_NUMBERS)), [f"{prefix}case-{number}" for number in range(cases)]
    scores = (random.random(cases) < 0.6).astype(np.int8)
    return {arm: pa.table({"id": ids, "score": random.permutation(scores)}) for arm in ("baseline", "challenger")}


def _pooled(way: Way, runs: int, *, fresh: bool) -> Steps:
    id = way.register()
    *earlier, last = (_tied(500, f"{number}-" * fresh) for number in range(runs))
    for tables in earlier:
        way.client.run(id, **tables)
    yield "run", way.run(id, way.write(last))
    assert len(way.client.verdict(id).runs) == runs
    yield "report", way.cost(lambda: way.client.report(id), "report", id)


def _batches(way: Way, cases: int) -> Steps:
    tables, manifest = paired_tables(cases, seed=next(_NUMBERS)), way.folder() / "cases.txt"
    manifest.write_text("\n".join(tables["baseline"]["id"].to_pylist()))
    # The bar is the true gain, so that the batches go on.
    id = way.register({"manifest": str(manifest)}, stopping="early", primary={"metric": "score", "at_least": 0.032})

    def batch() -> dict[str, Path]:
        due = pc.field("id").isin(way.client.next(id).cases)
        return way.write(tables | {"challenger": tables["challenger"].filter(due)})

    yield "next", way.cost(lambda: way.client.next(id), "next", id)
    way.client.run(id, **batch())
    yield "run", way.run(id, batch())


def _judged(way: Way, cases: int) -> Steps:
    id, random = way.register(metrics={"score": {"value": "rating", "proxy": "score"}}), np.random.default_rng(0)
    answers = [prose(number, 200) for number in range(cases)]
    tables = paired_tables(cases, seed=next(_NUMBERS))
    files = way.write({arm: table.append_column("answer", [answers]) for arm, table in tables.items()})
    way.client.run(id, **files)
    draw, sheet = partial(way.client.draw, id, **files, show=["answer"]), way.folder() / "sheet.csv"
    yield "draw", way.cost(draw, "draw", id, *_options(files), "--show=answer", "--output", sheet)
    labels = pa.Table.from_pylist([row | {"rating": int(random.integers(2))} for row in draw(count=0)])
    yield "run --labels", way.run(id, way.write({"labels": labels}))


def _read(harness: Harness, way: Way, cases: int) -> Steps:
    id, files = way.register({"count": cases}, metrics={"score": {"value": harness.score}}), {}
    for arm, table in paired_tables(cases, seed=next(_NUMBERS)).items():
        marks = {row["id"]: bool(row["score"]) for row in table.to_pylist()}
        files[arm] = harness.write(way.folder(), table["model"][0].as_py(), marks)
    yield "run", way.run(id, files)


def _kept_text(way: Way, cases: int) -> Steps:
    """The arms share their prompts."""
    id, tables = way.register(keep=["prompt", "output"]), paired_tables(cases, seed=next(_NUMBERS))
    for arm, table in tables.items():
        prompts = [f"{case} {prose(int(case.removeprefix('case-')), 280)}" for case in table["id"].to_pylist()]
        outputs = [f"{prose(number, 290)} {arm}" for number in range(cases)]
        tables[arm] = table.append_column("prompt", [prompts]).append_column("output", [outputs])
    yield "run", way.run(id, way.write(tables))
    yield "cases --show", way.cost(lambda: way.client.cases(id, limit=50, show="output"), "cases", id, "--show=output")


def _standing(way: Way, commits: int, cases: int) -> Steps:
    """The first way makes the runs, and the others read the same."""
    id = f"standing-{commits}-{cases}"
    if not way.client.list(id):
        way.client.preregister(plan(id, standing=True))
        for commit in range(commits):
            way.client.run(id, **paired_tables(cases, seed=next(_NUMBERS)), identity={"commit": f"{id}-{commit}"})
    yield "show --history", way.cost(lambda: way.client.history(id), "show", id, "--history")
    yield "report", way.cost(lambda: way.client.report(id), "report", id)


def _registers(way: Way, experiments: int) -> Steps:
    """Each experiment has a prediction, and is refuted."""
    if not way.client.predictions():
        for _ in range(experiments):
            id = way.register(primary={"metric": "score", "at_least": 0.5}, prediction=[0.5, 0.6])
            way.client.run(id, **paired_tables(100, seed=next(_NUMBERS)))
    for verb in ("list", "negatives", "predictions"):
        yield verb, way.cost(getattr(way.client, verb), verb)


def _in_bucket(way: Way, cases: int) -> Steps:
    id = way.register()
    yield "run", way.run(id, way.write(paired_tables(cases, seed=next(_NUMBERS))))
    yield "cases", way.cost(lambda: way.client.cases(id, limit=50), "cases", id)


# By what its size counts: the usual size, and the feature.
Features = dict[str, tuple[int, Callable[[Way, int], Steps]]]
IN_A_FOLDER: Features = {
    "pooled runs of fresh cases": (5, partial(_pooled, fresh=True)),
    "pooled repeats": (5, partial(_pooled, fresh=False)),
    "cases in batches": (10_000, _batches),
    "cases with a judge": (5_000, _judged),
    **{f"cases from {name}": (one.usual_cases, partial(_read, one)) for name, one in HARNESSES.items()},
    "cases with kept text": (10_000, _kept_text),
    "commits of 500 cases": (30, lambda way, size: _standing(way, size, 500)),
    "cases in each of 30 commits": (1_000, lambda way, size: _standing(way, 30, size)),
    "experiments": (50, _registers),
}
IN_A_BUCKET: Features = {"pairs in a bucket": (20_000, _in_bucket)}


def _ways(ledger: object, home: Path) -> Iterator[Way]:
    """Last, a service takes a folder over."""
    with onrecord.open(ledger, home=home) as client:
        yield Way(client, home, command_on=ledger)
        yield Way(client, home)
    if isinstance(ledger, Path):
        with service(ledger, home) as url, onrecord.open(url, home=home) as client:
            yield Way(client, home)


def _measure(features: Features, work: Path, scale: float) -> None:
    sizes = {name: max(2, int(usual * scale)) for name, (usual, _) in features.items()}
    costs: dict[tuple[str, int], Costs] = defaultdict(lambda: defaultdict(list))
    for times in (1, 10):
        with tempfile.TemporaryDirectory(dir=work) as folder:
            for way in _ways(Path(folder) / "ledger", Path(folder)):
                list(_pooled(way, 2, fresh=True))  # Neither a process's imports nor its first connections are timed.
                for name, (_, feature) in features.items():
                    for verb, cost in feature(way, times * sizes[name]):
                        costs[name, times][verb].append(cost)
    for name, usual in sizes.items():
        print_growth(name, usual, costs[name, 1], costs[name, 10])


def _in_git(work: Path, runs: int) -> Costs:
    """With the clone and index that an earlier command left. No service runs on such a ledger."""
    costs: Costs = defaultdict(list)
    with tempfile.TemporaryDirectory(dir=work) as name:
        git_ledger.build(runs, folder := Path(name).resolve() / "built")
        with patch.dict(os.environ, ONRECORD_KEY=(folder / "key").read_text().strip()):
            for way in _ways(f"git+file://{folder}/remote.git", folder.parent):
                way.client.show(streaks.ID, recent=True)
                commit, files = f"new-{next(_NUMBERS)}", way.write(paired_tables(git_ledger.CASES, seed=next(_NUMBERS)))
                costs["run"].append(way.run(streaks.ID, files, commit=commit))
                gate = partial(way.client.gate, streaks.ID, {"commit": commit})
                costs["gate"].append(way.cost(gate, "gate", streaks.ID, f"--identity=commit={commit}"))
    return {verb: [*both, None] for verb, both in costs.items()}


def features(work: Path, scale: float) -> None:
    from tests.ledger.stores.s3 import BUCKET, s3_server

    header("Operation", *INTERFACES)
    _measure(IN_A_FOLDER, work, scale)
    with (
        tempfile.TemporaryDirectory(dir=work) as folder,
        s3_server(Path(folder)) as variables,
        patch.dict(os.environ, variables, ONRECORD_EVIDENCE=f"s3://{BUCKET}/ledger"),
    ):
        _measure(IN_A_BUCKET, work, scale)
    usual = max(2, int(50 * scale))
    print_growth("runs in git", usual, _in_git(work, usual), _in_git(work, 10 * usual))
