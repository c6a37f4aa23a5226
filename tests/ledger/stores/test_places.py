"""Evidence that is kept apart from the chain, in a folder or on a real S3 server. All data is synthetic."""

import os
import shutil
import socket
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import count
from pathlib import Path

import pytest
import redis
from obstore.store import from_url

import onrecord
from onrecord import Refused, Unreachable
from onrecord.client.remains import remains
from onrecord_ledger.stores.base import BaseStore
from onrecord_ledger.stores.places import Folder
from tests.ledger.stores.s3 import variables_for
from tests.services.server.support import environment, serving, working
from tests.support import arm_options, call, free_port, plan, queue, tie, win

PERSONAL = win(prefix="patient")


class Killed(BaseException):
    pass


def contents(place):
    if str(place).startswith("s3://"):
        objects = from_url(place)
        return [bytes(objects.get(found["path"]).bytes()) for page in objects.list() for found in page]
    return [path.read_bytes() for path in Path(place).rglob("*") if path.is_file()]


def copies(place, text=b"patient-079"):
    return sum(text in data for data in contents(place))


def founded(address, place, monkeypatch):
    """A client that is never told where the evidence is, of a ledger whose founder was."""
    with monkeypatch.context() as patch:
        if place:
            patch.setenv("ONRECORD_EVIDENCE", str(place))
        with onrecord.open(address) as founder:
            founder.preregister(plan())
    return onrecord.open(address)


def kill_at(step, store, patch):
    """From that step on, no write of this process reaches a store or a folder. A file may be left half written."""
    steps, put = count(1), Folder.put

    def mortal(write):
        def guarded(*arguments):
            if next(steps) >= step:
                raise Killed
            return write(*arguments)

        return guarded

    def torn(folder, name, data):
        put(folder, name, data[:-1])
        mortal(lambda: (folder._path / name).write_bytes(data))()

    patch.setattr(Folder, "put", mortal(torn))
    for owner, name in ((type(store), "_write"), (type(store), "_scrub"), (Folder, "delete")):
        patch.setattr(owner, name, mortal(getattr(owner, name)))


def survives(step, client, monkeypatch, action):
    with monkeypatch.context() as patch:
        kill_at(step, client.ledger.store, patch)
        try:
            action()
        except Killed:
            return False
    return True


def test_the_ledger_remembers_its_place_and_erases_there(address, place, monkeypatch, tmp_path):
    client = founded(address, place, monkeypatch)
    run = queue(client, PERSONAL)
    client.rebuild()
    assert copies(place) == 1 and not list(client.ledger.store._inline_hashes())
    client.export(tmp_path / "export")
    assert not copies(tmp_path / "export", place.encode())
    first = client.erase("trial", "Personal.", run=run)
    assert copies(place) == 0 and client.verify().ok
    assert client.erase("trial", "Again.", run=run) == first


def test_another_place_is_refused_and_never_made(address, monkeypatch, tmp_path):
    founded(address, tmp_path / "one", monkeypatch)
    monkeypatch.setenv("ONRECORD_EVIDENCE", str(tmp_path / "two"))
    with pytest.raises(Refused, match=r"keeps its evidence at .*one, but ONRECORD_EVIDENCE names .*two"):
        queue(onrecord.open(address), win())
    assert not (tmp_path / "two").exists()


def test_a_worker_with_another_place_does_not_start(redis_url, monkeypatch, tmp_path):
    founded(redis_url, tmp_path / "one", monkeypatch)
    env = environment(ledger=redis_url, home=tmp_path / "home", evidence=tmp_path / "two")
    assert "keeps its evidence at" in call("worker", status=2, env=env).stderr


def test_a_ledger_with_evidence_of_its_own_is_moved_only_by_the_command(client, monkeypatch, tmp_path):
    client.preregister(plan())
    client.run("trial", **tie())
    monkeypatch.setenv("ONRECORD_EVIDENCE", str(tmp_path / "apart"))
    run = ("run", "trial", *arm_options(tmp_path, win(prefix="new")))
    assert "onrecord move-evidence" in call(*run, status=2).stderr
    assert "Files moved: 2" in call("move-evidence", tmp_path / "apart").stdout
    call(*run)
    assert len(contents(tmp_path / "apart")) == 4 and client.verify().ok


