"""Copying and verifying an embedded journal from another process, whether or not a server has it open."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from activemem_schemas.errors import InputError
from activemem_server.storage.sql.inspection import Inspection
from activemem_server.storage.sqlite.connection import Connection, connect
from activemem_server.storage.sqlite.format import format_of
from activemem_server.storage.sqlite.upgrading import upgrade


class _FileInspection(Inspection):
    def __init__(self, file: sqlite3.Connection) -> None:
        self._file = file
        (memory,) = file.execute("SELECT value FROM meta WHERE name = 'memory'").fetchone()
        super().__init__(Connection(file), memory, format_1=file.execute("PRAGMA user_version").fetchone()[0] == 1)

    def copy_to(self, path: Path) -> None:
        with closing(connect(path)) as copy:
            self._file.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")  # one file, which can be read on a read-only disk

    def _table(self, name: str) -> Iterator[list[Any]]:
        rows = self._file.execute(f"SELECT * FROM {name}")
        return iter(lambda: rows.fetchmany(2000), [])

    def faults(self) -> list[str]:
        checked = self._file.execute("PRAGMA integrity_check(20)")
        return [f"SQLite finds: {row[0]}" for row in checked if row[0] != "ok"] + super().faults()


@contextmanager
def inspect(path: Path, *, live: bool = True) -> Iterator[Inspection]:
    """A file that is not `live` is one that nothing changes, and needs no lock or WAL beside it."""
    if not format_of(path):
        raise InputError(f"{path.parent} holds no memory: there is no {path.name} in it, or that is empty")
    address = f"{path.resolve().as_uri()}?{'mode=ro' if live else 'immutable=1'}"
    try:
        with closing(sqlite3.connect(address, uri=True, isolation_level=None, timeout=30)) as database:
            database.text_factory = lambda data: data.decode(errors="replace")
            database.execute("BEGIN")
            yield _FileInspection(database)
    except sqlite3.Error as error:
        raise InputError(f"cannot read or copy the journal {path}: {error}") from None


def write_copy(original: Inspection, path: Path) -> None:
    """Row by row, for a journal that is no file."""
    upgrade(path)
    try:
        with closing(Connection(connect(path))) as copy:
            copy.execute("PRAGMA journal_mode = DELETE")
            original.copy_rows(copy)
            copy.run("UPDATE meta SET value = ? WHERE name = 'memory'", original.memory)
            copy.commit()
    except sqlite3.Error as error:
        raise InputError(f"cannot write the journal {path}: {error}") from None


def renew(path: Path, memory: str) -> None:
    """Makes a copy a memory of its own: its revisions will soon differ from those that clients saw in the original."""
    try:
        with closing(connect(path)) as database:
            database.execute("UPDATE meta SET value = ? WHERE name = 'memory'", (memory,))
            database.execute("UPDATE agents SET instance = NULL, lease = NULL")
    except sqlite3.Error as error:
        raise InputError(f"cannot write the journal {path}: {error}") from None
