"""`onrecord worker`, and the consumer and sandbox that it is made of."""

import asyncio
import os
import time
from collections import Counter
from contextlib import suppress

import psutil
import pytest
import redis
from faststream.redis import RedisBroker

from onrecord import Unreachable
from onrecord.client import Client
from onrecord.inputs.submission import Results
from onrecord_ledger.stores.redis import BLOB, QUEUE
from onrecord_workers.consumer.groups import MAX_DELIVERIES, Consumer, Timing
from onrecord_workers.consumer.sandbox import Crashed, JobLimits, OverLimit, Sandbox
from onrecord_workers.judge import judge
from tests.services.server.support import FAST, environment, events_in, until, working
from tests.support import call, plan, win


@pytest.fixture
def client(redis_url):
    with Client(redis_url) as client:
        yield client


@pytest.fixture
def server(redis_url):
    with redis.Redis.from_url(redis_url, protocol=2) as server:
        yield server


def submit(client, prefix="case", **options):
    return client.submit("trial", Results(arms=win(prefix=prefix, **options)))


def test_a_worker_waits_for_its_ledger_and_outlasts_its_queue(client, server, redis_url, tmp_path):
    with working(log := tmp_path / "log", ledger=redis_url) as worker:
        until(lambda: events_in(log, "waiting"))
        client.preregister(plan())
        assert client.run("trial", **win()).binding
        server.delete(QUEUE)
        assert client.run("trial", **win(prefix="after")).binding
        until(lambda: server.xlen(QUEUE) == 0)
        children = psutil.Process(worker.pid).children()
    assert worker.returncode == 0
    assert children and not any(child.is_running() for child in children)


def test_every_waiting_run_is_served_whatever_became_of_its_message(client, server, redis_url, tmp_path):
    client.preregister(plan())
    server.xgroup_create(QUEUE, "workers", id="0", mkstream=True)
    abandoned = submit(client, "abandoned")
    server.xreadgroup("workers", "a dead worker", {QUEUE: ">"})
    lost = submit(client, "lost")
    server.xdel(QUEUE, server.xrevrange(QUEUE, count=1)[0][0])
    for junk in ({"run": "x"}, {b"\xff": b"\xfe"}, {"run": "9" * 5_000}, {"run": 999}, {"run": abandoned}):
        server.xadd(QUEUE, junk)
    damaged, queued = submit(client, "damaged"), submit(client, "queued")
    server.set(BLOB + client.show("trial").runs[2].evidence_hash, "altered")
    erased = submit(client, "erased")
    server.delete(BLOB + client.show("trial").runs[4].evidence_hash)

    with working(tmp_path / "log", *FAST, ledger=redis_url):
        assert all(client.wait("trial", run).binding for run in (abandoned, lost, queued))
        with pytest.raises(Unreachable, match="is lost"):
            client.wait("trial", damaged)
        until(lambda: server.xlen(QUEUE) == 0)
    assert len(client.show("trial").verdicts) == 3
    assert {event["run"] for event in events_in(tmp_path / "log", "failed")} == {damaged, erased}


def test_runs_that_a_dead_worker_judged_and_did_not_acknowledge_are_judged_once(client, server, redis_url, tmp_path):
    client.preregister(plan())
    server.xgroup_create(QUEUE, "workers", id="0", mkstream=True)
    *judged, taken = (submit(client, prefix) for prefix in ("deleted", "unacknowledged", "taken"))
    [(_, [(deleted, _), *_])] = server.xreadgroup("workers", "a dead worker", {QUEUE: ">"})
    assert all(judge(client.sender(), run) for run in judged)
    server.xdel(QUEUE, deleted)
    with working(tmp_path / "log", *FAST, ledger=redis_url):
        assert client.wait("trial", taken).binding
        until(lambda: server.xlen(QUEUE) == server.xpending(QUEUE, "workers")["pending"] == 0)
    assert len(client.show("trial").verdicts) == 3 and not events_in(tmp_path / "log", "failed")


def test_a_run_past_its_limit_fails_on_the_record_and_can_be_retried(client, redis_url, tmp_path):
    client.preregister(plan())
    run = submit(client)
    with (
        working(tmp_path / "log", "--job-seconds", 0.0001, ledger=redis_url),
        pytest.raises(Unreachable, match="--job-seconds"),
    ):
        client.wait("trial", run, 20)
    with working(tmp_path / "log", ledger=redis_url):
        assert client.retry("trial", run).binding


