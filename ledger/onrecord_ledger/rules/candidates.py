"""Who is being tried: a candidate's identity, and the one key that all of its spellings share."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from onrecord_ledger.log.hashing import id_of
from onrecord_ledger.projections.documents import HexIds, Run
from onrecord_ledger.projections.state import Effect, State
from onrecord_ledger.rules.context import experiment_of
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import Identity, Plan
from onrecord_schemas.plan.identity import SHORTEST_HEX_ID, begins, is_hex_id, is_same_value, normalized
from onrecord_schemas.record.events import Candidate


def candidates(plan: Plan, given: dict[str, Identity]) -> dict[str, Candidate]:
    """Each arm's name and whole identity. Only the keys that the plan leaves open can make a new candidate."""
    if unknown := sorted(given.keys() - plan.arms.keys()):
        raise Refused(f"the plan has no arm {unknown[0]!r}")
    arms = {}
    for key, arm in sorted(plan.arms.items()):
        values = given.get(key, {})
        if extra := sorted(values.keys() - set(arm.per_run)):
            raise Refused(f"identity {extra[0]!r} is not in arms.{key}.per_run, so a run cannot set it")
        if absent := [name for name in arm.per_run if name not in values]:
            option = "--identity " if key == "challenger" else f"--arm-identity {key}."
            raise Refused(f"arms.{key}.per_run needs a value for each run: add {option}{absent[0]}=VALUE")
        arms[key] = Candidate(arm.name, dict(sorted((arm.identity | values).items())))
    return arms


def candidate_for(state: State, id: str, identity: Identity, arm: str | None = None) -> Candidate:
    """The candidate that somebody means to deploy. A value that differs from the plan's makes it an untested one."""
    experiment, version = experiment_of(state, id)
    plan = version.plan
    if arm is not None and arm not in plan.challengers:
        raise Refused(f"{arm!r} is not a challenger in {plan.id}; its challengers are {', '.join(plan.challengers)}")
    if not identity:
        return experiment.candidates[arm or experiment.arm]
    identity = checked_identity(state, identity)

    def differing(fixed: Identity) -> Identity:
        return {key: value for key, value in identity.items() if not is_same_value(fixed.get(key, ""), value)}

    arms = [plan.arms[key] for key in ([arm] if arm else plan.challengers)]
    fitting = [one for one in arms if differing(one.identity).keys().isdisjoint(one.identity)]
    if len(fitting) > 1:
        raise Refused(f"that identity fits {len(fitting)} challengers of {plan.id}; name one with --arm")
    chosen = (fitting or arms)[0]
    return Candidate(chosen.name, dict(sorted((chosen.identity | differing(chosen.identity)).items())))


def checked_identity(state: State, identity: Identity) -> Identity:
    """Normalized values, none of which is empty or could name two candidates."""
    checked = {key: normalized(value) for key, value in identity.items()}
    for key, value in checked.items():
        if not value:
            raise Refused(f"identity {key!r} is empty")
        if is_hex_id(value) and len(matches := _matches(_hex_ids(state, key, value), value)) > 1:
            raise Refused(f"{key}={value} could be any of {', '.join(matches)}; give one of those")
    return checked


def candidate_key(state: State, candidate: Candidate) -> str:
    return _key_of(candidate.name, *identity_key(state, candidate).items())


@lru_cache(256)
def _key_of(name: str, *identity: tuple[str, str]) -> str:
    return id_of([name, dict(identity)])


def arm_of(state: State, run: Run, key: str) -> str | None:
    """The arm in which a run holds the challenger with this key."""
    return next((arm for arm in run.challengers if candidate_key(state, run.arms[arm]) == key), None)


def identity_key(state: State, candidate: Candidate) -> Identity:
    """Each value in the spelling under which its id was first recorded."""
    spellings = {}
    for key, given in candidate.identity.items():
        value = normalized(given)
        spellings[key] = _first_spelling(_hex_ids(state, key, value), value) if is_hex_id(value) else value
    return spellings


def remember_spellings(state: State, arms: Iterable[Candidate]) -> Iterator[Effect]:
    changed: dict[str, HexIds] = {}
    for key, value in ((key, normalized(value)) for arm in arms for key, value in arm.identity.items()):
        if is_hex_id(value):
            known = _hex_ids(state, key, value)
            known = changed.get(known.id, known)
            if value not in known.spellings:
                changed[known.id] = HexIds(known.id, known.spellings | {value: _first_spelling(known, value)})
    yield from changed.values()


def load_spellings(state: State, arms: Iterable[Candidate]) -> None:
    """Fetches in one trip what the keys of these candidates depend on."""
    values = ((key, normalized(value)) for arm in arms for key, value in arm.identity.items())
    state.load(HexIds, {_spellings_id(key, value) for key, value in values if is_hex_id(value)})


def _spellings_id(key: str, value: str) -> str:
    return f"{value[:SHORTEST_HEX_ID]}:{key}"


def _hex_ids(state: State, key: str, value: str) -> HexIds:
    id = _spellings_id(key, value)
    return state.get(HexIds, id) or HexIds(id)


def _first_spelling(known: HexIds, value: str) -> str:
    if value in known.spellings:
        return known.spellings[value]
    matches = _matches(known, value)
    return known.spellings[matches[0]] if len(matches) == 1 else value


def _matches(known: HexIds, value: str) -> list[str]:
    """The whole ids that a value begins or, for a new whole id, its abbreviations that no other has claimed."""
    if wholes := [other for other in known.spellings if begins(value, other)]:
        return wholes
    unclaimed = (short for short in known.spellings if not any(begins(short, other) for other in known.spellings))
    return [] if value in known.spellings else [short for short in unclaimed if begins(short, value)]
