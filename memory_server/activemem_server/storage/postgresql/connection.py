"""A blocking connection to PostgreSQL, which takes the SQL of `sql/database.py`.

asyncpg runs on a thread of its own, so heartbeats go on while the server's event loop or its committer is busy.
"""

import asyncio
import threading
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar
from weakref import WeakSet

import asyncpg

from activemem_server.storage.journal import DatabaseUnavailableError
from activemem_server.storage.postgresql import dialect
from activemem_server.storage.postgresql.dialect import escaped, translate, unescaped
from activemem_server.storage.postgresql.settings import Timing
from activemem_server.storage.sql.database import ENDLESS

T = TypeVar("T")

ERRORS = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)
_BUGS = (asyncpg.DataError, asyncpg.IntegrityConstraintViolationError, asyncpg.PostgresSyntaxError)


class IoThread:
    def __init__(self, timing: Timing) -> None:
        self.timing, self.loop = timing, asyncio.new_event_loop()
        self.sessions = WeakSet[asyncpg.Connection]()
        self.blocking: Connection | None = None
        """The one for which the server's event loop is waiting."""
        self._thread = threading.Thread(target=self.loop.run_forever, name="postgresql", daemon=True)
        self._thread.start()

    def wait(self, call: Coroutine[Any, Any, T]) -> T:
        """The call must have a time limit."""
        if not self._thread.is_alive():
            call.close()
            raise DatabaseUnavailableError("the journal has been closed")
        return asyncio.run_coroutine_threadsafe(call, self.loop).result()

    def close(self) -> None:
        async def end_calls() -> None:
            for session in list(self.sessions):
                session.terminate()
            calls = asyncio.all_tasks() - {asyncio.current_task()}
            for call in calls:
                call.cancel()
            await asyncio.gather(*calls, return_exceptions=True)
            await asyncio.sleep(0)  # in which the transports close their sockets

        if self._thread.is_alive():
            self.wait(end_calls())
            self.loop.call_soon_threadsafe(self.loop.stop)
            self._thread.join()
            self.loop.close()


class _Change(NamedTuple):
    query: str
    rows: list[tuple[Any, ...]]
    """It is run once with each."""
    tables: tuple[str, ...] = ()
    """Those that it inserts into, if that is all that it does."""


class Connection:
    """Changes wait here for the next read or the commit, and then go together."""

    def __init__(self, thread: IoThread, session: asyncpg.Connection) -> None:
        self._thread, self._session, self._turn = thread, session, asyncio.Lock()
        self._changes: list[_Change] = []
        self._begun = False
        self.is_open = True
        self.quick = False
        """While true, its calls have the shorter time limit."""
        thread.sessions.add(session)
        session.add_termination_listener(lambda _: self.close())

    @property
    def in_transaction(self) -> bool:
        return self._begun or bool(self._changes)

    def close(self) -> None:
        """At once, from any thread. A call that is under way fails."""
        self.is_open = False
        with suppress(RuntimeError):  # its loop has ended
            self._thread.loop.call_soon_threadsafe(self._session.terminate)

    async def fetch(self, query: str, *values: object, limit_s: float) -> list[Any]:
        """On the I/O thread, in PostgreSQL's own dialect."""
        return await self._exchange([], query, values, limit_s)

    async def keep_alive(self) -> None:
        """On the I/O thread. If the session is no longer there, this closes the connection."""
        if not self._turn.locked():
            with suppress(DatabaseUnavailableError):  # as in a transaction that has failed; a loss closes it
                await self._exchange([], "SELECT", None, self._thread.timing.lease_s)

    async def _exchange(
        self, changes: list[_Change], query: str, values: Sequence[object] | None, limit_s: float
    ) -> list[Any]:
        """Without values, the query may be several statements, and gives no rows."""
        session, timer = self._session, self._thread.loop.call_later(limit_s, self.close)
        try:
            async with self._turn:
                if not self.is_open:
                    raise ConnectionError("the connection has been lost")
                for change in changes:
                    if len(change.rows) > 1:
                        await session.executemany(change.query, change.rows)
                    else:
                        await session.execute(change.query, *change.rows[0])
                if values is not None:
                    return list(await session.fetch(query, *values))
                if query:
                    await session.execute(query)
                return []
        except _BUGS:
            raise
        except ERRORS as error:
            if session.is_closed() or getattr(error, "severity_en", None) != "ERROR":
                self.close()  # nobody can say what became of the statement
            late = self._thread.loop.time() >= timer.when()
            raise DatabaseUnavailableError(f"PostgreSQL: {f'no answer in {limit_s:g} s' if late else error}") from None
        except asyncio.CancelledError:
            session.terminate()
            raise DatabaseUnavailableError("the journal has been closed") from None
        finally:
            timer.cancel()

    def _send(self, query: str, values: Sequence[object] | None, *, begin: bool = True) -> list[Any]:
        changes, self._changes = self._changes, []
        if changes and begin and not self._begun:
            changes, self._begun = [_Change("BEGIN", [()]), *changes], True
        thread, on_loop = self._thread, asyncio._get_running_loop() is not None
        limit_s = thread.timing.quick_call_s if self.quick or on_loop else thread.timing.call_s
        if on_loop:
            thread.blocking = self
        try:
            return thread.wait(self._exchange(changes, query, values, limit_s))
        finally:
            if on_loop:
                thread.blocking = None

    def script(self, statements: str) -> None:
        """In PostgreSQL's own dialect, and at once."""
        self._send(statements, None)

    def begin(self, mode: str = "") -> None:
        self._changes.append(_Change(f"BEGIN {mode}", [()]))
        self._begun = True

    def rows(self, query: str, *values: object) -> list[Any]:
        return list(map(unescaped, self._send(translate(query), escaped(values))))

    def rows_up_to(self, max_bytes: float, texts: tuple[int, ...], query: str, *values: object) -> list[Any]:
        query = dialect.up_to_bytes(query, texts, len(values) + 1)
        return [unescaped(row[:-1]) for row in self._send(query, (*escaped(values), int(min(max_bytes, ENDLESS))))]

    def run(self, query: str, *values: object) -> None:
        self.run_many(query, [values])

    def run_many(self, query: str, rows: Sequence[Sequence[object]]) -> None:
        if rows:
            self._changes.append(_Change(translate(query), list(map(escaped, rows))))

    def insert(self, table: str, rows: Sequence[tuple[object, ...]]) -> None:
        if any(table in change.tables for change in self._changes):  # so that few rows wait here
            self._send("", None)
        earlier = self._changes.pop() if self._changes and self._changes[-1].tables else _Change("", [()])
        tables = (*earlier.tables, table)
        self._changes.append(_Change(dialect.insertion(tables), [(*earlier.rows[0], list(map(escaped, rows)))], tables))

    def across_kinds(self, source: str, kinds: str | None, order: str) -> str:
        return dialect.across_kinds(source, kinds, order)

    def commit(self) -> None:
        if not self._begun and len(self._changes) == 1:  # a transaction by itself, in one round trip
            self._send("", None, begin=False)
        elif self.in_transaction:
            # In a transaction that has failed, the first statement fails too, where COMMIT would quietly roll back.
            self._send("SELECT; COMMIT", None)
            self._begun = False

    def rollback(self) -> None:
        begun, self._begun, self._changes = self._begun, False, []
        if begun and self.is_open:
            try:
                self._send("ROLLBACK", None)
            except DatabaseUnavailableError:
                self.close()
