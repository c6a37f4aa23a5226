"""One run, from its request to its recorded verdict. The Redis worker and the embedded ledger both call this."""

import secrets
from functools import partial

import msgspec

from onrecord_ledger.log.chain import Record
from onrecord_ledger.log.hashing import digest
from onrecord_ledger.log.keys import Key
from onrecord_ledger.projections.documents import LedgerInfo, PlanVersion, Run
from onrecord_ledger.projections.state import State
from onrecord_ledger.rules.binding import OverlapUnknown
from onrecord_ledger.rules.verdicts import evidence_to_compare
from onrecord_ledger.stores import checked_blob
from onrecord_ledger.writer import Ledger
from onrecord_schemas.errors import Refused
from onrecord_schemas.record.commands import Command, FailRun, RecordVerdict, Request
from onrecord_workers.evidence import Evidence, decode_canonical
from onrecord_workers.evidence.profile import overlaps_of, profile_of, result_of
from onrecord_workers.methods.evaluation import evaluate


def judge(ledger: Ledger, key: Key, seq: int, evidence: Evidence | None = None) -> None:
    """Records the run's verdict, or why it can have none. Calling it twice, or twice at once, records one.

    A caller that has just made the run's `evidence` can pass it, to spare reading and checking it again.
    """
    state = State(ledger.reader.documents)
    run = state.need(Run, seq)
    if run.verdict or run.failure is not None:
        return
    load = partial(checked_blob, ledger.reader)
    try:
        evidence = evidence or checked_evidence(load(run.evidence), run)
    except Refused as error:
        fail(ledger, key, seq, str(error))
        return
    packet = evaluate(state.need(PlanVersion, run.plan).plan, evidence, run.evidence)
    data = msgspec.json.encode(packet)
    overlaps: dict[str, int | None] = {}
    while True:
        overlaps |= overlaps_of(evidence, evidence_to_compare(state, run) - overlaps.keys(), load)
        command = RecordVerdict(run.experiment, seq, digest(data), result_of(packet), overlaps)
        try:
            _send(ledger, key, state, command, {command.packet: data})
            return
        except OverlapUnknown:
            state = State(ledger.reader.documents)


def checked_evidence(data: bytes | None, run: Run) -> Evidence:
    """The submitter's word is not taken for the fingerprints on which binding depends."""
    if data is None:
        raise Refused("its evidence is no longer stored")
    evidence = decode_canonical(data)
    if profile_of(evidence) != run.profile:
        raise Refused("the run's fingerprints are not those of its evidence")
    return evidence


def fail(ledger: Ledger, key: Key, seq: int, cause: str) -> Record:
    state = State(ledger.reader.documents)
    return _send(ledger, key, state, FailRun(state.need(Run, seq).experiment, seq, cause[:2_000]), {})


def _send(ledger: Ledger, key: Key, state: State, command: Command, blobs: dict[str, bytes]) -> Record:
    request = Request(state.need(LedgerInfo, "").ledger, secrets.token_hex(12), command)
    return ledger.submit(key.sign("request", request), blobs, own=True)
