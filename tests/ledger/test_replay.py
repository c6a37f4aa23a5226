"""Projections from an earlier release are made again, whoever opens the ledger and whatever cuts that short."""

from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

import onrecord
from onrecord_ledger import replay
from onrecord_ledger.stores import POSITION, Batch
from onrecord_workers.judge import judge
from tests.support import plan, queue, win


def set_version(store, version, **documents):
    [position] = store.documents([POSITION])
    changed = msgspec.json.encode(msgspec.json.decode(position) | {"version": version})
    assert store.append(Batch(position, documents={POSITION: changed, **documents}))


@pytest.fixture
def store(address, monkeypatch):
    """A confirmed experiment, under projections that this release cannot read."""
    monkeypatch.setattr(replay, "PAGE", 2)
    with onrecord.open(address) as client:
        client.preregister(plan())
        judge(client.sender(), queue(client, win()))
        for number in range(20):
            client.note("trial", f"Note {number}.")
        set_version(client.ledger.reader, 0, **{"experiment:trial": b"[]", "leftover:1": b"{}"})
        yield client.ledger.reader


def test_many_processes_may_open_it_at_once(store, address):
    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(lambda _: onrecord.open(address).gate("trial").open, range(6)))
    assert store.documents(["leftover:1"]) == [None]
    assert onrecord.open(address).verify().ok


def test_the_next_command_finishes_an_upgrade_that_was_cut_off(store, address):
    def die(count):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        replay.upgrade(store, die)
    assert onrecord.open(address).gate("trial").open
    assert onrecord.open(address).verify().ok


def test_an_audit_needs_no_upgrade_and_writes_nothing(store, address):
    before = store.documents([POSITION])
    assert onrecord.open(address).verify().ok
    assert store.documents([POSITION]) == before


def test_a_ledger_that_a_newer_release_opened_is_left_alone(store, address):
    set_version(store, 99)
    with pytest.raises(onrecord.Unreachable, match="upgrade onrecord"):
        onrecord.open(address).gate("trial")
