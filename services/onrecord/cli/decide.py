"""The main job: preregister, amend, run, override and gate."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, get_args

import click

from onrecord.cli.common import (
    assignments,
    emit,
    identity_option,
    json_option,
    open_client,
    reason_option,
    recorded,
    tell_of_baseline,
)
from onrecord.cli.cures import cures, naming_options
from onrecord.cli.inputs import hint_options
from onrecord.cli.process import reuse_freed_memory
from onrecord.cli.reports import ci_options
from onrecord.render.terminal import plain
from onrecord_schemas.base import Disposition
from onrecord_schemas.plan.identity import group_by_arm
from onrecord_schemas.record.commands import Ground

if TYPE_CHECKING:
    from onrecord.client import Client
    from onrecord_schemas.views import Ruling, Verdict

CANNOT_RELEASE = (
    "Note: `compare` cannot release anything. It records these results as seen, so no later plan can release this"
    " challenger on these cases."
    " To decide a release, `preregister` a plan first, then produce the results and `run` them."
)

arm_option = click.option("--arm", help="Which challenger, where the plan has several.")
timeout_option = click.option(
    "--timeout", type=click.FloatRange(0), default=60, show_default=True, help="Seconds to wait for a worker."
)
side_option = click.option("--side", metavar="PATH", help="A table that adds segments, clusters or labels by case id.")


@click.command()
@click.argument("plan")
@json_option
def preregister(plan: str, as_json: bool) -> None:
    """Put a plan on record, before its results exist."""
    from onrecord.render.screens.plans import plan_screen

    view = open_client().preregister(plan)
    emit(view, as_json, lambda: plan_screen(view))


@click.command()
@click.argument("plan")
@reason_option
@json_option
def amend(plan: str, reason: str, as_json: bool) -> None:
    """Supersede a plan. A rule that may be easier does not bind on cases that were already run."""
    from onrecord.render.screens.plans import plan_screen

    view = (client := open_client()).amend(plan, reason)
    emit(view, as_json, lambda: plan_screen(view))
    tell_of_baseline(client, view.plan.id)


def _show_verdict(client: "Client", verdict: "Verdict", as_json: bool, advice: Sequence[str] = ()) -> None:
    from onrecord.render.screens.verdicts import verdict_screen

    line = " ".join(advice)
    emit(verdict, as_json, lambda: verdict_screen(client.plan(verdict.experiment, verdict.run), verdict, line))
    if as_json and line:
        click.echo(plain(line), err=True)


def _report_to_ci(
    client: "Client", answer: "Verdict | Ruling", junit: BinaryIO | None, summary: BinaryIO | None
) -> None:
    if junit or summary:
        from onrecord.render.ci import write_for_ci

        write_for_ci(client.reader(), answer, junit, summary)


@click.command()
@click.argument("experiment")
@click.argument("files", nargs=-1, metavar="[FILE]")
@click.option("--baseline", metavar="PATH", help="The baseline's results.")
@click.option("--challenger", metavar="PATH", help="The challenger's results.")
@click.option("--arm", "arms", multiple=True, callback=assignments, metavar="ARM=PATH", help="A further arm's results.")
@side_option
@identity_option
@click.option(
    "--arm-identity", multiple=True, callback=assignments, metavar="ARM.KEY=VALUE", help="The same, for another arm."
)
@click.option("--labels", metavar="SHEET", help="A filled sheet from `draw`, sent in place of results.")
@click.option("--evaluator", help="The evaluator that scored this run, to be checked against the plan's.")
@click.option("--line", help="On a standing plan, the line of work whose error budget pays, such as a pull request.")
@timeout_option
@ci_options
@json_option
def run(
    experiment: str,
    files: tuple[str, ...],
    arm_identity: dict[str, str],
    junit: BinaryIO | None,
    summary: BinaryIO | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Submit results and get the verdict.

    Give one file that holds every arm, or --baseline and --challenger. A further run of a candidate is
    judged together with its earlier ones. Exits 0 only if the candidate has passed.
    """
    if len(files) > 1:
        # Swapping two files would turn a loss into a win, so their order is never relied on.
        raise click.UsageError(f"say which arm each file is: --baseline {files[0]} --challenger {files[1]}")
    reuse_freed_memory()
    client = open_client()
    verdict = client.run(experiment, *files, arm_identity=group_by_arm(arm_identity), **options)
    _show_verdict(client, verdict, as_json, list(cures(verdict.checks)))
    _report_to_ci(client, verdict, junit, summary)
    sys.exit(verdict.exit_status)


