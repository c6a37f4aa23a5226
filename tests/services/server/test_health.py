"""`doctor`, `/readyz` and the metrics, and workers during an outage of the blob store."""

import shutil

from onrecord.client import Client
from onrecord.server import health, readiness
from onrecord.server.doctor import diagnose
from onrecord_ledger.stores.redis import QUEUE
from onrecord_workers.consumer.groups import MAX_DELIVERIES
from onrecord_workers.consumer.upkeep import WORKERS_GROUP
from tests.services.server.support import FAST, events_in, serving, until, working
from tests.support import plan, queue, win


def failed_checks(client):
    return {check.check: check.detail for check in diagnose(client) if check.status == "failed"}


def test_only_what_stops_every_write_makes_a_service_unready(tmp_path):
    place = tmp_path / "evidence"
    with serving(tmp_path, evidence=place) as served, served.http() as http, served.redis() as server:
        admin = served.admin
        admin.preregister(plan())
        verdict = admin.run("trial", **win())

        def becomes(status, body):
            until(lambda: ((answer := http.get("/readyz")).status_code, answer.json()) == (status, body))

        becomes(200, {"ok": True})
        next(place.glob(f"*/{verdict.evidence_hash}.*")).unlink()
        becomes(200, {"ok": True, "failed": ["evidence"]})
        assert f"run {verdict.run} of trial is lost" in failed_checks(admin)["evidence"]
        assert admin.show("trial").runs[0].lost
        with served.http(admin.token("watcher", ["runner"])) as api:
            assert 'onrecord_check{check="evidence"} 2.0' in api.get("/metrics").text
        with served.http(admin.token("analyst", ["reader"])) as api:
            assert "is lost" in api.get("/api/experiments/trial/cases").json()["message"]
        admin.run("trial", **win())
        becomes(200, {"ok": True})

        place.rename(tmp_path / "unmounted")
        becomes(200, {"ok": True, "failed": ["blob-store"], "warning": ["evidence"]})
        assert admin.gate("trial").open
        (tmp_path / "unmounted").rename(place)

        server.config_set("maxmemory", 1)
        becomes(503, {"ok": False, "failed": ["memory"]})
        assert "raise maxmemory" in failed_checks(admin)["memory"]
        server.config_set("maxmemory", 0)


def test_the_patrol_comes_round_to_an_old_loss_and_keeps_it_in_sight(client, monkeypatch, tmp_path):
    monkeypatch.setattr(readiness, "NEWEST_ENTRIES", 2)
    monkeypatch.setattr(readiness, "OLDER_ENTRIES", 2)
    client.preregister(plan())
    (store := client.ledger.store).move_evidence(str(tmp_path / "evidence"))
    next(tmp_path.glob(f"evidence/*/{client.run('trial', **win()).evidence_hash}.*")).unlink()
    for number in range(6):
        client.note("trial", f"Remark {number}.")
    patrol = readiness._Patrol()
    assert [len(list(patrol.find_losses(store, store))) for _ in range(6)] == [0, 1, 1, 1, 1, 1]


def test_with_no_ledger_the_doctor_says_how_to_start_one_and_sends_nobody_to_an_admin(client):
    found = {one.check: one for one in diagnose(client) if one.status != "ok"}
    assert (found["ledger"].status, found["key"].status) == ("failed", "warning")
    assert "`preregister`" in found["ledger"].detail and "admin" not in found["key"].detail


def test_a_disk_that_fills_up_gives_a_warning_and_then_blocks(client, monkeypatch):
    client.preregister(plan())
    deployment, [disk] = (
        health.Deployment(client.ledger.store, client.reader()),
        (check for check in health.CHECKS if check.name == "disk"),
    )
    usage = shutil.disk_usage(".")
    for free, expected in ((2**31, ("ok", False)), (2**29, ("warning", False)), (0, ("failed", True))):
        monkeypatch.setattr(shutil, "disk_usage", lambda folder, free=free: usage._replace(free=free))
        assert disk.answer(deployment)[::2] == expected


def test_an_outage_leaves_a_run_pending_with_its_deliveries(redis_url, tmp_path):
    with Client(redis_url) as client:
        client.preregister(plan())
        (store := client.ledger.store).move_evidence(str(place := tmp_path / "evidence"))
        run = queue(client, win())
        place.rename(tmp_path / "unmounted")
        store.redis.xgroup_create(QUEUE, WORKERS_GROUP, id="0")
        [[_, [(id, _)]]] = store.redis.xreadgroup(WORKERS_GROUP, "restarted", {QUEUE: ">"})
        store.redis.xclaim(QUEUE, WORKERS_GROUP, "restarted", 0, [id], retrycount=MAX_DELIVERIES - 1)
        with working(log := tmp_path / "log", *FAST, ledger=redis_url):
            until(lambda: events_in(log, "waiting"))
            assert (
                store.redis.xpending_range(QUEUE, WORKERS_GROUP, id, id, 1)[0]["times_delivered"] == MAX_DELIVERIES - 1
            )
            assert client.show("trial").runs[0].status == "pending"
            (tmp_path / "unmounted").rename(place)
            assert client.wait("trial", run).binding


def test_an_old_round_vouches_for_nothing(monkeypatch):
    background = readiness._Background(lambda: health.Answer("ok", "all is well"))
    background._run()
    assert background.latest().status == "ok"
    monkeypatch.setattr(readiness, "LONGEST_REST_SECONDS", -3600)
    assert background.latest().status == "warning"