@pytest.mark.parametrize("given", ["s3:/b", "s3://key:swordfish@b/p", "s3://b?key=swordfish", "ftp://b", "s3://b/../c"])
def test_a_mistyped_place_is_refused_unquoted(given, client, bucket, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    client.preregister(plan())
    before = set(tmp_path.iterdir())
    with pytest.raises(Refused) as refusal:
        client.move_evidence(given)
    assert "swordfish" not in str(refusal.value) and set(tmp_path.iterdir()) == before


def test_an_erasure_spares_an_imported_copy_in_the_same_place(place, client, monkeypatch, tmp_path):
    monkeypatch.setenv("ONRECORD_EVIDENCE", place)
    client.preregister(plan())
    run = client.run("trial", **PERSONAL).run
    client.export(tmp_path / "export")
    (copy := onrecord.open(tmp_path / "copy", home=tmp_path / "other")).restore(tmp_path / "export")
    assert (before := copies(place, b"patient-000"))
    client.erase("trial", "Personal.", run=run)
    assert copies(place, b"patient-000") == before / 2 and copy.verify().ok


def test_a_copied_folder_uses_its_own_evidence(monkeypatch, tmp_path):
    with founded(tmp_path / "first", tmp_path / "first" / "evidence", monkeypatch) as client:
        run = queue(client, PERSONAL)
    shutil.copytree(tmp_path / "first", tmp_path / "second")
    onrecord.open(tmp_path / "second").erase("trial", "Personal.", run=run)
    assert (copies(tmp_path / "first"), copies(tmp_path / "second")) == (1, 0)


def test_a_refused_request_uploads_nothing(address, monkeypatch, tmp_path):
    client = founded(address, tmp_path / "evidence", monkeypatch)
    upload = BaseStore.upload

    def withdrawn_meanwhile(store, blobs):
        names = upload(store, blobs)
        onrecord.open(address).withdraw("trial", "No longer needed.")
        return names

    monkeypatch.setattr(BaseStore, "upload", withdrawn_meanwhile)
    with pytest.raises(Refused, match="withdrawn"):
        queue(client, PERSONAL)
    assert contents(tmp_path / "evidence") == []


def test_what_a_killed_request_uploaded_goes_with_the_next_erasure(address, monkeypatch, tmp_path):
    client = founded(address, tmp_path / "evidence", monkeypatch)
    for step in count(1):
        if survives(step, client, monkeypatch, lambda: queue(client, PERSONAL)):
            break
        assert client.verify().ok
    assert copies(tmp_path / "evidence") > 1
    client.erase("trial", "Personal.", run=queue(client, PERSONAL))
    assert contents(tmp_path / "evidence") == []


def test_what_a_killed_request_uploaded_goes_with_a_later_upload(client, monkeypatch, tmp_path):
    client = founded(None, tmp_path / "evidence", monkeypatch)
    assert not survives(4, client, monkeypatch, lambda: queue(client, PERSONAL))
    queue(client, tie())
    assert copies(tmp_path / "evidence") == 1
    monkeypatch.setattr("onrecord_ledger.stores.keeping.deleting.time.time", lambda: 2**33)
    client.ledger.store.sweep()
    assert copies(tmp_path / "evidence") == 0


@pytest.mark.parametrize("apart", [False, True])
def test_a_killed_erasure_is_finished_by_running_it_again(apart, monkeypatch, tmp_path):
    for step in count(1):
        folder = tmp_path / str(step)
        client = founded(folder, apart and folder / "evidence", monkeypatch)
        run = client.run("trial", **PERSONAL).run
        finished = survives(step, client, monkeypatch, lambda: client.erase("trial", "Personal.", run=run))  # noqa: B023
        if not finished:
            client.erase("trial", "Personal.", run=run)
        assert client.verify().ok and not client.ledger.store.erasure_is_unfinished()
        assert not copies(folder, b"patient-0")
        if finished:
            break


def test_a_late_deletion_spares_the_same_bytes_sent_again(address, monkeypatch, tmp_path):
    client, delete = founded(address, tmp_path / "evidence", monkeypatch), Folder.delete
    client.preregister(plan("other"))
    run = queue(client, PERSONAL)

    def overtaken(folder, name):
        monkeypatch.setattr(Folder, "delete", delete)
        queue(onrecord.open(address), PERSONAL, "other")
        delete(folder, name)

    monkeypatch.setattr(Folder, "delete", overtaken)
    client.erase("trial", "Personal.", run=run)
    assert copies(tmp_path / "evidence") == 1 and client.verify().ok


def test_a_slow_upload_holds_up_nobody_and_outlives_an_erasure(address, monkeypatch, tmp_path):
    client, put = founded(address, tmp_path / "evidence", monkeypatch), Folder.put
    run, began, resume = queue(client, tie()), threading.Event(), threading.Event()

    def slow(folder, name, data):
        began.set()
        assert resume.wait(30)
        put(folder, name, data)

    monkeypatch.setattr(Folder, "put", slow)
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(queue, client, PERSONAL)
        assert began.wait(30)
        erasure = client.erase("trial", "Personal.", run=run)
        resume.set()
        assert sending.result() > erasure.seq
    assert len(contents(tmp_path / "evidence")) == 1 and client.verify().ok


def test_an_unmounted_folder_is_an_outage_and_no_loss(address, monkeypatch, tmp_path):
    client, folder = founded(address, tmp_path / "evidence", monkeypatch), tmp_path / "evidence"
    queue(client, tie())
    folder.rename(tmp_path / "away")
    folder.mkdir()
    for action in (client.verify, lambda: queue(client, win())):
        with pytest.raises(Unreachable, match="not mounted"):
            action()
    assert list(folder.iterdir()) == []
    (tmp_path / "away").rename(folder)
    assert (audit := client.verify()).ok and audit.entries == 3


def test_a_bucket_that_does_not_answer_is_an_outage(bucket, monkeypatch, tmp_path):
    client = founded(None, bucket, monkeypatch)
    client.run("trial", **win())
    for fault in (variables_for(free_port()), {"AWS_SECRET_ACCESS_KEY": "swordfish"}):
        for command in (("verify",), ("run", "trial", *arm_options(tmp_path, tie(prefix="new")))):
            said = call(*command, status=4, env=os.environ | fault).stderr
            assert bucket in said and "swordfish" not in said
    assert client.verify().entries == 4


def test_show_only_glances_at_a_bucket_that_hangs(bucket, monkeypatch):
    founded(None, bucket, monkeypatch).run("trial", **win())
    monkeypatch.setattr("onrecord_ledger.stores.bucket.GLANCE", timedelta(seconds=0.1))
    monkeypatch.setattr("onrecord_ledger.stores.bucket.SILENCE", timedelta(days=1))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for name, value in variables_for(silent.getsockname()[1]).items():
            monkeypatch.setenv(name, value)
        assert onrecord.open().show("trial").verdicts[0].binding


@pytest.mark.parametrize("apart", [False, True])
def test_rows_that_are_sent_again_replace_an_altered_copy(address, apart, monkeypatch, tmp_path):
    client, rows = founded(address, apart and tmp_path / "evidence", monkeypatch), win(cases=30_000)
    queue(client, rows)
    store, hash = client.ledger.store, client.show("trial").runs[0].evidence_hash
    with monkeypatch.context() as patch:
        patch.setattr("onrecord_ledger.stores.keeping.writing.digest", lambda data: hash)
        store.put_back(hash, b"altered")
    assert not client.verify().ok
    queue(client, rows)
    assert client.verify().ok


def test_evidence_moves_between_all_kinds_of_place(address, bucket, monkeypatch, tmp_path):
    client = founded(address, None, monkeypatch)
    queue(client, PERSONAL)
    head = client.verify().head
    assert client.move_evidence(tmp_path / "one") == 1
    assert not list(client.ledger.store._inline_hashes()) and not copies(tmp_path / "store")
    monkeypatch.setenv("ONRECORD_EVIDENCE", str(tmp_path / "one"))
    uninformed = onrecord.open(address)
    assert (client.move_evidence(bucket), client.move_evidence(bucket)) == (1, 0)
    assert (copies(tmp_path / "one"), copies(bucket), uninformed.verify().head) == (0, 1, head)
    queue(uninformed, tie())
    assert client.move_evidence(tmp_path / "one") == 2
    assert copies(bucket) == 0 and client.verify().ok


@pytest.mark.parametrize("apart", [False, True])
def test_a_killed_move_loses_nothing_and_is_finished_by_running_it_again(address, apart, monkeypatch, tmp_path):
    client, new = founded(address, apart and tmp_path / "old", monkeypatch), tmp_path / "new"
    queue(client, PERSONAL)
    queue(client, tie())
    # Each try gets one step further than the last, from wherever that one was cut off.
    for step in count(1):
        finished = survives(step, client, monkeypatch, lambda: client.move_evidence(new))
        assert client.verify().ok
        if finished:
            break
    assert step > 4 and not client.ledger.store.move_is_unfinished()
    assert (len(contents(new)), copies(tmp_path / "old"), copies(tmp_path / "store")) == (2, 0, 0)


@pytest.mark.parametrize("apart", [False, True])
def test_a_move_brings_back_nothing_that_was_erased_meanwhile(address, apart, monkeypatch, tmp_path):
    client, read = founded(address, apart and tmp_path / "old", monkeypatch), BaseStore.blob
    run = queue(client, PERSONAL)

    def erased_after_reading(store, hash):
        data = read(store, hash)
        client.erase("trial", "Personal.", run=run)
        return data

    monkeypatch.setattr(BaseStore, "blob", erased_after_reading)
    assert client.move_evidence(tmp_path / "new") == 0
    assert not copies(tmp_path)


def test_a_move_is_safe_beside_writers(address, monkeypatch, tmp_path):
    client = founded(address, None, monkeypatch)
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(queue, client, tie(prefix=f"batch{number}")) for number in range(30)]
        for number, run in enumerate(runs[::6]):
            run.result()
            client.move_evidence(tmp_path / "places" / str(number))
    assert len({run.result() for run in runs}) == 30 and client.verify().ok
    assert len(contents(tmp_path / "places")) == len(contents(tmp_path / "places" / "4")) == 30


