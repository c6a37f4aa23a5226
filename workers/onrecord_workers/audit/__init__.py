"""The auditor: checks the chain and its signatures, replays the rules, and recomputes every verdict."""

import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from onrecord_schemas.errors import NotFound
from onrecord_schemas.views import Audit
from onrecord_workers.audit.anchors import Anchoring, Anchors
from onrecord_workers.audit.folding import folded
from onrecord_workers.audit.given_up import given_up
from onrecord_workers.audit.projections import projection_faults
from onrecord_workers.audit.subject import Subject
from onrecord_workers.audit.walk import Walk
from onrecord_workers.progress import Advance, Progress, silent

__all__ = ["Anchors", "audit"]


def audit(subject: Subject, anchors: Anchors, jobs: int = 1, progress: Progress = silent) -> Audit:
    with (
        tempfile.TemporaryDirectory(prefix="onrecord-audit-") as scratch,
        tempfile.TemporaryFile() as hashes,
        closing(Walk(subject, Path(scratch), hashes, jobs)) as walk,
        progress("Verifying", subject.size()) as advance,
    ):
        # 1. Each entry: its link, signature, rule, evidence and, for a verdict, its recomputation.
        walk.follow(_lines(subject, advance))
        walk.finish()
        # 2. The chain as a whole, against what was kept outside it.
        anchoring = Anchoring(walk, anchors)
        anchoring.check()
        if not (walk.length or walk.faults):
            raise NotFound("there is no ledger here to verify; name an export, or check where ONRECORD_LEDGER points")
        # 3. What a live store answers from. After a fault in the chain, a difference would say nothing new.
        if subject.store and not walk.faults:
            walk.faults += projection_faults(walk, subject.store)
        return _report(walk, anchoring)


def _lines(subject: Subject, advance: Advance) -> Iterator[bytes]:
    for page in subject.pages():
        yield from page
        advance(len(page))


def _report(walk: Walk, anchoring: Anchoring) -> Audit:
    faults, store = folded(walk.faults, walk.altered), walk.subject.store
    proved = [
        f"All {walk.length:,} entries are chained, signed by a member who held the role, and follow the rules.",
        f"Verdicts recomputed from their evidence: {walk.recomputed:,}.",
        *(["The store's projections match the chain."] if store else []),
        *anchoring.proved,
    ]
    not_proved = [
        *(
            f"The verdict at entry {seq}: its evidence {'is lost' if lacking & walk.lost.keys() else 'was erased'}."
            for seq, lacking in walk.not_recomputable.items()
        ),
        *(f"That no entry was given up: the store says that {note}." for note in (given_up(store) if store else ())),
        *anchoring.not_proved,
        "That the submitted results are true, or that no other runs were made and never submitted.",
    ]
    return Audit(
        ok=not faults,
        faults=tuple(faults),
        ledger=walk.subject.ledger_id(),
        entries=walk.length,
        head=walk.hash_at(walk.length) if walk.length else None,
        recomputed=walk.recomputed,
        not_recomputable=tuple(walk.not_recomputable),
        proved=() if faults else tuple(proved),
        not_proved=tuple(not_proved),
    )
