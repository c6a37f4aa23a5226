"""Long synthetic ledgers, written through the real rules and signed, so that they verify."""

from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace

import onrecord
from benchmarks.inputs import paired_tables, plan
from onrecord.client import Client
from onrecord.inputs.submission import Results, prepare
from onrecord.plans import load_plan
from onrecord_ledger.log.chain import format_entry, parse_entry
from onrecord_ledger.log.hashing import digest, id_of
from onrecord_ledger.projections.state import State
from onrecord_ledger.queries.runs import RunToJudge, run_in_state
from onrecord_ledger.replay import Projector
from onrecord_ledger.rules import decide
from onrecord_ledger.rules.context import experiment_of
from onrecord_schemas.record.commands import AttachNote, Command, Preregister, RecordVerdict, Request
from onrecord_schemas.record.versions import latest
from onrecord_workers.evidence import Evidence
from onrecord_workers.methods.results import result_of
from onrecord_workers.trials.judging import judge_trials

RUNS_PER_EXPERIMENT, NOTES_PER_EXPERIMENT = 48, 3
ENTRIES_PER_EXPERIMENT = 1 + 2 * RUNS_PER_EXPERIMENT + NOTES_PER_EXPERIMENT


class Filler:
    """Appends a whole experiment with one wait for the disk."""

    def __init__(self, client: Client) -> None:
        self.key, self.ledger, self.store = client.key, client.create(), client.ledger.reader
        self.projector = Projector.resume(self.store)

    def add(self, command: Command, blobs: dict[str, bytes] | None = None) -> int:
        projector, now = self.projector, datetime.now(UTC)
        request = Request(self.ledger, f"{projector.seq:024x}", command)
        event = decide(projector.state, self.key.public, now, request, latest())
        line = format_entry(projector.seq + 1, projector.hash, now, self.key.sign("request", request), event)
        projector.apply(parse_entry(line))
        projector.batch.lines[projector.seq] = line
        projector.batch.blobs.update(blobs or {})
        return projector.seq

    def flush(self) -> None:
        assert self.store.append(self.projector.take())
        self.projector.state = State(self.store.documents)

    def add_experiment(self, id: str, length: int) -> None:
        """A standing plan, 48 commits with their verdicts and three notes: 100 entries, or as many as fit."""
        self.add(Preregister(load_plan(plan(id, standing=True))))
        self.flush()  # `prepare` reads the plan from the store.
        version = experiment_of(self.projector.state, id)[1]
        tables = paired_tables(500, seed=self.projector.seq)
        run = prepare(self.store, version, Results(arms=tables, identity={"challenger": {"commit": "0"}}))
        judged = None
        for number in range(RUNS_PER_EXPERIMENT):
            if self.projector.seq + 2 <= length:
                identity = {"challenger": {"commit": f"{id}-{number}"}}
                seq = self.add(replace(run.command, identity=identity), run.blobs)
                asked = run_in_state(self.projector.state, seq)
                # Commits with the same results are judged alike, so one judgement serves them all.
                verdict, packet = judged = judged or _judged(asked, run.evidence)
                self.add(replace(verdict, run=seq, task=id_of(asked.tasks)), {verdict.packet: packet})
        for number in range(min(NOTES_PER_EXPERIMENT, length - self.projector.seq)):
            self.add(AttachNote(id, f"Synthetic note {number}."))


def _judged(run: RunToJudge, evidence: Evidence) -> tuple[RecordVerdict, bytes]:
    packet, reports = judge_trials(run, evidence, {run.evidence: evidence}.__getitem__, dict.fromkeys(run.tasks))
    data = msgspec.json.encode(packet)
    return RecordVerdict(run.experiment, run.seq, digest(data), result_of(packet), trials=reports), data


def ledger_of(length: int, folder: Path) -> Path:
    """A ledger of this many entries in `folder`, with its home beside it. One that is there already is reused."""
    path = folder / f"ledger-{length}"
    with onrecord.open(path, home=home_of(path)) as client:
        filler = Filler(client)
        while filler.projector.seq < length:
            filler.add_experiment(f"nightly-{filler.projector.seq}", length)
        filler.flush()
    return path


def home_of(ledger: Path) -> Path:
    return ledger.with_name(f"{ledger.name}-home")
