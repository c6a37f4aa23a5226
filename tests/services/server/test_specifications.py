import subprocess
import sys
from pathlib import Path

from onrecord_schemas.record.commands import ROLES
from tests.services.server.support import serving
from tests.support import ROOT, plan, win


def test_schemathesis_finds_no_server_error_and_no_answer_outside_the_schema(tmp_path):
    with serving(tmp_path, "--rate", 100_000) as served:
        served.admin.preregister(plan())
        served.admin.run("trial", **win())
        (tmp_path / "schemathesis.toml").write_text('[parameters]\n"path.id" = "trial"\n"query.wait" = 0\n')
        done = subprocess.run(
            [
                *(Path(sys.executable).with_name("schemathesis"), "run", ROOT / "schemas" / "openapi.json"),
                *("--url", served.url, "--header", f"Authorization: Bearer {served.admin.token('founder', ROLES)}"),
                *("--checks", "not_a_server_error,response_schema_conformance,content_type_conformance"),
                *("--phases", "coverage,fuzzing", "--max-examples", "10", "--seed", "1"),
                *("--exclude-path", "/api/events"),  # It never ends.
            ],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert served.admin.verify().ok
