"""Lost evidence: a blob that the chain names, that no entry erased, and that the store lacks or holds altered."""

from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from onrecord_ledger.blobs import blobs_of
from onrecord_ledger.log.chain import Record, parse_entry
from onrecord_ledger.log.hashing import digest
from onrecord_ledger.projections.documents import Experiment, PlanVersion, Run, StoredBlob
from onrecord_ledger.projections.state import State
from onrecord_ledger.queries.entries import experiment_in, newest_first
from onrecord_ledger.rules.context import history_topic
from onrecord_ledger.stores import LedgerReader, Store, pages
from onrecord_schemas.errors import Lost, NotFound, Refused, Unreachable
from onrecord_schemas.record.commands import Amend, Preregister, Profile, RecordVerdict, SubmitRun

RESTORE = "restore it with `onrecord import EXPORT`"
NEWEST_BLOBS = 10


class Loss(NamedTuple):
    """`run` is the run whose evidence, packet or text it is; None for the case list of the plan at entry `plan`."""

    hash: str
    experiment: str
    run: int | None = None
    is_packet: bool = False
    plan: int | None = None
    is_unjudged: bool = False
    is_text: bool = False

    @property
    def what(self) -> str:
        if self.run is None:
            return f"the case list of {self.experiment}"
        kind = "packet" if self.is_packet else "kept text" if self.is_text else "evidence"
        return f"the {kind} of run {self.run} of {self.experiment}"

    def __str__(self) -> str:
        again = "send the same rows again" if self.run else "send the plan again if it still has that list"
        which = f"--run {self.run}" if self.run else f"--manifest --plan {self.plan}"
        which += " --text" if self.is_text else ""
        ways = RESTORE if self.is_packet else f"{RESTORE}, {again}"
        erase = f"`onrecord erase {self.experiment} {which} --reason TEXT`"
        if self.is_unjudged:
            return f"{self.what} is lost; {ways}, or {set_aside(self.experiment, self.run or 0)}"
        return f"{self.what} is lost; {ways}, or give it up for good with {erase}"


def set_aside(experiment: str, run: int) -> str:
    return f"set the run aside with `onrecord affect {experiment} {run} --reason TEXT`"


def _loss_of_evidence(run: Run, state: State) -> Loss:
    """Erasing a run that waits would end all hope of its verdict, and not the waiting."""
    is_set_aside = run.seq in state.need(Experiment, run.experiment).affected
    return Loss(run.evidence, run.experiment, run.seq, is_unjudged=not (run.verdict_seq or is_set_aside))


def named_by(record: Record, hash: str) -> Loss:
    """The loss of the blob that this entry names."""
    match record.entry.request.command:
        case RecordVerdict(experiment, run):
            return Loss(hash, experiment, run, is_packet=True)
        case SubmitRun(experiment, text=text) if text == hash:
            return Loss(hash, experiment, record.seq, is_text=True)
        case Preregister(plan) | Amend(plan):
            return Loss(hash, plan.id, plan=record.seq)
    return Loss(hash, str(experiment_in(record)), record.seq)


class BlobSource(Protocol):
    """A ledger or an export."""

    def blob(self, hash: str) -> bytes | None: ...


def sound_blob(source: BlobSource, hash: str) -> bytes | None:
    """None unless it holds these very bytes."""
    data = source.blob(hash)
    return data if data is not None and digest(data) == hash else None


def loss_of(reader: LedgerReader, record: Record, hash: str) -> Loss | None:
    """What it means that the store has no sound copy of a blob that this entry names. None if it was erased."""
    state, command = State(reader.documents), record.entry.request.command
    if isinstance(command, RecordVerdict):
        run = state.need(Run, command.run)
        # Erasing any run that a verdict rests on erases its packet, which sending the rows again does not bring back.
        runs = {run.seq, *run.owes_to}.union(*run.pooled_with.values(), run.baseline_runs)
        stored = (state.need(StoredBlob, state.need(Run, seq).evidence) for seq in runs)
        erased = any((blob.erased_at_seq or 0) > record.seq for blob in stored)
    else:
        erased = state.need(StoredBlob, hash).erased
    if erased:
        return None
    return (
        _loss_of_evidence(state.need(Run, record.seq), state)
        if isinstance(command, SubmitRun) and hash == command.evidence
        else named_by(record, hash)
    )


