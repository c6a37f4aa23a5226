"""Checks a deployment, as far as this machine and this key can see it."""

from functools import partial

from onrecord.client import Client
from onrecord.client.remote import RemoteLedger
from onrecord.server.health import Answer, Deployment, answer_of, diagnoses
from onrecord.server.notifications.checks import send_tests
from onrecord_ledger.queries.clock import now
from onrecord_ledger.queries.ledger import claimed_ledger_id
from onrecord_ledger.queries.members import valid_key
from onrecord_ledger.writer import Writer
from onrecord_schemas.messages import Diagnosis

EXPIRY_NOTICE_DAYS = 14


def diagnose(client: Client, *, notify: bool = False) -> list[Diagnosis]:
    """Raises if the ledger cannot be reached at all. A service makes the checks of its store itself."""
    ledger = client.ledger
    (ledger.store if isinstance(ledger, Writer) else ledger.reader).last()
    own = {"history": _history, "key": _key}
    found = [Diagnosis(name, *answer_of(partial(check, client))[:2]) for name, check in own.items()]
    found += send_tests(claimed_ledger_id(ledger.reader) or "") if notify else []
    if isinstance(ledger, Writer):
        return diagnoses(Deployment(ledger.store, ledger.reader)) + found
    assert isinstance(ledger, RemoteLedger)
    return ledger.diagnoses() + found


def _history(client: Client) -> Answer:
    client.reader()
    return Answer("ok", "the ledger continues what this user saw")


def _key(client: Client) -> Answer:
    if (reader := client.ledger.reader).last() is None:
        return Answer("warning", "it was not checked, since there is no ledger to be a member of")
    access = valid_key(reader, client.key.public)
    if access.expires and (access.expires - now(reader)).days < EXPIRY_NOTICE_DAYS:
        return Answer("warning", f"this {access.credential} of {access.name} expires on {access.expires:%Y-%m-%d}")
    return Answer("ok", f"{access.name}: {', '.join(access.roles)}")
