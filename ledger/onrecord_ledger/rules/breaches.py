"""A breach of zero tolerance stays with its candidate, in every experiment."""

from onrecord_ledger.projections.documents import Breach
from onrecord_ledger.projections.state import State
from onrecord_ledger.rules.candidates import candidate_key
from onrecord_schemas.plan import Plan
from onrecord_schemas.record.events import Candidate


def breach_id(state: State, plan: Plan, candidate: Candidate) -> str:
    """A bare name such as "treatment" means something else in each randomized test."""
    key = candidate_key(state, candidate)
    return f"{plan.id}:{key}" if plan.design == "randomized" and not candidate.identity else key


def breaches_of(state: State, plan: Plan, candidate: Candidate) -> list[Breach]:
    ids = dict.fromkeys([candidate_key(state, candidate), breach_id(state, plan, candidate)])
    return [breach for id in ids if (breach := state.get(Breach, id))]


def with_breach(known: Breach, seq: int, guardrails: tuple[str, ...], experiment: str) -> Breach:
    names, places = sorted({*known.guardrails, *guardrails}), sorted({*known.experiments, experiment})
    return type(known)(known.id, seq, tuple(names), tuple(places))
