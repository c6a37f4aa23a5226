"""Sign-in challenges and sessions. They live in memory: after a restart, a browser's key signs in again unasked."""

import hmac
import secrets
import threading
import time
from typing import Generic, TypeVar

from onrecord_schemas.errors import NotAuthorized

CHALLENGE_SECONDS = 120
SESSION_SECONDS = 12 * 3600
MAX_KEPT = 100_000

# The key of a session that was opened by the local link alone, and can only read.
GUEST = ""

V = TypeVar("V")


class _Fading(Generic[V]):
    """Values that are forgotten after a fixed time, or when there are too many."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._lock = seconds, threading.Lock()
        self._items: dict[str, tuple[float, V]] = {}

    def add(self, name: str, value: V) -> bool:
        """False if the name is taken."""
        with self._lock:
            now, items = time.monotonic(), self._items
            while items and (items[oldest := next(iter(items))][0] < now or len(items) >= MAX_KEPT):
                del items[oldest]
            item = (now + self._seconds, value)
            return items.setdefault(name, item) is item

    def get(self, name: str) -> V | None:
        until, value = self._items.get(name, (0, None))
        return value if time.monotonic() < until else None

    def remove(self, name: str) -> None:
        with self._lock:
            self._items.pop(name, None)


class Sessions:
    def __init__(self) -> None:
        self._secret = secrets.token_bytes(32)
        self._answered = _Fading[bool](CHALLENGE_SECONDS)
        self._keys = _Fading[str](SESSION_SECONDS)

    def _sealed(self, text: str) -> str:
        return f"{text}/{hmac.new(self._secret, text.encode(), 'sha256').hexdigest()}"

    def challenge(self) -> str:
        """Sealed and not stored, so that a stranger who asks for many uses up nothing."""
        return self._sealed(f"{time.time():.0f}/{secrets.token_hex(16)}")

    def spend(self, challenge: str) -> None:
        ours = hmac.compare_digest(challenge.encode(), self._sealed(challenge.rpartition("/")[0]).encode())
        fresh = ours and time.time() - int(challenge.partition("/")[0]) < CHALLENGE_SECONDS - 1
        if not (fresh and self._answered.add(challenge, True)):
            raise NotAuthorized("that sign-in is stale; try again")

    def open(self, key: str) -> str:
        token = secrets.token_urlsafe(32)
        self._keys.add(token, key)
        return token

    def key_of(self, token: str) -> str | None:
        return self._keys.get(token)

    def close(self, token: str) -> None:
        self._keys.remove(token)
