"""A backlog of small runs, whose verdicts share their writes."""

import asyncio
import random
from contextlib import suppress

import pytest
import redis
from msgspec.structs import replace

import onrecord
from onrecord_ledger.stores.redis import BLOB, QUEUE
from onrecord_ledger.writer import Sender
from onrecord_workers.consumer.groups import MAX_TOGETHER, Consumer, Timing
from onrecord_workers.judge import judge, judge_together
from tests.services.server.support import FAST, events_in, until, working
from tests.support import loss, plan, queue, results, tie, win

STANDING = {"challenger": {"per_run": ["commit"]}}


@pytest.fixture(autouse=True)
def unhurried(monkeypatch):
    monkeypatch.setattr("onrecord_workers.judge.GATHERING_SECONDS", 60)


@pytest.fixture
def client(address):
    with onrecord.open(address) as client:
        client.preregister(plan(**STANDING))
        yield client


def commits(client, *tables):
    return [queue(client, arms, commit=f"c{number}") for number, arms in enumerate(tables)]


def statuses(client):
    return [run.status for run in client.show("trial").runs]


def test_several_verdicts_take_one_write(client, monkeypatch):
    runs = commits(client, win(), loss(), tie(), results(30, 2))
    assert judge(client.sender(), runs[0])
    store, written = client.ledger.store, []
    append = store.append
    monkeypatch.setattr(store, "append", lambda batch: written.append(len(batch.lines)) or append(batch))
    assert judge_together(client.sender(), runs[1:]) == runs[1:]
    assert written == [3]
    assert [client.gate("trial", {"commit": f"c{number}"}).open for number in range(4)] == [True, False, False, True]
    assert client.verify().ok


def test_a_second_set_of_new_cases_waits_for_the_first(client):
    runs = commits(client, win(prefix="one"), tie(prefix="two"))
    assert judge_together(client.sender(), runs) == runs[:1]


def test_a_second_try_waits_for_the_first(client):
    runs = [queue(client, arms, commit="same") for arms in (loss(), win())]
    assert judge_together(client.sender(), runs) == runs[:1]


def test_a_large_run_is_left_to_be_judged_alone(client, monkeypatch):
    monkeypatch.setattr("onrecord_workers.judge.SMALL_RUN_CASES", 80)
    runs = commits(client, win(), win(cases=81))
    assert judge_together(client.sender(), runs) == runs[:1]
    assert statuses(client) == ["judged", "pending"]


def test_a_run_that_joins_a_pool_is_left_to_be_judged_alone(client):
    judge(client.sender(), queue(client, tie(), commit="same"))
    assert judge_together(client.sender(), [queue(client, tie(prefix="more"), commit="same")]) == []


def test_no_verdict_overtakes_one_that_is_refused(client, monkeypatch):
    runs = commits(client, tie(), loss(), results(30, 2), win())
    judge(client.sender(), runs[0])
    try_together = Sender.try_together

    def with_a_stale_second(sender, verdicts):
        first, (command, blobs), last = verdicts
        return try_together(sender, [first, (replace(command, task="0" * 64), blobs), last])

    monkeypatch.setattr(Sender, "try_together", with_a_stale_second)
    assert judge_together(client.sender(), runs[1:]) == runs[1:2]
    assert statuses(client) == ["judged", "judged", "pending", "pending"]


def test_a_run_that_another_worker_judges_meanwhile_has_one_verdict(client, address, monkeypatch):
    runs = commits(client, win(), loss(), tie())
    judge(client.sender(), runs[0])
    upload = client.ledger.store.upload

    def overtaken(blobs):
        with onrecord.open(address) as other:
            judge(other.sender(), runs[1])
        return upload(blobs)

    monkeypatch.setattr(client.ledger.store, "upload", overtaken)
    assert runs[2] in judge_together(client.sender(), runs[1:])
    assert len(client.show("trial").verdicts) == 3 and client.verify().ok


