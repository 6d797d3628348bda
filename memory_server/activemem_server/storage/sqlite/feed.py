"""The journal as the XQuery index reads it."""

import asyncio
import sqlite3
from collections.abc import Sequence
from contextlib import closing

from activemem_server.storage.feed import Batch, Entry
from activemem_server.storage.sqlite.format import head, meta_number
from activemem_server.storage.sqlite.reader import RowReader, up_to_bytes


class IndexFeed:
    def __init__(self, journal: RowReader) -> None:
        self._journal = journal

    @property
    def memory_id(self) -> str:
        return self._journal.memory

    @property
    def revision(self) -> int:
        return self._journal.revision

    @property
    def erased(self) -> int:
        with self._journal.reading() as database:
            return meta_number(database, "erased")

    async def batch(self, after: int, limit: int, max_bytes: int) -> Batch:
        def read() -> Batch:
            with self._journal.reading() as database:
                last = head(database)
                entries = _entries(database, after, last, limit, max_bytes)
                cut_short = len(entries) == limit or sum(len(entry.xml) for entry in entries) > max_bytes
                upto = entries[-1].revision if cut_short else last
                return Batch(last, upto, entries, _retired(database, after, upto), meta_number(database, "erased"))

        return await asyncio.to_thread(read)

    async def entries(self, after: int, upto: int, limit: int, max_bytes: int) -> Sequence[Entry]:
        def read() -> list[Entry]:
            with self._journal.reading() as database:
                return _entries(database, after, upto, limit, max_bytes)

        return await asyncio.to_thread(read)

    async def count(self, after: int, upto: int) -> int:
        def read() -> int:
            with self._journal.reading() as database:
                query = "SELECT count(*) FROM documents WHERE revision > ? AND revision <= ?"
                return int(database.execute(query, (after, upto)).fetchone()[0])

        return await asyncio.to_thread(read)


def _entries(database: sqlite3.Connection, after: int, upto: int, limit: int, max_bytes: int) -> list[Entry]:
    rows = database.execute(
        "SELECT d.revision, d.kind, d.time, c.xml FROM documents d CROSS JOIN changes c ON c.revision = d.revision "
        "WHERE d.revision > ? AND d.revision <= ? ORDER BY d.revision LIMIT ?",
        (after, upto, limit),
    )
    with closing(rows):
        return up_to_bytes(map(Entry._make, rows), lambda entry: len(entry.xml), max_bytes)


def _retired(database: sqlite3.Connection, after: int, upto: int) -> list[int] | None:
    if after < meta_number(database, "floor"):
        return None
    query = "SELECT previous FROM changes WHERE revision > ? AND revision <= ? AND previous IS NOT NULL"
    return [row[0] for row in database.execute(query, (after, upto))]
