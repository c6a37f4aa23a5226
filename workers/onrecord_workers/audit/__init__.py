"""The auditor: checks the chain and its signatures, replays the rules, and recomputes every verdict."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from onrecord_schemas.errors import NotFound, Unreachable
from onrecord_schemas.views import Audit
from onrecord_workers.audit.anchors import Anchoring, Anchors
from onrecord_workers.audit.drafts import scratch_folder
from onrecord_workers.audit.folding import folded
from onrecord_workers.audit.given_up import given_up
from onrecord_workers.audit.projections import projection_faults
from onrecord_workers.audit.resume import SHORTEST_KEPT, Earlier, KeptAudits
from onrecord_workers.audit.subject import Subject
from onrecord_workers.audit.walk import Walk
from onrecord_workers.progress import Advance, Progress, silent

__all__ = ["Anchors", "OldEntries", "audit"]

# What becomes of the entries that an earlier audit verified.
OldEntries = Literal["replayed", "hashed", "unread"]


def audit(
    subject: Subject,
    anchors: Anchors,
    jobs: int = 1,
    progress: Progress = silent,
    home: Path | None = None,
    old: OldEntries = "hashed",
) -> Audit:
    """With a `home`, it goes on from the last audit that passed there. Only a whole audit reports faults."""
    kept = KeptAudits(home, ledger) if home and (ledger := subject.ledger_id()) else None
    job = _Job(subject, anchors, jobs, progress, kept)
    if kept and old != "replayed" and (earlier := kept.earlier()):
        resumed = job.new_only(earlier) if old == "unread" else job.resumed(earlier)
        if resumed and resumed.ok:
            return resumed
    report = job.whole()
    if kept and not report.ok:
        # The fault may lie in what a later audit would leave unread.
        kept.drop()
    return report


@dataclass(frozen=True)
class _Job:
    subject: Subject
    anchors: Anchors
    jobs: int
    progress: Progress
    kept: KeptAudits | None

    def whole(self) -> Audit:
        with scratch_folder() as scratch, self.progress("Verifying", self.subject.size()) as advance:
            return self._check(self._lines(0, advance), scratch)

    def resumed(self, earlier: Earlier) -> Audit | None:
        """None if anything that the earlier audit read has changed."""
        with scratch_folder() as scratch, self.progress("Verifying", self.subject.size()) as advance:
            lines = self._lines(0, advance)
            if earlier.has_lines(lines, 0) and earlier.has_blobs(self.subject) and earlier.copy_to(scratch):
                return self._check(lines, scratch, earlier)
        return None

    def new_only(self, earlier: Earlier) -> Audit | None:
        """None unless the chain still holds the earlier audit's head."""
        after = earlier.trail.length - 1
        # The kept state is read in place, and another audit may take it away meanwhile.
        with suppress(Unreachable), self.progress("Verifying the new entries", None) as advance:
            if earlier.has_lines(lines := self._lines(after, advance), after):
                return self._check(lines, earlier.folder, earlier, new_only=True)
        return None

    def _lines(self, after: int, advance: Advance) -> Iterator[bytes]:
        for page in self.subject.pages(after):
            yield from page
            advance(len(page))

    def _check(
        self, lines: Iterator[bytes], folder: Path, earlier: Earlier | None = None, *, new_only: bool = False
    ) -> Audit:
        with (
            tempfile.TemporaryFile() as hashes,
            closing(Walk(self.subject, folder, hashes, self.jobs)) as walk,
        ):
            if earlier:
                walk.resume(earlier.trail, read_only=new_only)
            start = walk.length
            # 1. Each entry: its link, signature, rule, evidence and, for a verdict, its recomputation.
            walk.follow(lines)
            while walk.lost and not walk.faults and self.subject.extend_to_erasure(walk.lost.keys()):
                walk.follow(line for page in self.subject.pages(walk.length) for line in page)
            store = None if new_only else self.subject.store
            kept = self.kept if not new_only and walk.length >= max(SHORTEST_KEPT, start + 1) else None
            if store or kept:
                walk.replayed.spill()
            walk.finish()
            # 2. The chain as a whole, against what was kept outside it.
            anchoring = Anchoring(walk, self.anchors)
            anchoring.check()
            if not (walk.length or walk.faults):
                raise NotFound(
                    "there is no ledger here to verify; name an export, or check where ONRECORD_LEDGER points"
                )
            # 3. What a live store answers from. After a fault in the chain, a difference would say nothing new.
            if store and all(fault.lost for fault in walk.faults):
                walk.faults += projection_faults(walk, store)
            report = _report(walk, anchoring, earlier, new_only)
            if kept and report.ok:
                kept.keep(walk)
            return report


def _report(walk: Walk, anchoring: Anchoring, earlier: Earlier | None, new_only: bool) -> Audit:
    faults, store = folded(walk.faults, walk.altered), walk.subject.store
    start = earlier.trail.length if earlier else 0
    recomputed = walk.recomputed - (earlier.trail.recomputed if earlier and new_only else 0)
    before = f"your audit of {earlier.time:%Y-%m-%d %H:%M:%S} UTC" if earlier else ""
    entries = f"The {walk.length - start:,} entries after {start:,}" if new_only else f"All {walk.length:,} entries"
    proved = [
        f"{entries} are chained, signed by a member who held the role, and follow the rules.",
        f"Verdicts recomputed from their evidence: {recomputed:,}.",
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
    if new_only:
        unread = f"entries 1 to {start:,} and their evidence are as {before} found them"
        projections = ", or that the projections match the chain" if store else ""
        not_proved.insert(0, f"That {unread}{projections}: they were not read again.")
    else:
        if earlier:
            proved.append(
                f"Entries 1 to {start:,} and their evidence were hashed again, and are as {before} found them, "
                "so its results for them stand; --whole replays and recomputes them too."
            )
        proved += [*(["The store's projections match the chain."] if store else []), *anchoring.proved]
    return Audit(
        ok=not faults,
        faults=tuple(faults),
        ledger=walk.subject.ledger_id(),
        entries=walk.length,
        head=walk.hash_at(walk.length) if walk.length else None,
        recomputed=recomputed,
        not_recomputable=tuple(walk.not_recomputable),
        proved=() if faults else tuple(proved),
        not_proved=tuple(not_proved),
        resumed_after=start or None,
        new_only=new_only,
    )
