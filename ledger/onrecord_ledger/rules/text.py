"""Kept text: it goes with one run's evidence, and no rule looks into it."""

from collections.abc import Iterator

from msgspec.structs import replace

from onrecord_ledger.projections.documents import Run, StoredBlob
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
    yield replace(evidence, erased=False, run_seq=run.seq)


def with_text(state: State, run: Run) -> Run:
    """The run itself, unless it is from before its plan kept text, and the very same files were sent again since."""
    if run.text or (newest := state.need(StoredBlob, run.evidence).run_seq) is None:
        return run
    # Equal scores are not enough: another system, or another try, may have said something else.
    later = state.need(Run, newest)
    is_same = (run.experiment, run.arms, run.files) == (later.experiment, later.arms, later.files)
    return later if is_same and any(run.files.values()) else run