@click.command()
@click.argument("experiment")
@click.argument("run", type=click.IntRange(1))
@timeout_option
@json_option
def retry(experiment: str, run: int, timeout: float, as_json: bool) -> None:
    """Queue again a run that a worker gave up on."""
    client = open_client()
    verdict = client.retry(experiment, run, timeout)
    _show_verdict(client, verdict, as_json)
    sys.exit(verdict.exit_status)


@click.command()
@click.argument("first")
@click.argument("second", required=False)
@hint_options
@side_option
@click.option("--write-plan", type=Path, metavar="PATH", help="Write the same question as a plan for fresh cases.")
@json_option
def compare(
    first: str, second: str | None, side: str | None, write_plan: Path | None, as_json: bool, **hints: Any
) -> None:
    """Get a first answer with no plan. It cannot release anything.

    FIRST is the baseline and SECOND the challenger; or FIRST alone holds both. It never binds, so it exits 11.

    The results go on record as seen, so no later plan can release this challenger on these cases. To decide a
    release, `preregister` a plan first, then produce the results and `run` them.
    """
    from onrecord.plans.guessing import Hints

    click.echo(CANNOT_RELEASE, err=True)
    reuse_freed_memory()
    client = open_client()
    remarks: list[str] = []
    with naming_options():
        verdict = client.compare(first, second, hints=Hints(**hints), side=side, write_plan=write_plan, remarks=remarks)
    for remark in remarks:
        click.echo(plain(remark), err=as_json)
    advice = [] if as_json else ["Add `--write-plan plan.toml` to this command for such a plan."]
    if verdict.outcome == "INVALID":
        advice = list(cures(verdict.checks, has_plan=False))
    elif write_plan:
        advice = [f"Such a plan is in {write_plan}."]
    _show_verdict(client, verdict, as_json, advice)
    sys.exit(verdict.exit_status)


@click.command()
@click.argument("experiment")
@click.option("--disposition", required=True, type=click.Choice(get_args(Disposition)), help="What is to be done.")
@reason_option
@click.option("--ground", type=click.Choice(get_args(Ground)), default="other", help="The kind of reason.")
@click.option("--verdict", metavar="HASH", help="The verdict that you read; by default, the newest.")
@identity_option
@arm_option
@json_option
def override(experiment: str, as_json: bool, **options: Any) -> None:
    """As the plan's owner, decide otherwise than the verdict, in writing."""
    client = open_client()
    entry = client.override(experiment, **options)
    recorded(entry, as_json)
    requests = () if as_json else client.show(experiment, recent=True).requests
    if written := next((request for request in requests if request.seq == entry.seq), None):
        emit(None, False, f"It waits for {', '.join(written.awaiting)}: onrecord cosign {experiment} {written.hash}")


@click.command()
@click.argument("experiment")
@click.argument("override")
@click.option("--decline", is_flag=True, help="Refuse to sign, so that this override can never take effect.")
@click.option("--reason", metavar="TEXT", help="With --decline, why; it goes on record.")
@json_option
def cosign(experiment: str, override: str, decline: bool, reason: str | None, as_json: bool) -> None:
    """Sign an override that waits for you, or decline. `list --waiting-on NAME` prints the OVERRIDE's hash."""
    if decline != (reason is not None):
        raise click.UsageError("--decline and --reason TEXT go together")
    client = open_client()
    entry = client.cosign(experiment, override) if reason is None else client.decline(experiment, override, reason)
    recorded(entry, as_json)


@click.command()
@click.argument("experiment")
@identity_option
@arm_option
@ci_options
@json_option
def gate(
    experiment: str,
    identity: dict[str, str],
    arm: str | None,
    junit: BinaryIO | None,
    summary: BinaryIO | None,
    as_json: bool,
) -> None:
    """May this be deployed? Exits 0 for yes, 10 for no, and 11 while undecided."""
    from onrecord.render.wording import gate_line

    client = open_client()
    ruling = client.gate(experiment, identity, arm=arm)
    emit(ruling, as_json, plain(gate_line(ruling)))
    _report_to_ci(client, ruling, junit, summary)
    sys.exit(ruling.exit_status)
