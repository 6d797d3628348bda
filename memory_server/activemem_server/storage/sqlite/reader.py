"""Reading the journal's rows."""

import sqlite3
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from typing import Any, TypeVar

import orjson

from activemem_schemas.names import Layer
from activemem_schemas.problems import Refusal
from activemem_server.storage.erasure import Traces
from activemem_server.storage.journal import check_cursor
from activemem_server.storage.records import READ_BYTES, Change, CurrentVersion, Selection, Stored, hashed, label_key
from activemem_server.storage.sqlite import traces
from activemem_server.storage.sqlite.format import marks

CURRENT = "SELECT id, first_revision, revision, layer, kind FROM documents"
_STORED = (
    "SELECT d.id, d.revision, d.layer, d.kind, c.xml, d.first_revision, d.time "
    "FROM documents d CROSS JOIN changes c ON c.revision = d.revision"
)
_ALL_KINDS = """
    WITH RECURSIVE kinds(kind) AS (
        SELECT min(kind) FROM documents
        UNION ALL SELECT (SELECT min(kind) FROM documents WHERE kind > kinds.kind) FROM kinds WHERE kind IS NOT NULL
    ) SELECT kind FROM kinds WHERE kind IS NOT NULL
"""

Row = TypeVar("Row")


class SqliteReader(ABC):
    """The reads that the journal and its editor share."""

    @abstractmethod
    def reading(self) -> AbstractContextManager[sqlite3.Connection]:
        """A connection whose statements all see one state."""

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self.reading() as database:
            return database.execute(query, values).fetchall()

    def _column(self, query: str, *values: object) -> list[Any]:
        return [value for (value,) in self._rows(query, *values)]

    def get(self, id: str) -> Stored | None:
        return next(map(Stored._make, self._rows(f"{_STORED} WHERE d.id = ?", id)), None)

    def select(
        self, selection: Selection, limit: int, after: int | None = None, max_bytes: float = READ_BYTES
    ) -> list[Stored]:
        with self.reading() as database:  # in two steps, so that a sort handles index entries and no XML
            clauses, values = _clauses(database, selection, after)
            keys = database.execute(f"SELECT d.first_revision FROM documents d {clauses} LIMIT ?", (*values, limit))
            rows = (
                database.execute(f"{_STORED} WHERE d.first_revision = ?", key).fetchone() for key in keys.fetchall()
            )
            return up_to_bytes(map(Stored._make, rows), lambda stored: len(stored.xml), max_bytes)

    def derived_from(self, id: str) -> list[str]:
        return self._column("SELECT id FROM sources JOIN documents USING (revision) WHERE source = ?", id)

    def expired(self, now: float, limit: int) -> list[CurrentVersion]:
        return list(
            map(CurrentVersion._make, self._rows(f"{CURRENT} WHERE expires <= ? ORDER BY expires LIMIT ?", now, limit))
        )

    def unused_blobs(self, hashes: Iterable[str]) -> list[str]:
        query = "SELECT value FROM json_each(?) WHERE NOT EXISTS (SELECT 1 FROM blob_uses WHERE sha256 = value)"
        return self._column(query, orjson.dumps(list(hashes)).decode())

    def changes(self, after: int, limit: int, *, whole: bool = True) -> list[Change]:
        with self.reading() as database:
            if whole:
                check_cursor(after, marks(database).floor)
            rows = database.execute(
                "SELECT c.revision, c.action, c.id, c.layer, c.kind, c.first_revision, c.xml, p.xml FROM changes c "
                "LEFT JOIN changes p ON p.revision = c.previous WHERE c.revision > ? ORDER BY c.revision LIMIT ?",
                (after, limit),
            )
            with closing(rows):
                return up_to_bytes(map(Change._make, rows), _size)

    def snapshot(self, selection: Selection) -> tuple[int, Sequence[int]]:
        with self.reading() as database:
            clauses, values = _clauses(database, selection, None)
            rows = database.execute(f"SELECT d.revision FROM documents d {clauses}", values)
            return marks(database).head, array("q", (row[0] for row in rows))

    def versions(self, revisions: Sequence[int]) -> list[Change]:
        def read(database: sqlite3.Connection, revision: int) -> Change:
            row = database.execute(
                "SELECT revision, iif(xml IS NULL, 'erase', 'insert'), id, layer, kind, first_revision, xml, NULL "
                "FROM changes WHERE revision = ?",
                (revision,),
            ).fetchone()
            if row is None:
                raise Refusal("cursor-lost", "history was trimmed while this snapshot was being read; start it again")
            return Change(*row)

        with self.reading() as database:
            return up_to_bytes((read(database, revision) for revision in revisions), _size)

    def schemas(self) -> list[tuple[str, Layer, str]]:
        return self._rows("SELECT kind, layer, xsd FROM schemas")

    def agents(self) -> list[tuple[str, tuple[str, ...], str | None, str | None, int | None]]:
        rows = self._rows("SELECT name, cameras, instance, lease, cursor FROM agents")
        return [(row[0], tuple(orjson.loads(row[1])), row[2], row[3], row[4]) for row in rows]

    def object_ids(self, label: str | None = None) -> dict[str, str]:
        return self._by_label("SELECT label, id FROM objects", label)

    def successors(self, label: str | None = None) -> dict[str, str]:
        return self._by_label("SELECT label, successor FROM former_labels", label)

    def _by_label(self, query: str, label: str | None) -> dict[str, str]:
        return dict(self._rows(query) if label is None else self._rows(f"{query} WHERE label = ?", label))

    def erased_labels(self) -> dict[str, int]:
        return dict(self._rows("SELECT digest, revision FROM erased_labels"))

    def erasures_under_way(self) -> dict[str, int]:
        return dict(self._rows("SELECT label, revision FROM erasures"))

    def has_traces(self, label: str) -> bool:
        with self.reading() as database:
            return traces.exists(database, label)

    def find_traces(self, label: str, began: int, earlier: Traces | None = None) -> Traces:
        with self.reading() as database:
            return (
                traces.follow(database, label, set(), earlier.ids) if earlier else traces.find(database, label, began)
            )

    def version_texts(self, revisions: Iterable[int]) -> Iterator[tuple[str, bool]]:
        query = (
            "SELECT xml, revision IN (SELECT revision FROM documents) FROM changes WHERE revision = ? AND xml NOT NULL"
        )
        with self.reading() as database:
            for revision in revisions:
                yield from database.execute(query, (revision,)).fetchall()

    def versions_of_kind(self, kind: str) -> Iterator[tuple[int, str, str]]:
        query = "SELECT revision, id, xml FROM changes WHERE revision > ? AND kind = ? AND xml NOT NULL"
        after = 0
        while rows := self._rows(f"{query} ORDER BY revision LIMIT 1000", after, kind):
            yield from rows
            after = rows[-1][0]

    def blobs_since(self, revision: int) -> list[str]:
        if not revision:
            return self._column("SELECT DISTINCT sha256 FROM blob_uses")
        query = "SELECT DISTINCT sha256 FROM documents CROSS JOIN blob_uses USING (first_revision) WHERE revision > ?"
        return self._column(query, revision)

    def stand_ins(self, label: str) -> dict[str, str]:
        return dict(self._rows("SELECT original, sha256 FROM blanked WHERE digest = ?", hashed(label)))

    def stand_in_for(self, original: str) -> str | None:
        return next(iter(self._column("SELECT sha256 FROM blanked WHERE original = ?", original)), None)


