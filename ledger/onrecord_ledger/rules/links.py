"""Offline against online: two experiments on one change, and what was learned when they disagreed."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from onrecord_ledger.log.chain import Record
from onrecord_ledger.projections.documents import Experiment, ExperimentLink
from onrecord_ledger.projections.state import Effect, Index, State
from onrecord_ledger.rules.context import (
    CommandContext,
    experiment_of,
    history_topic,
    live_experiment,
    require_text,
)
from onrecord_ledger.rules.overrides import allowed_dispositions, safeguarding_plans
from onrecord_ledger.rules.trials import stored_trial
from onrecord_schemas.errors import NotAuthorized, Refused
from onrecord_schemas.record.commands import ExplainDisagreement, Link
from onrecord_schemas.record.events import Candidate, DisagreementExplained, ExperimentsLinked

LINKS = Index("links")


def _plans_run_under(state: State, experiment: str, candidate: Candidate) -> tuple[int, ...]:
    return stored_trial(state, experiment, candidate).plan_seqs


def link(
    state: State,
    context: CommandContext,
    command: Link,
    plans_run_under: Callable[[State, str, Candidate], tuple[int, ...]] = _plans_run_under,
) -> ExperimentsLinked:
    """Pins each side's current candidate. A link can open the offline gate, so that owner must sign it."""
    sides = []
    for id, design in ((command.offline, "paired"), (command.online, "randomized")):
        experiment, version = live_experiment(state, id)
        if (version.plan.kind, version.plan.is_paired) != ("confirmatory", design == "paired"):
            raise Refused(f"{id} must be a confirmatory plan with a {design} design; name the offline one first")
        sides.append((experiment, version))
    (offline, version), (online, _) = sides
    plan_seqs = plans_run_under(state, offline.id, offline.candidates[offline.arm])
    for plan in safeguarding_plans(state, version, plan_seqs):
        if plan.second_signer or plan.segment_owners or "adopt-challenger" not in allowed_dispositions(plan):
            raise Refused(f"{plan.id} restricts overrides, and a link would get round that")
    if context.by != offline.owner:
        raise NotAuthorized(f"only the owner of {offline.id} ({offline.owner}) may link it")
    if any(item.online == offline.id for item in offline.links) or any(i.offline == online.id for i in online.links):
        raise Refused("an experiment cannot be the offline side of one link and the online side of another")
    return ExperimentsLinked(context.by, offline.candidates[offline.arm], online.candidates[online.arm])


def linked(state: State, record: Record, command: Link, event: ExperimentsLinked) -> Iterator[Effect]:
    linkage = ExperimentLink(record.seq, command.change, command.offline, command.online, event.offline, event.online)
    for id in (command.offline, command.online):
        experiment = state.need(Experiment, id)
        yield replace(experiment, links=(linkage, *experiment.links))
        yield history_topic(id)
    yield LINKS


def explain(state: State, context: CommandContext, command: ExplainDisagreement) -> DisagreementExplained:
    links = experiment_of(state, command.offline)[0].links
    if not any((item.offline, item.online) == (command.offline, command.online) for item in links):
        raise Refused(f"{command.offline} and {command.online} are not linked; use `onrecord link` first")
    require_text(command.cause, "a written cause")
    require_text("".join(command.actions), "at least one action")
    return DisagreementExplained(context.by)


def explained(
    state: State, record: Record, command: ExplainDisagreement, event: DisagreementExplained
) -> Iterator[Effect]:
    offline = state.need(Experiment, command.offline)
    newest = next(item for item in offline.links if (item.offline, item.online) == (command.offline, command.online))
    explained = replace(newest, explanation_seqs=(*newest.explanation_seqs, record.seq))
    yield replace(offline, links=tuple(explained if item is newest else item for item in offline.links))
    yield from (history_topic(command.offline), history_topic(command.online))
