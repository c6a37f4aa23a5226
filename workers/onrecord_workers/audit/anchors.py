"""What ties a chain to the world outside it: checkpoints, a pinned key, timestamps and remembered heads."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from onrecord_ledger.log.checkpoints import open_checkpoint
from onrecord_schemas.errors import Refused
from onrecord_schemas.record.checkpoints import Checkpoint, CheckpointBody, Sighting
from onrecord_schemas.record.commands import Head
from onrecord_schemas.views import Fault
from onrecord_workers.audit.numbering import entries_are
from onrecord_workers.audit.walk import Walk

WAY_ON = (
    "Import the newest export into an empty store. "
    "Once you have restored an older backup on purpose, `onrecord forget` accepts it"
)


@dataclass(frozen=True)
class Anchors:
    held: Sequence[Checkpoint] = ()
    key: str | None = None
    authority_certificate: Path | None = None
    remembered: Sequence[Sighting] = ()


@dataclass
class Anchoring:
    """Checks the anchors against a finished walk, and says what each one proves."""

    walk: Walk
    anchors: Anchors
    proved: list[str] = field(default_factory=list)
    not_proved: list[str] = field(default_factory=list)
    _beyond: list[Sighting] = field(default_factory=list)
    _forked: list[Sighting] = field(default_factory=list)

    def check(self) -> None:
        signer = self._check_own()
        self._check_pin(
            signer or self.walk.replayed.founder, "signed its checkpoint" if signer else "founded the ledger"
        )
        standing = [
            self._signed_by(checkpoint.actor, vouched)
            for checkpoint in self.anchors.held
            if (vouched := self._check(checkpoint, "a held checkpoint"))
        ]
        # An export is a snapshot, and may be older than what this machine has seen since.
        later = [seen for seen in self.anchors.remembered if signer and seen.head.seq > self.walk.length]
        if later:
            newest = max(seen.head.seq for seen in later)
            self.not_proved.append(f"That it is current: this machine has seen entry {newest}.")
        standing += [seen for seen in self.anchors.remembered if seen not in later and self._holds(seen)]
        if position := self.walk.subject.position:
            self._holds(Sighting(self.walk.replayed.ledger_id or "", position, "the store's own index"))
        self._report_forks()
        self._report_loss(is_export=bool(signer))
        self._state_reach(standing)

    def _signed_by(self, key: str, vouched: CheckpointBody) -> Sighting:
        access = self.walk.replayed.unrevoked_key(key)
        by = f"{access.name if access else f'the key {key}'}, who signed a checkpoint that you hold,"
        return Sighting(vouched.ledger, Head(vouched.seq, vouched.hash), by, vouched.time)

    def _state_reach(self, standing: list[Sighting]) -> None:
        """An anchor says nothing about what was done before it was made, nor about later entries."""
        reach, since = 0, None
        for time, seen in sorted(((seen.time, seen) for seen in standing if seen.time), key=lambda pair: pair[0]):
            if seen.head.seq > reach:
                reach, when = seen.head.seq, f"{time:%Y-%m-%d %H:%M:%S} UTC"
                since = since or when
                self.proved.append(f"Entries 1 to {reach} have not changed since {seen.by} saw them at {when}.")
        advice = "give an older checkpoint with --checkpoint" if since else "give --checkpoint"
        before = f"not rewritten or cut short before {since}" if since else "never rewritten or cut short"
        self.not_proved.append(f"That its history was {before}, by those who hold its keys; {advice}.")
        if 0 < reach < self.walk.length:
            unanchored = entries_are(reach + 1, self.walk.length)
            self.not_proved.append(f"That {unanchored} as first written: nothing kept outside reaches so far.")
        self.not_proved.append(f"That no entry after {self.walk.length} has been withheld.")

    def _fault(self, seq: int, detail: str) -> None:
        self.walk.faults.append(Fault("checkpoint", seq, detail))

    def _holds(self, seen: Sighting) -> bool:
        ledger, seq = self.walk.replayed.ledger_id, seen.head.seq
        if ledger and seen.ledger != ledger:
            self._fault(1, f"{seen.by} saw another ledger, {seen.ledger}, with {seq} entries")
        elif seq > self.walk.length:
            self._beyond.append(seen)
        elif (hash := self.walk.hash_at(seq)) == seen.head.hash:
            return True
        elif hash:
            self._forked.append(seen)
        return False

    def _report_forks(self) -> None:
        for seq in sorted({seen.head.seq for seen in self._forked}):
            by = " and ".join(dict.fromkeys(seen.by for seen in self._forked if seen.head.seq == seq))
            self._fault(seq, f"{by} saw another entry {seq}: it was altered, or the history up to it was rewritten")

    def _report_loss(self, *, is_export: bool) -> None:
        if not self._beyond:
            return
        length, last = self.walk.length, max(seen.head.seq for seen in self._beyond)
        saw = ", ".join(dict.fromkeys(f"{seen.by} saw entry {seen.head.seq}" for seen in self._beyond))
        end = f"ends at entry {length}" if length else "is empty"
        advice = "" if is_export else f". {WAY_ON}"
        self._fault(length + 1, f"{entries_are(length + 1, last)} lost: the chain {end}, but {saw}{advice}")

    def _check(self, checkpoint: Checkpoint, what: str) -> CheckpointBody | None:
        try:
            vouched = open_checkpoint(checkpoint)
        except ValueError as error:
            self._fault(self.walk.length, f"{what} is not valid: {error}")
            return None
        if not self._holds(Sighting(vouched.ledger, Head(vouched.seq, vouched.hash), what)):
            return None
        if checkpoint.timestamp is not None:
            self._check_timestamp(checkpoint, vouched)
        return vouched

    def _check_own(self) -> str | None:
        """The key that signed the subject's own checkpoint, if it has one."""
        try:
            checkpoint = self.walk.subject.checkpoint()
        except Refused as error:
            self._fault(self.walk.length, str(error))
            return None
        if checkpoint and (vouched := self._check(checkpoint, "the export's checkpoint")):
            access = self.walk.replayed.unrevoked_key(checkpoint.actor)
            if vouched.seq < self.walk.length:
                self._fault(vouched.seq + 1, "entries were added after the export's checkpoint")
            elif access is None or (access.expires and access.expires <= vouched.time):
                self._fault(vouched.seq, "the export's checkpoint was not signed by a current member")
            else:
                self.proved.append(f"{access.name} signed for all of it with the key {checkpoint.actor}.")
        return checkpoint.actor if checkpoint else None

    def _check_pin(self, key: str | None, deed: str) -> None:
        if self.anchors.key is None:
            self.not_proved.append(f"Whose ledger it is: {key} {deed}; give --key with a key that you trust.")
        elif self.anchors.key.lower() == key:
            self.proved.append(f"The pinned key {deed}.")
        else:
            self._fault(self.walk.length, f"it was {key} that {deed}, and not the pinned key")

    def _check_timestamp(self, checkpoint: Checkpoint, vouched: CheckpointBody) -> None:
        if self.anchors.authority_certificate is None:
            self.not_proved.append(f"The timestamp on entry {vouched.seq}; give --authority-certificate.")
            return
        from onrecord_workers.audit.timestamps import stamped_time

        try:
            time = stamped_time(checkpoint, self.anchors.authority_certificate)
        except ValueError as error:
            self._fault(vouched.seq, f"the checkpoint's timestamp is not valid: {error}")
        else:
            self.proved.append(
                f"Entries 1 to {vouched.seq} existed by {time:%Y-%m-%d %H:%M:%S} UTC, says the authority."
            )