def up_to_bytes(rows: Iterable[Row], size: Callable[[Row], int], max_bytes: float = READ_BYTES) -> list[Row]:
    """The first rows, ending with the one that passes `max_bytes`."""
    taken = []
    for row in rows:
        taken.append(row)
        max_bytes -= size(row)
        if max_bytes < 0:
            break
    return taken


def _size(change: Change) -> int:
    return len(change.xml or "") + len(change.before or "")


def _clauses(database: sqlite3.Connection, selection: Selection, after: int | None) -> tuple[str, list[Any]]:
    """What follows `FROM documents d`. The index is named, as SQLite has no statistics to choose by."""
    timed = bool(selection.since or selection.until or selection.by_time)
    index = _best_index(selection, timed)
    kinds = selection.kinds
    if kinds is None and index:
        kinds = frozenset(row[0] for row in database.execute(_ALL_KINDS))
    label = None if selection.label is None else label_key(selection.label)
    beyond, direction = ("<", "DESC") if selection.newest else (">", "ASC")
    position = f"d.first_revision {beyond} ?"
    if selection.by_time:
        position = (
            f"(d.time, d.first_revision) {beyond} (SELECT time, first_revision FROM documents WHERE first_revision = ?)"
        )
    tests = {
        "d.id = ?": selection.id,
        "d.label = ?": label,
        "d.camera = ?": selection.camera,
        "d.first_revision IN (SELECT first_revision FROM blob_uses WHERE sha256 = ?)": selection.blob,
        "d.revision > ?": selection.written_after,
        "d.layer = ?": selection.layer,
        "d.time >= ?": selection.since,
        "d.time <= ?": selection.until,
        position: after,
    }
    wanted = [test for test, value in tests.items() if value is not None]
    values: list[Any] = [value for value in tests.values() if value is not None]
    if kinds is not None:
        wanted.append(f"d.kind IN ({', '.join('?' * len(kinds))})")
        values += kinds
        if not kinds:
            index = None
    order = (
        f"d.time {direction}, d.first_revision {direction}" if selection.by_time else f"d.first_revision {direction}"
    )
    return f"{f'INDEXED BY {index}' if index else ''} WHERE {' AND '.join(wanted) or 1} ORDER BY {order}", values


def _best_index(selection: Selection, timed: bool) -> str | None:
    if selection.id is not None or selection.blob:
        return None
    if selection.label is not None:
        return "by_label_and_time" if timed else "by_label"
    if timed:
        return "by_time"
    if selection.camera is not None:
        return "by_camera"
    return "by_kind" if selection.kinds else None
