"""Entries by number and by topic, and each in a line of words."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import chain, islice
from typing import Any

from onrecord_ledger.log.chain import Record, parse_entry
from onrecord_ledger.projections.state import State
from onrecord_ledger.rules.context import experiment_of, history_topic
from onrecord_ledger.stores import LedgerReader, chain_end
from onrecord_schemas.errors import Tampered
from onrecord_schemas.record import commands, events
from onrecord_schemas.views import RUNGS, Logged
from onrecord_schemas.words import count

TOPIC_PAGE = 200


def _parsed(reader: LedgerReader, seqs: Sequence[int]) -> Iterator[Record]:
    for seq, line in zip(seqs, reader.lines_at(seqs), strict=True):
        if line is None:
            raise Tampered(f"entry {seq} is missing; `onrecord verify` shows the damage")
        yield parse_entry(line)


def records_at(reader: LedgerReader, seqs: Sequence[int]) -> list[Record]:
    return list(_parsed(reader, seqs))


def _topic_pages(reader: LedgerReader, topic: str, before: int | None) -> Iterator[list[int]]:
    while seqs := reader.topic(topic, TOPIC_PAGE, before):
        yield seqs
        if len(seqs) < TOPIC_PAGE:
            return
        before = seqs[-1]


def newest_first(reader: LedgerReader, topic: str, before: int | None = None) -> Iterator[Record]:
    """Decodes no further back than the caller reads."""
    for seqs in _topic_pages(reader, topic, before):
        yield from _parsed(reader, seqs)


def topic_entries(reader: LedgerReader, topic: str) -> Iterator[int]:
    """The numbers alone, newest first."""
    return chain.from_iterable(_topic_pages(reader, topic, None))


def oldest_first(reader: LedgerReader, topic: str, before: int | None = None) -> list[Record]:
    return list(newest_first(reader, topic, before))[::-1]


def stamp(record: Record) -> dict[str, Any]:
    time: datetime = record.entry.time
    return {"seq": record.seq, "hash": record.hash, "time": time, "by": record.entry.event.by}


def log(
    reader: LedgerReader, experiment: str | None = None, limit: int = 50, before: int | None = None
) -> list[Logged]:
    """The newest entries, of the whole ledger or of one experiment, in the order in which they were written."""
    if experiment is not None:
        experiment_of(State(reader.documents), experiment)
        return [logged(item) for item in islice(newest_first(reader, history_topic(experiment).topic, before), limit)][
            ::-1
        ]
    length = chain_end(reader)[0]
    last = length if before is None else min(length, before - 1)
    size = min(limit, last)
    return [logged(parse_entry(line)) for line in reader.lines(last - size, size)] if size > 0 else []


def newest_seq(reader: LedgerReader, experiment: str) -> int | None:
    """The number of an experiment's newest entry."""
    return next(iter(reader.topic(history_topic(experiment).topic, 1)), None)


def experiment_in(record: Record) -> str | None:
    command = record.entry.request.command
    if isinstance(command, commands.Preregister | commands.Amend):
        return command.plan.id
    name: str | None = getattr(command, "experiment", getattr(command, "offline", None))
    return name


def run_in(record: Record) -> int:
    """The run that a submission's entry made, or sent again."""
    return record.entry.event.run if isinstance(record.entry.event, events.RunRepeated) else record.seq


def logged(record: Record) -> Logged:
    event = record.entry.event
    kind = str(event.__struct_config__.tag).partition("/")[0]
    summary = _words(record.entry.request.command, event)
    if event.raises and record.seq > 1:
        summary += f" (from here on, the ledger follows {event.raises})"
    return Logged(**stamp(record), type=kind, experiment=experiment_in(record), summary=summary)


def _standing(by_owner: bool | None) -> str:
    return " (not by the owner's key, so it lifts no refutation)" if by_owner is False else ""


