"""The command behind the GitHub Action and the GitLab job."""

import os
import sys

import click

from onrecord.cli.common import emit, json_option
from onrecord.render.terminal import plain


@click.command()
@click.argument("experiment")
@click.option("--challenger", metavar="PATH", help="This commit's results.")
@click.option("--baseline", metavar="PATH", help="The baseline's results; by default, the promoted ones.")
@click.option("--deploy", type=bool, is_flag=False, flag_value=True, default=False, help="Only ask whether to deploy.")
@json_option
def ci(experiment: str, challenger: str | None, baseline: str | None, deploy: bool, as_json: bool) -> None:
    """In a job on GitHub or GitLab: run, gate, comment and promote. Exits as the gate does.

    With --deploy it records nothing, and exits 0 only if the gate is open and the commit is still the default
    branch's newest. `onrecord init FILE --ci github`, or `--ci gitlab`, writes the workflow that calls this.
    """
    from onrecord.ci.job import Job, host_of
    from onrecord.client import Client

    if deploy == bool(challenger):
        raise click.UsageError("give either --challenger PATH or --deploy")
    host = host_of(os.environ)
    with Client(host.ledger) as client:
        job = Job(host, client, experiment, lambda text: click.echo(plain(text, keep="\n"), err=as_json))
        status = job.judge(challenger, baseline or None) if challenger else job.clear_to_deploy()
    if as_json:
        emit({"commit": host.commit, "line": host.line, "exit_status": status}, as_json, "")
    sys.exit(status)
