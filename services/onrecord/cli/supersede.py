"""Superseding parts of the record. Nothing is edited."""

from typing import Literal

import click

from onrecord.cli.common import json_option, open_client, reason_option, recorded, tell_of_baseline

RUN = click.IntRange(1, 2**53)


@click.command()
@click.argument("experiment")
@reason_option
@click.option("--trigger", help="Which of the plan's expires_on triggers came true.")
@json_option
def expire(experiment: str, reason: str, trigger: str | None, as_json: bool) -> None:
    """Expire an experiment's evidence, so that it opens no gate."""
    recorded((client := open_client()).expire(experiment, reason, trigger=trigger), as_json)
    tell_of_baseline(client, experiment)


@click.command("reset-budget")
@click.argument("experiment")
@reason_option
@click.option("--line", help="The line of work whose budget it is, if its runs name one.")
@json_option
def reset_budget(experiment: str, reason: str, line: str | None, as_json: bool) -> None:
    """As the plan's owner, give the next try the plan's whole alpha again."""
    recorded(open_client().reset_budget(experiment, reason, line=line), as_json)


@click.command()
@click.argument("experiment")
@click.argument("run", type=RUN)
@reason_option
@json_option
def affect(experiment: str, run: int, reason: str, as_json: bool) -> None:
    """Mark a run as resting on a mistake, such as a wrong label. `show` numbers the runs."""
    recorded((client := open_client()).affect(experiment, run, reason), as_json)
    tell_of_baseline(client, experiment)


@click.command()
@click.argument("experiment")
@reason_option
@json_option
def withdraw(experiment: str, reason: str, as_json: bool) -> None:
    """Withdraw a plan for good. It stays on the record."""
    recorded(open_client().withdraw(experiment, reason), as_json)


@click.command()
@click.argument("experiment")
@click.argument("text")
@click.option("--kind", type=click.Choice(["memo", "method-decision"]), default="memo", show_default=True)
@json_option
def note(experiment: str, text: str, kind: Literal["memo", "method-decision"], as_json: bool) -> None:
    """Attach a memo or a method decision to an experiment."""
    recorded(open_client().note(experiment, text, kind=kind), as_json)


@click.command()
@click.argument("experiment")
@click.option("--run", type=RUN, help="Erase this run's evidence, packets and kept text.")
@click.option("--text", is_flag=True, help="With --run, erase only its kept text. That changes no verdict or gate.")
@click.option("--manifest", is_flag=True, help="Erase every case list that the plan has had.")
@click.option("--plan", type=RUN, help="With --manifest, erase only the list of the plan at this entry.")
@reason_option
@json_option
def erase(
    experiment: str, run: int | None, text: bool, manifest: bool, plan: int | None, reason: str, as_json: bool
) -> None:
    """Delete evidence that holds personal data. Its verdict can then never be recomputed."""
    if manifest == (run is not None):
        raise click.UsageError("give one of --run and --manifest")
    from onrecord.client.remains import remains

    recorded((client := open_client()).erase(experiment, reason, run=run, plan=plan, text=text), as_json)
    tell_of_baseline(client, experiment)
    click.echo(" ".join(remains(client.ledger, experiment if manifest else None)), err=True)
