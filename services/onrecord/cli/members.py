"""Keys, roles, tokens and invitations."""

import click

from onrecord.cli.common import emit, json_option, open_client, reason_option, recorded
from onrecord.client.settings import own_key
from onrecord_schemas.errors import Unreachable
from onrecord_schemas.record.commands import ROLES, Role

role_option = click.option(
    "--role", "roles", multiple=True, required=True, type=click.Choice(ROLES), help="Repeat for each role."
)
DAYS = click.FloatRange(0, 3650, min_open=True)


@click.command()
@json_option
def key(as_json: bool) -> None:
    """Print your public key, making one on first use."""
    client = open_client()
    try:
        public = client.key.public
    except Unreachable:
        # Only a rotation that was cut off asks the ledger. Until that answers, the key is the one that it was.
        public = own_key(client.home).public
    emit({"key": public}, as_json, public)


@click.command()
@click.option("--ended", is_flag=True, help="With --json, also list those that can no longer be used.")
@json_option
def members(ended: bool, as_json: bool) -> None:
    """List the keys, tokens and invitations, and how any of them ended."""
    from onrecord.render.screens.registers import members_screen

    keys = open_client().members(ended=ended or not as_json)
    emit(keys, as_json, lambda: members_screen(keys))


@click.command()
@click.argument("name")
@click.argument("public_key")
@role_option
@json_option
def grant(name: str, public_key: str, roles: tuple[Role, ...], as_json: bool) -> None:
    """Give a member's public key these roles, in place of any that it had."""
    recorded(open_client().grant(name, public_key, roles), as_json)


@click.command()
@click.argument("name")
@role_option
@click.option("--days", type=DAYS, default=7, show_default=True, help="How long it stays valid.")
@json_option
def invite(name: str, roles: tuple[Role, ...], days: float, as_json: bool) -> None:
    """Print a one-time invitation, to be used with `onrecord join` or in a browser."""
    secret = open_client().invite(name, roles, days=days)
    emit({"invitation": secret}, as_json, secret)


@click.command()
@click.argument("invitation")
@json_option
def join(invitation: str, as_json: bool) -> None:
    """Join the ledger with an invitation, under your own key."""
    recorded(open_client().join(invitation), as_json)


@click.command()
@click.argument("name")
@role_option
@click.option("--days", type=DAYS, default=90, show_default=True, help="How long it stays valid.")
@json_option
def token(name: str, roles: tuple[Role, ...], days: float, as_json: bool) -> None:
    """Print a new API token, once. Use it as ONRECORD_KEY, or as a bearer token."""
    secret = open_client().token(name, roles, days=days)
    emit({"token": secret}, as_json, secret)


@click.command()
@json_option
def rotate(as_json: bool) -> None:
    """Replace your key with a new one that has the same name and roles."""
    recorded(open_client().rotate(), as_json)


@click.command()
@click.argument("name")
@click.option("--key", "public_key", help="Only this key; by default, all that the member has.")
@reason_option
@json_option
def revoke(name: str, public_key: str | None, reason: str, as_json: bool) -> None:
    """Revoke a member's keys, tokens and invitations."""
    recorded(open_client().revoke(name, reason, key=public_key), as_json)
