"""Sign-in challenges and sessions. They live in memory: after a restart, a browser's key signs in again unasked."""

import hmac
import secrets
import threading
import time
from typing import NamedTuple

from cachetools import TTLCache

from onrecord_schemas.errors import NotAuthorized

CHALLENGE_SECONDS = 120
SESSION_SECONDS = 12 * 3600
MAX_KEPT = 100_000


class Visitor(NamedTuple):
    """A guest has no key: they came by the local link alone, and can only read."""

    key: str | None


class Sessions:
    def __init__(self) -> None:
        self._secret = secrets.token_bytes(32)
        # A TTLCache is not thread-safe, even for reading.
        self._lock = threading.Lock()
        self._spent: TTLCache[str, bool] = TTLCache(MAX_KEPT, CHALLENGE_SECONDS)
        self._visitors: TTLCache[str, Visitor] = TTLCache(MAX_KEPT, SESSION_SECONDS)

    def _signed(self, text: str) -> str:
        return f"{text}/{hmac.new(self._secret, text.encode(), 'sha256').hexdigest()}"

    def challenge(self) -> str:
        """Signed and not stored, so that a stranger who asks for many uses up nothing."""
        return self._signed(f"{time.time():.0f}/{secrets.token_hex(16)}")

    def spend(self, challenge: str) -> None:
        ours = hmac.compare_digest(challenge.encode(), self._signed(challenge.rpartition("/")[0]).encode())
        fresh = ours and time.time() - int(challenge.partition("/")[0]) < CHALLENGE_SECONDS - 1
        with self._lock:
            # A full cache would make room by forgetting a challenge, which could then be spent again.
            if not fresh or challenge in self._spent or len(self._spent) >= MAX_KEPT:
                raise NotAuthorized("that sign-in is stale; try again")
            self._spent[challenge] = True

    def open(self, visitor: Visitor) -> str:
        token = secrets.token_urlsafe(32)
        with self._lock:
            self._visitors[token] = visitor
        return token

    def visitor(self, token: str) -> Visitor | None:
        with self._lock:
            return self._visitors.get(token)

    def close(self, token: str) -> None:
        """Ends this session, and every other that the same browser's key has opened."""
        with self._lock:
            if (visitor := self._visitors.pop(token, None)) and visitor.key:
                for other in list(self._visitors):
                    if self._visitors.get(other) == visitor:
                        self._visitors.pop(other, None)
