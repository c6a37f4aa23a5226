"""Half an import is no ledger, whatever is tried on it. A rebuild or a move that is refused changes nothing."""

import shutil
import sqlite3
from contextlib import closing

import pytest
import redis

import onrecord
import onrecord_workers.audit
from onrecord.client import Client
from onrecord.client.settings import Location
from onrecord.server.own_redis import own_redis
from onrecord_ledger import replay, stores
from onrecord_ledger.log.keys import Key
from onrecord_ledger.stores import POSITION, Batch
from onrecord_ledger.stores.sqlite import SqliteStore
from tests.crashes.support import cut_off_after
from tests.crashes.world import PERSONAL, files_holding
from tests.services.server import support
from tests.support import call, plan, set_version


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    monkeypatch.setattr(stores, "PAGE", 2)


@pytest.fixture
def founder(story, address):
    with Client(address, key=story.key) as client:
        yield client


def cut_import_short(client, export):
    with cut_off_after(client.ledger.store, 1):
        client.restore(export)


def require_refused(client, tmp_path):
    verbs = (
        lambda: client.gate("trial"),
        lambda: client.note("trial", "Too soon."),
        lambda: client.preregister(plan("new")),
        lambda: client.export(tmp_path / "copy"),
        client.verify,
        client.checkpoint,
    )
    for verb in (client.rebuild, lambda: replay.upgrade(client.ledger.store), *verbs):
        with pytest.raises(onrecord.Unreachable, match="`onrecord import` again"):
            verb()


@pytest.mark.parametrize("start", ["empty", "live", "an earlier release's"])
def test_only_the_import_finishes_an_import(story, founder, start, tmp_path):
    if start != "empty":
        founder.restore(story.early)
        if start != "live":
            set_version(founder.ledger.store, 0)
        assert founder.gate("trial").open
    cut_import_short(founder, story.late)
    require_refused(founder, tmp_path)

    with Client(tmp_path / "another", home=tmp_path / "another-home") as another:
        for number in range(20):
            another.preregister(plan(f"plan-{number}"))
        another.export(tmp_path / "longer")
    for export in (story.early, tmp_path / "longer"):
        with pytest.raises(onrecord.Refused, match="shorter, or of another chain"):
            founder.restore(export)
    require_refused(founder, tmp_path)

    founder.restore(story.late)
    assert founder.gate("trial").exit_status == 10 and founder.verify().ok


def test_a_later_export_finishes_it_too(story, founder):
    cut_import_short(founder, story.early)
    founder.restore(story.late)
    assert founder.gate("trial").exit_status == 10 and founder.verify().ok


def test_it_stays_unfinished_after_an_earlier_release_has_rebuilt_it(story, founder, tmp_path):
    cut_import_short(founder, story.late)
    store = founder.ledger.store
    with closing(replay.Replay()) as half:
        half.extend(store.lines(0, 99))
        assert half.install(store, store.documents([POSITION])[0], "rebuild")
    set_version(store, 1)
    require_refused(founder, tmp_path)
    founder.restore(story.late)
    assert founder.gate("trial").exit_status == 10


def test_a_running_service_answers_nothing_meanwhile(story, redis_url, tmp_path):
    paths = ("/readyz", "/metrics", "/api/experiments/trial/gate")
    with Client(redis_url, key=story.key) as client:
        client.restore(story.early)
        serving = support.serving(tmp_path, ledger=redis_url, key=story.key.secret)
        with serving as served, served.http(story.token.secret) as http:
            assert {http.get(path).status_code for path in paths} == {200}
            cut_import_short(client, story.late)
            assert {http.get(path).status_code for path in paths} == {503}
            variables = support.environment(ledger=redis_url, home=tmp_path / "home")
            assert "`onrecord import` again" in call("doctor", status=3, env=variables).stdout
            client.restore(story.late)
            assert [http.get(path).status_code for path in paths] == [200, 401, 401]


def test_an_export_that_is_taken_away_leaves_the_import_unfinished(story, founder, tmp_path, monkeypatch):
    export, verify = shutil.copytree(story.late, tmp_path / "export"), onrecord_workers.audit.audit

    def verify_and_unplug(*arguments, **options):
        audit = verify(*arguments, **options)
        shutil.rmtree(export / "evidence")
        return audit

    with monkeypatch.context() as patch, pytest.raises(onrecord.Tampered, match="left the export"):
        patch.setattr(onrecord_workers.audit, "audit", verify_and_unplug)
        founder.restore(export)
    require_refused(founder, tmp_path)


