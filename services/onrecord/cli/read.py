"""Reading the record."""

from typing import Any, get_args

import click

from onrecord.cli.common import emit, json_option, open_client, paging_options
from onrecord_schemas.errors import Tampered
from onrecord_schemas.history import MAX_POINTS, POINTS
from onrecord_schemas.views import Stage


@click.command()
@click.argument("experiment")
@click.option("--at", type=click.IntRange(1, 2**53), metavar="SEQ", help="As it stood at this entry.")
@click.option("--history", is_flag=True, help="A standing plan's readings by commit, and its flaky cases.")
@click.option("--limit", type=click.IntRange(1, MAX_POINTS), help=f"With --history, how many; by default, {POINTS}.")
@click.option("--before", type=click.IntRange(1, 2**53), metavar="SEQ", help="With --history, only older verdicts.")
@json_option
def show(experiment: str, at: int | None, history: bool, limit: int | None, before: int | None, as_json: bool) -> None:
    """Show an experiment: what stands, every plan and override, and the recent attempts."""
    from onrecord.client.trust import failure_of
    from onrecord.render.screens.experiments import dossier_screen, history_screen

    if history and at:
        raise click.UsageError("--history takes --before SEQ, and not --at")
    if failure := failure_of((client := open_client()).last_audit()):
        click.echo(f"{failure.headline} {failure.detail}", err=True)
    if history:
        found = client.history(experiment, limit=limit or POINTS, before=before)
        emit(found, as_json, lambda: history_screen(found))
        return
    if limit or before:
        raise click.UsageError("--limit and --before go with --history")
    dossier = client.show(experiment, at=at, recent=not as_json)
    emit(dossier, as_json, lambda: dossier_screen(dossier))


@click.command("list")
@click.argument("search", default="")
@click.option("--stage", type=click.Choice(get_args(Stage)), help="Only experiments at this stage.")
@click.option("--waiting-on", metavar="NAME", help="Only those that wait for this member to cosign or decide.")
@paging_options
@json_option
def list_experiments(search: str, as_json: bool, **options: Any) -> None:
    """List experiments, newest first. SEARCH finds ids, decisions, owners, arms, commits and outcomes."""
    from onrecord.render.screens.experiments import list_screen

    experiments = open_client().list(search, **options)
    emit(experiments, as_json, lambda: list_screen(experiments, options["limit"]))


@click.command()
@click.argument("experiment", required=False)
@click.option(
    "--entry", "seq", type=click.IntRange(1, 2**53), metavar="SEQ", help="One entry in full, even if damaged."
)
@paging_options
@json_option
def log(experiment: str | None, seq: int | None, as_json: bool, **options: Any) -> None:
    """Print the newest entries of the ledger, or of one experiment."""
    from onrecord.render.screens.audits import entry_screen
    from onrecord.render.screens.experiments import log_screen

    if seq and (experiment or options["before"]):
        raise click.UsageError("--entry takes neither an experiment nor --before")
    if seq:
        entry = open_client().entry(seq)
        emit(entry, as_json, lambda: entry_screen(entry))
        raise SystemExit(Tampered.exit_status if entry.faults or entry.damage else 0)
    entries = open_client().log(experiment, **options)
    emit(entries, as_json, lambda: log_screen(entries))
