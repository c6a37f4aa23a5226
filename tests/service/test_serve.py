"""`onrecord serve` as a process: its own Redis, its addresses and its limits."""

import json
import stat

import psutil
import pytest

import onrecord
from onrecord import Refused
from onrecord.problems import TooFast
from onrecord.service.rates import RateLimit
from tests.service.support import as_files, certificate, serving, until
from tests.support import call, plan, tie, win


def redis_of(served):
    return next(child for child in psutil.Process(served.process.pid).children() if "-server" in child.name())


def test_its_redis_is_private_locked_and_survives_either_being_killed(tmp_path):
    with serving(tmp_path) as served:
        served.admin.preregister(plan())
        verdict = served.admin.run("trial", **win())
        assert "another `onrecord serve`" in call("serve", "--port", 0, status=2).stderr
        assert stat.S_IMODE((tmp_path / "ledger" / "redis").stat().st_mode) == 0o700
        assert not redis_of(served).net_connections("inet")

        redis_of(served).kill()
        with served.http() as http:
            until(lambda: "restarting Redis" in served.log.read_text() and http.get("/readyz").is_success)
        assert served.admin.run("trial", **tie(prefix="more")).binding
        served.process.kill()
        served.process.wait()

    with serving(tmp_path) as again:
        assert again.admin.verdict("trial", verdict.seq).hash == verdict.hash
        # The folder now stands for the served ledger, and not for a new one beside it.
        assert json.loads(call("show", "trial", "--json").stdout)["attempts"] == 2
        server = redis_of(again)
    assert again.process.returncode == 0 and not server.is_running()


def test_an_embedded_ledger_is_never_hidden_and_can_be_adopted(client, tmp_path):
    client.preregister(plan())
    verdict = client.run("trial", **win())
    client.close()
    assert "--adopt" in call("serve", "--port", 0, status=2).stderr
    with serving(tmp_path, "--adopt") as served:
        assert served.admin.verdict("trial") == verdict
        assert served.admin.verify().ok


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
