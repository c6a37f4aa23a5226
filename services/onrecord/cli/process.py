"""Tunes the process that the command runs in. The Python client leaves its caller's process alone."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# From glibc's malloc.h.
M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8


@contextmanager
def tuned_process() -> Iterator[None]:
    # The statistics multiply no large matrices, and starting BLAS's threads takes longer than a small run.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Arrow's own allocator keeps freed pages from numpy, which then faults in new ones.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Start-up makes many objects and frees none.
    gc.set_threshold(100_000)
    # A stream that the shell closed reads as empty and takes any output, so the exit status stays the command's own.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115
    status: object = None

    def skip_teardown() -> None:
        if not isinstance(status, int):
            return
        try:
            sys.stderr.flush()
            sys.stdout.flush()
        except OSError:
            # A failure has been reported already. A success is left for the interpreter to turn into one.
            if status == 0:
                return
        os._exit(status)

    # Only the first handler runs last, after every thread and every other handler. A tracer may have come before.
    if not atexit._ncallbacks():
        atexit.register(skip_teardown)
    try:
        yield
    except SystemExit as ending:
        status = ending.code
        raise


def reuse_freed_memory() -> None:
    """For a command that reads results and ends. glibc would unmap each large array, and fault in the next one."""
    import ctypes

    if sys.platform != "linux" or not hasattr(libc := ctypes.CDLL(None), "gnu_get_libc_version"):
        return
    # Huge pages gain nothing on memory that is reused, and a virtual machine can be very slow to supply them.
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    for option, value in ((M_MMAP_MAX, 0), (M_TRIM_THRESHOLD, -1), (M_ARENA_MAX, 1)):
        libc.mallopt(option, value)
