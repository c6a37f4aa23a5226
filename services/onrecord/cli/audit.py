"""Checkpoints, export, import and verification."""

import os
import sys
from contextlib import closing
from typing import Any

import click

from onrecord.cli.common import emit, json_option, open_client
from onrecord_schemas.errors import Tampered

authority_option = click.option("--authority", metavar="URL", help="An RFC 3161 authority to timestamp the checkpoint.")
jobs_option = click.option(
    "--jobs", type=click.IntRange(1, 256), default=os.cpu_count() or 1, help="Processes to use; by default, one a core."
)


@click.command()
@click.argument("folder")
@authority_option
@click.option("--allow-lost", is_flag=True, help="Export although some evidence is lost for good.")
@json_option
def export(folder: str, authority: str | None, allow_lost: bool, as_json: bool) -> None:
    """Write the chain, its evidence and a signed checkpoint to a folder, for an auditor."""
    entries = open_client().export(folder, authority=authority, allow_lost=allow_lost)
    emit(
        {"folder": folder, "entries": entries},
        as_json,
        f"Exported {entries:,} entries. Check: onrecord verify {folder}",
    )


@click.command()
@click.argument("export", required=False)
@click.option(
    "--checkpoint", "checkpoints", multiple=True, metavar="PATH", help="A checkpoint that you kept. Repeatable."
)
@click.option("--key", help="The public key that must have signed the export, or founded the live ledger.")
@click.option("--authority-certificate", metavar="PEM", help="The root certificate of a timestamping authority.")
@click.option("--whole", is_flag=True, help="Replay what you have verified before, which is otherwise only hashed.")
@click.option("--new-only", is_flag=True, help="Do not read what you have verified before, and so miss edits to it.")
@jobs_option
@json_option
def verify(export: str | None, as_json: bool, **options: Any) -> None:
    """Check the chain and signatures, replay the rules and recompute every verdict.

    Verifies the folder EXPORT, which needs no server and no key; or else the ledger. Exits 3 on any fault.
    """
    from onrecord.render.screens.audits import audit_screen

    audit = open_client().verify(export, **options)
    emit(audit, as_json, lambda: audit_screen(audit))
    sys.exit(0 if audit.ok else Tampered.exit_status)


@click.command()
@authority_option
@json_option
def checkpoint(authority: str | None, as_json: bool) -> None:
    """Print a signed head, as JSON, to keep elsewhere: in git, for one."""
    emit(open_client().checkpoint(authority=authority), True, "")


@click.command("import")
@click.argument("export")
@jobs_option
@click.option("--allow-lost", is_flag=True, help="Import although the export lacks evidence that nobody erased.")
@json_option
def import_export(export: str, jobs: int, allow_lost: bool, as_json: bool) -> None:
    """Verify an export, and restore it with the same hashes, or put back lost evidence.

    The ledger must be empty, or on the same chain. No entry is taken out of it, and no erased evidence comes back.
    """
    from onrecord_ledger.stores import chain_end

    client = open_client()
    with closing(client.location.store()) as store:
        before = chain_end(store)[0]
        entries = client.restore(export, jobs=jobs, allow_lost=allow_lost)
        added, length, place = max(0, entries - before), chain_end(store)[0], store.evidence_place()
    text = (
        f"Added {added:,} of the export's {entries:,} entries, and any of its evidence that was missing. "
        f"The ledger has {length:,} entries, and keeps its evidence {f'at {place}' if place else 'with the chain'}."
    )
    emit({"entries": entries, "added": added, "length": length}, as_json, text)


@click.command()
@click.option("--allow-lost", is_flag=True, help="Rebuild although the newest entries are lost for good.")
@json_option
def rebuild(allow_lost: bool, as_json: bool) -> None:
    """Make the projections, indexes and queue again from the chain."""
    entries = open_client().rebuild(allow_lost=allow_lost)
    emit({"entries": entries}, as_json, f"Rebuilt from {entries:,} entries.")


@click.command()
@json_option
def forget(as_json: bool) -> None:
    """Forget the head and the last audit that this machine remembers, after a deliberate restore or reset."""
    client = open_client()
    client.forget()
    emit({"forgotten": repr(client.location)}, as_json, f"Forgot what was seen at {client.location!r}.")
