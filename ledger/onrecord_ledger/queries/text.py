"""Where a run's kept text is."""

from collections.abc import Collection
from typing import NamedTuple

from onrecord_ledger.projections.documents import PlanVersion, Run, StoredBlob
from onrecord_ledger.projections.state import State
from onrecord_ledger.queries.lost import Loss
from onrecord_ledger.rules.text import texts_of
from onrecord_ledger.stores import LedgerReader


class StoredText(NamedTuple):
    """`run` sent it. `loss` is what it would mean if the store lacked it, and None once it is erased."""

    hash: str
    run: int
    evidence: str
    columns: tuple[str, ...]
    loss: Loss | None


def _stored(state: State, seq: int) -> list[StoredText]:
    found = []
    for hash, run in texts_of(state, state.need(Run, seq)).items():
        loss = None if state.need(StoredBlob, hash).erased else Loss(hash, run.experiment, run.seq, is_text=True)
        found.append(StoredText(hash, run.seq, run.evidence, state.need(PlanVersion, run.plan_seq).plan.keep, loss))
    return found


def text_of(reader: LedgerReader, seq: int, columns: Collection[str] = ()) -> StoredText | None:
    """Where its files were sent under several plans, the text that has most of these columns."""
    found = _stored(State(reader.documents), seq)
    return max(found, key=lambda one: (one.loss is not None, len({*one.columns} & {*columns})), default=None)


def kept_columns(reader: LedgerReader, seq: int) -> tuple[str, ...]:
    """Those that the run's plan keeps, and those kept for it since or for a run that it was pooled with."""
    run = (state := State(reader.documents)).need(Run, seq)
    texts = (text for one in sorted({seq}.union(*run.pooled_with.values())) for text in _stored(state, one))
    own = state.need(PlanVersion, run.plan_seq).plan.keep
    return tuple(dict.fromkeys([*own, *(name for text in texts for name in text.columns)]))
