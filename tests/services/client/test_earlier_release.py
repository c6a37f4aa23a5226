"""Commands and pages on the folders that the first release wrote."""

import shutil
from contextlib import closing

import pytest

import onrecord
from onrecord.client.settings import Location
from onrecord_ledger.log.keys import Key
from onrecord_ledger.replay import has_earlier_projections
from onrecord_ledger.stores.served_folder import SERVE_LOCK, locked
from onrecord_schemas.record import versions
from tests.golden.support import GOLDEN
from tests.services.server.pages.support import http, sign_in, ui
from tests.support import call, plan


@pytest.fixture
def folder(request, tmp_path, monkeypatch):
    monkeypatch.setenv("ONRECORD_KEY", Key(bytes(32)).secret)
    return shutil.copytree(GOLDEN / f"format-1-{request.param}-folder", tmp_path / "ledger")


def read_everything(*ui_options):
    call("gate", "nightly", "--identity", "commit=won")
    call("show", "nightly")
    with ui(*ui_options) as link, http(link.partition("/sign-in")[0]) as session:
        assert sign_in(session, Key(), link).json() == {"name": None}
        tabs = [f"/experiments/nightly{tab}" for tab in ("", "/cases", "/timeline", "/plan", "/override")]
        for path in ("/", "/audit", "/registers/members", *tabs):
            assert session.get(path).status_code == 200, path


@pytest.mark.parametrize("folder", ["sqlite"], indirect=True)
def test_reading_changes_no_byte(folder):
    before = (folder / "ledger.sqlite").read_bytes()
    read_everything("--read-only")
    call("doctor", status=3)  # One of its runs has waited ever since.
    assert (folder / "ledger.sqlite").read_bytes() == before


@pytest.mark.parametrize("folder", ["served"], indirect=True)
def test_while_it_is_served_it_can_be_read_and_not_written(folder):
    with closing(Location.of().store()) as store:
        with (folder / SERVE_LOCK).open("a") as lock:
            assert locked(lock)
            read_everything()
            assert "start them from this release" in call("note", "nightly", "Too soon.", status=2).stderr
            assert has_earlier_projections(store)
        call("note", "nightly", "Now.")
        assert not has_earlier_projections(store)


def test_amendment_that_keeps_method_1_says_so(monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(versions, "METHOD", 1)
        with onrecord.open() as client:
            assert client.preregister(plan()).method == 1
    with onrecord.open() as client:
        assert "keeps method 1" in client.amend(plan(), "To move on.").warnings[0]
        moved = client.amend(plan(bar=0.01), "To move on.")
        assert (moved.method, moved.warnings) == (2, ())
