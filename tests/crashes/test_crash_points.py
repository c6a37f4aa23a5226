"""Each operation of several steps is killed at every write, and has its disk filled there, on each store.

Afterwards the ledger is as it was, as it should become, or refuses. Running the operation again finishes it.
Each different state that a kill leaves also meets `doctor`, a write and an erasure.
"""

import os
import shutil
from itertools import count, product

import pytest

import onrecord
from onrecord.client import Client
from onrecord.client.settings import Location
from onrecord.server.doctor import diagnose
from onrecord.server.own_redis import own_redis
from onrecord_ledger import replay, stores
from onrecord_ledger.queries.text import text_of
from onrecord_ledger.stores import POSITION, Batch
from onrecord_workers.judge import judge
from tests.crashes.world import PERSONAL, World, files_holding
from tests.crashes.writes import sabotaged, writing_commands
from tests.support import plan, queue, set_version, win


class Operation:
    """`prepare` starts from an empty store. `command` is what a refusal must advise, where there may be one."""

    command = None
    erases = False

    def __init__(self, world):
        self.world, self.story = world, world.story

    def prepare(self, client):
        client.restore(self.story.early)

    def run(self):
        with self.world.client() as client:
            self.perform(client)

    def check(self):
        assert not (self.erases and files_holding(self.world.arena, f"{PERSONAL}-"))


class Import(Operation):
    command, erases = "import", True

    def prepare(self, client):
        pass

    def perform(self, client):
        client.restore(self.story.late)


class Continue(Import):
    prepare = Operation.prepare


class PutBack(Operation):
    def prepare(self, client):
        super().prepare(client)
        with self.world.store() as store:
            store.append(Batch(store.documents([POSITION])[0], deleted={self.story.blobs[0]}))

    def perform(self, client):
        client.restore(self.story.early)


class Export(Operation):
    erases = True

    def prepare(self, client):
        client.restore(self.story.late)
        shutil.copytree(self.story.early, self.world.backup)

    def perform(self, client):
        client.export(self.world.backup)

    def check(self):
        super().check()
        assert not list(self.world.arena.glob(".*"))


class Rebuild(Operation):
    command = "rebuild"

    def prepare(self, client):
        client.restore(self.story.late)

    def perform(self, client):
        client.rebuild()


class Upgrade(Rebuild):
    def prepare(self, client):
        super().prepare(client)
        with self.world.store() as store:
            set_version(store, 0)

    def perform(self, client):
        client.note("trial", "The first write.")


class Serve(Operation):
    command = "serve"

    def run(self):
        with own_redis(Location.of(self.world.address), self.story.key):
            pass

    def check(self):
        """The ids are in one place, where an erasure reaches them."""
        with self.world.client() as client:
            client.erase("other", "The ids are personal.", run=self.story.personal_run)
        assert not files_holding(self.world.arena, f"{PERSONAL}-") and not list(self.world.folder.glob("*sqlite*"))


class Erase(Operation):
    erases = True

    def perform(self, client):
        client.erase("other", "The ids are personal.", run=self.story.personal_run)


class EraseText(Operation):
    def prepare(self, client):
        super().prepare(client)
        client.preregister(plan("kept", keep=["answer"]))
        self.seq = queue(client, win(prefix="kept", answer="Quince Lane"), "kept")
        judge(client.sender(), self.seq)
        assert files_holding(self.world.arena, "Quince") or self.world.url

    def perform(self, client):
        client.erase("kept", "The text is personal.", run=self.seq, text=True)

    def check(self):
        assert not files_holding(self.world.arena, "Quince")
        with self.world.client() as client:
            assert client.reader().blob(text_of(client.reader(), self.seq).hash) is None
            assert client.cases("kept").total == 80


class MoveEvidence(Operation):
    def perform(self, client):
        client.move_evidence(self.world.arena / "elsewhere")

    def check(self):
        [copy] = files_holding(self.world.arena, f"{PERSONAL}-000\0")
        assert copy.is_relative_to(self.world.arena / "elsewhere")


class Rotate(Operation):
    def perform(self, client):
        client.rotate()


