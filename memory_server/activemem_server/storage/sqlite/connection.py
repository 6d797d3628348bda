"""A connection to the embedded journal, which takes the SQL of `sql/database.py`."""

import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import orjson

from activemem_server.storage.sql.database import size_of

_MOST_ROWS = 256
_ALL_KINDS = """(
    WITH RECURSIVE kinds(kind) AS (
        SELECT min(kind) FROM documents
        UNION ALL SELECT (SELECT min(kind) FROM documents WHERE kind > kinds.kind) FROM kinds WHERE kind IS NOT NULL
    ) SELECT kind FROM kinds WHERE kind IS NOT NULL
)"""


def connect(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, isolation_level=None, check_same_thread=False, timeout=30)
    database.execute("PRAGMA synchronous = FULL")
    database.execute("PRAGMA fullfsync = ON")  # macOS's fsync leaves the data in the drive's cache
    database.execute("PRAGMA secure_delete = ON")
    database.execute(f"PRAGMA journal_size_limit = {64 * 2**20}")
    return database


class Connection:
    def __init__(self, database: sqlite3.Connection) -> None:
        database.isolation_level = "IMMEDIATE"  # the first change opens a transaction
        self._database = database
        self.execute, self.commit = database.execute, database.commit
        self.rollback, self.close = database.rollback, database.close

    @property
    def in_transaction(self) -> bool:
        return self._database.in_transaction

    def _execute(self, query: str, values: Sequence[object]) -> sqlite3.Cursor:
        translated, has_lists = _translate(query)
        if has_lists:
            values = [orjson.dumps(each).decode() if isinstance(each, list) else each for each in values]
        return self.execute(translated, values)

    def rows(self, query: str, *values: object) -> list[Any]:
        return self._execute(query, values).fetchall()

    def rows_up_to(self, max_bytes: float, texts: tuple[int, ...], query: str, *values: object) -> list[Any]:
        taken = []
        with closing(self._execute(query, values)) as rows:
            for row in rows:
                taken.append(row)
                for number in texts:
                    max_bytes -= size_of(row[number])
                if max_bytes < 0:
                    break
        return taken

    def run(self, query: str, *values: object) -> None:
        self._execute(query, values)

    def run_many(self, query: str, rows: Sequence[Sequence[object]]) -> None:
        self._database.executemany(query, rows)

    def insert(self, table: str, rows: Sequence[tuple[object, ...]]) -> None:
        """Not by `executemany`, which on a thread would queue for the GIL again after each row."""
        width = len(rows[0])
        for start in range(0, len(rows), _MOST_ROWS):
            chunk = rows[start : start + _MOST_ROWS]
            room = 1 << (len(chunk) - 1).bit_length()  # few sizes, so that each is compiled once
            padding = [0] * (width * (room - len(chunk))) + [len(chunk)] if room > 1 else ()
            self.execute(_insertion(table, width, room), [*chain.from_iterable(chunk), *padding])

    def across_kinds(self, source: str, kinds: str | None, order: str) -> str:
        return f"SELECT * FROM {source} AND d.kind IN {kinds or _ALL_KINDS} ORDER BY {order} LIMIT ?1"


@lru_cache(128)
def _insertion(table: str, width: int, room: int) -> str:
    """With room for several rows, its last value is their number. OR FAIL saves a journal of the statement's own."""
    row = f"(?{', ?' * (width - 1)})"
    rows = f"VALUES {row}" if room == 1 else f"SELECT * FROM (VALUES {', '.join([row] * room)}) LIMIT ?"
    return f"INSERT OR FAIL INTO {table} {rows}"


@lru_cache(512)
def _translate(query: str) -> tuple[str, bool]:
    """Also says whether it takes lists."""
    query = query.replace("INDEXED BY by_position ", "")  # that is the table's own order
    query = re.sub(r"IN (\?\d*)", r"IN (SELECT value FROM json_each(\1))", query).replace("numbers(", "json_each(")
    return query, "json_each(" in query
