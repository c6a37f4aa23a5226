"""The embedded store: one SQLite file."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from operator import itemgetter
from pathlib import Path
from typing import Any

import msgspec

from onrecord_ledger.stores import PAGE, POSITION, Batch, SecondClock
from onrecord_ledger.stores.base import BaseStore
from onrecord_ledger.stores.clocks import file_clock
from onrecord_ledger.stores.privacy import make_private, shared_mode
from onrecord_ledger.stores.unfinished import finished_documents
from onrecord_schemas.errors import Tampered, Unreachable

FILE_NAME = "ledger.sqlite"
LOCK_WAIT_SECONDS = 60
SCRATCH_CACHE_KIB = 32 * 2**10

_SCHEMA = """
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS entries (seq INTEGER PRIMARY KEY, line BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS blobs (hash TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS documents (key TEXT PRIMARY KEY, body BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS topics (topic TEXT, seq INTEGER, PRIMARY KEY (topic, seq)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS pending (run INTEGER PRIMARY KEY);
COMMIT;
"""
# Made at the first mark, since earlier releases' files lack it and may be read-only.
_MARKS = "CREATE TABLE IF NOT EXISTS marks (kind TEXT, key TEXT, value BLOB, PRIMARY KEY (kind, key)) WITHOUT ROWID"
_HAS_MARKS = "SELECT 1 FROM sqlite_master WHERE name = 'marks'"


class SqliteStore(BaseStore):
    """Makes its file at the first write, so that reading an empty folder leaves it empty."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.path = folder.absolute() / FILE_NAME
        self._lock = threading.Lock()
        self._is_private = False
        self._connection: sqlite3.Connection | None = None

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            raise Unreachable(f"{self.path}: {error}") from error
        except sqlite3.DatabaseError as error:
            raise Tampered(f"{self.path} is damaged: {error}") from error

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        with self._translated_errors(), self._lock:
            if self._connection is None:
                self._connection = self._connect()
            with self._connection:
                yield self._connection

    def _connect(self) -> sqlite3.Connection:
        if not self.path.exists():
            self._create()
        connection = sqlite3.connect(
            self.path, timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        connection.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON")
        return connection

    def _create(self) -> None:
        """Builds the file aside and links it into place, so that nobody opens one without its tables."""
        import tempfile

        make_private(self.path.parent)
        with tempfile.TemporaryDirectory(dir=self.path.parent) as folder:
            draft = Path(folder, FILE_NAME)
            # SQLite gives its log the mode of the database.
            draft.touch()
            draft.chmod(shared_mode(self.path.parent))
            connection = sqlite3.connect(draft, isolation_level=None)
            connection.executescript(_SCHEMA)
            connection.close()
            with suppress(FileExistsError):
                self.path.hardlink_to(draft)

    def _rows(self, query: str, *parameters: object) -> list[Any]:
        if self._connection is None:
            with self._translated_errors():
                if not self.path.exists():
                    return []
                if not os.access(self.path.parent, os.W_OK):
                    return self._read_only_rows(query, parameters)
        with self._database() as database:
            return database.execute(query, parameters).fetchall()

    def _read_only_rows(self, query: str, parameters: Sequence[object]) -> list[Any]:
        """Without a writer's log beside it, a read-only folder can be read only as if its file never changed.

        So each read has a connection of its own, and counts only if nobody wrote meanwhile.
        """
        while True:
            before = has_log, _ = self._stamp()
            uri = f"{self.path.as_uri()}?{'mode=ro' if has_log else 'immutable=1'}"
            try:
                with closing(sqlite3.connect(uri, timeout=LOCK_WAIT_SECONDS, uri=True)) as database:
                    rows = database.execute(query, parameters).fetchall()
                if has_log or self._stamp() == before:
                    return rows
            except sqlite3.DatabaseError:
                if self._stamp() == before:
                    raise

    def _stamp(self) -> tuple[bool, tuple[int, int]]:
        has_log, file = Path(f"{self.path}-wal").exists(), self.path.stat()
        return has_log, (file.st_mtime_ns, file.st_size)

    def _values(self, query: str, *parameters: object) -> list[Any]:
        return [row[0] for row in self._rows(query, *parameters)]

    def _by_key(self, query: str, keys: Sequence[object]) -> list[Any]:
        found = dict(self._rows(f"{query} IN (SELECT value FROM json_each(?))", msgspec.json.encode(keys).decode()))
        return [found.get(key) for key in keys]

    def last(self) -> tuple[int, bytes] | None:
        return next(iter(self._rows("SELECT seq, CAST(line AS BLOB) FROM entries ORDER BY seq DESC LIMIT 1")), None)

    def lines(self, after: int, limit: int) -> list[bytes]:
        return self._values("SELECT CAST(line AS BLOB) FROM entries WHERE seq > ? ORDER BY seq LIMIT ?", after, limit)

    def lines_at(self, seqs: Sequence[int]) -> list[bytes | None]:
        return self._by_key("SELECT seq, CAST(line AS BLOB) FROM entries WHERE seq", seqs)

    def topic(self, name: str, limit: int, before: int | None = None) -> list[int]:
        query = "SELECT seq FROM topics WHERE topic = ? AND seq < ? ORDER BY seq DESC LIMIT ?"
        return self._values(query, name, 2**62 if before is None else before, limit)

    def documents(self, keys: Sequence[str]) -> list[bytes | None]:
        found = self._by_key("SELECT key, CAST(body AS BLOB) FROM documents WHERE key", [*keys, POSITION])
        return finished_documents(keys, found)

    def mark(self, group: str, key: str) -> bytes | None:
        query = "SELECT value FROM marks WHERE kind = ? AND key = ?"
        return next(iter(self._values(query, group, key)), None) if self._rows(_HAS_MARKS) else None

    def marks(self, group: str) -> dict[str, bytes]:
        return dict(self._rows("SELECT key, value FROM marks WHERE kind = ?", group)) if self._rows(_HAS_MARKS) else {}

    def _inline_blob(self, hash: str, span: slice | None) -> bytes | None:
        column = "CAST(data AS BLOB)"
        if span:
            length = span.stop - span.start
            column = f"ifnull(substr({column}, {span.start + 1:d}, {length:d}), x'')" if length else "x''"
        return next(iter(self._values(f"SELECT {column} FROM blobs WHERE hash = ?", hash)), None)

    def _inline_hashes(self) -> Iterator[str]:
        return iter(self._values("SELECT hash FROM blobs"))

    def folder(self) -> Path:
        return self.path.parent

    def now(self) -> datetime:
        return datetime.now(UTC)

    def second_clock(self) -> SecondClock:
        return file_clock(self.folder())

    def pending(self, limit: int) -> list[int]:
        return self._values("SELECT run FROM pending ORDER BY run LIMIT ?", limit)

    def _write(self, batch: Batch) -> bool:
        with self._database() as database:
            if not self._is_private:
                # An earlier release left its folders open to every account.
                make_private(self.path.parent)
                self._is_private = True
            database.execute("BEGIN IMMEDIATE")
            check = "SELECT (SELECT body FROM documents WHERE key = ?), (SELECT ifnull(max(seq), 0) FROM entries)"
            position, length = database.execute(check, (POSITION,)).fetchone()
            moved_on = position != batch.base and not batch.any_position
            if moved_on or min(batch.lines, default=length + 1) != length + 1:
                return False
            if batch.marks or batch.expects:
                database.execute(_MARKS)
            for mark, value in batch.expects.items():
                found = database.execute("SELECT value FROM marks WHERE kind = ? AND key = ?", mark).fetchone()
                if (found and found[0]) != value:
                    return False
            marks = batch.marks.items()
            for table in ("documents", "topics", "pending") if batch.reset else ():
                database.execute(f"DELETE FROM {table}")
            for statement, rows in (
                ("INSERT INTO entries VALUES (?, ?)", batch.lines.items()),
                # In the order of their keys, many rows meet each page of the table once.
                ("INSERT OR REPLACE INTO documents VALUES (?, ?)", sorted(batch.documents.items(), key=itemgetter(0))),
                ("INSERT OR IGNORE INTO topics VALUES (?, ?)", batch.topics),
                ("INSERT OR IGNORE INTO pending VALUES (?)", [(run,) for run, on in batch.queue.items() if on]),
                ("DELETE FROM pending WHERE run = ?", [(run,) for run, on in batch.queue.items() if not on]),
                ("INSERT OR REPLACE INTO blobs VALUES (?, ?)", batch.blobs.items()),
                ("DELETE FROM blobs WHERE hash = ?", [(hash,) for hash in batch.deleted]),
                ("REPLACE INTO marks VALUES (?, ?, ?)", [(*mark, value) for mark, value in marks if value is not None]),
                ("DELETE FROM marks WHERE kind = ? AND key = ?", [mark for mark, value in marks if value is None]),
            ):
                if rows:
                    database.executemany(statement, rows)
        return True

    def _scrub(self, asked_before: bytes) -> None:
        """Deleted bytes live on in the file and its write-ahead log, until the log is written back and emptied."""
        [(busy, _, _)] = self._rows("PRAGMA wal_checkpoint(TRUNCATE)")
        if busy:
            raise Unreachable(f"another program is reading {self.path}, so its files still hold the bytes; close it")

    def all_documents(self) -> Iterator[dict[str, bytes]]:
        query, after = "SELECT key, CAST(body AS BLOB) FROM documents WHERE key > ? ORDER BY key LIMIT ?", ""
        while page := self._rows(query, after, PAGE):
            yield dict(page)
            after = page[-1][0]

    def all_topics(self) -> Iterator[tuple[str, int]]:
        query, after = "SELECT topic, seq FROM topics WHERE (topic, seq) > (?, ?) ORDER BY topic, seq LIMIT ?", ("", 0)
        while page := self._rows(query, *after, PAGE):
            yield from page
            after = page[-1]

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
                self._connection = None


class ScratchStore(SqliteStore):
    """Private to this process. SQLite keeps it in memory while it is small, and removes it however the process ends."""

    def __init__(self) -> None:
        super().__init__(Path("/"))
        folder = os.environ.get("SQLITE_TMPDIR") or os.environ.get("TMPDIR") or "/var/tmp"
        self.path = Path(f"the temporary index in {folder} (set TMPDIR for another disk)")
        self._is_private = True

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        # Larger pages hold a trial's document without overflowing. Nothing here has to outlast a crash.
        connection.executescript(f"PRAGMA page_size = 8192; {_SCHEMA} PRAGMA journal_mode = MEMORY;")
        connection.execute(f"PRAGMA cache_size = -{SCRATCH_CACHE_KIB}")
        return connection
