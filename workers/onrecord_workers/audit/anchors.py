"""What ties a chain to the world outside it: checkpoints, a pinned key, timestamps and remembered heads."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from onrecord_ledger.log.checkpoints import open_checkpoint
from onrecord_schemas.errors import Refused
from onrecord_schemas.record.checkpoints import Checkpoint, CheckpointBody, RememberedHead
from onrecord_schemas.views import Fault
from onrecord_workers.audit.walk import Walk


@dataclass(frozen=True)
class Anchors:
    held: Sequence[Checkpoint] = ()
    key: str | None = None
    authority_certificate: Path | None = None
    remembered: Sequence[RememberedHead] = ()


@dataclass
class Anchoring:
    """Checks the anchors against a finished walk, and says what each one proves."""

    walk: Walk
    anchors: Anchors
    proved: list[str] = field(default_factory=list)
    not_proved: list[str] = field(default_factory=list)

    def check(self) -> None:
        signer = self._check_own()
        self._check_pin(
            signer or self.walk.replayed.founder, "signed its checkpoint" if signer else "founded the ledger"
        )
        held = [self._check(checkpoint, "a held checkpoint") for checkpoint in self.anchors.held]
        vouched = max((item.seq for item in held if item), default=0)
        # An export is a snapshot, and may be older than what this machine has seen since.
        for seen in self.anchors.remembered:
            if signer and seen.head.seq > self.walk.length:
                self.not_proved.append(f"That it is current: this machine has seen entry {seen.head.seq}.")
            elif self._holds(seen.ledger, seen.head.seq, seen.head.hash, "the head that this machine remembers"):
                vouched = max(vouched, seen.head.seq)
        if vouched:
            self.proved.append(f"Entries 1 to {vouched} are as they were when a head was kept outside the ledger.")
        else:
            self.not_proved.append(
                "That its history was never rewritten by those who hold its keys; give --checkpoint."
            )
        self.not_proved.append(f"That no entry after {self.walk.length} has been withheld.")

    def _fault(self, seq: int, detail: str) -> None:
        self.walk.faults.append(Fault("checkpoint", seq, detail))

    def _holds(self, ledger: str, seq: int, hash: str, what: str) -> bool:
        if seq > self.walk.length:
            self._fault(seq, f"{what} is at entry {seq}, but the chain ends at {self.walk.length}")
        elif ledger != self.walk.replayed.ledger_id:
            self._fault(seq, f"{what} is of another ledger")
        elif hash != self.walk.hash_at(seq):
            self._fault(seq, f"{what} has another entry {seq}: the history up to there was rewritten")
        else:
            return True
        return False

    def _check(self, checkpoint: Checkpoint, what: str) -> CheckpointBody | None:
        try:
            vouched = open_checkpoint(checkpoint)
        except ValueError as error:
            self._fault(self.walk.length, f"{what} is not valid: {error}")
            return None
        if not self._holds(vouched.ledger, vouched.seq, vouched.hash, what):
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
