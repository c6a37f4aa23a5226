"""Checks a few entries against their evidence, in a chain whose links, signatures and rules are known to hold."""

import tempfile
from collections.abc import Collection
from contextlib import closing
from pathlib import Path

from onrecord_ledger.log.chain import parse_entry
from onrecord_ledger.queries.lost import sound_blob
from onrecord_schemas.errors import Lost, Tampered
from onrecord_schemas.record.commands import Amend, RecordVerdict
from onrecord_workers.audit.holdings import Holdings
from onrecord_workers.audit.subject import Subject
from onrecord_workers.audit.walk import Walk


def spot_check(subject: Subject, entries: Collection[str]) -> None:
    """Takes their hashes, and raises at the first fault. Only an erasure on record excuses missing evidence."""
    holdings, absent, left = Holdings(), dict[str, int](), set(entries)
    with (
        tempfile.TemporaryDirectory(prefix="onrecord-audit-") as scratch,
        tempfile.TemporaryFile() as hashes,
        closing(Walk(subject, Path(scratch), hashes, jobs=1)) as walk,
    ):
        for line in (line for page in subject.pages() for line in page):
            holdings.follow(record := parse_entry(line))
            if record.hash in left:
                left.remove(record.hash)
                claim = walk.check_evidence(record, record.seq)
                walk.checks.add(record.seq, line, claim)
                read = {*claim.others, claim.run.evidence} if claim else set()
                unread = _needed(walk, record.entry.request.command) - read
                absent |= {hash: record.seq for hash in unread if sound_blob(subject, hash) is None}
            if left:
                walk.replayed.apply(record)
        walk.checks.finish()
    if left:
        raise Tampered("the ledger was rewritten while it was being checked")
    for fault in walk.faults:
        raise Tampered(f"entry {fault.seq} does not follow from its evidence: {fault.detail}")
    for hash in absent.keys() & holdings.kept.keys():
        raise Lost(
            f"entry {absent[hash]} cannot be checked, since the evidence {hash} is missing or altered; "
            "send the same results again, or restore it with `onrecord import BACKUP`"
        )


def _needed(walk: Walk, command: object) -> set[str]:
    if isinstance(command, Amend):
        return set(filter(None, walk.replayed.case_lists_of(command)))
    assert isinstance(command, RecordVerdict)
    run = walk.replayed.run(command)
    assert run
    tasks = run.tasks.values()
    pooled = {hash for task in tasks for hash in task.evidence}
    return {run.evidence, *pooled, *(one.evidence for task in tasks for one in task.comparisons if one.evidence)}
