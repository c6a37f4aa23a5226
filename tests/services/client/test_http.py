import socket
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import pytest

from onrecord.client import transport
from onrecord.client.transport import Transport
from onrecord_ledger.log.keys import Key
from onrecord_schemas.errors import Refused, Unreachable


@contextmanager
def answering(status=200, delay=0.0):
    """Yields a transport, and the port, target and signature of each request that arrives."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            time.sleep(delay)
            self.rfile.read(int(self.headers["Content-Length"]))
            seen.append((self.client_address[1], self.path, self.headers["Authorization"]))
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.send_header("Content-Length", "0")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        client = Transport(f"http://127.0.0.1:{server.server_port}", Key())
        try:
            yield client, seen
        finally:
            client.close()
            server.shutdown()


def test_the_target_goes_as_signed_on_one_connection_until_it_is_closed():
    target = f"/api/experiments/../{quote('a@b/é %41', safe='')}?wait=1"
    with answering() as (client, seen):
        client.request("POST", target)
        client.request("POST", target)
        client.close()
        client.request("POST", target)
    ports, targets, _ = zip(*seen, strict=True)
    assert ports[0] == ports[1] != ports[2] and set(targets) == {target}


@pytest.mark.parametrize("status", [307, 503])
def test_each_attempt_is_signed_anew_and_no_redirect_is_followed(status, monkeypatch):
    monkeypatch.setattr(transport, "PAUSES", (0, 0))
    with answering(status) as (client, seen), pytest.raises(Unreachable, match=f"status {status}"):
        client.request("POST", "/api/store")
    _, targets, signatures = zip(*seen, strict=True)
    assert targets == ("/api/store",) * 3 and len(set(signatures)) == 3


def test_an_upload_may_take_longer_than_connecting_may(monkeypatch):
    monkeypatch.setattr(transport, "CONNECT_SECONDS", 0.05)
    monkeypatch.setattr(transport, "PAUSES", ())
    with answering(delay=0.3) as (client, _):
        assert client.request("POST", "/api/requests", bytes(2**25)) == b""


def test_an_error_gives_the_cause_and_never_the_login_of_the_proxy(monkeypatch):
    monkeypatch.setattr(transport, "PAUSES", ())
    monkeypatch.setenv("no_proxy", "")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setenv("https_proxy", f"user:secret@{address}")
        with pytest.raises(Unreachable, match=r"example did not answer: \[Errno \d+\] Connection refused$"):
            Transport("https://ledger.example", Key()).request("GET", "/")
        monkeypatch.setenv("https_proxy", f"user:secret/@{address}")
        with pytest.raises(Refused, match="percent-encode") as refusal:
            Transport("https://ledger.example", Key()).request("GET", "/")
    assert "secret" not in str(refusal.value)
