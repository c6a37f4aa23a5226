"""Replaces a folder in one step with a draft that was made beside it, and clears away drafts that were abandoned."""

import ctypes
import errno
import fcntl
import os
import secrets
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from onrecord_ledger.log.hashing import digest
from onrecord_ledger.stores.places import sync
from onrecord_schemas.errors import Refused, naming
from onrecord_workers.progress import Progress, silent

PREFIX, SCRATCH_PREFIX = ".onrecord-export-", "onrecord-scratch-"
# The C library's call that exchanges two paths, and its name for the working folder. The flag is 2 on both systems.
_EXCHANGE, _HERE = ("renameatx_np", -2) if sys.platform == "darwin" else ("renameat2", -100)


@contextmanager
def draft_of(folder: Path, progress: Progress) -> Iterator[Path]:
    """An empty private folder, which takes the place of `folder` if the block ends well.

    Each target has one scratch folder, and its drafts take turns by locking that. One that is not locked is abandoned.
    """
    made = [parent for parent in folder.parents if not parent.exists()]
    folder.parent.mkdir(parents=True, exist_ok=True)
    _sweep(folder.parent, PREFIX)
    scratch = folder.with_name(f"{PREFIX}{os.getuid()}-{digest(os.fsencode(folder.name))[:16]}")
    with naming(folder), _draft_in(scratch, progress) as draft:
        yield draft
        for path in (*draft.rglob("*"), draft):
            sync(path)
        _switch(draft, folder)
        for path in (folder, *made):
            sync(path.parent)


def scratch_folder() -> AbstractContextManager[Path]:
    """A temporary folder. A killed audit leaves a large one behind, which the next clears away."""
    _sweep(parent := Path(tempfile.gettempdir()), SCRATCH_PREFIX)
    return _draft_in(parent / f"{SCRATCH_PREFIX}{secrets.token_hex(8)}", silent)


@contextmanager
def _draft_in(scratch: Path, progress: Progress) -> Iterator[Path]:
    with _turn_in(scratch, progress):
        try:
            _empty(scratch)
            (draft := scratch / "new").mkdir(mode=0o700)
            yield draft
        finally:
            _empty(scratch)
            scratch.rmdir()


def write_private(path: Path, data: bytes) -> None:
    """Appends to a file that only its owner may read."""
    with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(data)


@contextmanager
def _turn_in(scratch: Path, progress: Progress) -> Iterator[None]:
    while True:
        scratch.mkdir(mode=0o700, exist_ok=True)
        with ExitStack() as stack:
            try:
                if not _is_own(scratch):
                    raise Refused(f"{scratch} is not a folder of yours; remove it, or export to another folder")
                try:
                    stack.enter_context(_locked(scratch, fcntl.LOCK_NB))
                except BlockingIOError:
                    with progress("Waiting for another export to this folder", None):
                        stack.enter_context(_locked(scratch))
            except FileNotFoundError:
                continue
            yield
            return


@contextmanager
def _locked(scratch: Path, flags: int = 0) -> Iterator[None]:
    """Raises FileNotFoundError if the last holder has removed it."""
    descriptor = os.open(scratch, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        if not os.path.samestat(os.fstat(descriptor), scratch.lstat()):
            raise FileNotFoundError(scratch)
        yield
    finally:
        os.close(descriptor)


def _is_own(scratch: Path) -> bool:
    return stat.S_ISDIR((found := scratch.lstat()).st_mode) and found.st_uid == os.getuid()


def _switch(draft: Path, folder: Path) -> None:
    if folder.exists():
        if exchange(draft, folder):
            return
        # NFS, for one, cannot exchange. Cut off here, the earlier folder is put back by the next export.
        (old := draft.with_name("old")).mkdir()
        folder.rename(old / folder.name)
    draft.rename(folder)


def exchange(first: Path, second: Path) -> bool:
    """False where the file system cannot."""
    call = getattr(ctypes.CDLL(None, use_errno=True), _EXCHANGE, None)
    if call and call(_HERE, os.fsencode(first), _HERE, os.fsencode(second), 2) == 0:
        return True
    if call and (code := ctypes.get_errno()) not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
        raise OSError(code, os.strerror(code), str(second))
    return False


def _sweep(parent: Path, prefix: str) -> None:
    for scratch in parent.glob(f"{prefix}*"):
        with suppress(BlockingIOError, FileNotFoundError):
            if _is_own(scratch):
                with _locked(scratch, fcntl.LOCK_NB):
                    _empty(scratch)
                    scratch.rmdir()


def _empty(scratch: Path) -> None:
    # While the draft is still there, this is somebody's only backup.
    for old in scratch.glob("old/*") if (scratch / "new").exists() else ():
        if not any((folder := scratch.with_name(old.name)).glob("*")):
            old.rename(folder)
    for path in scratch.iterdir():
        shutil.rmtree(path)
