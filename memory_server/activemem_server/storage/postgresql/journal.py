"""The journal in PostgreSQL, its editor, and its private values."""

import asyncio
import logging
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager

from activemem_schemas.errors import InputError
from activemem_server.storage.feed import Marks
from activemem_server.storage.journal import DatabaseUnavailableError
from activemem_server.storage.postgresql.connection import Connection
from activemem_server.storage.postgresql.format import MIGRATIONS, identity, migrate
from activemem_server.storage.postgresql.lock import Lease, Lock
from activemem_server.storage.postgresql.server import SCHEMA, Server, milliseconds
from activemem_server.storage.postgresql.settings import Timing
from activemem_server.storage.private import Private
from activemem_server.storage.sql.database import TABLES, column, marks
from activemem_server.storage.sql.journal import SqlEditor, SqlJournal

log = logging.getLogger(__name__)

ONE_STATE = "ISOLATION LEVEL REPEATABLE READ, READ ONLY"
_MOST_IDLE = 6
_WIPE_STEP_S = 0.005
_OLDER_READERS = (
    "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND usesysid IS NOT NULL "
    "AND pid <> pg_backend_pid() AND age(backend_xmin) >= age(?::xid)"
)


class PostgresEditor(SqlEditor):
    def __init__(self, server: Server, lease: Lease) -> None:
        self._server, self._lease = server, lease
        super().__init__(lease.connection)

    def is_held(self) -> bool:
        return self._lease.is_held()

    def commit(self) -> None:
        if not self.is_held():
            raise DatabaseUnavailableError("this server no longer holds the journal's lock")
        super().commit()

    def close(self) -> None:
        if self.is_held():
            self.rollback()
        self._lease.release()

    def wipe(self) -> Generator[bool, None, None]:
        """VACUUM frees the erased rows for reuse, once no reader can see them. It does not overwrite them."""
        limit_s = self._server.timing.vacuum_s
        with closing(self._server.connect(statement_timeout=milliseconds(limit_s))) as database:
            [(erased,)] = database.rows("SELECT xmin FROM meta WHERE name = 'erased'")
            while database.rows(_OLDER_READERS, erased):
                yield False
            # Truncating would take an exclusive lock.
            vacuum = database.fetch(f"VACUUM (INDEX_CLEANUP ON, TRUNCATE OFF) {', '.join(TABLES)}", limit_s=limit_s)
            running = asyncio.run_coroutine_threadsafe(vacuum, self._server.thread.loop)
            while True:
                try:
                    running.result(_WIPE_STEP_S)
                    return
                except TimeoutError:
                    yield True


class PostgresJournal(SqlJournal):
    remains: str | None = (
        "No query finds it, but PostgreSQL's own files and write-ahead log still hold erased text. "
        "docs/forgetting.md says how its administrator clears those."
    )

    def __init__(self, url: str, expected: str | None = None, timing: Timing | None = None) -> None:
        """It creates a memory in an empty database, unless one with a certain id is `expected`."""
        self._server = Server(url, timing)
        self._idle: list[Connection] = []
        self._lock = Lock(self._server, self._verify)
        self.private: Private = _PrivateRows(self, self._lock)
        with ExitStack() as failed:
            failed.callback(self.close)
            self.memory = self._open(expected)
            self.revision = self.marks().head
            failed.pop_all()

    def _open(self, expected: str | None) -> str:
        name = self._server.name
        with closing(self._server.connect()) as database:
            memory, found = identity(database, name)
            if expected not in (None, memory):
                raise InputError(
                    f"this data folder serves the memory {expected}, but {name} holds {memory or 'none'}; "
                    "name the right database, or choose another data folder. `activemem move` moves a memory"
                )
            if memory is None or found < len(MIGRATIONS):
                memory, _ = migrate(database, name)
                database.commit()
            if column(database, "SHOW fsync") != ["on"]:
                log.warning("%s has fsync off, so a power cut there can lose acknowledged writes", name)
            return memory

    def _verify(self, database: Connection) -> None:
        exists = database.rows(f"SELECT to_regclass('{SCHEMA}.identity') IS NOT NULL")[0][0]
        memory, found = database.rows("SELECT memory, format FROM identity")[0] if exists else (None, 0)
        if memory != self.memory:
            raise InputError(f"{self._server.name} no longer holds the memory {self.memory}")
        if found != len(MIGRATIONS):
            raise InputError(f"{self._server.name} has been upgraded to format {found}; upgrade activemem")

    def editor(self) -> PostgresEditor | None:
        if not (lease := self._lock.take()):
            return None
        with ExitStack() as failed:
            failed.callback(lease.release)
            editor = PostgresEditor(self._server, lease)
            failed.pop_all()
        self.revision = editor.revision
        return editor

    def marks(self) -> Marks:
        with self.quickly() as database:
            return marks(database)

    def size(self) -> int:
        return int(self._column("SELECT pg_database_size(current_database())")[0])

    def close(self) -> None:
        self._lock.close()
        self._close_idle()
        self._server.close()

    def _close_idle(self) -> None:
        idle, self._idle = self._idle, []
        for database in idle:
            database.close()

    @contextmanager
    def reading(self, *, one_state: bool = True) -> Iterator[Connection]:
        database = self._connection()
        if one_state:
            database.begin(ONE_STATE)
        try:
            yield database
        finally:
            database.rollback()
            if not database.is_open:
                self._close_idle()  # or each of them might take its own time limit to fail
            elif len(self._idle) < _MOST_IDLE:
                self._idle.append(database)
            else:
                database.close()

    @contextmanager
    def quickly(self) -> Iterator[Connection]:
        """For what a standby waits on, which must soon give up on a host that has vanished."""
        with self.reading(one_state=False) as database:
            database.quick = True
            try:
                yield database
            finally:
                database.quick = False

    def _connection(self) -> Connection:
        while True:
            try:
                database = self._idle.pop()
            except IndexError:
                break
            if database.is_open:
                return database
        with ExitStack() as failed:
            limit = milliseconds(self._server.timing.call_s)  # or a frozen server's read would hold up every VACUUM
            database = failed.enter_context(closing(self._server.connect(idle_in_transaction_session_timeout=limit)))
            self._verify(database)
            failed.pop_all()
        return database


class _PrivateRows:
    """Not through the editor's connection, which may be in the middle of a transaction."""

    def __init__(self, journal: PostgresJournal, lock: Lock) -> None:
        self._journal, self._lock = journal, lock

    def _value(self, query: str, *values: object) -> bytes | None:
        with self._journal.quickly() as database:
            return next(iter(column(database, query, *values)), None)

    def read(self, name: str) -> bytes | None:
        return self._value("SELECT data FROM private WHERE name = ?", name)

    def write(self, name: str, data: bytes, *, locked: bool = True) -> None:
        lease = self._lock.lease
        # The lock on the heartbeat's row keeps a successor waiting until this has been committed.
        written = self._value(
            "INSERT INTO private SELECT ?1, ?2 "
            "WHERE ?3 OR EXISTS (SELECT FROM heartbeat WHERE holder = ?4 FOR KEY SHARE) "
            "ON CONFLICT (name) DO UPDATE SET data = ?2 RETURNING data",
            *(name, data, not locked, lease.holder if lease and lease.is_held() else None),
        )
        if written is None:
            raise DatabaseUnavailableError("this server does not hold the journal's lock")

    def setdefault(self, name: str, data: bytes) -> bytes:
        query = "INSERT INTO private VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET data = private.data RETURNING data"
        return self._value(query, name, data) or b""
