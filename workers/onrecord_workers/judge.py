"""One run, from its request to its recorded verdict. The Redis worker and the embedded ledger both call this."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import msgspec

from onrecord_ledger.blobs import checked_blob
from onrecord_ledger.log.chain import Record
from onrecord_ledger.log.hashing import digest, id_of
from onrecord_ledger.queries.runs import RunToJudge, run_to_judge
from onrecord_ledger.writer import Sender
from onrecord_schemas.errors import Refused, StaleTask
from onrecord_schemas.record.commands import FailRun, RecordVerdict
from onrecord_workers.evidence import Evidence
from onrecord_workers.evidence.profile import checked_evidence, overlaps_of
from onrecord_workers.methods.results import result_of
from onrecord_workers.trials.judging import evidence_loader, find_clashes, judge_trials


def judge(sender: Sender, seq: int, evidence: Evidence | None = None) -> None:
    """Records the run's verdict, or why it can have none. Calling it twice, or twice at once, records one.

    A caller that has just made the run's `evidence` can pass it, to spare reading and checking it again.
    """
    reader = sender.ledger.reader
    while (run := run_to_judge(reader, seq)).status == "pending":
        if run.ahead:
            # A trial's runs are judged in the order of their requests, and nobody else may be judging those.
            for earlier in run.ahead:
                judge(sender, earlier)
            continue
        try:
            command, packet = _verdict(run, evidence, partial(checked_blob, reader))
        except Refused as error:
            # What was erased meanwhile is no longer asked for.
            if run_to_judge(reader, seq) == run:
                fail(sender, seq, str(error))
            continue
        with suppress(StaleTask):
            sender.send(command, {command.packet: packet})
            return


def _verdict(run: RunToJudge, own: Evidence | None, read: Callable[[str], bytes | None]) -> tuple[RecordVerdict, bytes]:
    own, load = own or checked_evidence(read(run.evidence), run.profile), evidence_loader(read)
    packet, reports = judge_trials(run, own, load, find_clashes(run, own, load))
    data, overlaps = msgspec.json.encode(packet), overlaps_of(own, run.recent, read)
    return RecordVerdict(
        run.experiment, run.seq, digest(data), result_of(packet), overlaps, id_of(run.tasks), reports
    ), data


def fail(sender: Sender, seq: int, cause: str) -> Record:
    return sender.send(FailRun(run_to_judge(sender.ledger.reader, seq).experiment, seq, cause[:2_000]))
