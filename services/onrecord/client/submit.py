"""Submitting a run: the one handler that the client, the HTTP API and the gateway all call."""

import secrets
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from onrecord_ledger.log.chain import Record
from onrecord_ledger.queries.entries import run_in
from onrecord_ledger.queries.ledger import head_of
from onrecord_ledger.queries.members import valid_key
from onrecord_ledger.queries.runs import CurrentPlan, before_a_run, plan_to_run, published, run_status
from onrecord_ledger.writer import Sender, Writer
from onrecord_schemas.errors import NotAuthorized, Refused
from onrecord_schemas.record.commands import RetryRun, Signed, SubmitRun, read_publication

# Turns the caller's files into a command and its evidence. The service does that in a subprocess.
ReadResults = Callable[[CurrentPlan], tuple[SubmitRun, dict[str, bytes]]]


def submit_run(
    sender: Sender,
    experiment: str,
    read: ReadResults,
    *,
    idempotency_key: str | None = None,
    publication: Signed | None = None,
) -> int:
    """Records a run, or finds it on record, and returns its number. A gateway passes the `publication` it relays."""
    reader = sender.ledger.reader
    if isinstance(sender.ledger, Writer):
        # Another release's projections would read as damaged. Over HTTP, the client has just looked at the head.
        head_of(reader := before_a_run(reader, experiment, sender.key.public))
    record, fresh_key = published(reader, publication) if publication else None, secrets.token_hex(12)
    if record is None:
        # Whatever can be refused before the files are read is.
        valid_key(reader, publication.actor if publication else sender.key.public, ("runner",))
        command, blobs = read(plan_to_run(reader, experiment, sender.key.public, idempotency_key))
        record = sender.send(replace(command, publication=publication), blobs, idempotency_key or fresh_key)
    if publication:
        _require_same_publication(record, publication)
    run = run_in(record)
    # Sending a run again is how to retry it after a failure, for a key that may.
    is_new = run == record.seq and record.entry.request.key == fresh_key
    if not is_new and run_status(sender.ledger.reader, run) == "failed":
        with suppress(NotAuthorized):
            sender.send(RetryRun(experiment, run))
    return run


def _require_same_publication(record: Record, publication: Signed) -> None:
    command = record.entry.request.command
    assert isinstance(command, SubmitRun) and command.publication
    if (earlier := read_publication(command.publication)) != read_publication(publication):
        raise Refused(f"the idempotency key {earlier.key!r} was used for another publication, at entry {record.seq}")
