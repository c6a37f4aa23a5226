"""The embedded store: one SQLite file."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from onrecord_ledger.stores import PAGE, POSITION, Batch
from onrecord_schemas.errors import Tampered, Unreachable

FILE_NAME = "ledger.sqlite"
LOCK_WAIT_SECONDS = 60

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


class SqliteStore:
    """Makes its file at the first write, so that reading an empty folder leaves it empty."""

    def __init__(self, folder: Path) -> None:
        self.path = folder.absolute() / FILE_NAME
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                if self._connection is None:
                    self._connection = self._connect()
                with self._connection:
                    yield self._connection
        except (sqlite3.OperationalError, OSError) as error:
            raise Unreachable(f"{self.path}: {error}") from error
        except sqlite3.DatabaseError as error:
            raise Tampered(f"{self.path} is damaged: {error}") from error

    def _connect(self) -> sqlite3.Connection:
        if not self.path.exists():
            self._create()
        # Reading takes a lock file beside the database, which a read-only copy has no room for, and no need of.
        frozen = not os.access(self.path.parent, os.W_OK) and not Path(f"{self.path}-wal").exists()
        uri = f"{self.path.as_uri()}?immutable=1" if frozen else self.path.as_uri()
        connection = sqlite3.connect(uri, LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True)
        connection.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON")
        return connection

    def _create(self) -> None:
        """Builds the file aside and links it into place, so that nobody opens one without its tables."""
        import tempfile

        self.path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.path.parent) as folder:
            draft = Path(folder, FILE_NAME)
            connection = sqlite3.connect(draft, isolation_level=None)
            connection.executescript(_SCHEMA)
            connection.close()
            with suppress(FileExistsError):
                self.path.hardlink_to(draft)

    def _rows(self, query: str, *parameters: object) -> list[Any]:
        if self._connection is None and not self.path.exists():
            return []
        with self._database() as database:
            return database.execute(query, parameters).fetchall()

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
        return self._by_key("SELECT key, CAST(body AS BLOB) FROM documents WHERE key", keys)

    def blob(self, hash: str) -> bytes | None:
        return next(iter(self._values("SELECT CAST(data AS BLOB) FROM blobs WHERE hash = ?", hash)), None)

    def now(self) -> datetime:
        return datetime.now(UTC)

    def has_blob(self, hash: str) -> bool:
        return bool(self._rows("SELECT 1 FROM blobs WHERE hash = ?", hash))

    def pending(self, limit: int) -> list[int]:
        return self._values("SELECT run FROM pending ORDER BY run LIMIT ?", limit)

    def append(self, batch: Batch) -> bool:
        with self._database() as database:
            database.execute("BEGIN IMMEDIATE")
            check = "SELECT (SELECT body FROM documents WHERE key = ?), (SELECT ifnull(max(seq), 0) FROM entries)"
            position, length = database.execute(check, (POSITION,)).fetchone()
            if position != batch.base or min(batch.lines, default=length + 1) != length + 1:
                return False
            for table in ("documents", "topics", "pending") if batch.reset else ():
                database.execute(f"DELETE FROM {table}")
            for statement, rows in (
                ("INSERT INTO entries VALUES (?, ?)", batch.lines.items()),
                ("INSERT OR REPLACE INTO documents VALUES (?, ?)", batch.documents.items()),
                ("INSERT OR IGNORE INTO topics VALUES (?, ?)", batch.topics),
                ("INSERT OR IGNORE INTO pending VALUES (?)", [(run,) for run, on in batch.queue.items() if on]),
                ("DELETE FROM pending WHERE run = ?", [(run,) for run, on in batch.queue.items() if not on]),
                ("INSERT OR IGNORE INTO blobs VALUES (?, ?)", batch.blobs.items()),
                ("DELETE FROM blobs WHERE hash = ?", [(hash,) for hash in batch.deleted]),
            ):
                if rows:
                    database.executemany(statement, rows)
        if batch.deleted:
            # Erased bytes would otherwise live on in the write-ahead log.
            self._rows("PRAGMA wal_checkpoint(TRUNCATE)")
        return True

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
        self.path = Path("the temporary index")

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        connection.executescript(_SCHEMA)
        return connection