def test_a_place_that_is_gone_is_found_again_or_given_up(monkeypatch, tmp_path):
    client = founded(None, tmp_path / "one", monkeypatch)
    queue(client, tie())
    (tmp_path / "one").rename(tmp_path / "two")
    assert client.move_evidence(tmp_path / "two") == 0 and client.verify().ok
    shutil.rmtree(tmp_path / "two")
    with pytest.raises(Unreachable, match="--abandon"):
        client.move_evidence(tmp_path / "three")
    client.move_evidence(tmp_path / "three", abandon=True)
    queue(client, win())
    assert [fault.seq for fault in client.verify().faults] == [3]


def test_an_erasure_over_http_names_the_place_that_was_given_up(monkeypatch, tmp_path):
    with founded(None, tmp_path / "gone", monkeypatch) as client:
        run = queue(client, tie())
        shutil.rmtree(tmp_path / "gone")
        client.move_evidence(tmp_path / "other", abandon=True)
    with serving(tmp_path, "--workers", 0) as served:
        served.admin.erase("trial", "Asked.", run=run)
        assert f"{tmp_path / 'gone'}" in " ".join(remains(served.admin.ledger, None))


def test_a_worker_that_shares_no_disk_judges_from_the_bucket(redis_url, bucket, monkeypatch, tmp_path):
    client = founded(redis_url, bucket, monkeypatch)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    key = client.token("worker", ["worker"])
    with working(elsewhere / "log", ledger=redis_url, home=elsewhere, key=key):
        assert client.run("trial", **win(cases=20_000)).binding
    server = redis.Redis.from_url(redis_url)
    assert sum(server.memory_usage(key) or 0 for key in server.scan_iter()) < 100_000
    assert call("verify", env=environment(ledger=redis_url, home=elsewhere)).stdout


def test_folders_and_files_are_private(monkeypatch, tmp_path):
    client = founded(tmp_path / "all" / "ledger", tmp_path / "all" / "evidence", monkeypatch)
    client.run("trial", **win())
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in (tmp_path / "all").rglob("*")}
    assert modes == {(True, 0o700), (False, 0o600)}
