"""Addresses, retries and wording, and then the real service."""

import asyncio
import json
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from onrecord.server.notifications import checks, courier
from onrecord.server.notifications.addresses import parse_address
from onrecord.server.notifications.courier import Courier
from onrecord.server.notifications.notifier import Notifier
from onrecord.server.notifications.outbox import Outbox
from onrecord.server.notifications.slack import slack_message
from onrecord.server.pages.auditor import Auditor
from onrecord_ledger.stores.redis import BLOB, CHAIN, RedisStore
from onrecord_schemas import notifications as n
from onrecord_schemas.errors import Refused
from onrecord_schemas.record.events import Candidate
from onrecord_schemas.views import Audit, Fault
from tests.services.server.notifications.support import OLD_SECRET, PATH, SECRET, STANDING, receiving
from tests.services.server.support import FAST, certificate, environment, events_in, serving, until
from tests.services.server.test_deploy import deployed_redis
from tests.support import call, loss, plan, win

QUIET = (*FAST, "--audit-hours", 0)


def change(name="new"):
    about = n.AboutGate("0", "https://ledger.example/x", "trial", Candidate(name), "open", "shut", None, "verdict", 4)
    return n.ChangedGate(datetime.now(UTC), about)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (f"http://receiver.example/hidden {SECRET}", "https://"),
        (f"https://user:hidden@receiver.example/ {SECRET}", "no login"),
        (f"https://receiver.example:hidden/ {SECRET}", "https://"),
        (f"{SECRET} https://receiver.example/hidden", "must begin"),
        ("https://receiver.example/hidden", "needs a signing secret"),
        ("https://receiver.example/ whsec_hidden", "24 to 64 bytes"),
        (f"https://receiver.example/ {SECRET} hidden", "word 3"),
    ],
)
def test_a_bad_address_is_refused_without_being_quoted(value, words):
    with pytest.raises(Refused, match=f"ONRECORD_WEBHOOK_OPS.*{words}") as refusal:
        parse_address("ONRECORD_WEBHOOK_OPS", value)
    assert "hidden" not in str(refusal.value) and SECRET not in str(refusal.value)


def test_users_text_stays_text_in_slack():
    message = slack_message(change("<!channel> @here `*x*` <https://evil.example|y> #all\nIt is OPEN & fine"))
    section = message["blocks"][0]["text"]
    assert section["type"] == "plain_text" and "&lt;!channel&gt;" in section["text"] and "\n" not in section["text"]
    words = message["text"].removesuffix("\nhttps://ledger.example/x")
    assert not [mark for mark in ("<", "@here", "://", "evil.example", "#all", "\n") if mark in words]
    assert words.count("`") == 4


@pytest.fixture
def outbox(redis_url):
    with closing(RedisStore(redis_url)) as store:
        (outbox := Outbox(store)).enrol(["webhook"])
        outbox.add(change("first"))
        outbox.add(change("second"))
        yield outbox


def stepper(outbox, receiver, *words):
    one = Courier(outbox, parse_address("ONRECORD_WEBHOOK", " ".join([receiver.url, SECRET, *words])))
    return lambda: asyncio.run(one.step())


def names(requests):
    return [request.json["data"]["candidate"]["name"] for request in requests]


def test_retries_back_off_and_keep_the_id_and_the_order(outbox):
    with receiving(503) as receiver:
        step = stepper(outbox, receiver)
        assert [step() for _ in range(3)] == pytest.approx([1, 2, 4], rel=0.21)
        receiver.headers["Retry-After"] = "120"
        assert step() == 120
        receiver.status = 204
        assert [step(), step()] == [0, 0]
    assert names(receiver.attempts) == ["first"] * 5 + ["second"]
    assert len({request.headers["webhook-id"] for request in receiver.attempts}) == 2


def test_a_redirect_is_not_followed_and_gone_stops_the_address(outbox):
    with receiving(307) as receiver, receiving() as elsewhere:
        receiver.headers["Location"] = elsewhere.url
        (step := stepper(outbox, receiver))()
        assert not elsewhere.attempts and "redirects are not followed" in checks.delivery(outbox)[1]
        receiver.status = 410
        assert step() == float("inf") and outbox.backlogs()[0].messages == 2


@pytest.mark.parametrize(("status", "limit"), [(400, "TRIED_WHEN_REJECTED_FOR"), (500, "TRIED_FOR")])
def test_a_message_that_is_never_taken_gives_way(outbox, monkeypatch, status, limit):
    monkeypatch.setattr(checks, "STUCK", timedelta(0))
    with receiving(status) as receiver:
        step = stepper(outbox, receiver)
        assert step() and step() and checks.delivery(outbox)[0] == "failed"
        monkeypatch.setattr(courier, limit, timedelta(0))
        step()
        receiver.status = 204
        step()
    assert names(receiver.taken) == ["second"]
    assert checks.delivery(outbox) == ("warning", "webhook never got 1 message")


def test_an_address_gets_only_its_types_and_nothing_from_before_it(outbox):
    with receiving() as receiver:
        step = stepper(outbox, receiver, "audit.failed")
        assert [step(), step()] == [0, 0] and not receiver.attempts
    outbox.enrol(["webhook", "slack"])
    assert [backlog.messages for backlog in outbox.backlogs()] == [0, 0]