@pytest.mark.parametrize("cause", ["eviction", "rights", "broken chain"])
def test_a_refused_rebuild_changes_nothing(story, cause, tmp_path):
    with support.own_redis(tmp_path / "redis") as port, redis.Redis(port=port) as server:
        url = support.url_of(port)
        with Client(url) as client:
            client.restore(story.early)
        match cause:
            case "eviction":
                server.config_set("maxmemory-policy", "allkeys-lru")
            case "rights":
                server.execute_command("ACL", "SETUSER", "default", "-unlink")
            case "broken chain":
                server.xdel("onrecord:chain", "3-0")
        before = server.hgetall("onrecord:documents")
        with Client(url) as client:
            with pytest.raises(onrecord.OnrecordError):
                client.rebuild()
            assert server.hgetall("onrecord:documents") == before and client.gate("trial").open


def test_a_rebuild_gets_its_turn_on_a_busy_ledger(story, founder, monkeypatch):
    founder.restore(story.early)
    install, notes = replay.Replay.install, []

    def overtaken(self, store, base, command):
        if not base.startswith(b'{"unfinished"'):
            notes.append(founder.note("trial", "Meanwhile.").seq)
        return install(self, store, base, command)

    monkeypatch.setattr(replay.Replay, "install", overtaken)
    assert founder.rebuild() == notes[-1] and len(notes) == replay.RACES_BEFORE_HOLDING_WRITERS
    assert founder.verify().ok


def serve(folder, key):
    with own_redis(Location.of(folder), key) as store:
        return store.evidence_place(), list(store.redis.scan_iter("onrecord:blob:*"))


@pytest.fixture
def folder(story, tmp_path):
    with Client(tmp_path / "ledger") as client:
        client.restore(story.early)
    return tmp_path / "ledger"


def test_a_folder_that_cannot_be_served_works_as_it_did(story, folder, tmp_path):
    with pytest.raises(onrecord.NotAuthorized):
        serve(folder, Key())
    with sqlite3.connect(folder / "ledger.sqlite") as database:
        database.execute("UPDATE entries SET line = replace(line, 'passes more', 'passes all') WHERE seq = 3")
    with pytest.raises(onrecord.Tampered, match="not moved"):
        serve(folder, story.key)
    with pytest.raises(onrecord.Tampered, match="fault at entry 3"):
        onrecord.open(folder).gate("trial")
    assert onrecord.open(folder, home=tmp_path / "other").gate("trial").open


def test_a_move_that_mends_the_projections_leaves_no_failed_audit(story, folder):
    with sqlite3.connect(folder / "ledger.sqlite") as database:
        database.execute("INSERT INTO documents VALUES ('mark:forged', '{}')")
    serve(folder, story.key)
    with Client(folder) as client:
        assert client.gate("trial").open


def test_half_an_import_is_not_served(story, folder):
    with Client(folder) as client:
        cut_import_short(client, story.late)
    with pytest.raises(onrecord.Unreachable, match="`onrecord import` again"):
        serve(folder, story.key)


def test_an_entry_written_as_the_move_begins_moves_with_it(story, folder, monkeypatch):
    append, vetoes = SqliteStore.append, []

    def overtaken(self, batch):
        if batch.reset and not vetoes:
            vetoes.append(Client(folder, key=story.key).override("trial", "reject-challenger", "Just in time."))
        return append(self, batch)

    monkeypatch.setattr(SqliteStore, "append", overtaken)
    assert serve(folder, story.key) == (str(folder / "evidence"), [])
    with Client(folder) as client:
        assert client.gate("trial").exit_status == 10 and client.verify().entries == vetoes[0].seq


@pytest.mark.parametrize("copied", ["some", "all"])
def test_it_takes_over_where_an_earlier_release_was_killed(story, folder, copied, tmp_path):
    """That release copied by way of an export, left the file open to writers, and at last dropped its projections."""
    with Client(tmp_path / "twin", home=tmp_path / "twin-home") as twin:
        (tmp_path / "twin/redis").mkdir(parents=True)
        (tmp_path / "twin/redis/served").touch()
        twin.restore(story.early)
    (tmp_path / "twin/redis/served").unlink()
    (tmp_path / "twin/redis").rename(folder / "redis")
    shutil.copytree(story.early, folder / "redis/tmpabcd1234/export")
    with Client(folder) as client:
        if copied == "some":
            client.restore(story.late)
        else:
            client.ledger.store.append(Batch(client.ledger.store.documents([POSITION])[0], reset=True))
    assert serve(folder, story.key) == (str(folder / "evidence"), [])
    with Client(folder) as client:
        assert client.verify().ok and client.gate("trial").open == (copied == "all")
    assert len(files_holding(folder, f"{PERSONAL}-000\0")) == (copied == "all")


def test_an_erasure_reaches_the_export_that_an_earlier_release_left(story, folder):
    shutil.copytree(story.early, folder / "redis/tmpabcd1234/export")
    (folder / "redis/users.lock").touch()
    with Client(folder, key=story.key) as client:
        client.erase("other", "The ids are personal.", run=story.personal_run)
    assert not files_holding(folder, f"{PERSONAL}-")
