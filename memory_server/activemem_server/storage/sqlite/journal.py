"""The journal and its editor. What each call promises is in the protocols of `storage/journal.py`."""

import sqlite3
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from io import FileIO
from pathlib import Path

from activemem_server.storage.feed import Batch, Entry, Marks
from activemem_server.storage.private import Private, PrivateFiles
from activemem_server.storage.sqlite.erasure import ErasureRows
from activemem_server.storage.sqlite.format import connect, marks
from activemem_server.storage.sqlite.labels import LabelRows, upgrade
from activemem_server.storage.sqlite.reader import SqliteReader, up_to_bytes
from activemem_server.storage.sqlite.wiping import Wipe


class SqliteEditor(LabelRows, ErasureRows):
    def __init__(self, path: Path, file: FileIO) -> None:
        super().__init__(path)
        self._file = file

    def is_held(self) -> bool:
        return True  # by the claim on the data folder

    def wipe(self) -> Generator[bool, None, None]:
        wipe = Wipe(self._file)
        try:
            while not wipe.done:
                yield wipe.step(self)
        finally:
            self.reconnect()


class SqliteJournal(SqliteReader):
    """Every read is short, so that none keeps the write-ahead log from being emptied."""

    def __init__(self, path: Path) -> None:
        upgrade(path)
        self._path = path
        self.file = path.open("r+b", buffering=0)
        """For wiping. It outlasts every connection: closing any handle on the file drops this process's locks on it."""
        self.private: Private = PrivateFiles(path.parent)
        self._idle: list[sqlite3.Connection] = []
        self.memory: str = self._column("SELECT value FROM meta WHERE name = 'memory'")[0]
        self.revision = self.marks().head

    def editor(self) -> SqliteEditor:
        return SqliteEditor(self._path, self.file)

    def size(self) -> int:
        return self._path.stat().st_size

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()
        self.file.close()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        try:
            database = self._idle.pop()
        except IndexError:
            database = connect(self._path)
        database.execute("BEGIN")
        try:
            yield database
        finally:
            database.rollback()
            self._idle.append(database)

    def marks(self) -> Marks:
        with self.reading() as database:
            return marks(database)

    def batch(self, after: int, limit: int, max_bytes: int) -> Batch:
        with self.reading() as database:
            head, floor, erased, _ = marks(database)
            entries = _entries(database, after, head, limit, max_bytes)
            cut_short = len(entries) == limit or sum(len(entry.xml) for entry in entries) > max_bytes
            upto = entries[-1].revision if cut_short else head
            query = "SELECT previous FROM changes WHERE revision > ? AND revision <= ? AND previous IS NOT NULL"
            retired = None if after < floor else [row[0] for row in database.execute(query, (after, upto))]
            return Batch(head, upto, entries, retired, erased)

    def entries(self, after: int, upto: int, limit: int, max_bytes: int) -> list[Entry]:
        with self.reading() as database:
            return _entries(database, after, upto, limit, max_bytes)

    def count(self, after: int, upto: int) -> int:
        return int(self._column("SELECT count(*) FROM documents WHERE revision > ? AND revision <= ?", after, upto)[0])


def _entries(database: sqlite3.Connection, after: int, upto: int, limit: int, max_bytes: int) -> list[Entry]:
    rows = database.execute(
        "SELECT d.revision, c.xml FROM documents d CROSS JOIN changes c ON c.revision = d.revision "
        "WHERE d.revision > ? AND d.revision <= ? ORDER BY d.revision LIMIT ?",
        (after, upto, limit),
    )
    with closing(rows):
        return up_to_bytes(map(Entry._make, rows), lambda entry: len(entry.xml), max_bytes)
