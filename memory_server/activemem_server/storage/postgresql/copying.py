"""Inspecting a journal in PostgreSQL, and taking a whole one into a database or out of it."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from activemem_schemas.errors import InputError
from activemem_server.storage.journal import DatabaseUnavailableError
from activemem_server.storage.postgresql.connection import Connection
from activemem_server.storage.postgresql.format import identity, migrate
from activemem_server.storage.postgresql.journal import ONE_STATE
from activemem_server.storage.postgresql.lock import Lock
from activemem_server.storage.postgresql.server import SCHEMA, Server
from activemem_server.storage.sql.database import TABLES
from activemem_server.storage.sql.inspection import Inspection
from activemem_server.storage.sqlite import inspection as files


class DatabaseInspection(Inspection):
    def copy_to(self, path: Path) -> None:
        files.write_copy(self, path)

    def private(self) -> dict[str, bytes]:
        return dict(self._database.rows("SELECT name, data FROM private"))

    def _table(self, name: str) -> Iterator[list[Any]]:
        self._database.rows(f"DECLARE all_{name} NO SCROLL CURSOR FOR SELECT * FROM {name}")
        yield from iter(lambda: self._database.rows(f"FETCH 2000 FROM all_{name}"), [])
        self._database.rows(f"CLOSE all_{name}")


@contextmanager
def _connected(url: str) -> Iterator[tuple[Server, Connection]]:
    """For a command, which has no use for trying again."""
    try:
        with closing(Server(url)) as server, closing(server.connect()) as database:
            yield server, database
    except DatabaseUnavailableError as error:
        raise InputError(str(error)) from None


def _memory(server: Server, database: Connection) -> str:
    if (memory := identity(database, server.name)[0]) is None:
        raise InputError(f"{server.name} holds no memory")
    return memory


def holds_memory(url: str) -> bool:
    """False if the database is empty. It refuses one that holds anything else."""
    with _connected(url) as (server, database):
        return identity(database, server.name)[0] is not None


@contextmanager
def inspect(url: str) -> Iterator[DatabaseInspection]:
    with _connected(url) as (server, database):
        database.begin(ONE_STATE)
        yield DatabaseInspection(database, _memory(server, database))


def load(path: Path, url: str, private: Mapping[str, bytes]) -> None:
    """Copies an embedded journal of today's format into an empty database, in one transaction. It keeps its id."""
    with files.inspect(path) as original, _connected(url) as (server, database):
        if not migrate(database, server.name)[1]:
            raise InputError(f"{server.name} holds a memory already; name an empty database")
        original.copy_rows(database)
        database.run("UPDATE identity SET memory = ?", original.memory)
        database.run_many("INSERT INTO private VALUES (?, ?)", list(private.items()))
        database.commit()


@contextmanager
def emptying(url: str) -> Iterator[None]:
    """Keeps every server from writing. If the block ends well, the database is left empty."""
    with _connected(url) as (server, database):
        _memory(server, database)
        with closing(Lock(server, lambda _: None)) as lock:
            if not (lease := lock.take()):
                raise InputError(f"a server is writing to {server.name}; stop it and its standbys first")
            yield
            # The heartbeat must stop before its table goes. By then no successor can read the others.
            database.begin()
            database.script(f"LOCK identity, meta, private, {', '.join(TABLES)}")
            if not lease.is_held():
                raise InputError(f"the lock on {server.name} was lost, so a server may have written to it; try again")
            lease.release()
            database.script(f"DROP SCHEMA {SCHEMA} CASCADE")
            database.commit()
