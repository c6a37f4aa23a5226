"""A run over HTTP takes few requests, and nothing that was sent ahead outlasts it."""

import pytest

import onrecord
from onrecord.client.heads import HeadCache
from onrecord.client.transport import Transport
from onrecord_schemas.record.commands import Head
from tests.support import plan, tie, win


@pytest.fixture
def client(served, name, tmp_path):
    served.admin.preregister(plan(name))
    with onrecord.client.Client(served.url, home=tmp_path, key=served.admin.key) as client:
        yield client


def test_a_run_takes_three_requests_though_others_have_written(served, client, name, monkeypatch):
    client.gate(name)
    served.admin.note(name, "Meanwhile.")
    targets, request = [], Transport.request
    monkeypatch.setattr(Transport, "request", lambda *call: targets.append(call[2]) or request(*call))
    run = client.run(name, **win(prefix=name)).run
    assert targets == ["/api/store", "/api/requests", f"/api/experiments/{name}/runs/{run}?wait=25"]


def test_each_run_meets_the_plan_as_it_is_then(served, client, name):
    with pytest.raises(onrecord.Refused):
        client.run(name, baseline=[{"id": "a"}], challenger=[{"id": "a"}])
    reader = client.ledger.reader
    amended = served.admin.amend(plan(name, bar=0.01), "A higher bar.")
    key = [f"experiment:{name}"]
    assert reader.documents(key) == served.admin.reader().documents(key)
    assert client.run(name, **tie(prefix=name)).plan_hash == amended.plan_hash
    served.admin.withdraw(name, "No longer needed.")
    with pytest.raises(onrecord.Refused, match="withdrawn"):
        client.run(name, **win(prefix=name))


def test_a_service_of_the_first_release_is_named_as_the_cause(client, name, monkeypatch):
    def as_it_answers(*_):
        raise onrecord.Refused("Object contains unknown field `also`")

    monkeypatch.setattr(Transport, "request", as_it_answers)
    with pytest.raises(onrecord.Unreachable, match="service runs an earlier release"):
        client.gate(name)


@pytest.mark.parametrize(("offset", "fault"), [(-1, "forked"), (1_000, "rewound")])
def test_a_remembered_head_is_checked_against_the_lines_sent_ahead(served, client, name, offset, fault):
    seq = served.admin.note(name, "The newest.").seq + offset
    HeadCache(client.home, repr(client.location)).saw(served.ledger, Head(seq, "0" * 64))
    with pytest.raises(onrecord.Tampered, match=fault):
        client.run(name, **win(prefix=name))
