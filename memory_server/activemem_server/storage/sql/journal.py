"""What the two journals share. What each call promises is in the protocols of `storage/journal.py`."""

from activemem_server.storage.feed import Batch, Entry, Marks
from activemem_server.storage.sql.database import Database, column, marks, size_of
from activemem_server.storage.sql.erasure import ErasureRows
from activemem_server.storage.sql.labels import LabelRows
from activemem_server.storage.sql.reader import XML, SqlReader


class SqlEditor(LabelRows, ErasureRows):
    """An engine adds `is_held` and `wipe`."""


class SqlJournal(SqlReader):
    """Every read is short, so that none keeps an erasure from leaving the disk."""

    remains: str | None = None

    def marks(self) -> Marks:
        with self.reading(one_state=False) as database:
            return marks(database)

    def batch(self, after: int, limit: int, max_bytes: int) -> Batch:
        with self.reading() as database:
            head, floor, erased, _ = marks(database)
            entries = _entries(database, after, head, limit, max_bytes)
            cut_short = len(entries) == limit or sum(size_of(entry.xml) for entry in entries) > max_bytes
            upto = entries[-1].revision if cut_short else head
            query = "SELECT previous FROM changes WHERE revision > ? AND revision <= ? AND previous IS NOT NULL"
            retired = None if after < floor else column(database, f"{query} ORDER BY revision", after, upto)
            return Batch(head, upto, entries, retired, erased)

    def entries(self, after: int, upto: int, limit: int, max_bytes: int) -> list[Entry]:
        with self.reading(one_state=False) as database:
            return _entries(database, after, upto, limit, max_bytes)

    def count(self, after: int, upto: int) -> int:
        return int(self._column("SELECT count(*) FROM documents WHERE revision > ? AND revision <= ?", after, upto)[0])


def _entries(database: Database, after: int, upto: int, limit: int, max_bytes: int) -> list[Entry]:
    query = f"SELECT d.revision, {XML} FROM documents d WHERE d.revision > ? AND d.revision <= ? ORDER BY 1 LIMIT ?"
    rows = database.rows_up_to(max_bytes, (1,), query, after, upto, limit)
    return list(map(Entry._make, rows))
