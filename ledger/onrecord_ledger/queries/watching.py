"""For whoever follows the chain to learn of changes: which gates an entry can reach, and what a date can change."""

from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from onrecord_ledger.log.chain import Record
from onrecord_ledger.log.hashing import id_of
from onrecord_ledger.projections.documents import Run, WrittenOverride
from onrecord_ledger.projections.state import State
from onrecord_ledger.queries.experiments import summary
from onrecord_ledger.rules.baselines import standing
from onrecord_ledger.rules.candidates import candidate_key
from onrecord_ledger.rules.context import experiment_of, past_expiry
from onrecord_ledger.rules.gate import gate
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas.record import commands, events
from onrecord_schemas.record.events import Candidate
from onrecord_schemas.views import Ruling


class PlanStanding(NamedTuple):
    """`terms` changes whenever all of the plan's gates may have. `declared` holds the challengers that no run varies.

    `varied` changes when the others are redefined, after which the same commit names another candidate.
    `overdue` is the date that an unreported plan has missed. `wakes` is when the clock alone next changes anything.
    """

    terms: str
    declared: dict[str, Candidate]
    varied: str
    names: frozenset[str]
    owner: str
    overdue: date | None
    wakes: datetime | None
    promoted: Candidate | None


class GateReader:
    """Answers for one moment. Make another for a later one."""

    def __init__(self, reader: LedgerReader, time: datetime) -> None:
        self._reader, self._time, self._state = reader, time, State(reader.documents)

    def key(self, candidate: Candidate) -> str:
        """The same for every spelling of a candidate, in every experiment."""
        return candidate_key(self._state, candidate)

    def run(self, seq: int) -> tuple[dict[str, Candidate], str | None]:
        """Its challengers, and its line of work."""
        run = self._state.need(Run, seq)
        return {arm: run.arms[arm] for arm in run.challengers}, run.line

    def override(self, hash: str) -> tuple[Candidate, str]:
        """Its candidate, and who wrote it."""
        written = self._state.need(WrittenOverride, hash)
        return written.candidate, written.by

    def named_by(self, record: Record) -> list[Candidate]:
        """Empty for an entry that is about a whole experiment."""
        command, event = record.entry.request.command, record.entry.event
        if isinstance(event, events.VerdictOverridden):
            return [event.candidate]
        if isinstance(event, events.ExperimentsLinked):
            return [event.offline]
        if isinstance(command, commands.Cosign | commands.Decline):
            return [self.override(command.override)[0]]
        run = getattr(event, "run", record.seq) if isinstance(command, commands.SubmitRun) else None
        return [*self.run(run)[0].values()] if (run := run or getattr(command, "run", None)) else []

    def deployable_by(self, record: Record) -> list[Candidate]:
        """Those that it promotes, or opens a gate for outside any line of work."""
        command, event = record.entry.request.command, record.entry.event
        if isinstance(event, events.CandidatePromoted):
            return [event.candidate]
        if not isinstance(command, commands.RecordVerdict):
            return []
        arms, line = self.run(command.run)
        return [arms[arm] for arm, finding in command.result.findings.items() if finding.passes and line is None]

    def reached_everywhere(self, record: Record) -> list[Candidate]:
        """A breach stays with its candidate. Under rules 1, a verdict could rest on another experiment's run."""
        command = record.entry.request.command
        if isinstance(command, commands.RecordVerdict):
            arms, findings = self.run(command.run)[0], command.result.findings
            return [arms[arm] for arm, finding in findings.items() if finding.zero_tolerance_breaches]
        return self.named_by(record) if isinstance(command, commands.MarkAffected) else []

    def linked(self, id: str, key: str | None) -> Iterator[tuple[str, Candidate]]:
        """Both sides of the links of one candidate or, with None, of all."""
        for link in experiment_of(self._state, id)[0].links:
            sides = {link.offline: link.offline_candidate, link.online: link.online_candidate}
            if key in (None, self.key(sides[id])):
                yield from sides.items()

    def standing(self, id: str) -> PlanStanding:
        experiment, version = experiment_of(self._state, id)
        plan, today = version.plan, self._time.astimezone(UTC).date()
        terms = [version.rule_seq, experiment.expired_at_seq, experiment.withdrawn, past_expiry(plan, self._time)]
        self._state.load(Run, list(experiment.affected))
        # Marking a run of the stored baseline reaches every verdict that was judged against it.
        marks = [1 + owner for seq, owner in experiment.affected.items() if self._state.need(Run, seq).is_baseline]
        terms += [sum(marks)] if marks else []
        arms = {key: plan.arms[key] for key in plan.challengers}
        is_unreported = not experiment.runs and summary(self._state, id, self._time).stage == "unreported"
        last_day = min((day for day in (plan.expires, plan.due) if day and today <= day < date.max), default=None)
        return PlanStanding(
            id_of(terms)[:16],
            {key: Candidate(arm.name, arm.identity) for key, arm in arms.items() if not arm.per_run},
            id_of([[arm.name, arm.identity, arm.per_run] for arm in arms.values() if arm.per_run])[:16],
            frozenset(arm.name for arm in arms.values()),
            experiment.owner,
            plan.due if is_unreported else None,
            datetime.combine(last_day + timedelta(days=1), datetime.min.time(), UTC) if last_day else None,
            promotion.candidate if (promotion := standing(self._state, experiment, plan)) else None,
        )

    def ruling(self, id: str, candidate: Candidate) -> Ruling:
        """From documents that were read in one trip, so that an append meanwhile cannot mix two states."""
        read: dict[str, bytes | None] = {}

        def fetch(keys: Sequence[str]) -> list[bytes | None]:
            if unread := [key for key in keys if key not in read]:
                read.update(zip(unread, self._reader.documents(unread), strict=True))
            return [read[key] for key in keys]

        while True:
            ruling = gate(State(fetch), id, self._time, candidate)
            if (at_once := dict(zip(read, self._reader.documents([*read]), strict=True))) == read:
                return ruling
            read.update(at_once)
