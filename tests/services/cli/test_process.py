import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
import atexit, sys, threading
from onrecord.cli.process import reuse_freed_memory, tuned_process
with tuned_process():
    reuse_freed_memory()
    atexit.register(sys.stdout.write, "handler")
    threading.Thread(target=lambda: threading.main_thread().join() or sys.stdout.write("thread ")).start()
    sys.stdout.write("buffered ")
    sys.exit(11)
"""


def python(program):
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


def test_the_quick_exit_loses_no_output_thread_handler_or_status(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    assert python(PROGRAM) == (11, "buffered thread handler", "")


@pytest.mark.parametrize(
    "before",
    [
        "import atexit; atexit.register(print, end=' earlier')",
        # All finalizers share the exit handler that the first one registers, and the head cache is saved by one.
        "import weakref; weakref.finalize(int, print, end=' earlier')",
    ],
)
def test_a_handler_from_before_the_command_still_runs(before):
    assert python(before + PROGRAM) == (11, "buffered thread handler earlier", "")


def test_tuning_the_allocator_reserves_no_memory():
    limit = "import resource; resource.setrlimit(resource.RLIMIT_AS, (2**29, 2**29))"
    assert python(limit + PROGRAM) == (11, "buffered thread handler", "")


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_full_disk_under_the_output_is_one_plain_error(options, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    monkeypatch.setenv("ONRECORD_HOME", str(tmp_path))
    command = [sys.executable, "-c", "from onrecord.cli import main; main()", "key", *options]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (4, "onrecord: [Errno 28] No space left on device\n")


@pytest.mark.parametrize(
    ("arguments", "status"), [("key >&-", 0), ("key --json >&- 2>&-", 0), ("gate absent 2>&-", 2), ("init - <&-", 2)]
)
def test_a_closed_stream_changes_no_status(arguments, status, tmp_path, monkeypatch):
    monkeypatch.setenv("ONRECORD_HOME", str(tmp_path))
    command = ["sh", "-c", f'"$0" -c "from onrecord.cli import main; main()" {arguments}', sys.executable]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == status, done.stderr
