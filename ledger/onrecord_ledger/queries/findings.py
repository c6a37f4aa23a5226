"""What the registers say of any verdict: what its plan asked, and whether it can still be relied on."""

from collections.abc import Iterable

import msgspec

from onrecord_ledger.log.chain import Record
from onrecord_ledger.projections.documents import ChallengerVerdict, Experiment, PlanVersion, Run, StoredBlob
from onrecord_ledger.projections.state import State
from onrecord_ledger.queries import clock
from onrecord_ledger.queries.entries import records_at
from onrecord_ledger.queries.lost import sound_blob
from onrecord_ledger.rules.context import experiment_of, past_expiry
from onrecord_ledger.rules.trials import verdict_lapse
from onrecord_ledger.stores import EvidenceUnreachable, LedgerReader
from onrecord_schemas.errors import NotAuthorized
from onrecord_schemas.packet import Packet
from onrecord_schemas.rates import rates_of
from onrecord_schemas.record.commands import RecordVerdict
from onrecord_schemas.record.events import Candidate
from onrecord_schemas.views import Question, Side

ERASED = "its evidence was erased"


def verdict_in(record: Record) -> RecordVerdict:
    command = record.entry.request.command
    assert isinstance(command, RecordVerdict)
    return command


class Findings:
    """The ledger as one answer reads it."""

    def __init__(self, reader: LedgerReader) -> None:
        self.reader, self.state, self.now = reader, State(reader.documents), clock.now(reader)
        self._packets: dict[int, Packet | None] = {}

    def load_runs(self, seqs: Iterable[int]) -> list[Run]:
        """With their plans, experiments and evidence, in one trip for each kind."""
        state, wanted = self.state, list(seqs)
        state.load(Run, wanted)
        runs = [state.need(Run, seq) for seq in wanted]
        state.load(Experiment, {run.experiment for run in runs})
        current = {state.need(Experiment, run.experiment).plan_seq for run in runs}
        state.load(PlanVersion, current | {run.plan_seq for run in runs})
        state.load(StoredBlob, {run.evidence for run in runs})
        return runs

    def question(self, plan_seq: int, verdict: RecordVerdict | None = None) -> Question:
        """For an older verdict, only its packet shows that a column held just 0 and 1, so one is read for each plan."""
        if verdict and verdict.result.finding.estimate is not None and plan_seq not in self._packets:
            self._packets[plan_seq] = self._packet(verdict.packet)
        plan = self.state.need(PlanVersion, plan_seq).plan
        rates = rates_of(plan, self._packets.get(plan_seq), pass_fail=verdict.pass_fail if verdict else ())
        return Question(primary=plan.primary, is_rate=plan.primary.metric in rates)

    def _packet(self, hash: str) -> Packet | None:
        try:
            data = sound_blob(self.reader, hash)
        except (NotAuthorized, EvidenceUnreachable):
            # A register is as true in plain numbers, and is open to every role.
            return None
        return msgspec.json.decode(data, type=Packet) if data else None

    def is_erased(self, verdict: ChallengerVerdict) -> bool:
        return any(self.state.need(StoredBlob, run.evidence).erased for run in self.load_runs(verdict.rests_on))

    def why_void(self, verdict: ChallengerVerdict) -> str | None:
        experiment, version = experiment_of(self.state, verdict.experiment)
        if experiment.withdrawn:
            return "the plan was withdrawn"
        if (lapsed := verdict_lapse(self.state, verdict)) == "affected":
            return "a run that it rests on was marked as affected"
        if lapsed or past_expiry(version.plan, self.now):
            return "its evidence has expired"
        return f"the rule was amended at entry {version.rule_seq}" if verdict.rule_seq != version.rule_seq else None

    def side(self, verdict: ChallengerVerdict, candidate: Candidate) -> Side:
        return Side(
            experiment=verdict.experiment,
            candidate=candidate,
            finding=verdict.finding,
            question=self.question(verdict.plan_seq, verdict_in(records_at(self.reader, [verdict.seq])[0])),
            verdict=verdict.seq,
            void=self.why_void(verdict) or (ERASED if self.is_erased(verdict) else None),
        )
