"""What the list says of an experiment, and the cards by which it is found. No rule reads them."""

from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from onrecord_ledger.log.hashing import digest
from onrecord_ledger.projections.catalog import Card, CatalogPage, card_at, filed
from onrecord_ledger.projections.documents import Breach, ChallengerVerdict, Document, Experiment, Run, Trial
from onrecord_ledger.projections.state import D, Index, State
from onrecord_ledger.rules.context import experiment_of
from onrecord_ledger.rules.gate import BEFORE_ANY_EXPIRY, clearance
from onrecord_ledger.rules.overrides import unanswered
from onrecord_ledger.rules.trials import stored_trial, trial_of
from onrecord_schemas.base import Kind
from onrecord_schemas.plan import Plan
from onrecord_schemas.plan.identity import SHORTEST_HEX_ID, is_hex_id
from onrecord_schemas.record.events import Candidate
from onrecord_schemas.views import UNDECIDED, UNDECIDING, Ruling, Stage

_STAGES: dict[str, Stage] = {
    "withdrawn": "withdrawn",
    "expired": "expired",
    "affected": "affected",
    "override": "overridden",
    "pending": "pending",
}


class TextCard(Card, frozen=True):
    """In lower case. `arms` keeps those that an amendment has replaced."""

    text: str
    arms: str


class TextPage(CatalogPage, frozen=True):
    prefix = "texts"
    cards: tuple[TextCard, ...] = ()


class StageCard(Card, frozen=True):
    """What an experiment's own entries make of it. A card only narrows a search, and the gate has the last word.

    Each of `phases` gives a first day, a stage, and the outcome and dispositions, and the latest comes first. There are
    none where another experiment has a say. `if_breached` has the words that a breach, here or elsewhere, can bring.
    """

    id: str
    kind: Kind
    owner: str
    candidate: Candidate
    phases: tuple[tuple[date | None, Stage, str], ...]
    if_breached: str
    cosigners: tuple[str, ...]


class StagePage(CatalogPage, frozen=True):
    prefix = "stages"
    cards: tuple[StageCard, ...] = ()


class Standing(NamedTuple):
    """Of an experiment's current candidate."""

    ruling: Ruling
    stage: Stage
    verdict: ChallengerVerdict | None
    trial: Trial

    @property
    def words(self) -> str:
        return _words([self.verdict], self.ruling.disposition)


def standing_of(state: State, id: str, time: datetime) -> Standing:
    experiment, version = experiment_of(state, id)
    plan, ruling = version.plan, clearance(state, id, time)
    trial = trial_of(state, experiment, version, ruling.candidate)
    is_current = trial.verdict and (trial.state == "refuted" or trial.verdict.rule_seq == version.rule_seq)
    verdict = (
        trial.verdict if is_current and not (ruling.basis == "breach" and trial.state != "refuted") else trial.newest
    )
    if ruling.basis == "override" and trial.override:
        verdict = trial.override.verdict
    stage: Stage = "undecided" if ruling.exit_status == UNDECIDED else "decided"
    if ruling.basis == "untested":
        overdue = not experiment.runs and plan.due and time.astimezone(UTC).date() > plan.due
        stage = "unreported" if overdue else "planned"
    return Standing(ruling, _STAGES.get(ruling.basis, stage), verdict, trial)


def _words(verdicts: Iterable[ChallengerVerdict | None], disposition: str | None) -> str:
    findings = [verdict.finding for verdict in verdicts if verdict]
    words = [*(word for one in findings for word in (one.outcome.lower(), one.disposition)), disposition]
    return " ".join(dict.fromkeys(filter(None, words)))


