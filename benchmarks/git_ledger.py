"""What a ledger in git adds to a CI job that starts with nothing, beside the same ledger in a folder."""

import os
import secrets
import shutil
import statistics
import subprocess
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.inputs import paired_tables, write_tables
from benchmarks.measuring import ONRECORD, VERDICT_STATUSES, Cost, header, medians, met, process, row
from benchmarks.streaks import ID, Setting, Team
from onrecord_ledger.blobs import blobs_of
from onrecord_ledger.log.chain import parse_entry
from onrecord_ledger.stores import Store, chain_end, pages
from onrecord_ledger.stores.git import layout
from onrecord_ledger.stores.git.address import DEFAULT_BRANCH
from onrecord_ledger.stores.sqlite import SqliteStore
from onrecord_schemas.record.commands import Head
from onrecord_workers.audit.imports import Source, copy_ledger
from onrecord_workers.progress import silent

CASES, TARGET_SECONDS, ROUNDS = 500, 5, 3


def _push_entry_by_entry(store: Store, remote: Path) -> None:
    """The commits that the jobs would have made, from one process."""
    subprocess.run(["git", "init", "--quiet", "--bare", remote], check=True)
    lines = [line for page in pages(store) for line in page]
    with subprocess.Popen(["git", "-C", remote, "fast-import", "--quiet"], stdin=subprocess.PIPE) as git:
        assert git.stdin
        for seq, line in enumerate(lines, 1):
            message = layout.format_message(f"Record entry {seq}", seq, line).encode()
            start = f"commit refs/heads/{DEFAULT_BRANCH}\ncommitter onrecord <onrecord@invalid> {seq} +0000\n"
            git.stdin.write(b"%bdata %d\n%b\n" % (start.encode(), len(message), message))
            files = {layout.evidence_file(hash): store.blob(hash) or b"" for hash in blobs_of(parse_entry(line).entry)}
            files[layout.chain_file(seq)] = layout.format_chain(
                lines[seq - 1 - (seq - 1) % layout.LINES_PER_FILE : seq]
            )
            for path, data in files.items():
                git.stdin.write(b"M 100644 inline %b\ndata %d\n%b\n" % (path.encode(), len(data), data))
    subprocess.run(
        ["git", "-C", remote, "update-ref", f"refs/onrecord/{DEFAULT_BRANCH}/head", DEFAULT_BRANCH], check=True
    )
    subprocess.run(["git", "-C", remote, "gc", "--quiet"], check=True)


def build(runs: int, folder: Path) -> None:
    team = Team(Setting(bar=-0.05, pass_rates=False), np.random.default_rng(0))
    for commit in range(runs):
        team.opens_gate(commit, team.results(range(CASES), above_bar=0.05))
    store = team.sender.ledger.reader
    assert isinstance(store, SqliteStore)
    _push_entry_by_entry(store, folder / "remote.git")
    head: Head = parse_entry(chain_end(store)[1]).head
    with closing(SqliteStore(folder / "ledger")) as copy:
        copy_ledger(Source(head, pages(store), store, allow_lost=False), copy, "import", silent)
    team.sender.key.save(folder / "key")


def _children_cpu() -> float:
    return (times := os.times()).children_user + times.children_system


def _megabytes(folder: Path) -> str:
    return f"{sum(path.stat().st_size for path in folder.rglob('*')) / 1e6:,.1f} MB"


def git_ledger(work: Path, scale: float) -> None:
    runs = int(2_000 * scale)
    if not (built := work / f"git-{runs}").joinpath("key").exists():
        shutil.rmtree(built, ignore_errors=True)
        build(runs, built)
    with tempfile.TemporaryDirectory(dir=work) as name:
        scratch, secret = Path(name), (built / "key").read_text().strip()
        files = write_tables(scratch, paired_tables(CASES))
        ledgers = f"git+file://{built.resolve()}/remote.git", built / "ledger"

        cpu: dict[object, list[float]] = {ledger: [] for ledger in ledgers}

        def job(ledger: object, home: str | None, verb: str) -> Cost:
            tables = ("--baseline", files["baseline"], "--challenger", files["challenger"]) if verb == "run" else ()
            # Each gate is asked about a commit that passed, and that this home has not checked.
            commit = secrets.token_hex(4) if verb == "run" else secrets.randbelow(runs)
            own = scratch / f"{home or secrets.token_hex(4)}-{ledgers.index(ledger)}"
            settings = {"ONRECORD_LEDGER": ledger, "ONRECORD_HOME": own, "ONRECORD_KEY": secret}
            command = (ONRECORD, verb, ID, *tables, "--identity", f"commit={commit}")
            before = _children_cpu()
            cost = process(*command, env=settings, statuses=VERDICT_STATUSES)
            cpu[ledger].append(_children_cpu() - before)
            return cost

        header(f"{runs:,} runs of {CASES} cases", "In git", "In a folder", "Adds", "Adds, in CPU time", "Target")
        for verb, home in (("run", None), ("gate", None), ("run", "kept"), ("gate", "kept")):
            ours, folder = medians(*(partial(job, ledger, home, verb) for ledger in ledgers), rounds=ROUNDS)
            added = ours.seconds - folder.seconds
            git_cpu, folder_cpu = (statistics.median(cpu[ledger][-ROUNDS:]) for ledger in ledgers)
            target = (
                f"at most {TARGET_SECONDS} s: {met(added <= TARGET_SECONDS)}" if (verb, home) == ("run", None) else ""
            )
            row(
                f"`{verb}`, {'with a cache' if home else 'in a fresh job'}",
                ours,
                folder,
                f"{added:.2f} s",
                f"{git_cpu - folder_cpu:.2f} s",
                target,
            )
        [clone] = scratch.glob("kept-0/git/*/clone")
        print(f"\nThe remote holds {_megabytes(built / 'remote.git')}, and a job's clone {_megabytes(clone)}.")
