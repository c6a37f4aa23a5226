"""One run, from its request to its recorded verdict. The Redis worker and the embedded ledger both call this."""

import time
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from onrecord_ledger.log.chain import Record
from onrecord_ledger.log.hashing import digest, id_of
from onrecord_ledger.queries.lost import stored_evidence
from onrecord_ledger.queries.runs import RunToJudge, run_to_judge, runs_to_judge
from onrecord_ledger.writer import Sender, Writer
from onrecord_schemas.errors import Lost, NotAuthorized, OnrecordError, Refused, StaleTask
from onrecord_schemas.record.commands import FailRun, RecordVerdict
from onrecord_workers.evidence import Evidence
from onrecord_workers.evidence.profile import checked_evidence
from onrecord_workers.methods.results import result_of
from onrecord_workers.trials.judging import judge_trials
from onrecord_workers.trials.stored import StoredEvidence

OUT_OF_MEMORY = "judging it ran out of memory"
SMALL_RUN_CASES = 10_000
# After this long, no further run joins a write.
GATHERING_SECONDS = 0.1


def judge(sender: Sender, seq: int, evidence: Evidence | None = None) -> bool:
    """Records the run's verdict, or why it can have none. Calling it twice, or twice at once, records one.

    Returns whether it has a verdict. A caller that has just made the run's `evidence` can pass it, to spare reading
    and checking it again.
    """
    assert isinstance(sender.ledger, Writer)
    reader = sender.ledger.reader
    while True:
        [run], documents = runs_to_judge(reader, [seq])
        if run.status != "pending":
            return run.status == "judged"
        if run.ahead:
            # A trial's runs are judged in the order of their requests, and nobody else may be judging those.
            for earlier in run.ahead:
                judge(sender, earlier)
            continue
        try:
            command, packet = _verdict(run, evidence, sender.ledger)
        except NotAuthorized:
            raise
        except (Refused, Lost) as error:
            cause = str(error)
        except MemoryError:
            cause = OUT_OF_MEMORY
        else:
            sender.ledger.expected = documents
            with suppress(StaleTask):
                sender.send(command, {command.packet: packet})
                return True
            continue
        # What was erased meanwhile is no longer asked for.
        if run_to_judge(reader, seq) == run:
            fail(sender, seq, cause)


def judge_together(sender: Sender, seqs: Sequence[int]) -> list[int]:
    """Records in one write the verdicts of the first runs, as far as they are small and give no trouble.

    Returns those that it judged. `judge` must see to the others.
    """
    assert isinstance(sender.ledger, Writer)
    runs, sender.ledger.expected = runs_to_judge(sender.ledger.reader, seqs)
    deadline, has_new_cases = time.monotonic() + GATHERING_SECONDS, False
    verdicts: list[tuple[RecordVerdict, dict[str, bytes]]] = []
    for run in runs:
        # New cases are counted against those that are on record, so a second set must wait for the first.
        waits = run.ahead or (has_new_cases and run.recent is not None)
        if waits or run.status != "pending" or not _is_small(run) or time.monotonic() > deadline:
            break
        try:
            command, packet = _verdict(run, None, sender.ledger)
        except OnrecordError:
            break
        verdicts.append((command, {command.packet: packet}))
        has_new_cases |= run.recent is not None
    return [command.run for (command, _), record in zip(verdicts, sender.try_together(verdicts), strict=True) if record]


def _is_small(run: RunToJudge) -> bool:
    """The earlier runs of a pool may be of any size."""
    return run.profile.count <= SMALL_RUN_CASES and not any(task.pool for task in run.tasks.values())


def _verdict(run: RunToJudge, own: Evidence | None, ledger: Writer) -> tuple[RecordVerdict, bytes]:
    own = own or checked_evidence(stored_evidence(ledger.reader, run.evidence), run.profile)
    stored = StoredEvidence(ledger.store, ledger.reader)
    try:
        clashes = stored.clashes(run, own)
    except Lost as error:
        raise Lost(f"to rule out a second try it must be compared with an earlier run, but {error}") from error
    packet, reports = judge_trials(run, own, stored.load, clashes)
    data, overlaps = msgspec.json.encode(packet), stored.overlaps(run, own)
    return RecordVerdict(
        run.experiment, run.seq, digest(data), result_of(packet), overlaps, id_of(run.tasks), reports
    ), data


def fail(sender: Sender, seq: int, cause: str) -> Record:
    return sender.send(FailRun(run_to_judge(sender.ledger.reader, seq).experiment, seq, cause[:2_000]))
