import re
import subprocess
import sys
from pathlib import Path

from onrecord.server.api import openapi
from tests.services.server.support import environment, serving
from tests.support import ROOT


def test_the_commands_on_the_pages_work_as_written(tmp_path):
    pages = "".join((ROOT / "docs" / name).read_text() for name in ("service.md", "api.md"))
    start, *blocks = re.findall(r"```sh\n(.*?)```", pages, re.S)
    assert start == "make serve\n"
    with serving(tmp_path, home=tmp_path / ".config/onrecord") as served:
        script = "".join(blocks).replace("http://127.0.0.1:8417", served.url).replace(". .venv/bin/activate\n", "")
        variables = environment() | {"HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
        variables["PATH"] = f"{Path(sys.executable).parent}:{variables['PATH']}"
        done = subprocess.run(["bash", "-ec", script], cwd=ROOT, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert '"open":true,"exit_status":0}' in done.stdout and '"open":false,"exit_status":10}' in done.stdout


def test_the_api_page_names_every_endpoint():
    page = (ROOT / "docs/api.md").read_text()
    paths = set(openapi()["paths"]) - {"/metrics", "/api/openapi.json"}
    assert not [path for path in paths if path.removeprefix("/api/commands/") not in page]
