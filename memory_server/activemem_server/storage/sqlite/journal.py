"""The embedded journal and its editor."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from io import FileIO
from pathlib import Path

from activemem_server.storage.private import Private, PrivateFiles
from activemem_server.storage.sql.journal import SqlEditor, SqlJournal
from activemem_server.storage.sqlite.connection import Connection, connect
from activemem_server.storage.sqlite.upgrading import upgrade
from activemem_server.storage.sqlite.wiping import Wipe


class SqliteEditor(SqlEditor):
    database: Connection

    def __init__(self, path: Path, file: FileIO) -> None:
        self._path, self._file = path, file
        super().__init__(self._connect())

    def _connect(self) -> Connection:
        database = Connection(connect(self._path))
        database.execute("PRAGMA cache_size = -32768")
        return database

    def reconnect(self) -> None:
        """Drops the pages that SQLite has cached, and whatever has been set or begun."""
        with closing(self.database):
            self.database = self._connect()

    def is_held(self) -> bool:
        return True  # by the claim on the data folder

    def wipe(self) -> Generator[bool, None, None]:
        wipe = Wipe(self._file)
        try:
            while not wipe.done:
                yield wipe.step(self)
        finally:
            self.reconnect()


class SqliteJournal(SqlJournal):
    def __init__(self, path: Path) -> None:
        upgrade(path)
        self._path = path
        self.file = path.open("r+b", buffering=0)
        """For wiping. It outlasts every connection: closing any handle on the file drops this process's locks on it."""
        self.private: Private = PrivateFiles(path.parent)
        self._idle: list[Connection] = []
        self.memory: str = self._column("SELECT value FROM meta WHERE name = 'memory'")[0]
        self.revision = self.marks().head

    def editor(self) -> SqliteEditor:
        editor = SqliteEditor(self._path, self.file)
        self.revision = editor.revision
        return editor

    def size(self) -> int:
        return self._path.stat().st_size

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()
        self.file.close()

    @contextmanager
    def reading(self, *, one_state: bool = True) -> Iterator[Connection]:
        try:
            database = self._idle.pop()
        except IndexError:
            database = Connection(connect(self._path))
        if one_state:
            database.execute("BEGIN")
        try:
            yield database
        finally:
            database.rollback()
            self._idle.append(database)
