"""Where a run's kept text is."""

from typing import NamedTuple

from onrecord_ledger.projections.documents import PlanVersion, Run, StoredBlob
from onrecord_ledger.projections.state import State
from onrecord_ledger.queries.lost import Loss
from onrecord_ledger.rules.text import with_text
from onrecord_ledger.stores import LedgerReader


class StoredText(NamedTuple):
    """`run` sent it. `loss` is what it would mean if the store lacked it, and None once it is erased."""

    hash: str
    run: int
    evidence: str
    columns: tuple[str, ...]
    loss: Loss | None


def text_of(reader: LedgerReader, seq: int) -> StoredText | None:
    state = State(reader.documents)
    run = with_text(state, state.need(Run, seq))
    if run.text is None:
        return None
    loss = None if state.need(StoredBlob, run.text).erased else Loss(run.text, run.experiment, run.seq, is_text=True)
    return StoredText(run.text, run.seq, run.evidence, state.need(PlanVersion, run.plan_seq).plan.keep, loss)
