"""A connection to either engine, and the SQL that both take.

That is SQLite's, kept to what PostgreSQL shares with it. Statistics would lag behind a journal that grows a
thousandfold in a minute, so a query says how it is to be run. Each connection puts these forms into its own dialect:

| form | meaning |
|---|---|
| `?`, `?1` | a parameter |
| `x IN ?` | a list as a parameter. Its texts hold no NUL |
| `numbers(?) AS n` | the integers of a list, in their order, as `n.value` |
| `a == b` | `=`, through an index on a label, camera or kind, which may hold only the start of a long one |
| `documents INDEXED BY i WHERE` | the indexes whose names begin with `by_` serve only the queries that name them |
| `CROSS JOIN t a ON a.x = y`, `LEFT JOIN` | looks `t` up for each row that has been found so far |
"""

from collections.abc import Sequence
from typing import Any, Protocol
from zlib import crc32

from activemem_server.storage.feed import Marks

ENDLESS = 2**62
"""Beyond every revision and every count."""

TABLES = (
    *("changes", "documents", "sources", "blob_uses", "receipts", "agents", "schemas"),
    *("erased_labels", "erased_blobs", "erasures", "blanked", "objects", "former_labels"),
)
"""With the same columns on both engines. Each also has `meta`, in a form of its own."""


class Database(Protocol):
    """For one thread at a time. The first change opens a transaction. A change may fail only in a later call."""

    @property
    def in_transaction(self) -> bool: ...

    def rows(self, query: str, *values: object) -> list[Any]: ...

    def rows_up_to(self, max_bytes: float, texts: tuple[int, ...], query: str, *values: object) -> list[Any]:
        """The first rows, ending with the one at which the columns with these numbers pass `max_bytes`."""

    def run(self, query: str, *values: object) -> None: ...

    def run_many(self, query: str, rows: Sequence[Sequence[object]]) -> None: ...

    def insert(self, table: str, rows: Sequence[tuple[object, ...]]) -> None: ...

    def across_kinds(self, source: str, kinds: str | None, order: str) -> str:
        """A query for the first `?1` rows of `documents d INDEXED BY ... WHERE ...`, whose index has them in this order
        only within each kind. `kinds` is the parameter that lists those, or None for all."""

    def commit(self) -> None: ...

    def rollback(self) -> None: ...

    def close(self) -> None: ...


def column(database: Database, query: str, *values: object) -> list[Any]:
    return [value for (value,) in database.rows(query, *values)]


def marks(database: Database) -> Marks:
    meta = dict(
        database.rows(
            "SELECT name, value FROM meta "
            "UNION ALL SELECT 'last', (SELECT revision FROM changes ORDER BY revision DESC LIMIT 1)"
        )
    )
    head = max(meta["last"] or 0, meta["floor"])  # trimming may have taken the last
    return Marks(head, meta["floor"], meta["erased"], meta["scrubbed"])


def checksum(*fields: str | bytes | None) -> int:
    """A CRC-32, which no change within four bytes escapes, and one in four billion of the others."""
    total = 0
    for each in fields:
        total = crc32(each.encode() if isinstance(each, str) else each or b"", total)
    return total


def size_of(text: str | None) -> int:
    """In UTF-8."""
    return 0 if text is None else len(text) if text.isascii() else len(text.encode())
