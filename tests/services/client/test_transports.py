"""The client and the CLI behave alike on a folder, on Redis with a separate worker, and over HTTP."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import onrecord
from onrecord import NotAuthorized, NotFound, Refused, Tampered
from onrecord_schemas.record.commands import AttachNote, Head, Request
from tests.services.server.support import environment, own_redis, running, url_of
from tests.support import ONRECORD, arm_options, call, loss, plan, tie, win, write_plan


@pytest.fixture(scope="module", params=["folder", "redis", "http"])
def place(request, tmp_path_factory):
    """The ledger's address, and the home of its founder."""
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "folder":
        yield folder / "ledger", folder / "home"
    elif request.param == "http":
        served = request.getfixturevalue("served")
        yield served.url, served.admin.home
    else:
        with own_redis(folder / "redis") as port:
            variables = environment(ledger=url_of(port), home=folder / "home")
            with running(ONRECORD, "worker", env=variables):
                yield url_of(port), folder / "home"


@pytest.fixture
def client(place):
    with onrecord.open(place[0], home=place[1]) as client:
        yield client


def test_a_run_gets_the_hash_of_its_preview_and_the_same_verdict_twice(client, name, tmp_path):
    results = win(prefix=name)
    (tmp_path / "cases.txt").write_text("\n".join(row["id"] for row in results["baseline"]))
    fields = plan(name, evidence={"manifest": str(tmp_path / "cases.txt")})
    client.preregister(fields)
    verdict = client.run(name, **results)
    assert (verdict.outcome, verdict.binding) == ("CONFIRMED", True)
    assert verdict.result_hash == onrecord.preview(fields, **results).result_hash
    assert client.run(name, **results) == verdict == client.verdict(name)
    assert client.cases(name, limit=5).total == 80
    assert client.gate(name).open


def test_the_gate_follows_each_later_entry(client, place, name):
    client.preregister(plan(name))
    client.run(name, **loss(prefix=name))
    with onrecord.open(place[0], home=place[1]) as watcher:
        assert watcher.gate(name).exit_status == 10
        client.override(name, "adopt-challenger", "The loss is accepted.")
        assert watcher.gate(name).open
        watcher.plan(name)
        client.expire(name, "The index was rebuilt.")
        assert watcher.gate(name).basis == "expired"
        assert [item.type for item in watcher.log(name)][-2:] == ["verdict-overridden", "evidence-expired"]
        assert watcher.show(name).computed == "retain-baseline"
        assert [item.id for item in watcher.list(name)] == [name]


def test_errors_keep_their_class(client, place, name, tmp_path):
    client.preregister(plan(name))
    with pytest.raises(NotFound, match="no plan 'absent'"):
        client.show("absent")
    with pytest.raises(Refused, match="written reason"):
        client.withdraw(name, " ")
    with pytest.raises(NotAuthorized, match="not a member"):
        onrecord.open(place[0], home=tmp_path / "stranger").note(name, "Hello.")
    forked = Request(client.create(), "forked", AttachNote(name, "Hello."), Head(1, "0" * 64))
    with pytest.raises(Tampered, match="rewound or forked"):
        client.ledger.submit(client.key.sign("request", forked))


def test_a_member_joins_once_rotates_and_is_revoked(client, place, name, tmp_path):
    client.preregister(plan(name))
    invitation = client.invite(name, ["runner", "worker"])
    with onrecord.open(place[0], home=tmp_path / "member") as member:
        member.join(invitation)
        with pytest.raises(NotAuthorized):
            onrecord.open(place[0], home=tmp_path / "second").join(invitation)
        member.rotate()
        assert member.run(name, **tie(prefix=name)).outcome == "INCONCLUSIVE"
        client.revoke(name, "Left the team.")
        with pytest.raises(NotAuthorized, match="revoked"):
            member.note(name, "Still here.")


def test_threads_share_one_client(client, name):
    client.preregister(plan(name))
    with ThreadPoolExecutor(8) as pool:
        verdicts = list(pool.map(lambda number: client.run(name, **win(prefix=f"{name}-{number}")), range(8)))
    assert len({verdict.seq for verdict in verdicts}) == len(client.show(name).verdicts) == 8


def test_large_evidence_is_stored_and_erased(client, name):
    client.preregister(plan(name, evidence={"suite": name}))
    verdict = client.run(name, **win(prefix=name, cases=8_000))
    assert len(client.reader().blob(verdict.evidence_hash)) > 2**18
    client.erase(name, "Its ids are personal.", run=verdict.run)
    assert client.reader().blob(verdict.evidence_hash) is None


def test_the_command_line_goes_from_a_plan_to_a_verified_export(place, name, tmp_path):
    def command(*arguments, status=0):
        return json.loads(
            call(*arguments, "--json", status=status, env=environment(ledger=place[0], home=place[1])).stdout
        )

    command("preregister", write_plan(tmp_path / "plan.json", plan(name)))
    assert command("run", name, *arm_options(tmp_path, loss(prefix=name)), status=10)["outcome"] == "REFUTED"
    assert command("gate", name, status=10)["disposition"] == "retain-baseline"
    command("export", tmp_path / "export")
    assert command("verify", tmp_path / "export")["recomputed"] >= 1


def test_evidence_adds_up_and_the_audit_recomputes_it(client, name, tmp_path):
    def run(**tables):
        return client.run(name, **tables, identity={"commit": "a1"}, line="pr-7")

    client.preregister(plan(name, challenger={"per_run": ["commit"]}))
    more = win(prefix=f"{name}-more")
    first, incomplete = run(**tie(prefix=name)), run(**more | {"challenger": more["challenger"][2:]})
    last = run(challenger=more["challenger"][:2])
    assert [verdict.exit_status for verdict in (first, incomplete, last)] == [11, 12, 0]
    assert (last.runs, last.try_number, last.line) == ((first.run, incomplete.run, last.run), 2, "pr-7")
    assert client.cases(name, limit=5).total == last.primary.n == 160
    client.reset_budget(name, "A new approach.", line="pr-7")
    client.export(tmp_path / "export")
    assert client.verify(tmp_path / "export").faults == ()