def test_https_needs_a_trusted_certificate(outbox, tmp_path, monkeypatch):
    with receiving(tls=(files := certificate(tmp_path))) as receiver:
        (step := stepper(outbox, receiver))()
        assert "not trusted" in checks.delivery(outbox)[1]
        monkeypatch.setenv("SSL_CERT_FILE", str(files[0]))
        step()
    assert names(receiver.attempts) == ["first"]


def test_an_audit_from_the_pages_is_told_without_its_faults_words(outbox):
    address = parse_address("ONRECORD_WEBHOOK", f"https://receiver.example/ {SECRET}")
    notifier = Notifier(outbox.store, n.About("0", ""), [address], audit_hours=0, audit_memory_mib=1, lease_seconds=1)
    faults = (Fault("verdict", 7, "case-001 differs"),)
    audit = Audit(
        ok=False,
        faults=faults,
        ledger="0",
        entries=9,
        head=None,
        recomputed=0,
        not_recomputable=(),
        proved=(),
        not_proved=(),
    )
    Auditor(notifier.audited).start(lambda progress: audit)
    message = until(lambda: outbox.after(2)).notification
    assert "1 fault (verdict), the first at entry 7" in slack_message(message)["text"] and "case" not in repr(message)


def types(receiver):
    return [request.json["type"] for request in receiver.taken]


def test_the_service_signs_and_neither_a_silent_address_nor_a_kill_loses_anything(tmp_path):
    """Under the deployed ACL."""
    with deployed_redis(tmp_path) as urls, receiving() as hook, receiving() as slack, receiving(None) as late:
        variables = {"ledger": urls["service"], "webhook": f"{hook.url} {SECRET} {OLD_SECRET}", "slack": slack.url}
        with serving(tmp_path, *QUIET, **variables, webhook_late=f"{late.url} {SECRET}") as served:
            served.admin.preregister(plan(**STANDING))
            assert served.admin.run("trial", **win(), identity={"commit": "abc"}).gate.open
            until(lambda: len(hook.taken) == len(slack.taken) == 2 and late.attempts)
            with served.http(served.admin.token("monitor", ["reader"])) as http:
                assert 'onrecord_notification_backlog{address="webhook-late"} 2.0' in http.get("/metrics").text
            served.process.kill()
        logs, late.status = served.log.read_text(), 204
        call("rebuild", env=environment(ledger=urls["service"], home=tmp_path / "home"))
        with serving(tmp_path, *QUIET, **variables, webhook_late=f"{late.url} {SECRET}") as served:
            until(lambda: len(late.taken) == 2)
            hook.status = 500
            served.admin.withdraw("trial", "Done.")
            until(lambda: events_in(served.log, "notification failed"))
            hook.status, slack.status = 204, 404
            until(lambda: len(hook.taken) == 3)
            env = environment(**variables, home=tmp_path / "home")
            report = call("doctor", "--notify", "--json", env=env, status=3).stdout
    statuses = {check["check"]: check["status"] for check in json.loads(report)["checks"]}
    assert (statuses["webhook"], statuses["slack"]) == ("ok", "failed")
    assert types(hook) == ["verdict.recorded", "gate.changed", "gate.changed", "address.tested"]
    assert late.attempts[0].headers["webhook-id"] == late.taken[0].headers["webhook-id"]
    assert "is now OPEN for new (commit=abc)" in slack.taken[1].json["blocks"][0]["text"]["text"]
    for request in hook.taken:
        assert request.path == PATH
        assert Webhook(SECRET).verify(request.body, request.headers) == request.json
        assert Webhook(OLD_SECRET).verify(request.body, request.headers) == request.json
    with pytest.raises(WebhookVerificationError):
        Webhook(OLD_SECRET).verify(late.taken[0].body, late.taken[0].headers)
    logs += served.log.read_text() + report
    assert not [text for text in (PATH, SECRET[6:], hook.url.split("/")[2], '"waiting"') if text in logs]


def test_replicas_share_the_sending_and_the_audits(tmp_path, redis_url):
    (tmp_path / "second").mkdir()
    with receiving() as hook, closing(RedisStore(redis_url)) as store:
        variables = {"ledger": redis_url, "webhook": f"{hook.url} {SECRET}", "home": tmp_path / "home", "audits": True}
        with serving(tmp_path, **variables) as one, serving(tmp_path / "second", "--workers", 0, **variables) as two:
            until(lambda: events_in(one.log, "audit") or events_in(two.log, "audit"))
            one.admin.preregister(plan())
            one.admin.run("trial", **loss())
            until(lambda: len(hook.taken) == 2)
            store.redis.xdel(CHAIN, "4-0")
            until(lambda: len(hook.taken) == 3)
    assert types(hook) == ["verdict.recorded", "gate.changed", "audit.failed"]
    assert hook.taken[-1].json["data"]["kinds"] == ["checkpoint"]


def test_a_scheduled_audit_finds_altered_evidence(tmp_path, redis_url):
    with receiving() as hook, closing(RedisStore(redis_url)) as store:
        address = f"{hook.url} {SECRET} audit.failed"
        with serving(tmp_path, "--audit-hours", 0.0003, ledger=redis_url, webhook=address) as served:
            served.admin.preregister(plan())
            served.admin.run("trial", **win())
            store.redis.append(BLOB + served.admin.show("trial").runs[0].evidence_hash, b"altered")
            data = until(lambda: hook.taken)[0].json["data"]
    assert "evidence" in data["kinds"] and data["url"] == f"{served.url}/audit"
