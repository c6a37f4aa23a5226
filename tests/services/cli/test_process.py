import subprocess
import sys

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


def test_the_quick_exit_loses_no_output_thread_handler_or_status(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (11, "buffered thread handler", "")
