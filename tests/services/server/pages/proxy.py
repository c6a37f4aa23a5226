"""A real nginx on loopback, set up by deploy/nginx.conf, in front of real services."""

import grp
import os
import pwd
import shutil
import socket
import subprocess
from contextlib import contextmanager

from tests.services.server.support import running, until
from tests.support import ROOT

# Browsers accept no Ed25519 certificate.
CERTIFY = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test "
    "-addext subjectAltName=IP:127.0.0.1 -out tls.crt -keyout tls.key"
)


@contextmanager
def nginx(folder, port, *replicas):
    """Yields the certificate. Only the addresses and paths differ from the recipe's."""
    folder.mkdir()
    subprocess.run(CERTIFY.split(), cwd=folder, check=True, capture_output=True)
    recipe = (ROOT / "deploy/nginx.conf").read_text()
    for theirs, ours in {
        "server 127.0.0.1:8417;": " ".join(f"server 127.0.0.1:{replica};" for replica in replicas),
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/onrecord": str(folder),
        "/var/log/nginx": str(folder),
    }.items():
        assert theirs in recipe
        recipe = recipe.replace(theirs, ours)
    scratch = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    # Under root, conda-forge's build would look for a group "nobody", which Debian lacks.
    user = f"user {pwd.getpwuid(os.getuid()).pw_name} {grp.getgrgid(os.getgid()).gr_name};"
    (folder / "nginx.conf").write_text(
        f"{user} daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {scratch}\n{recipe} }}"
    )
    program = shutil.which("nginx") or "/usr/sbin/nginx"
    with running(program, "-p", folder, "-c", "nginx.conf", "-e", "stderr") as process:
        until(lambda: process.poll() is not None or _listens(port))
        assert process.poll() is None
        yield folder / "tls.crt"


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
