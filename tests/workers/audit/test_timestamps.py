"""Against an RFC 3161 authority on loopback, made of `openssl ts`."""

import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import msgspec
import pytest

import onrecord
from tests.support import plan

CONFIGURATION = """
[req]
distinguished_name = name
[name]
[root]
basicConstraints = critical, CA:true
keyUsage = critical, keyCertSign
[leaf]
extendedKeyUsage = critical, timeStamping
[tsa]
default_tsa = local
[local]
serial = serial
signer_cert = leaf.pem
signer_key = leaf.key
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256, sha512
"""


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    folder = tmp_path_factory.mktemp("authority")
    (folder / "tsa.cnf").write_text(CONFIGURATION)
    (folder / "serial").write_text("01\n")

    def openssl(command, data=None):
        return subprocess.run(["openssl", *command.split()], cwd=folder, input=data, check=True, capture_output=True)

    request = "req -config tsa.cnf -newkey rsa:2048 -nodes -subj /CN={0} -keyout {0}.key"
    for root in ("root", "other"):
        openssl(f"{request.format(root)} -x509 -extensions root -out {root}.pem")
    signing = "x509 -req -CA root.pem -CAkey root.key -CAcreateserial -extfile tsa.cnf -extensions leaf -out leaf.pem"
    openssl(signing, openssl(request.format("leaf")).stdout)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            (folder / "query").write_bytes(self.rfile.read(int(self.headers["Content-Length"])))
            openssl("ts -reply -config tsa.cnf -queryfile query -out reply")
            self.send_response(200)
            self.end_headers()
            self.wfile.write((folder / "reply").read_bytes() if self.path == "/" else b"not a timestamp")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", folder
        server.shutdown()


def test_a_timestamp_counts_only_under_its_authority_and_on_its_checkpoint(client, authority, tmp_path):
    url, folder = authority
    client.preregister(plan())
    export = tmp_path / "export"
    client.export(export, authority=url)
    assert any("existed by" in line for line in client.verify(export, authority_certificate=folder / "root.pem").proved)
    assert any("timestamp" in line for line in client.verify(export).not_proved)
    assert not client.verify(export, authority_certificate=folder / "other.pem").ok
    for timestamp in (client.checkpoint(authority=url).timestamp, b"junk"):
        moved = msgspec.structs.replace(client.checkpoint(), timestamp=timestamp)
        assert not client.verify(checkpoints=[moved], authority_certificate=folder / "root.pem").ok


def test_an_answer_that_is_no_timestamp_is_an_error(client, authority):
    client.preregister(plan())
    with pytest.raises(onrecord.Unreachable, match="no timestamp"):
        client.checkpoint(authority=f"{authority[0]}broken")