def cases():
    """Each operation on each store. The blob store is there on every other one, or on request both is and is not."""
    kinds = (Import, Continue, PutBack, Export, Rebuild, Upgrade, Serve, Erase, MoveEvidence, Rotate, EraseText)
    for (row, kind), (column, store) in product(enumerate(kinds), enumerate(("folder", "served", "redis"))):
        for apart in (
            (False, True)
            if os.environ.get("ONRECORD_TEST_ALL_CRASHES")
            else ((row + column) % 2 and kind is not Serve,)
        ):
            if (kind, store) != (Serve, "redis"):
                yield pytest.param(kind, store, apart, id=f"{kind.__name__}-{store}{'-apart' * apart}")


@pytest.fixture(scope="module")
def commands(redis_server):
    return writing_commands(redis_server)


def at_every_write(action, arena, commands, reset):
    """Gives each fault, and whether the action claimed success in spite of it."""
    for fault in ("kill", "full"):
        for nth in count(1):
            reset()
            what, succeeded = sabotaged(action, arena, commands, fault, nth)
            if what is None:
                assert nth > 1, "no write was found"
                break
            print(f"{fault} at write {nth}, {what}")
            yield (fault, nth), succeeded


def try_other_commands(operation):
    """Each does all of its job, or names the command that must come first. None stands in that command's way."""
    world, advice = operation.world, f"`onrecord {operation.command}`"
    with world.running(), world.client() as client:
        failed = [found.detail for found in diagnose(client) if found.status == "failed"]
        if (mark := client.ledger.store.documents([POSITION])[0]) and mark.startswith(b'{"unfinished"'):
            assert any(advice in detail for detail in failed), failed
        if isinstance(operation, Serve) and len(world.copies()) > 1:
            assert any(advice in detail or "`onrecord move-evidence" in detail for detail in failed), failed
    try:
        with world.client() as client:
            client.erase("other", "The ids are personal.", run=world.story.personal_run)
            assert not world.copies()
            client.note("trial", "Meanwhile.")
    except onrecord.Unreachable as refusal:
        assert advice in str(refusal)
    except onrecord.NotFound:
        assert type(operation) is Import
    else:
        # An import would now meet a fork.
        if isinstance(operation, Import):
            return
    operation.run()
    with world.client() as client:
        assert client.verify().ok


@pytest.mark.parametrize(("kind", "store", "apart"), list(cases()))
def test_it_is_as_it_was_or_as_it_should_become_or_refuses(
    kind, store, apart, story, redis_url, commands, tmp_path, monkeypatch
):
    # Small steps give a small ledger the several writes of a large one.
    monkeypatch.setattr(stores, "PAGE", 7)
    monkeypatch.setattr(replay, "ROWS_PER_WRITE", 40)
    operation = kind(world := World(story, tmp_path, store, redis_url))
    monkeypatch.setenv("ONRECORD_HOME", str(world.home))
    if apart:
        monkeypatch.setenv("ONRECORD_EVIDENCE", str(world.arena / "evidence"))
    with world.client() as client:
        operation.prepare(client)
    before = world.answers()
    world.save()
    operation.run()
    after = world.answers()
    assert after["audit"][0] == set()

    states = {}
    for fault, succeeded in at_every_write(operation.run, world.arena, commands, world.reset):
        with world.running():
            found = world.answers()
            if fault[0] == "kill":
                states[repr(found), *world.copies(), world.left_to_do()] = fault
            refusals = {question: answer for question, answer in found.items() if isinstance(answer, Exception)}
            assert all(f"`onrecord {operation.command}`" in str(error) for error in refusals.values()), (fault, found)
            allowed = [after] if succeeded else [state | refusals for state in (before, after)]
            assert found in allowed, fault
            operation.run()
            assert world.answers() == after, fault
            operation.check()

    for fault in states.values():
        world.reset()
        print(fault, sabotaged(operation.run, world.arena, commands, *fault))
        try_other_commands(operation)


def test_a_rotation_over_http_never_locks_the_member_out(served, commands, tmp_path):
    home, names = tmp_path / "member", (f"rotating-{number}" for number in count())

    def enrol():
        shutil.rmtree(home, ignore_errors=True)
        with Client(served.url, home=home) as member:
            served.admin.grant(next(names), member.key.public, ["reader"])

    def rotate():
        with Client(served.url, home=home) as member:
            member.rotate()

    def own_key():
        with Client(served.url, home=home) as member:
            return next(view for view in member.members() if view.key == member.key.public)

    for fault, _ in at_every_write(rotate, home, commands, enrol):
        name = own_key().name
        rotate()
        assert own_key().name == name and not (home / "key.next").exists(), fault
