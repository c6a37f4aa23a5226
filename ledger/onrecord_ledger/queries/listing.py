"""The list of experiments. Their cards narrow a search, and each that is left is then asked where it stands."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from typing import get_args

from onrecord_ledger.projections.catalog import newest_cards
from onrecord_ledger.projections.documents import Breach, Experiment, PlanVersion, Run, Trial
from onrecord_ledger.projections.state import State
from onrecord_ledger.queries import clock
from onrecord_ledger.queries.entries import topic_entries
from onrecord_ledger.queries.experiments import needs_owner, summary
from onrecord_ledger.queries.members import can_sign_as_owner
from onrecord_ledger.rules.candidates import candidate_key, load_spellings
from onrecord_ledger.rules.listing import StageCard, StagePage, TextPage, identity_topic, identity_words
from onrecord_ledger.rules.trials import trial_id
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas.base import Disposition, Outcome
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan.identity import is_hex_id
from onrecord_schemas.views import Stage, Summary

MAX_WORDS = 20
_ANY_LABEL = " ".join(word.lower() for kind in (Stage, Outcome, Disposition) for word in get_args(kind))


def experiments(
    reader: LedgerReader,
    *,
    search: str = "",
    stage: Stage | None = None,
    waiting_on: str | None = None,
    limit: int = 50,
    before: int | None = None,
) -> list[Summary]:
    """The newest registrations that match. For the next page, pass the last one's `seq` as `before`."""
    state, now, words = State(reader.documents), clock.now(reader), set(search.casefold().split())
    if len(words) > MAX_WORDS:
        raise Refused(f"a search takes at most {MAX_WORDS} words")
    if stage not in (None, *get_args(Stage)):
        raise Refused(f"there is no stage {stage!r}; the stages are {', '.join(get_args(Stage))}")
    named = {word: _experiments_naming(reader, state, word, before) for word in words}
    can_cosign = waiting_on is not None and can_sign_as_owner(state, now, waiting_on)
    question = _Question(state, now, named, stage, waiting_on, can_cosign)
    cards = (card for some in newest_cards(state, StagePage, before) for card in question.narrowed(some))

    def answers() -> Iterator[Summary]:
        while some := list(islice(cards, min(max(limit, 20), 200))):
            fresh = State(reader.documents)
            _prefetch(fresh, some)
            yield from (item for card in some if question.fits(card, item := summary(fresh, card.id, now)))

    return list(islice(answers(), limit))


def _experiments_naming(reader: LedgerReader, state: State, word: str, before: int | None) -> set[int]:
    """By their registration, those that have this word in their text or their arms, or have run it as an identity."""
    cards = (card for some in newest_cards(state, TextPage, before) for card in some)
    found = {card.seq for card in cards if word in card.text or word in card.arms}
    ids = {run.experiment for run in _runs_naming(reader, state, word)}
    state.load(Experiment, ids)
    return found | {state.need(Experiment, id).registered_seq for id in ids}


def _runs_naming(reader: LedgerReader, state: State, word: str) -> Iterator[Run]:
    for value in {word, word.partition("=")[2]} - {""}:
        state.load(Run, seqs := list(topic_entries(reader, identity_topic(value).topic)))
        for run in (state.need(Run, seq) for seq in seqs):
            if any(_is_spelling(value, known) for known in identity_words(run)):
                yield run


def _is_spelling(value: str, known: str) -> bool:
    either_begins = known.startswith(value) or value.startswith(known)
    return value == known or (either_begins and is_hex_id(value) and is_hex_id(known))


@dataclass
class _Question:
    """`named` gives, for each word of the search, the experiments whose text has it."""

    state: State
    now: datetime
    named: dict[str, set[int]]
    stage: Stage | None
    waiting_on: str | None
    can_cosign: bool

    def fits(self, card: StageCard, item: Summary) -> bool:
        labels = " ".join(filter(None, (item.outcome, item.computed, item.effective))).lower()
        is_asked = self.can_cosign and any(self.waiting_on in request.awaiting for request in item.requests)
        is_owed = self.waiting_on == item.owner and item.owner in item.waiting_on and needs_owner(item.stage, item.kind)
        return self._allows(self._unfound(card), item.stage, labels, is_asked or is_owed)

    def narrowed(self, cards: Iterable[StageCard]) -> list[StageCard]:
        """Those that may fit: as their own entries leave them, or else because their candidate has breached."""
        today, kept, doubtful = self.now.astimezone(UTC).date(), [], []
        for card in cards:
            words, is_asked = self._unfound(card), self.waiting_on in card.cosigners
            is_owner = self.waiting_on == card.owner
            for first_day, stage, labels in card.phases:
                if first_day is None or first_day <= today:
                    if self._allows(words, stage, labels, is_asked or (is_owner and needs_owner(stage, card.kind))):
                        kept.append(card)
                    elif self._allows(words, "decided", card.if_breached, is_asked):
                        doubtful.append(card)
                    break
            else:
                kept += [card] * self._allows(words, self.stage, _ANY_LABEL, is_asked or is_owner)
        return sorted([*kept, *_breached(self.state, doubtful)], key=lambda card: -card.seq)

    def _unfound(self, card: StageCard) -> list[str]:
        """The words that only a stage, an outcome or a disposition can still match."""
        words = [word for word, seqs in self.named.items() if card.seq not in seqs]
        candidate = str(card.candidate).casefold() if words else ""
        return [word for word in words if word not in candidate and not card.kind.startswith(word)]

    def _allows(self, words: list[str], stage: Stage | None, labels: str, waits: bool) -> bool:
        if self.stage not in (None, stage) or not (waits or self.waiting_on is None):
            return False
        # A label matches from its beginning, so that "decided" does not find what is undecided.
        return all(f" {word}" in f" {stage or ''} {labels}" for word in words)


def _breached(state: State, cards: list[StageCard]) -> Iterator[StageCard]:
    load_spellings(state, (card.candidate for card in cards))
    keys = [candidate_key(state, card.candidate) for card in cards]
    ids = [(key, f"{card.id}:{key}") for card, key in zip(cards, keys, strict=True)]
    state.load(Breach, {id for pair in ids for id in pair})
    return (card for card, pair in zip(cards, ids, strict=True) if any(state.get(Breach, id) for id in pair))


def _prefetch(state: State, cards: list[StageCard]) -> None:
    state.load(Experiment, [card.id for card in cards])
    found = [state.need(Experiment, card.id) for card in cards]
    tried = [(item.id, candidate) for item in found for candidate in (item.candidates[item.arm], *item.proposed_for)]
    load_spellings(state, (candidate for _, candidate in tried))
    state.load(PlanVersion, [item.plan_seq for item in found])
    state.load(Run, [item.last_run_seq for item in found if item.last_run_seq])
    state.load(Trial, [trial_id(state, id, candidate) for id, candidate in tried])
    state.load(Breach, [candidate_key(state, candidate) for _, candidate in tried])
