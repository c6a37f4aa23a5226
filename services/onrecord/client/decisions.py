"""The main job: preregister, amend, run, override and gate."""

import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Unpack, cast

from msgspec.structs import replace

from onrecord.client.notebook import with_memo
from onrecord.client.session import Session
from onrecord.client.submit import submit_run
from onrecord_ledger.queries import entries, runs
from onrecord_ledger.queries.gate import gate
from onrecord_ledger.queries.lost import is_erased, set_aside
from onrecord_ledger.queries.members import valid_key
from onrecord_ledger.queries.overrides import newest_verdict
from onrecord_ledger.queries.plans import amendment, recorded_plan
from onrecord_ledger.writer import Writer
from onrecord_schemas.base import Disposition
from onrecord_schemas.errors import NotAuthorized, Refused, Unreachable
from onrecord_schemas.messages import RunState
from onrecord_schemas.plan import Identity, Plan
from onrecord_schemas.plan.identity import with_challenger
from onrecord_schemas.record.commands import (
    Cosign,
    Decline,
    Ground,
    Head,
    Override,
    Preregister,
    Promote,
    RetryRun,
    SubmitRun,
)
from onrecord_schemas.record.text import NOT_IN_GIT
from onrecord_schemas.views import Logged, PlanView, Ruling, Verdict

if TYPE_CHECKING:
    from onrecord.client.remote import RemoteLedger
    from onrecord.client.settings import PathLike
    from onrecord.inputs import Table
    from onrecord.inputs.submission import Results
    from onrecord.plans import PlanSource
    from onrecord.plans.exploring import CompareOptions
    from onrecord.plans.guessing import Hints
    from onrecord_workers.evidence import Evidence

WAIT_SECONDS = 60.0
ABANDONED_RUNS_PER_CALL = 20
WITHOUT_WORKERS = ("folder", "git")


def _never_judged(experiment: str, run: int) -> str:
    return (
        f"run {run} is on record, but its evidence was erased, so it can never be judged; {set_aside(experiment, run)}"
    )