def described(state: State, experiment: Experiment, plan: Plan) -> Iterator[Document]:
    """The text of an experiment that is being registered or amended."""
    seq = experiment.registered_seq
    former = card_at(state, TextPage, seq).arms.split() if experiment.plan_seq != seq else []
    words = (word for arm in plan.arms.values() for word in str(Candidate(arm.name, arm.identity)).casefold().split())
    keys = sorted(key.casefold() for key in plan.arms if key not in ("baseline", "challenger"))
    text = f"{plan.id} {plan.decision} {experiment.owner}".casefold()
    return filed(state, TextPage, TextCard(seq, text, " ".join(dict.fromkeys([*former, *words, *keys]))))


def identity_topic(word: str) -> Index:
    """A commit's id is listed by its beginning, which every abbreviation shares."""
    key = word[:SHORTEST_HEX_ID] if is_hex_id(word) else word
    return Index(f"identity:{digest(key.encode(errors='replace'))[:16]}")


def identity_words(run: Run) -> set[str]:
    return {word for arm in run.arms.values() for value in arm.identity.values() for word in value.casefold().split()}


def new_identities(state: State, experiment: Experiment, plan: Plan, run: Run) -> Iterator[Index]:
    """Lists a run under each per-run value that the run before it did not have."""
    if any(arm.per_run for arm in plan.arms.values()):
        previous = state.need(Run, experiment.last_run_seq) if experiment.last_run_seq else None
        fixed = {value.casefold() for arm in plan.arms.values() for value in arm.identity.values()}
        words = identity_words(run) - fixed - (identity_words(previous) if previous else set())
        yield from map(identity_topic, sorted(words))


class _WithoutBreaches(State):
    def __init__(self, state: State) -> None:
        self._fetch, self.known = state._fetch, state.known

    def get(self, kind: type[D], id: str | int) -> D | None:
        return None if kind is Breach else super().get(kind, id)


def stage_cards(state: State, ids: Iterable[str]) -> Iterator[Document]:
    """The cards of these experiments; put each document into the state before taking the next.

    A card rests on no other experiment, so it comes out the same after each entry as once after many.
    """
    own = _WithoutBreaches(state)
    for experiment in sorted((state.need(Experiment, id) for id in ids), key=lambda one: one.registered_seq):
        yield from filed(state, StagePage, _stage_card(own, experiment))


def _stage_card(state: State, experiment: Experiment) -> StageCard:
    plan, candidate = experiment_of(state, experiment.id)[1].plan, experiment.candidates[experiment.arm]
    phases: list[tuple[date | None, Stage, str]] = []
    if_breached = ""
    # Runs elsewhere can settle which earlier candidate a newly declared one is a spelling of.
    is_redeclared = experiment.runs and not experiment.last_run_seq and any(map(is_hex_id, candidate.identity.values()))
    if not (experiment.links or is_redeclared):
        first = standing_of(state, experiment.id, BEFORE_ANY_EXPIRY)
        if not _is_unforeseeable(experiment, stored_trial(state, experiment.id, candidate)):
            if_breached = _words([first.trial.verdict, first.trial.newest], "reject-challenger")
            phases = [(None, first.stage, first.words)]
            for last_day in sorted(day for day in (plan.due, plan.expires) if day and day < date.max):
                day = last_day + timedelta(days=1)
                later = standing_of(state, experiment.id, datetime.combine(day, datetime.min.time(), UTC))
                phases.insert(0, (day, later.stage, later.words))
    cosigners = tuple(sorted({name for one in unanswered(state, experiment) for name in one.awaiting}))
    seq = experiment.registered_seq
    return StageCard(seq, experiment.id, plan.kind, experiment.owner, candidate, (*phases,), if_breached, cosigners)


def _is_unforeseeable(experiment: Experiment, trial: Trial) -> bool:
    """A verdict of rules 1 can rest on another experiment's run, and a plan can leave a breach undecided."""
    cited = (trial.verdict, trial.newest, trial.override.verdict if trial.override else None, *trial.refutations)
    return any(
        one.origin not in (None, experiment.id)
        or (one.finding.zero_tolerance_breaches and one.finding.disposition in UNDECIDING)
        for one in cited
        if one
    )
