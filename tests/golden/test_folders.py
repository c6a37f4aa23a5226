"""A folder that an earlier release wrote opens, verifies and carries on."""

import json
import shutil
import sqlite3
import subprocess

import pytest

import onrecord
from onrecord_ledger.log.keys import Key
from tests.golden.support import GOLDEN
from tests.services.server.support import running
from tests.support import ONRECORD, call, results

GATES = {"won": 0, "lost": 10, "tied": 11, "waiting": 11}


@pytest.fixture(params=["format-1-sqlite", "format-1-served", "rules-2-sqlite"])
def folder(request, tmp_path, monkeypatch):
    monkeypatch.setenv("ONRECORD_KEY", Key(bytes(32)).secret)
    return shutil.copytree(GOLDEN / f"{request.param}-folder", tmp_path / "ledger")


def gates(client):
    return {commit: client.gate("nightly", {"commit": commit}).exit_status for commit in GATES}


def test_it_verifies_before_and_after_it_is_opened_and_takes_new_runs(folder):
    with onrecord.open(folder) as client:
        assert (client.verify().faults, gates(client), client.verify().faults) == ((), GATES, ())
        assert client.run("nightly", **results(40, 0), identity={"commit": "new"}).exit_status == 0
        assert gates(client) == GATES | {"waiting": 0}
        assert client.verify().faults == ()


def test_it_can_be_served(folder):
    with running(ONRECORD, "serve", "--port", "0", "--json", stdout=subprocess.PIPE) as service:
        url = json.loads("".join(service.stdout.readline() for _ in range(4)))["url"]
        with onrecord.open(url) as client:
            assert client.wait("nightly", client.show("nightly").runs[-1].seq).outcome == "CONFIRMED"
            assert gates(client) == GATES | {"waiting": 0}
    call("verify")


@pytest.mark.parametrize("folder", ["format-1-sqlite"], indirect=True)
def test_an_edit_to_its_last_entry_is_not_taken_in_by_the_upgrade(folder):
    with sqlite3.connect(folder / "ledger.sqlite") as database:
        database.execute("UPDATE entries SET line = replace(line, 'waiting', 'another')")
    with pytest.raises(onrecord.Tampered):
        onrecord.open(folder).show("nightly")