class Decisions(Session):
    def preregister(self, plan: "PlanSource") -> PlanView:
        """Puts a plan on record. Sending the same plan again changes nothing."""
        from onrecord.plans import prepared_plan

        checked, design, blobs = prepared_plan(plan)
        self.create()
        self._require_place_for_text(checked)
        return recorded_plan(self.ledger.reader, self.send(Preregister(checked, design), blobs))

    def amend(self, plan: "PlanSource", reason: str) -> PlanView:
        """Supersedes a plan. What changed, what had been seen and whether passing got easier go on record."""
        from onrecord.plans import prepared_plan

        checked, design, blobs = prepared_plan(plan)
        reader = self._existing_reader()
        self._require_place_for_text(checked)
        return recorded_plan(reader, self.send(amendment(reader, checked, reason, design, blobs), blobs))

    def _require_place_for_text(self, plan: Plan) -> None:
        """The store would refuse the first run, after its evaluation had been paid for."""
        if plan.keep and self._git and not self._git.keeps_evidence_apart:
            raise Refused(NOT_IN_GIT)

    def run(
        self,
        experiment: str,
        results: "Table | None" = None,
        *,
        baseline: "Table | None" = None,
        challenger: "Table | None" = None,
        arms: "Mapping[str, Table] | None" = None,
        side: "Table | None" = None,
        identity: Identity | None = None,
        arm_identity: Mapping[str, Identity] | None = None,
        evaluator: str | None = None,
        line: str | None = None,
        labels: "Table | None" = None,
        timeout: float = WAIT_SECONDS,
    ) -> Verdict:
        """Submits results and waits for their verdict. `identity` is the challenger's; `line` names a line of work."""
        from onrecord.inputs.submission import Results, by_arm

        identities = with_challenger(arm_identity or {}, identity or {})
        tables = Results(results, by_arm(baseline, challenger, arms), side, identities, evaluator, line, labels)
        return self.wait(experiment, self.submit(experiment, tables), timeout)

    def submit(self, experiment: str, results: "Results") -> int:
        """Records a run and returns its entry number, without waiting for a worker."""
        if isinstance(self.ledger, Writer):
            return self._submit(experiment, results)
        with cast("RemoteLedger", self.ledger).reader.preparing(experiment):
            return self._submit(experiment, results)

    def _submit(self, experiment: str, results: "Results") -> int:
        from onrecord.inputs.submission import prepare

        reader, evidence = self._existing_reader(), None
        judging = self._judges_here()

        def read(current: runs.CurrentPlan) -> tuple[SubmitRun, dict[str, bytes]]:
            nonlocal evidence
            if self.location.transport in WITHOUT_WORKERS and not (judging or self.location.redis_url):
                kind = "git" if self.location.transport == "git" else "a folder"
                raise NotAuthorized(f"a ledger in {kind} has no separate worker, so running also needs the role worker")
            prepared = prepare(reader, current, results, self.progress)
            evidence = prepared.evidence
            return prepared.command, prepared.blobs

        sender = self.sender()
        seq = submit_run(sender, experiment, read)
        if judging:
            if sender.after and seq <= sender.after.seq:
                # It was on record already, and may be the very run that exhausted memory.
                evidence = None
            with self.progress("Judging", None):
                self._judge(seq, evidence)
        return seq

    def _judge(self, seq: int, evidence: "Evidence | None" = None) -> None:
        from onrecord.client.unjudged import judge_apart
        from onrecord_workers.judge import judge

        reader, seen = self.ledger.reader, self.sender().after
        # Results that are sent again keep their old number, below that of a run abandoned since.
        up_to = max(seq, seen.seq if seen else 0)
        judge_apart(self.sender(), self.location, runs.run_to_judge(reader, seq).ahead if evidence else [seq])
        judge(self.sender(), seq, evidence)
        # A process that died between its request and its verdict has no other worker to finish for it.
        with suppress(Unreachable):
            if self._git:
                self._git.wait_for_other_jobs(up_to)
            abandoned = [run for run in reader.pending(ABANDONED_RUNS_PER_CALL) if run <= up_to]
            judge_apart(self.sender(), self.location, abandoned)

    def _judges_here(self) -> bool:
        return (
            self.location.transport in WITHOUT_WORKERS
            and "worker" in valid_key(self.ledger.reader, self.key.public).roles
        )

    def wait(self, experiment: str, run: int, timeout: float = WAIT_SECONDS) -> Verdict:
        with self.progress("Waiting for a worker", None):
            if isinstance(self.ledger, Writer):
                state = self._poll(experiment, run, timeout)
            else:
                state = cast("RemoteLedger", self.ledger).wait(experiment, run, timeout)
        if state.failure is not None:
            if is_erased(self.ledger.reader, run):
                raise Unreachable(_never_judged(experiment, run))
            raise Unreachable(
                f"run {run} is on record, but could not be judged: {state.failure}. Once that is mended, use "
                f"`onrecord retry {experiment} {run}`; or {set_aside(experiment, run)}"
            )
        if state.verdict is None:
            advice = "start `onrecord worker`, then send the same results again to get the verdict"
            raise Unreachable(f"run {run} is on record, but no worker judged it in {timeout:g} s; {advice}")
        if newest := self._heads.newest:
            self._heads.saw(newest.ledger, Head(state.verdict.seq, state.verdict.hash))
        if state.verdict.exit_status == 0 or state.verdict.gate.open:
            self._confirm_open(experiment, state.verdict.candidate, trusting_own=True)
        return with_memo(state.verdict, self)

    def _poll(self, experiment: str, run: int, timeout: float) -> RunState:
        reader, started = self.reader(), time.monotonic()
        while (state := runs.run_state(reader, experiment, run)).status == "pending":
            if (waited := time.monotonic() - started) > timeout:
                break
            time.sleep(min(0.25, 0.002 + waited / 10))
        return state

    def retry(self, experiment: str, run: int, timeout: float = WAIT_SECONDS) -> Verdict:
        """Queues a run that a worker gave up on."""
        if runs.run_state(reader := self._existing_reader(), experiment, run).failure and is_erased(reader, run):
            raise Refused(_never_judged(experiment, run))
        self.send(RetryRun(experiment, run))
        self._judge_if_here(run)
        return self.wait(experiment, run, timeout)

    def _judge_if_here(self, run: int) -> None:
        if self._judges_here():
            self._judge(run)

    def compare(
        self,
        first: "Table",
        second: "Table | None" = None,
        *,
        hints: "Hints | None" = None,
        side: "Table | None" = None,
        write_plan: "PathLike | None" = None,
        remarks: list[str] | None = None,
        **options: "Unpack[CompareOptions]",
    ) -> Verdict:
        """A first answer with no plan, from a baseline and a challenger or from one table. It never binds.

        It takes the command's options as keywords. `remarks` gains a sentence for each choice made for a suite.
        """
        from onrecord.plans.exploring import exploration, plan_for_fresh_cases, with_options
        from onrecord.plans.guessing import Hints

        if write_plan and (Path(write_plan).exists() or not Path(write_plan).parent.is_dir()):
            raise Refused(f"the plan cannot be written to {write_plan}: it exists, or its folder does not")
        hints = with_options(hints or Hints(), options)
        plan, results = exploration(first, second, hints, side, self.progress, remarks, may_assume=not write_plan)
        self.preregister(plan)
        verdict = self.wait(plan.id, self.submit(plan.id, results))
        if write_plan and verdict.outcome != "INVALID":
            fresh = plan_for_fresh_cases(plan, verdict, [] if remarks is None else remarks)
            Path(write_plan).write_text(fresh, encoding="utf-8")
        return verdict

    def gate(self, experiment: str, identity: Identity | None = None, *, arm: str | None = None) -> Ruling:
        """May this be deployed? A standing plan needs the `identity` of that very candidate."""
        ruling = gate(self._existing_reader(), experiment, identity or {}, arm)
        if ruling.open:
            if self._git:
                self._git.require_pin_in_ci(self._ledger_of_token(), self.key.public)
            self._confirm_open(experiment, ruling.candidate)
        if ruling.basis == "pending" and self._git and self.ledger.reader.pending(1):
            return replace(ruling, reason=f"{ruling.reason} If its job has died, the next `onrecord run` judges it.")
        return ruling

    def promote(
        self, experiment: str, identity: Identity, *, arm: str | None = None, anchor: bool = False, reason: str = ""
    ) -> Logged:
        """Makes an adopted candidate's results the baseline. With `anchor` and a `reason`, the owner moves that too."""
        if identity and (ruling := gate(self._existing_reader(), experiment, identity, arm)).open:
            self._confirm_open(experiment, ruling.candidate)
        return entries.logged(self.send(Promote(experiment, identity, arm, anchor, reason)))

    def override(
        self,
        experiment: str,
        disposition: Disposition,
        reason: str,
        *,
        ground: Ground = "other",
        verdict: str | None = None,
        identity: Identity | None = None,
        arm: str | None = None,
    ) -> Logged:
        """The owner's decision. Pass the hash of the `verdict` that you read, to be refused if a newer one came."""
        if verdict is None:
            _, verdict, arm = newest_verdict(self._existing_reader(), experiment, identity or {}, arm)
        return entries.logged(self.send(Override(experiment, verdict, disposition, reason, ground, arm)))

    def cosign(self, experiment: str, override: str) -> Logged:
        """Adds a signature that the plan demands to the override with this hash."""
        return entries.logged(self.send(Cosign(experiment, override)))

    def decline(self, experiment: str, override: str, reason: str) -> Logged:
        """Refuses that signature, on the record. The owner can write another override."""
        return entries.logged(self.send(Decline(experiment, override, reason)))
