"""The right to write, which one server has at a time.

The advisory lock keeps writers apart: its holder writes through the session that holds it, so a commit after its loss
is impossible. But the holder may not know that its session has ended, and would go on answering reads. So it also
counts up a heartbeat, and believes in its lock only for a lease after each. The next holder waits until it has seen
that count stand still for a lease. No two machines' clocks are compared.
"""

import asyncio
import logging
import secrets
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from activemem_server.storage.journal import DatabaseUnavailableError
from activemem_server.storage.postgresql.connection import Connection
from activemem_server.storage.postgresql.format import WRITING_LOCK
from activemem_server.storage.postgresql.server import Server, milliseconds

log = logging.getLogger(__name__)

_HOLDERS = (
    "pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 1 "
    f"AND (classid::bigint << 32 | objid::bigint) = {WRITING_LOCK} "
    "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)
_BEAT = (
    "UPDATE heartbeat SET beat = beat + 1 "
    f"WHERE holder = $1 AND EXISTS (SELECT FROM {_HOLDERS} AND pid = $2) RETURNING 1"
)
_TAKE = (
    "INSERT INTO heartbeat VALUES (TRUE, ?1, 0) ON CONFLICT (one) DO UPDATE SET holder = ?1, beat = 0 "
    "WHERE heartbeat.holder IS NOT DISTINCT FROM ?2 AND heartbeat.beat = ?3 RETURNING pg_backend_pid()"
)
_POLL_S = 0.1


def _now_s() -> float:
    """It goes on while the machine sleeps."""
    if sys.platform == "win32":
        return time.monotonic()
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class Lease:
    """A lock that has been taken. It lapses for good."""

    def __init__(self, server: Server, holder: str, pid: int, since_s: float, writing: Connection, beating: Connection):
        self.holder, self.connection = holder, writing
        self._server, self._pid, self._beating = server, pid, beating
        self._until_s = since_s + server.timing.lease_s
        self._lapsed, self._released = False, asyncio.Event()
        self._task = asyncio.run_coroutine_threadsafe(self._keep(), server.thread.loop)

    def is_held(self) -> bool:
        if _now_s() >= self._until_s or not self.connection.is_open:
            self._lapsed = True
        return not self._lapsed

    def release(self) -> None:
        """If it was still held, the next server can have the lock when this returns."""
        was_held, self._lapsed = self.is_held(), True
        if not self._task.done():
            self._server.thread.loop.call_soon_threadsafe(self._released.set)
            if was_held:
                self._task.result()

    async def _keep(self) -> None:
        timing = self._server.timing
        try:
            while self.is_held():
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._released.wait(), timing.beat_s)
                sent_s = _now_s()
                if not self.is_held():
                    break
                beaten, _ = await asyncio.gather(
                    self._beating.fetch(_BEAT, self.holder, self._pid, limit_s=self._until_s - sent_s),
                    self.connection.keep_alive(),
                )
                if not (beaten and self.is_held()):
                    break
                self._until_s = sent_s + timing.lease_s
        except DatabaseUnavailableError as error:
            log.warning("The journal's heartbeat has failed: %s", error)
        finally:
            self._lapsed = True
            await self._give_up()

    async def _give_up(self) -> None:
        limit_s = 2 * self._server.timing.beat_s
        if self._released.is_set():  # the end of the session would free it too, but a moment later
            with suppress(DatabaseUnavailableError):
                await self.connection.fetch("SELECT pg_advisory_unlock_all()", limit_s=limit_s)
        elif blocking := self._server.thread.blocking:  # the event loop must now send its clients to the next server
            blocking.close()
        self.connection.close()
        with suppress(DatabaseUnavailableError):
            await self._beating.fetch(
                "UPDATE heartbeat SET holder = NULL WHERE holder = $1", self.holder, limit_s=limit_s
            )
        self._beating.close()


class Lock:
    """Watches the heartbeat from one attempt to the next, so that waiting for the lock counts towards the lease."""

    def __init__(self, server: Server, verify: Callable[[Connection], None]) -> None:
        """`verify` raises unless a new connection leads to the right memory."""
        self._server, self._verify = server, verify
        self._connection: Connection | None = None
        self._seen: tuple[str | None, int] | None = None
        self._seen_s = 0.0
        self.lease: Lease | None = None
        """The latest."""

    def close(self) -> None:
        if self.lease:
            self.lease.release()
        if self._connection:
            self._connection.close()

    def take(self) -> Lease | None:
        if not (self._connection and self._connection.is_open):
            self._connection, self._seen = self._server.connect(), None
        connection = self._connection
        connection.quick = True
        try:
            self._verify(connection)
            if not self._lock(connection):
                return None
            self.lease, self._connection = self._succeed(connection), None
        except BaseException:
            connection.close()
            raise
        connection.quick = False
        return self.lease

    def _lock(self, connection: Connection) -> bool:
        query = "SELECT pg_try_advisory_lock(?)"
        if connection.rows(query, WRITING_LOCK)[0][0]:
            return True
        # PostgreSQL's own time limits miss a holder that has stopped in the middle of a message.
        if self._still_s(connection) <= self._server.timing.silence_s:
            return False
        ours = "pid IN (SELECT pid FROM pg_stat_activity WHERE usename = current_user)"
        connection.rows(f"SELECT pg_terminate_backend(pid, 1000) FROM {_HOLDERS} AND {ours}")
        return bool(connection.rows(query, WRITING_LOCK)[0][0])

    def _still_s(self, connection: Connection) -> float:
        """For how long the heartbeat is known to have stood still."""
        asked_s = _now_s()
        seen = next(iter(connection.rows("SELECT holder, beat FROM heartbeat")), ("lost in a crash", 0))
        if seen != self._seen:
            self._seen, self._seen_s = seen, _now_s()
        return asked_s - self._seen_s

    def _succeed(self, connection: Connection) -> Lease:
        timing, holder = self._server.timing, secrets.token_hex(8)
        limits = ("idle_session_timeout", "idle_in_transaction_session_timeout", "tcp_user_timeout")
        silence = dict.fromkeys(limits, milliseconds(timing.silence_s))
        connection.script("; ".join(f"SET {name} = {value}" for name, value in silence.items()))
        deadline_s = _now_s() + 3 * timing.lease_s
        while _now_s() < deadline_s:
            still_s = self._still_s(connection)
            last, beat = self._seen or (None, 0)
            if last is None or (self.lease and last == self.lease.holder) or still_s > timing.lease_s:
                beating, since_s = self._server.connect(**silence), _now_s()
                try:
                    for (pid,) in connection.rows(_TAKE, holder, last, beat):
                        return Lease(self._server, holder, pid, since_s, connection, beating)
                except BaseException:
                    beating.close()
                    raise
                beating.close()
            else:
                time.sleep(_POLL_S)
        raise DatabaseUnavailableError("the last server's heartbeat goes on, although it has lost the lock")
