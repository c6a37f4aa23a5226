"""From files to a recorded verdict, as one whole process."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks import harness_logs
from benchmarks.inputs import ONLINE_METRICS, paired_tables, plan, write_online_test, write_plan, write_tables
from benchmarks.measuring import Cost, faster, medians, onrecord, process, within
from benchmarks.peers import FOLDER, peer

ERRORBARS = "`errorbars compare`"


def recorded(work: Path, fields: dict[str, Any], *files: object) -> Callable[[], Cost]:
    """Each trial has a new ledger, so that none is answered from an earlier verdict."""

    def trial() -> Cost:
        with tempfile.TemporaryDirectory(dir=work) as name:
            folder = Path(name)
            onrecord(folder, folder, "preregister", write_plan(folder, fields))
            return onrecord(folder, folder, "run", fields["id"], *files)

    return trial


def _pair(work: Path, fields: dict[str, Any], files: list[Path], rounds: int, *options: str) -> list[Cost]:
    ours = recorded(work, fields, "--baseline", files[0], "--challenger", files[1])
    return medians(ours, lambda: process(peer("errorbars"), "compare", *files, *options), rounds=rounds)


def csv_files(work: Path, scale: float) -> None:
    # The large rows have continuous scores: on pass or fail, errorbars' exact test takes minutes at these sizes.
    for cases, groups, rounds, target in ((int(1e6 * scale), 1_000, 3, 15), (int(1e5 * scale), 0, 5, 5)):
        files = list(write_tables(work, paired_tables(cases, groups=groups, measures=1)).values())
        fields = plan(metrics={"score": {"value": "m0"}}, evidence={"cluster": "group"} if groups else {})
        options = ("--question-col", "id", "--score-col", "m0", *(("--cluster-col", "group") if groups else ()))
        ours, theirs = _pair(work, fields, files, rounds, *options)
        faster(f"two CSV files, {cases:,} {'clustered ' * bool(groups)}pairs", ours, ERRORBARS, theirs, target)
    files = list(write_tables(work, paired_tables(500)).values())
    ours, theirs = _pair(work, plan(), files, 11, "--question-col", "id")
    within("two CSV files, 500 pairs", ours, ERRORBARS, theirs, 1.25)


def harnesses(work: Path, scale: float) -> None:
    samples, documents = int(5_000 * scale), int(25_000 * scale)
    for name, files, metric in (
        (
            f"two Inspect logs, {samples:,} samples",
            harness_logs.inspect_pair(work, samples),
            harness_logs.INSPECT_METRIC,
        ),
        (
            f"two lm-eval folders, {4 * documents:,} documents",
            harness_logs.lm_eval_pair(work, documents, tasks=4),
            harness_logs.LM_EVAL_METRIC,
        ),
    ):
        arms = {"baseline": {"name": "old", "preexisting": True}, "challenger": {"name": "new", "preexisting": True}}
        ours, theirs = _pair(work, plan(arms=arms, metrics={"score": {"value": metric}}), files, 3)
        faster(name, ours, ERRORBARS, theirs, 2)


def online_test(work: Path, scale: float) -> None:
    path = write_online_test(work / "online.parquet", units := int(1e6 * scale))
    fields = plan(
        design="randomized",
        evidence={"arm": "variant"},
        metrics={name: {"value": name} for name in ONLINE_METRICS},
        primary={"metric": ONLINE_METRICS[0], "at_least": 0},
    )
    script = (peer("python"), FOLDER / "peer_scripts.py", "online_test", path, *ONLINE_METRICS)
    ours, theirs = medians(recorded(work, fields, path), lambda: process(*script), rounds=5)
    faster(f"randomized test, {units:,} units, 5 metrics, Parquet", ours, "tea-tasting", theirs, 2.5)


def start_up(work: Path, scale: float) -> None:
    folder = Path(tempfile.mkdtemp(dir=work))
    files = write_tables(folder, paired_tables(500))
    onrecord(folder, folder, "preregister", write_plan(folder, plan()))
    onrecord(folder, folder, "run", "trial", "--baseline", files["baseline"], "--challenger", files["challenger"])
    commands = (["--help"], ["show", "trial"], ["gate", "trial"])
    trials = [lambda command=command: onrecord(folder, folder, *command) for command in commands]
    numpy, *costs = medians(lambda: process(sys.executable, "-c", "import numpy"), *trials, rounds=15)
    for command, cost in zip(commands, costs, strict=True):
        within(f"`onrecord {command[0]}`", cost, "`import numpy`", numpy, 2)
