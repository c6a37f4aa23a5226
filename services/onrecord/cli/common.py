"""What every command shares: the ledger, `--json`, and output in which users' text stays text."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import click
import msgspec

from onrecord.render.report import Report
from onrecord.render.terminal import plain, terminal
from onrecord_schemas.errors import Refused

if TYPE_CHECKING:
    from onrecord.client import Client
    from onrecord_schemas.views import Logged

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")
reason_option = click.option("--reason", required=True, help="Why, in writing. It stays on the record.")


def open_client() -> "Client":
    """The ledger that ONRECORD_LEDGER names, closed when the command ends."""
    from onrecord.client import Client
    from onrecord.render.progress_bar import progress_bar

    return click.get_current_context().with_resource(Client(progress=progress_bar))


def emit(value: object, as_json: bool, text: str | Callable[[], Report]) -> None:
    """Prints `value` as JSON, or else `text` with its control characters made visible. A screen is built only then."""
    if as_json:
        sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")
    else:
        click.echo(plain(text, keep="\n") if isinstance(text, str) else terminal(text()))


def assignments(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    """The callback of an option that is repeated as KEY=VALUE."""
    from onrecord_schemas.plan.identity import parse_assignments

    try:
        return parse_assignments(values)
    except Refused as error:
        raise click.BadParameter(str(error)) from error


identity_option = click.option(
    "--identity",
    multiple=True,
    callback=assignments,
    metavar="KEY=VALUE",
    help="The challenger's identity. Repeatable.",
)


def paging_options(command: Callable[..., None]) -> Callable[..., None]:
    entry = click.IntRange(1, 2**53)
    before = click.option("--before", type=entry, metavar="SEQ", help="Only what is older than this entry.")
    return click.option("--limit", type=entry, default=50, show_default=True, help="How many.")(before(command))


def tell_of_more(before: int | None) -> None:
    """On standard error, so that JSON stays JSON."""
    if before is not None:
        click.echo(f"There are more; add --before {before} for the next.", err=True)


def recorded(entry: "Logged", as_json: bool) -> None:
    emit(entry, as_json, plain(f"Entry {entry.seq}: {entry.by} {entry.summary}"))


def tell_of_baseline(client: "Client", experiment: str) -> None:
    """For each command that can end a stored baseline or its anchor."""
    from onrecord_ledger.queries.promotions import notes_on_baseline

    for note in notes_on_baseline(client.reader(), experiment):
        click.echo(plain(note), err=True)
