"""Runs a folder's Redis until nobody holds its users' lock. A lock ends with its holder, however that dies."""

import fcntl
import subprocess
import sys
import threading
from pathlib import Path


def main(users: str, server_lock: str, *command: str) -> int:
    # Redis inherits the lock on the folder, which so outlasts even this process.
    server = subprocess.Popen(command, pass_fds=[int(server_lock)])
    with Path(users).open("a") as lock:

        def stop_when_unused() -> None:
            fcntl.flock(lock, fcntl.LOCK_EX)
            server.terminate()

        threading.Thread(target=stop_when_unused, daemon=True).start()
        return server.wait()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
