"""The job: run, gate, report and promote."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from onrecord.ci.comment import update_comment
from onrecord.ci.github import GitHub
from onrecord.ci.gitlab import GitLab
from onrecord.ci.host import Host
from onrecord.client import Client
from onrecord.client.settings import key_from_environment
from onrecord.render import pull_request
from onrecord.render.ci import gate_memo
from onrecord.render.context import VerdictContext
from onrecord.render.parts.findings import reason
from onrecord.render.report import Code, Paragraph, Report, Tag
from onrecord.render.terminal import terminal
from onrecord_ledger.queries.promotions import notes_on_baseline
from onrecord_schemas.errors import NotAuthorized, OnrecordError, Refused
from onrecord_schemas.phrases import ABSENT_FROM_BASELINE, NO_PROMOTED_RESULTS
from onrecord_schemas.plan import CHALLENGER, Identity
from onrecord_schemas.views import INVALID, OPEN, SHUT, UNDECIDED, Verdict


def host_of(environment: Mapping[str, str]) -> Host:
    if environment.get("GITHUB_ACTIONS"):
        return GitHub(environment)
    if environment.get("GITLAB_CI"):
        return GitLab(environment)
    raise Refused("`ci` is for a job on GitHub or GitLab; anywhere else, use `run`, `gate` and `promote`")


@dataclass(frozen=True)
class Job:
    """Each public method returns the job's exit status."""

    host: Host
    client: Client
    experiment: str
    say: Callable[[str], None]

    @property
    def _identity(self) -> Identity:
        return {"commit": self.host.commit}

    def judge(self, challenger: str, baseline: str | None) -> int:
        try:
            report, status = (self._preview if self.host.is_outsider else self._record)(challenger, baseline)
        except OnrecordError as error:
            # Or the comment would go on showing an earlier commit's pass.
            self._publish(pull_request.no_verdict(self.experiment, cause := self._explained(error)))
            if cause != str(error):
                self.say(cause)
            raise
        try:
            if status == OPEN and self.host.default_branch:
                report = replace(report, opening=[*report.opening, Paragraph(self._promote())])
        finally:
            self.say(terminal(report))
            self._publish(report)
        return status

    def clear_to_deploy(self) -> int:
        """Asks afresh, since a job that is run again inherits what the jobs before it said long ago."""
        if not self.host.default_branch:
            raise Refused("only a commit of the default branch is deployed")
        ruling = self.client.gate(self.experiment, self._identity)
        self.say(ruling.reason)
        if ruling.open and not self.host.is_newest():
            self.say("The branch has a newer commit, so this one is not deployed.")
            return UNDECIDED
        return ruling.exit_status

    def _record(self, challenger: str, baseline: str | None) -> tuple[Report, int]:
        if key_from_environment() is None:
            raise Refused(
                "ONRECORD_KEY is not set; give it a token from `onrecord token ci --role runner --role worker`"
            )
        verdict = self.client.run(
            self.experiment, baseline=baseline, challenger=challenger, identity=self._identity, line=self.host.line
        )
        ruling = self.client.gate(self.experiment, self._identity)
        # A job that is run again sends what it sent before, which a repair or an override may since have answered.
        is_excused = ruling.open and (ruling.seq or 0) > (verdict.same_results_as or verdict.run)
        is_invalid = verdict.outcome == "INVALID" and ruling.exit_status != SHUT and not is_excused
        # The gate shows the verdict that stands, which after an invalid run would not say what to repair.
        context, memo = gate_memo(self.client.reader(), ruling, verdict.seq if is_invalid else None)
        if is_invalid:
            memo = replace(memo, headline=Tag("This run is invalid", "bad"))
        memo = replace(memo, opening=[*memo.opening, *self._about_own_run(verdict, context.verdict)])
        report = pull_request.recorded(
            memo,
            context.of_verdict,
            is_merged=not self.host.pull_request,
            hides_cases=self.client.hides_cases_from_repository,
        )
        return report, INVALID if is_invalid else ruling.exit_status

    def _about_own_run(self, verdict: Verdict, shown: Verdict | None) -> Iterator[Paragraph]:
        if shown and shown.seq != verdict.seq:
            kind = "a watch" if verdict.watch else "not the one that stands"
            why = reason(VerdictContext(self.client.plan(self.experiment, verdict.run), verdict))
            yield Paragraph(f"This job's own run is {kind}, and was {verdict.outcome}. {why}")
        if verdict.stored_baseline and any(ABSENT_FROM_BASELINE in one.detail for one in verdict.checks.values()):
            line = f" --line {self.host.line}" if self.host.line else ""
            command = f"onrecord run {self.experiment} --baseline NEW.csv --identity commit={self.host.commit}{line}"
            how = "If the suite has grown, the owner evaluates the baseline on the new cases, and sends that once: "
            yield Paragraph((how, Code(command), ". Then run this job again."))

    def _explained(self, error: OnrecordError) -> str:
        """The rules advise an option that a written workflow does not have."""
        if isinstance(error, Refused) and NO_PROMOTED_RESULTS in str(error):
            return (
                f"{self.experiment} has no baseline: none was promoted, or it has ended. On the default branch, its "
                "owner takes the steps under 'Starting the baseline again' in docs/ci.md. Then run this job again."
            )
        return str(error)

    def _preview(self, challenger: str, baseline: str | None) -> tuple[Report, int]:
        from onrecord.ci.preview import preview_run
        from onrecord.inputs.submission import Results, by_arm

        results = Results(arms=by_arm(baseline, challenger, None), identity={CHALLENGER: self._identity})
        plan, packet = preview_run(self.client, self.experiment, results)
        report = pull_request.previewed(plan, packet, hides_cases=self.client.hides_cases_from_repository)
        return report, INVALID if packet.outcome == "INVALID" else UNDECIDED

    def _promote(self) -> str:
        """A plan that keeps no baseline, or a commit that the rules keep from becoming one, has passed all the same."""
        if not self.host.is_newest():
            return "The branch has a newer commit, so this one is not promoted."
        if self.host.outputs_path:
            with Path(self.host.outputs_path).open("a") as outputs:
                outputs.write("newest=true\n")
        try:
            self.client.promote(self.experiment, self._identity)
        except NotAuthorized:
            raise
        except Refused as error:
            return f"This commit is not promoted: {error}"
        return " ".join(
            ["Its results are now the baseline.", *notes_on_baseline(self.client.reader(), self.experiment)]
        )

    def _publish(self, report: Report) -> None:
        """Nothing that goes wrong here changes the job's exit status."""
        host = self.host
        text = pull_request.for_host(report, host.commit, host.head)
        try:
            if host.summary_path:
                with Path(host.summary_path).open("a", encoding="utf-8") as summary:
                    summary.write(f"\n{text}")
            if host.pull_request and not host.is_outsider:
                self.say(update_comment(host, self.experiment, text))
        except (OnrecordError, OSError) as error:
            self.say(f"Warning: the report was not posted: {error}")
