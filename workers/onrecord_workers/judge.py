"""One run, from its request to its recorded verdict. The Redis worker and the embedded ledger both call this."""

from contextlib import suppress
from functools import partial

import msgspec

from onrecord_ledger.blobs import checked_blob
from onrecord_ledger.log.chain import Record
from onrecord_ledger.log.hashing import digest
from onrecord_ledger.queries.runs import evidence_to_compare, run_to_judge
from onrecord_ledger.writer import Sender
from onrecord_schemas.errors import OverlapUnknown, Refused
from onrecord_schemas.record.commands import FailRun, RecordVerdict
from onrecord_workers.evidence import Evidence
from onrecord_workers.evidence.profile import checked_evidence, overlaps_of
from onrecord_workers.methods import method
from onrecord_workers.methods.results import result_of


def judge(sender: Sender, seq: int, evidence: Evidence | None = None) -> None:
    """Records the run's verdict, or why it can have none. Calling it twice, or twice at once, records one.

    A caller that has just made the run's `evidence` can pass it, to spare reading and checking it again.
    """
    reader = sender.ledger.reader
    if (run := run_to_judge(reader, seq)).status != "pending":
        return
    load = partial(checked_blob, reader)
    try:
        evaluate = method(run.method).evaluate
        evidence = evidence or checked_evidence(load(run.evidence), run.profile)
    except Refused as error:
        fail(sender, seq, str(error))
        return
    packet = evaluate(run.plan, evidence, run.evidence)
    data = msgspec.json.encode(packet)
    overlaps: dict[str, int | None] = {}
    while True:
        overlaps |= overlaps_of(evidence, evidence_to_compare(reader, seq) - overlaps.keys(), load)
        command = RecordVerdict(run.experiment, seq, digest(data), result_of(packet), overlaps)
        with suppress(OverlapUnknown):
            sender.send(command, {command.packet: data})
            return


def fail(sender: Sender, seq: int, cause: str) -> Record:
    return sender.send(FailRun(run_to_judge(sender.ledger.reader, seq).experiment, seq, cause[:2_000]))