def test_a_revoked_worker_exits_and_leaves_its_run_to_another(client, server, redis_url, tmp_path):
    client.preregister(plan())
    with working(log := tmp_path / "log", ledger=redis_url, key=client.token("worker", ["worker"])) as worker:
        until(lambda: events_in(log, "working"))
        client.revoke("worker", "Its machine was lost.")
        submit(client)
        assert worker.wait(30) == 2
    assert (client.show("trial").runs[0].status, server.xlen(QUEUE)) == ("pending", 1)


def test_a_worker_that_cannot_work_says_why(client, redis_url, tmp_path):
    assert "needs no worker" in call("worker", status=2).stderr
    client.preregister(plan())
    variables = environment(ledger=redis_url, key=client.token("ci", ["runner"]), home=tmp_path)
    assert "role worker" in call("worker", status=2, env=variables).stderr


def test_the_sandbox_enforces_its_limits_and_is_then_as_good_as_new():
    async def scenario():
        async with Sandbox(JobLimits(seconds=0.5, memory_mib=128), 1) as sandbox:
            first = await sandbox.call(os.getpid)
            with pytest.raises(Crashed, match="ValueError") as crash:
                await sandbox.call(int, "a case id")
            assert "a case id" not in str(crash.value)
            assert await sandbox.call(os.getpid) == first
            with pytest.raises(OverLimit, match=r"0\.5 s"):
                await sandbox.call(time.sleep, 60)
            with pytest.raises(Crashed, match="status 7"):
                await sandbox.call(os._exit, 7)
        async with Sandbox(JobLimits(seconds=20, memory_mib=128), 1) as sandbox:
            with pytest.raises(OverLimit, match="128 MiB"):
                await sandbox.call(exec, "import time; held = b'x' * 2**28; time.sleep(60)", {})
            assert await sandbox.call(abs, -1) == 1

    asyncio.run(scenario())


class Recorder:
    def __init__(self):
        self.started, self.finished, self.given_up = Counter(), [], []

    async def handle(self, id, fields):
        self.started[job := fields[b"job"].decode()] += 1
        if job == "poison":
            raise Crashed("it blew up")
        await asyncio.sleep(float(fields.get(b"seconds", 0)))
        self.finished.append(job)

    async def give_up(self, id, fields, cause):
        self.given_up.append(cause)


def consume(url, handler, done, consumers=2):
    async def scenario():
        tasks = [
            asyncio.create_task(Consumer(url, "jobs", "group", handler, Timing(0.3)).run()) for _ in range(consumers)
        ]
        await asyncio.to_thread(until, done)
        for task in tasks:
            task.cancel()
        for task in tasks:
            with suppress(asyncio.CancelledError):
                await task

    asyncio.run(scenario())


def test_a_long_job_runs_once_and_a_poisonous_one_is_given_up_without_blocking_others(server, redis_url):
    for fields in ({"job": "poison"}, {"job": "long", "seconds": 1.5}, {"job": "short"}):
        server.xadd("jobs", fields)
    consume(redis_url, recorder := Recorder(), lambda: server.xlen("jobs") == 0)
    assert recorder.started == {"poison": MAX_DELIVERIES, "long": 1, "short": 1}
    assert recorder.finished == ["short", "long"]
    assert recorder.given_up == ["5 tries failed; at the last, it blew up"]


def test_shutdown_finishes_the_job_in_hand_and_takes_no_other(server, redis_url):
    for job in ("first", "second"):
        server.xadd("jobs", {"job": job, "seconds": 0.5})
    consume(redis_url, recorder := Recorder(), lambda: recorder.started, consumers=1)
    assert recorder.finished == list(recorder.started) == ["first"]
    assert (server.xlen("jobs"), server.xpending("jobs", "group")["pending"]) == (1, 0)


def test_a_shutdown_that_a_redis_call_swallows_still_stops_the_consumer(redis_url, monkeypatch):
    start = RedisBroker.start

    async def swallowing(broker):
        await start(broker)
        asyncio.current_task().cancel()
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(1)

    async def scenario():
        task = asyncio.create_task(Consumer(redis_url, "jobs", "group", Recorder(), Timing(0.3)).run())
        await asyncio.wait([task], timeout=10)
        return task.cancelled()

    monkeypatch.setattr(RedisBroker, "start", swallowing)
    assert asyncio.run(scenario())
