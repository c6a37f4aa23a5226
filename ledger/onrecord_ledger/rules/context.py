"""The circumstances of a command, and the small checks that many rules share."""

from collections.abc import Callable
from datetime import UTC, datetime

import msgspec

from onrecord_ledger.projections.documents import Access, Experiment, PlanVersion, Run
from onrecord_ledger.projections.state import Index, State
from onrecord_schemas.errors import NotAuthorized, NotFound, Refused
from onrecord_schemas.plan import Plan
from onrecord_schemas.record.commands import Role
from onrecord_schemas.record.events import Change, RuleEffect
from onrecord_schemas.views import KeyView


class PlanRules(msgspec.Struct, frozen=True):
    """What one version of the rules says of plans: which it accepts, what their rule is, and how two differ."""

    check_plan: Callable[[Plan], None]
    rule_hash: Callable[[Plan, int], str]
    changes_between: Callable[[Plan, Plan, bool], tuple[Change, ...]]
    effect_on_rule: Callable[[Plan, Plan, bool], RuleEffect]


class CommandContext(msgspec.Struct, frozen=True, gc=False):
    """Who acts, when, and under which versions. The rules know no other clock."""

    time: datetime
    access: Access
    plan_rules: PlanRules
    method: int

    @property
    def by(self) -> str:
        return self.access.name


class Unchanged(msgspec.Struct, frozen=True):
    """The ledger already holds what was asked for, at this entry."""

    seq: int


def access_of(state: State, key: str, time: datetime) -> Access:
    access = state.get(Access, key)
    if access is None:
        raise NotAuthorized(f"this key is not a member of the ledger; an admin can `onrecord grant NAME {key}`")
    if access.revoked:
        raise NotAuthorized(f"this {access.credential} of {access.name} was revoked, used or replaced")
    if access.expires and access.expires <= time:
        raise NotAuthorized(f"this {access.credential} of {access.name} expired at {access.expires:%Y-%m-%d %H:%M %Z}")
    return access


def require_role(access: Access | KeyView, roles: tuple[Role, ...]) -> None:
    if access.credential == "invitation":
        raise NotAuthorized("an invitation can only be used to join")
    if not any(role in access.roles for role in roles):
        raise NotAuthorized(f"this needs the role {' or '.join(roles)}, which this key of {access.name} lacks")


def require_maintainer(context: CommandContext, experiment: Experiment, verb: str) -> None:
    if context.by not in (experiment.owner, experiment.author) and "admin" not in context.access.roles:
        raise NotAuthorized(f"only its owner ({experiment.owner}), its author or an admin may {verb} {experiment.id}")


def is_owner(context: CommandContext, experiment: Experiment) -> bool:
    """Whether the plan's owner signs in that role, and with a key of their own."""
    return signing_owner(context.access) == experiment.owner


def signing_owner(access: Access) -> str | None:
    return access.name if "owner" in access.roles and access.credential == "key" else None


def require_text(text: str, what: str = "a written reason") -> None:
    if not any(character.isalnum() for character in text):
        raise Refused(f"this needs {what}")


def experiment_of(state: State, id: str) -> tuple[Experiment, PlanVersion]:
    if (experiment := state.get(Experiment, id)) is None:
        raise NotFound(f"no plan {id!r} is on record; `onrecord list` shows those that are")
    return experiment, state.need(PlanVersion, experiment.plan_seq)


def live_experiment(state: State, id: str) -> tuple[Experiment, PlanVersion]:
    experiment, version = experiment_of(state, id)
    if experiment.withdrawn:
        raise Refused(f"{id} was withdrawn; preregister a new plan")
    return experiment, version


def run_of(state: State, experiment: str, seq: int) -> Run:
    run = state.get(Run, seq)
    if run is None or run.experiment != experiment:
        raise NotFound(f"entry {seq} is not a run of {experiment}; `onrecord show {experiment}` lists its runs")
    return run


def history_topic(experiment: str) -> Index:
    return Index(f"experiment:{experiment}")


def experiment_under(index: Index) -> str | None:
    """The experiment whose history this is, if it is one."""
    kind, _, experiment = index.topic.partition(":")
    return experiment if kind == "experiment" else None


def landmarks_topic(experiment: str) -> Index:
    """Its history without the entries that every commit brings."""
    return Index(f"landmarks:{experiment}")


def past_expiry(plan: Plan, time: datetime) -> bool:
    return plan.expires is not None and time.astimezone(UTC).date() > plan.expires
