"""A token bucket for each caller."""

import time

from onrecord_schemas.problems import TooFast

DEFAULT_RATE = 500
BURST_SECONDS = 2


class RateLimit:
    def __init__(self, per_second: float) -> None:
        self._rate = per_second
        # When each caller's bucket will be full again. A full bucket needs no entry.
        self._full_at: dict[str, float] = {}
        self._swept = time.monotonic()

    def take(self, caller: str) -> None:
        now = time.monotonic()
        if now - self._swept > BURST_SECONDS:
            self._full_at, self._swept = {name: at for name, at in self._full_at.items() if at > now}, now
        full_at = max(now, self._full_at.get(caller, now)) + 1 / self._rate
        if full_at - now > BURST_SECONDS:
            raise TooFast(f"the limit is {self._rate:g} requests a second; wait a moment")
        self._full_at[caller] = full_at
