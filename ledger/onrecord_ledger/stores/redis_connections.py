"""A short path for reads. The client's own makes twice the system calls, and threads queue after each one."""

import os
from typing import Any

import hiredis
import redis


class Connections:
    """Connections like the pool's, with its retries. Safe to share between threads, and across a fork."""

    def __init__(self, pool: redis.ConnectionPool) -> None:
        self._pool = pool
        self._idle: list[Any] = []

    def _take(self) -> Any:
        try:
            while (connection := self._idle.pop()).pid != os.getpid():
                pass
        except IndexError:
            return self._pool.connection_class(**self._pool.connection_kwargs)
        return connection

    def ask(self, *commands: tuple[str | bytes | int, ...]) -> list[Any]:
        """The raw replies, in one trip."""
        packed, connection = b"".join(map(hiredis.pack_command, commands)), self._take()  # type: ignore[arg-type]

        def exchange() -> list[Any]:
            connection.send_packed_command([packed], check_health=False)
            return [connection.read_response() for _ in commands]

        try:
            return connection.retry.call_with_retry(exchange, connection.disconnect)  # type: ignore[no-any-return]
        except BaseException:
            # Replies may be left unread.
            connection.disconnect()
            raise
        finally:
            self._idle.append(connection)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().disconnect()
