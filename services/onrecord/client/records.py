"""Reading the record, and superseding parts of it."""

from collections.abc import Sequence
from typing import Literal

from onrecord.client.notebook import with_memo
from onrecord.client.session import Session
from onrecord_ledger.queries import entries, experiments, listing, plans, registers, verdicts
from onrecord_ledger.queries.negatives import negative_results
from onrecord_schemas import views
from onrecord_schemas.messages import Page
from onrecord_schemas.plan import Plan
from onrecord_schemas.record import commands


class Records(Session):
    def _record(self, command: commands.Command) -> views.Logged:
        return entries.logged(self.send(command))

    def show(self, experiment: str, *, at: int | None = None, recent: bool = False) -> views.Dossier:
        """Every plan, attempt and override; with `at`, as they stood at that entry. `recent` leaves out old runs."""
        return experiments.dossier(self._existing_reader(), experiment, at, recent=recent)

    def plan(self, experiment: str, run: int | None = None) -> Plan:
        """The current plan, or the one under which a run was judged."""
        return plans.plan(self.reader(), experiment, run)

    def verdict(self, experiment: str, seq: int | None = None) -> views.Verdict:
        """The verdict that stands, or the one at, or for the run at, entry `seq`."""
        return with_memo(verdicts.verdict(self.reader(), experiment, seq), self)

    def log(
        self, experiment: str | None = None, *, limit: int = 50, before: int | None = None
    ) -> Sequence[views.Logged]:
        return entries.log(self.reader(), experiment, limit, before)

    def list(
        self,
        search: str = "",
        *,
        stage: views.Stage | None = None,
        waiting_on: str | None = None,
        limit: int = 50,
        before: int | None = None,
    ) -> Sequence[views.Summary]:
        """Experiments, newest first."""
        reader = self.reader()
        if service := self._service:
            filters = {"search": search, "stage": stage, "waiting_on": waiting_on}
            return service.search("/api/experiments", Page[views.Summary], limit, before, **filters).items
        return listing.experiments(
            reader, search=search, stage=stage, waiting_on=waiting_on, limit=limit, before=before
        )

    def expire(self, experiment: str, reason: str, *, trigger: str | None = None) -> views.Logged:
        """No evidence submitted so far opens the gate any longer."""
        return self._record(commands.Expire(experiment, reason, trigger))

    def reset_budget(self, experiment: str, reason: str, *, line: str | None = None) -> views.Logged:
        """As the plan's owner, gives the next try the plan's whole `alpha` again."""
        return self._record(commands.ResetBudget(experiment, reason, line))

    def affect(self, experiment: str, run: int, reason: str) -> views.Logged:
        """Marks one run as resting on a mistake, such as a wrong label."""
        return self._record(commands.MarkAffected(experiment, run, reason))

    def withdraw(self, experiment: str, reason: str) -> views.Logged:
        return self._record(commands.Withdraw(experiment, reason))

    def note(self, experiment: str, text: str, *, kind: Literal["memo", "method-decision"] = "memo") -> views.Logged:
        return self._record(commands.AttachNote(experiment, text, kind))

    def erase(
        self, experiment: str, reason: str, *, run: int | None, plan: int | None = None, text: bool = False
    ) -> views.Logged:
        """Deletes a run's evidence, packets and kept text for good or, with `run=None`, all of the plan's case lists.

        With `text`, it deletes only the run's kept text, and with `plan`, only the list of the plan at that entry.
        Returns the newest of the erasures.
        """
        versions = () if run or plan else self.show(experiment, recent=True).plans
        lists: dict[str, int | None] = {
            view.plan.evidence.manifest_hash: view.seq for view in versions if view.plan.evidence.manifest_hash
        }
        plans = [*lists.values()] or [plan]
        erasures = [self._record(commands.Erase(experiment, reason, run, seq, text)) for seq in plans]
        return max(erasures, key=lambda entry: entry.seq)

    def link(self, offline: str, online: str, change: str) -> views.Logged:
        return self._record(commands.Link(offline, online, change))

    def explain(
        self, offline: str, online: str, cause: str, actions: Sequence[str], *, reweighted_gap: float | None = None
    ) -> views.Logged:
        """Records why two linked experiments disagree. The gap defaults to the offline plan's `reweight` reading."""
        if reweighted_gap is None and self.show(offline).verdict and (reweighted := self.verdict(offline).reweighted):
            reweighted_gap = reweighted.estimate
        return self._record(commands.ExplainDisagreement(offline, online, cause, tuple(actions), reweighted_gap))

    def rung(
        self,
        gap: str,
        rung: int,
        finding: Literal["entry", "exit", "inapplicable"],
        evidence: str,
        *,
        cites: Sequence[str] = (),
        data: str = "",
        economics: str = "",
    ) -> views.Logged:
        """Logs a finding on a gap's ladder. `cites` names the experiments whose verdicts support it."""
        cited = tuple(self.verdict(experiment).hash for experiment in cites)
        self.create()
        return self._record(commands.LogRung(gap, rung, finding, evidence, cited, data, economics))

    def links(self) -> Sequence[views.LinkView]:
        reader, service = self.reader(), self._service
        return service.ask("/api/links", list[views.LinkView]) if service else registers.links(reader).items

    def ladder(self, gap: str | None = None) -> Sequence[views.RungView]:
        reader = self.reader()
        if service := self._service:
            return service.ask("/api/ladder", list[views.RungView], gap=gap)
        return registers.ladder(reader, gap).items

    def predictions(self, *, limit: int = 50, before: int | None = None) -> Sequence[views.Prediction]:
        return self.predictions_page(limit=limit, before=before).items

    def predictions_page(self, *, limit: int = 50, before: int | None = None) -> Page[views.Prediction]:
        """As `predictions`, with the `before` of the next page."""
        reader = self.reader()
        if service := self._service:
            return service.search("/api/predictions", Page[views.Prediction], limit, before)
        return registers.predictions(reader, limit, before)

    def negatives(
        self, *, system: str = "", segment: str = "", limit: int = 50, before: int | None = None
    ) -> Sequence[views.NegativeResult]:
        return self.negatives_page(system=system, segment=segment, limit=limit, before=before).items

    def negatives_page(
        self, *, system: str = "", segment: str = "", limit: int = 50, before: int | None = None
    ) -> Page[views.NegativeResult]:
        """As `negatives`, with the `before` of the next page."""
        reader = self.reader()
        if service := self._service:
            kind = Page[views.NegativeResult]
            return service.search("/api/negatives", kind, limit, before, system=system, segment=segment)
        return negative_results(reader, system=system, segment=segment, limit=limit, before=before)
