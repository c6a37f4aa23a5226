"""A Redis that could lose the ledger, or has no room for it."""

import json
import shutil

import pytest
import redis

import onrecord
from onrecord import Refused, Unreachable
from onrecord.inputs.submission import Results
from onrecord_ledger.stores.redis import QUEUE, RedisStore
from tests.services.server.support import DURABLE, environment, own_redis, running, until, url_of
from tests.support import call, plan, win


@pytest.fixture
def url(tmp_path):
    with own_redis(tmp_path / "redis") as port:
        yield url_of(port)


@pytest.mark.parametrize(
    ("setting", "value"), [("maxmemory-policy", "allkeys-lru"), ("appendonly", "no"), ("appendfsync", "no")]
)
def test_nothing_is_written_where_it_could_be_lost(url, setting, value, tmp_path):
    (server := redis.Redis.from_url(url)).config_set(setting, value)
    with pytest.raises(Refused, match=f"{setting} is {value}"):
        onrecord.open(url).preregister(plan())
    assert f"{setting} is {value}" in call("worker", status=2, env=environment(ledger=url, home=tmp_path)).stderr
    assert server.dbsize() == 0


def test_a_server_that_is_still_loading_is_busy_and_not_unsafe(tmp_path):
    """Until it has read its append-only file, it says that it has none."""
    with own_redis(tmp_path) as port:
        (server := redis.Redis.from_url(url_of(port))).mset({f"key-{number}": "x" * 2000 for number in range(1000)})
        server.bgrewriteaof()
        until(lambda: "rewrite finished successfully" in (tmp_path / "log").read_text())
    slowly = ("--key-load-delay", 100_000, "--loading-process-events-interval-bytes", 1024, "--logfile", "log")
    program = shutil.which("redis-server") or shutil.which("valkey-server")
    with running(program, "--bind", "127.0.0.1", "--port", port, "--dir", tmp_path, *DURABLE, *slowly) as process:
        until(lambda: "Reading RDB base file" in (tmp_path / "log").read_text())
        with pytest.raises(Unreachable, match="still loading"):
            RedisStore(url_of(port)).require_safe()
        process.kill()


def test_a_full_redis_or_a_wrong_type_leaves_no_half_written_entry(url):
    client, server = onrecord.open(url), redis.Redis.from_url(url)
    client.preregister(plan())
    keys = set(server.keys())
    server.config_set("maxmemory", 1)
    with pytest.raises(Unreachable, match="maxmemory"):
        client.submit("trial", Results(arms=win()))
    server.config_set("maxmemory", 0)
    server.set(QUEUE, "not a stream")
    with pytest.raises(Unreachable, match=QUEUE):
        client.submit("trial", Results(arms=win()))
    assert set(server.keys()) - keys == {QUEUE.encode()}
    assert client.verify().entries == 2


def test_erased_evidence_leaves_the_append_only_file(url, tmp_path):
    def on_disk():
        try:
            return any(b"personal-007" in path.read_bytes() for path in (tmp_path / "redis").glob("appendonlydir/*"))
        except FileNotFoundError:
            return True

    redis.Redis.from_url(url).config_set("rdbcompression", "no")
    client = onrecord.open(url)
    client.preregister(plan())
    run = client.submit("trial", Results(arms=win(prefix="personal")))
    assert on_disk()
    client.erase("trial", "Its ids are personal.", run=run)
    until(lambda: not on_disk())


def test_the_doctor_names_what_is_wrong(url, tmp_path):
    onrecord.open(url).preregister(plan())
    redis.Redis.from_url(url).config_set("appendfsync", "everysec")
    report = json.loads(call("doctor", "--json", status=3, env=environment(ledger=url, home=tmp_path / "home")).stdout)
    failed = {check["check"]: check["detail"] for check in report["checks"] if check["status"] == "failed"}
    assert set(failed) == {"durability", "access", "workers"}
    assert "appendfsync is everysec" in failed["durability"]