def losses_in(reader: LedgerReader, records: Iterable[Record], held: Container[str] = ()) -> dict[int, Loss]:
    """By entry, the missing blobs among those not known to be `held`. None is read, so an altered one passes.

    Where a run lacks both, its evidence is named and not its text.
    """
    named = [(record, hash) for record in records for hash in blobs_of(record.entry) if hash not in held]
    absent = (blob for blob, found in zip(named, reader.has_blobs([h for _, h in named]), strict=True) if not found)
    return {record.seq: loss for record, hash in absent if (loss := loss_of(reader, record, hash))}


def likely_losses(reader: LedgerReader, history: Sequence[Record], verdict: int | None) -> list[Loss]:
    """Those that an experiment's reader would meet first: of its case list, this verdict and its newest runs."""
    naming = [record for record in history if blobs_of(record.entry)]
    commands = {record.seq: record.entry.request.command for record in naming}
    lists = [seq for seq, command in commands.items() if isinstance(command, Preregister | Amend)]
    run = judged.run if isinstance(judged := commands.get(verdict or 0), RecordVerdict) else None
    wanted = {*lists[-1:], verdict, run, *(record.seq for record in naming[-NEWEST_BLOBS:])}
    try:
        losses = losses_in(reader, (record for record in naming if record.seq in wanted))
    except (Unreachable, Refused):
        # The chain can be shown to a reader who cannot reach the evidence.
        return []
    return list({loss.hash: loss for loss in losses.values()}.values())


def all_losses(store: Store, reader: LedgerReader) -> Iterable[Loss]:
    """From one listing of the store, and one pass over the chain."""
    held = store.blob_hashes()
    found = (losses_in(reader, map(parse_entry, page), held) for page in pages(reader))
    return {loss.hash: loss for some in found for loss in some.values()}.values()


def stored_evidence(reader: LedgerReader, hash: str) -> bytes:
    """Raises `Lost`, or `NotFound` for evidence that was erased."""
    if (data := sound_blob(reader, hash)) is not None:
        return data
    if (run := run_with(state := State(reader.documents), hash)) is None:
        raise NotFound("the evidence was erased")
    raise Lost(str(_loss_of_evidence(run, state)))


def profile_on_record(reader: LedgerReader, evidence: str) -> Profile | None:
    """None if it was erased."""
    return run.profile if (run := run_with(State(reader.documents), evidence)) else None


def same_cases_as(reader: LedgerReader, evidence: str) -> Iterator[str]:
    """All evidence of its experiment that has exactly its case ids, and was not erased."""
    if (run := run_with(state := State(reader.documents), evidence)) is None:
        return

    def has_no_list(one: Run) -> bool:
        # Under a case list, the hash on record leaves out stray rows.
        return state.need(PlanVersion, one.plan_seq).plan.evidence.manifest_hash is None

    for record in newest_first(reader, history_topic(run.experiment).topic) if has_no_list(run) else ():
        other = state.get(Run, record.seq)
        if (
            other
            and other.profile.cases == run.profile.cases
            and has_no_list(other)
            and run_with(state, other.evidence)
        ):
            yield other.evidence


def runs_with_erased_lists(reader: LedgerReader, experiment: str) -> list[int]:
    """The runs whose evidence still holds a case list that was erased, oldest first."""
    state, found = State(reader.documents), []
    for record in newest_first(reader, history_topic(experiment).topic):
        if (run := state.get(Run, record.seq)) and run_with(state, run.evidence):
            listed = state.need(PlanVersion, run.plan_seq).plan.evidence.manifest_hash
            found += [run.seq] if listed and state.need(StoredBlob, listed).erased else []
    return found[::-1]


def is_erased(reader: LedgerReader, run: int) -> bool:
    state = State(reader.documents)
    return state.need(StoredBlob, state.need(Run, run).evidence).erased


def run_with(state: State, evidence: str) -> Run | None:
    """The newest run that brought this evidence; None if it was erased."""
    stored = state.need(StoredBlob, evidence)
    return None if stored.erased or not stored.run_seq else state.need(Run, stored.run_seq)


def stored_case_list(reader: LedgerReader, experiment: str, hash: str) -> bytes | None:
    """The experiment's current list; None if it was erased. Raises `Lost`."""
    state = State(reader.documents)
    if (data := sound_blob(reader, hash)) is None and not state.need(StoredBlob, hash).erased:
        raise Lost(str(Loss(hash, experiment, plan=state.need(Experiment, experiment).plan_seq)))
    return data
