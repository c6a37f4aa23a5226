"""One run, from its request to its recorded verdict. The Redis worker and the embedded ledger both call this."""

from contextlib import suppress

import msgspec

from onrecord_ledger.log.chain import Record
from onrecord_ledger.log.hashing import digest, id_of
from onrecord_ledger.queries.lost import stored_evidence
from onrecord_ledger.queries.runs import RunToJudge, run_to_judge
from onrecord_ledger.stores.recalling import Recalling
from onrecord_ledger.writer import Sender, Writer
from onrecord_schemas.errors import Lost, NotAuthorized, Refused, StaleTask
from onrecord_schemas.record.commands import FailRun, RecordVerdict
from onrecord_workers.evidence import Evidence
from onrecord_workers.evidence.profile import checked_evidence
from onrecord_workers.methods.results import result_of
from onrecord_workers.trials.judging import judge_trials
from onrecord_workers.trials.stored import StoredEvidence

OUT_OF_MEMORY = "judging it ran out of memory"


def judge(sender: Sender, seq: int, evidence: Evidence | None = None) -> bool:
    """Records the run's verdict, or why it can have none. Calling it twice, or twice at once, records one.

    Returns whether it has a verdict. A caller that has just made the run's `evidence` can pass it, to spare reading
    and checking it again.
    """
    assert isinstance(sender.ledger, Writer)
    reader = sender.ledger.reader
    while (run := run_to_judge(reads := Recalling(reader), seq)).status == "pending":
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
            # The rules work the task out again, from the same documents.
            sender.ledger.expected = list(reads.held)
            with suppress(StaleTask):
                sender.send(command, {command.packet: packet})
                return True
            continue
        # What was erased meanwhile is no longer asked for.
        if run_to_judge(reader, seq) == run:
            fail(sender, seq, cause)
    return run.status == "judged"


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
