"""Kept text: it goes with one run's evidence, and no rule looks into it."""

from collections.abc import Iterator

from msgspec.structs import replace

from onrecord_ledger.log.hashing import id_of
from onrecord_ledger.projections.documents import Run, StoredBlob, TextSenders
from onrecord_ledger.projections.state import Effect, State
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import Plan
from onrecord_schemas.record.commands import SubmitRun

MAX_KEPT_COLUMNS = 20


def keep_problems(plan: Plan) -> Iterator[str]:
    if len(plan.keep) > MAX_KEPT_COLUMNS:
        yield f"keep: there are more than {MAX_KEPT_COLUMNS} columns"
    if len(set(plan.keep)) < len(plan.keep):
        yield "keep names a column twice"
    if any(name.startswith("@") for name in plan.keep):
        yield "keep: a name cannot begin with @; give the column another in each arm's `columns`"
    if plan.keep and plan.evidence.summaries:
        yield "keep needs a row for each case, which evidence.summaries does not have"


def require_own_text(state: State, plan: Plan, command: SubmitRun) -> None:
    """A blob that was both text and something else could be deleted by the wrong erasure."""
    if (evidence := state.get(StoredBlob, command.evidence)) and evidence.text_of:
        raise Refused("what the run names as its evidence is kept text")
    if command.text is None:
        return
    if not plan.keep:
        raise Refused(f"{plan.id} keeps no text")
    known = state.get(StoredBlob, command.text)
    if command.text == command.evidence or (known and known.text_of != command.evidence):
        raise Refused("what the run names as its text does not belong to its evidence")


def stored_by(state: State, run: Run) -> Iterator[Effect]:
    evidence = state.get(StoredBlob, run.evidence) or StoredBlob(run.evidence)
    if run.text:
        evidence = replace(evidence, texts=tuple(sorted({*evidence.texts, run.text})))
        yield StoredBlob(run.text, text_of=run.evidence)
        senders = _senders(state, run)
        yield replace(senders, runs=(*senders.runs, run.seq))
    yield replace(evidence, erased=False, run_seq=run.seq)


def _senders(state: State, run: Run) -> TextSenders:
    """Equal scores are not enough: another system, or another try, may have said something else."""
    id = id_of([run.experiment, run.evidence, run.arms, run.files if any(run.files.values()) else run.seq])
    return state.get(TextSenders, id) or TextSenders(id)


def texts_of(state: State, run: Run) -> dict[str, Run]:
    """Its own text, and any that the very same files gave under another `keep`, each with a run that sent it."""
    senders = (state.need(Run, seq) for seq in _senders(state, run).runs)
    return {one.text: one for one in (*senders, run) if one.text}