@pytest.mark.parametrize("seed", range(6))
def test_the_verdicts_are_those_of_one_run_at_a_time(tmp_path, seed):
    def verdicts(name, together):
        chance = random.Random(seed)
        with onrecord.open(tmp_path / name) as client:
            client.preregister(plan(**STANDING))
            runs = []
            for _ in range(12):
                arms = results(chance.randrange(25), chance.randrange(12), prefix=chance.choice("aaab"))
                runs.append(queue(client, arms, commit=f"c{chance.randrange(8)}"))
            waiting = list(dict.fromkeys(runs))
            while waiting:
                done = judge_together(client.sender(), waiting) if together else []
                if not done:
                    judge(client.sender(), waiting[0])
                waiting = [run for run in waiting if run not in (done or waiting[:1])]
            assert client.verify().ok
            found = client.show("trial").verdicts
            return {one.run: (one.result_hash, one.outcome, one.binding, one.look) for one in found}

    assert verdicts("together", True) == verdicts("alone", False)


def test_a_worker_clears_a_backlog_with_trouble_in_it(redis_url, tmp_path):
    with onrecord.open(redis_url) as client, redis.Redis.from_url(redis_url, protocol=2) as server:
        client.preregister(plan(**STANDING))
        runs = []
        for number in range(30):
            runs.append(queue(client, results(number + 2, 1), commit=f"c{number}"))
            if number == 10:
                server.xadd(QUEUE, {"run": "junk"})
        server.delete(BLOB + client.show("trial").runs[20].evidence_hash)
        with working(log := tmp_path / "log", *FAST, ledger=redis_url):
            until(lambda: server.xlen(QUEUE) == 0)
        assert statuses(client) == ["judged"] * 20 + ["failed"] + ["judged"] * 9
    assert {event["run"] for event in events_in(log, "judged")} == {*runs} - {runs[20]}


class Grouping:
    """It finishes the messages that are marked quick together, and any other alone."""

    def __init__(self):
        self.groups, self.finished = [], []

    async def handle(self, id, fields):
        await asyncio.sleep(float(fields.get(b"seconds", 0)))
        self.finished.append(fields[b"job"].decode())

    async def together(self, messages):
        self.groups.append(len(messages))
        quick = [id for id, fields in messages.items() if b"quick" in fields]
        self.finished += [messages[id][b"job"].decode() for id in quick]
        return quick


def drained(url, messages, stop_when=lambda handler: False):
    async def scenario():
        task = asyncio.create_task(
            Consumer(url, "jobs", "group", handler, Timing(1), handle_together=handler.together).run()
        )
        await asyncio.to_thread(until, lambda: stop_when(handler) or server.xlen("jobs") == 0)
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task

    handler = Grouping()
    with redis.Redis.from_url(url, protocol=2) as server:
        for fields in messages:
            server.xadd("jobs", fields)
        asyncio.run(scenario())
    return handler


def test_messages_are_taken_together_only_after_a_quick_one(redis_url):
    slow = [{"job": f"slow {number}", "seconds": 0.15} for number in range(2)]
    quick = [{"job": f"quick {number}", "quick": 1} for number in range(MAX_TOGETHER + 3)]
    assert drained(redis_url, slow + quick).groups == [MAX_TOGETHER, 2]


def test_messages_behind_a_long_one_keep_their_turn(redis_url):
    jobs = ["first", "long", *(f"behind {number}" for number in range(MAX_TOGETHER + 2))]
    messages = [{"job": job, "seconds": 2.5 if job == "long" else 0} for job in jobs]
    assert drained(redis_url, messages).finished == jobs


def test_shutdown_starts_none_of_the_messages_that_are_held(redis_url):
    messages = [{"job": "first"}, {"job": "long", "seconds": 1}, {"job": "behind"}]
    assert drained(redis_url, messages, stop_when=lambda handler: handler.groups).finished == ["first", "long"]