def _words(command: commands.Command, event: events.Event) -> str:
    match command, event:
        case commands.CreateLedger(), _:
            return "created the ledger"
        case commands.Grant(name, _, roles, credential), _:
            return f"gave {name} {'an' if credential == 'invitation' else 'a'} {credential}: {', '.join(roles)}"
        case commands.Rotate(key), _:
            return f"took up the key {key[:12]}"
        case commands.Revoke(name, reason), events.KeysRevoked(keys=keys):
            return f"revoked {', '.join(key[:12] for key in keys)} of {name}: {reason}"
        case commands.Preregister(plan), _:
            return f"preregistered ({plan.kind}): {plan.decision}"
        case commands.Amend(reason=reason), events.PlanAmended(changes=changes, easier=easier, runs_seen=runs):
            effect = {True: "easier to pass", False: "no easier to pass", None: "may be easier to pass"}[easier]
            when = f"after {count(runs, 'run')}" if runs else "before this experiment's first run"
            return f"amended {', '.join(change.path for change in changes)} ({effect}, {when}): {reason}"
        case commands.SubmitRun(profile=profile), events.RunRequested():
            line = f", on line {command.line}" if command.line else ""
            if event.attempt and event.attempt.free and not event.same_results_as:
                # The profile counts a whole case list, of which a batch or a look holds only a part.
                return f"submitted results for {event.challenger}{line}, as part of an open try"
            return f"submitted {count(profile.count, 'case')} for {event.challenger}{line}"
        case commands.DrawOrder(), events.OrderDrawn(arms=arms, attempt=attempt):
            names = ", ".join(str(arm) for key, arm in arms.items() if key != "baseline")
            return f"drew the order of the cases for {names}, which opens try {attempt.number}"
        case _, events.RunRepeated(run=run):
            return f"sent run {run} again"
        case commands.RecordVerdict(run=run, result=result), events.VerdictRecorded(not_binding=obstacle):
            binding = f"not binding: {obstacle}" if obstacle else "binding"
            binding = "a watch" if event.is_watch(result.arm) else binding
            return f"run {run} is {result.finding.outcome}, {result.finding.disposition} ({binding})"
        case commands.FailRun(run=run, cause=cause), _:
            return f"could not judge run {run}: {cause}"
        case commands.DrawLabels(count=cases), events.LabelsDrawn(arms=arms):
            names = ", ".join(str(arm) for key, arm in arms.items() if key != "baseline")
            return f"drew {count(cases, 'case')} to label for {names}"
        case commands.RetryRun(run=run), _:
            return f"queued run {run} again"
        case commands.Override(disposition=disposition, ground=ground, reason=reason), events.VerdictOverridden():
            verb = f"asked {', '.join(event.awaiting)} to cosign an override of" if event.awaiting else "overrode"
            return f"{verb} the verdict on {event.candidate} with {disposition} ({ground}): {reason}"
        case commands.Cosign(override=override), events.OverrideCosigned(awaiting=awaiting):
            effect = f"still needed {', '.join(awaiting)}" if awaiting else "took effect"
            return f"cosigned the override {override[:12]}, which then {effect}"
        case commands.Decline(override=override, reason=reason), _:
            return f"declined to cosign the override {override[:12]}: {reason}"
        case commands.Promote(anchor=anchor, reason=reason), events.CandidatePromoted(candidate=candidate):
            return f"promoted {candidate} to be the baseline{' and the anchor' * anchor}{reason and f': {reason}'}"
        case commands.Expire(reason=reason, trigger=trigger), events.EvidenceExpired(by_owner=by_owner):
            return f"expired the evidence{f' on {trigger}' if trigger else ''}{_standing(by_owner)}: {reason}"
        case commands.ResetBudget(reason=reason, line=name), _:
            return f"reset the error budget{f' of line {name}' if name else ''}: {reason}"
        case commands.MarkAffected(run=run, reason=reason), events.RunAffected(by_owner=by_owner):
            return f"marked run {run} as affected{_standing(by_owner)}: {reason}"
        case commands.Withdraw(reason=reason), _:
            return f"withdrew the plan: {reason}"
        case commands.AttachNote(text=text, kind=kind), _:
            return f"attached a {kind}: {text}"
        case commands.Erase(plan=int(seq), reason=reason), _:
            return f"erased the case list of the plan at entry {seq}: {reason}"
        case commands.Erase(run=run, reason=reason, text=True), _:
            return f"erased the kept text of run {run}: {reason}"
        case commands.Erase(run=run, reason=reason), _:
            return f"erased {f'the evidence of run {run}' if run else 'the case list'}: {reason}"
        case commands.Link(offline, online, change), _:
            return f"linked {offline} (offline) with {online} (online) on {change}"
        case commands.ExplainDisagreement(offline, online, cause), _:
            return f"explained why {offline} and {online} disagree: {cause}"
        case commands.LogRung(gap, rung, finding, evidence), _:
            return f"logged {finding} at rung {rung} ({RUNGS[rung]}) of {gap}: {evidence}"
    raise Tampered("an entry's event does not belong to its command; `onrecord verify` shows the damage")
