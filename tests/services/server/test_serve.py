"""`onrecord serve` as a process: its own Redis, its addresses and its limits."""

import json
import signal
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

import onrecord
from onrecord import OnrecordError, Refused
from onrecord.client import Client
from onrecord.server.rates import RateLimit
from onrecord_schemas.problems import TooFast
from tests.services.server.support import as_files, certificate, events_in, serving, until
from tests.support import arm_options, call, loss, plan, tie, win


def redis_of(served):
    with served.redis() as server:
        return psutil.Process(server.info()["process_id"])


def ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_its_redis_is_private_is_restarted_and_does_not_outlive_it(tmp_path):
    with serving(tmp_path) as served:
        served.admin.preregister(plan())
        verdict = served.admin.run("trial", **win())
        assert "another `onrecord serve`" in call("serve", "--port", 0, status=2).stderr
        assert stat.S_IMODE((tmp_path / "ledger" / "redis").stat().st_mode) == 0o700
        assert not redis_of(served).net_connections("inet")

        redis_of(served).kill()
        until(lambda: events_in(served.log, "restarted Redis"))
        assert served.admin.run("trial", **tie(prefix="more")).binding
        server = redis_of(served)
        served.process.kill()
        served.process.communicate(timeout=20)
        until(lambda: ended(server))

    with serving(tmp_path) as again:
        assert again.admin.verdict("trial", verdict.seq).hash == verdict.hash
        server = redis_of(again)
        again.process.send_signal(signal.SIGHUP)
        assert again.process.wait(30) == 0 and ended(server)


def test_an_embedded_ledger_is_adopted_and_its_folder_works_with_or_without_the_service(client, tmp_path):
    client.preregister(plan())
    verdict = client.run("trial", **win())
    with serving(tmp_path) as served:
        assert served.admin.verdict("trial") == verdict
        assert not list((tmp_path / "ledger").glob("*sqlite*"))
        # This client still has the old file open, where an entry would be lost and an answer stale.
        for verb in (lambda: client.note("trial", "Too late."), lambda: client.gate("trial")):
            with pytest.raises(OnrecordError):
                verb()

        subprocess.run(["cp", "-a", tmp_path / "ledger", tmp_path / "copy"], check=True)
        with Client(tmp_path / "copy", home=tmp_path / "elsewhere", key=client.key) as copy:
            copy.override("trial", "retain-baseline", "Only in the copy.")
        assert served.admin.gate("trial").open

    with ThreadPoolExecutor() as pool:
        assert all(pool.map(lambda _: call("gate", "trial"), range(3)))
    call("run", "trial", *arm_options(tmp_path, loss(prefix="more")), status=10)
    assert json.loads(call("verify", "--json").stdout)["recomputed"] == 2
    assert not (tmp_path / "ledger/redis/socket").exists()


def test_it_follows_a_rotated_key_and_is_not_ready_with_a_revoked_one(tmp_path):
    with serving(tmp_path) as served, served.http() as http:
        admin = served.admin
        admin.preregister(plan())
        admin.rotate()
        assert admin.run("trial", **win()).binding and http.get("/readyz").is_success
        admin.grant("founder", admin.key.public, ["admin"])
        assert http.get("/readyz").status_code == 503
        assert "already in use)" in call("serve", "--port", served.url.rpartition(":")[2], status=2).stderr


def test_tls_a_long_folder_the_rate_limit_and_no_worker(tmp_path, monkeypatch):
    (folder := tmp_path / ("long " * 20)).mkdir()
    chain, key = certificate(tmp_path)
    with serving(folder, "--tls-certificate", chain, "--tls-key", key, "--rate", 20, "--workers", 0) as served:
        with pytest.raises(Refused, match="not trusted"):
            served.admin.list()
        monkeypatch.setenv("SSL_CERT_FILE", str(chain))
        with onrecord.open(served.url, home=folder / "home") as admin:
            admin.preregister(plan())
            with served.http(admin.token("ci", ["runner"])) as http:
                queued = http.post("/api/experiments/trial/runs?wait=0", files=as_files(win()))
                assert (queued.status_code, queued.json()["status"]) == (202, "pending")
                limited = until(lambda: [r for _ in range(50) if (r := http.get("/healthz")).status_code == 429])[0]
                assert (limited.json()["kind"], limited.headers["Retry-After"]) == ("too-fast", "1")
            assert admin.gate("trial").basis == "pending"


def test_one_caller_does_not_use_up_anothers_rate():
    limit = RateLimit(0.75)
    limit.take("eager")
    with pytest.raises(TooFast):
        limit.take("eager")
    limit.take("other")


@pytest.mark.parametrize(
    ("options", "cause"),
    [(("--host", "0.0.0.0"), "--url"), (("--host", "0.0.0.0", "--url", "http://ledger.example"), "in the clear")],
)
def test_it_will_not_listen_beyond_loopback_without_an_https_address(tmp_path, options, cause):
    assert cause in call("serve", "--port", 0, *options, status=2).stderr
    assert not (tmp_path / "ledger").exists()
