"""The service's scheduled audits."""

import asyncio
from contextlib import closing

import onrecord
from onrecord.server.notifications.audits import Audits
from onrecord.server.notifications.outbox import Outbox
from onrecord.server.pages.auditor import Auditor
from onrecord_ledger.stores.redis import RedisStore
from onrecord_schemas.errors import Unreachable
from onrecord_schemas.notifications import About
from tests.services.server.support import serving, until
from tests.support import plan
from tests.workers.audit.damage import delete


def test_a_scheduled_failure_reaches_every_replica_and_no_unfinished_audit_hides_it(redis_url):
    with onrecord.open(redis_url) as client:
        delete(redis_url, client.preregister(plan()).seq)

    def cut_off(progress):
        raise Unreachable("the store went away")

    with closing(RedisStore(redis_url)) as store:
        one, other = (Audits(Outbox(store), About("0", ""), 24, 2048) for _ in range(2))
        asyncio.run(one.step())
        (auditor := Auditor(recall=other.last)).start(cut_off)
        assert until(lambda: auditor.unfinished) == "the store went away"
        assert "entry 2 is lost" in auditor.last().audit.faults[0].detail


def test_a_service_with_no_address_audits_too(redis_url, tmp_path):
    with serving(tmp_path, audits=True, ledger=redis_url), closing(RedisStore(redis_url)) as store:
        assert until(Audits(Outbox(store), About("0", ""), 24, 2048).last).audit.ok
