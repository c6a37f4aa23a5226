import os
import subprocess
import sys
import zipfile

from tests.support import ROOT


def test_the_wheel_holds_every_source_file_and_runs_the_demo_elsewhere(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    for package in ROOT.glob("*/onrecord*/py.typed"):
        files = (path for path in package.parent.rglob("*") if path.is_file() and path.suffix != ".pyc")
        assert [path for path in files if not (site / path.relative_to(package.parents[1])).exists()] == []
    program = "import sys, onrecord.cli as cli; print(cli.__file__); sys.argv[1:] = ['demo']; cli.main()"
    environment = os.environ | {"PYTHONPATH": str(site)}
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.stdout.startswith(str(site)) and "NOT VERIFIED" in done.stdout
