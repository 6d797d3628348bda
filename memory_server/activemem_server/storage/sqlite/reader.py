"""Reading the journal, from any thread."""

import sqlite3
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import orjson

from activemem_schemas.names import Layer
from activemem_schemas.problems import Refusal
from activemem_server.storage.journal import check_cursor
from activemem_server.storage.records import Change, Selection, Stored, label_key
from activemem_server.storage.sqlite.format import connect, head, meta_number

_READ_BYTES = 4 * 2**20
_STORED = "SELECT d.id, d.revision, d.layer, d.kind, c.xml, d.first_revision, d.time FROM documents d"
_WITH_XML = "CROSS JOIN changes c ON c.revision = d.revision"
_ALL_KINDS = """
    WITH RECURSIVE kinds(kind) AS (
        SELECT min(kind) FROM documents
        UNION ALL SELECT (SELECT min(kind) FROM documents WHERE kind > kinds.kind) FROM kinds WHERE kind IS NOT NULL
    ) SELECT kind FROM kinds WHERE kind IS NOT NULL
"""

Row = TypeVar("Row")


class RowReader:
    """Every method is one short, consistent read, so that no reader keeps the WAL from being emptied."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.file = path.open("r+b", buffering=0)
        """For wiping. It outlasts every connection: closing any handle on the file drops this process's locks on it."""
        self._idle: list[sqlite3.Connection] = []
        with self.reading() as database:
            self.memory: str = database.execute("SELECT value FROM meta WHERE name = 'memory'").fetchone()[0]
            self.revision = head(database)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()
        self.file.close()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        try:
            database = self._idle.pop()
        except IndexError:
            database = connect(self.path)
        database.execute("BEGIN")
        try:
            yield database
        finally:
            database.rollback()
            self._idle.append(database)

    def floor(self) -> int:
        with self.reading() as database:
            return meta_number(database, "floor")

    def head(self) -> int:
        with self.reading() as database:
            return head(database)

    def get(self, id: str) -> Stored | None:
        with self.reading() as database:
            row = database.execute(f"{_STORED} {_WITH_XML} WHERE d.id = ?", (id,)).fetchone()
        return Stored(*row) if row else None

    def derived_from(self, id: str) -> list[str]:
        with self.reading() as database:
            rows = database.execute("SELECT id FROM sources JOIN documents USING (revision) WHERE source = ?", (id,))
            return [row[0] for row in rows]

    def select(self, selection: Selection, limit: int, after: int | None = None) -> tuple[int, list[Stored]]:
        with self.reading() as database:
            return head(database), list(_selected(database, selection, limit, after))

    def chunk(self, selection: Selection, after: int | None, limit: int = 1000) -> list[Stored]:
        with self.reading() as database:
            rows = _selected(database, selection, limit, after)
            return up_to_bytes(rows, lambda stored: len(stored.xml))

    def scan(self, selection: Selection) -> Iterator[Stored]:
        after = None
        while chunk := self.chunk(selection, after):
            yield from chunk
            after = chunk[-1].first_revision

    def changed_since(self, revision: int, kinds: Sequence[str]) -> list[Stored]:
        query = f"{_STORED} {_WITH_XML} WHERE d.revision > ? AND +d.kind IN ({', '.join('?' * len(kinds))})"
        with self.reading() as database:
            return [Stored(*row) for row in database.execute(query, (revision, *kinds))]

    def snapshot(self, selection: Selection) -> tuple[int, Sequence[int]]:
        with self.reading() as database:
            clauses, values = _clauses(database, selection, None)
            rows = database.execute(f"SELECT d.revision FROM documents d {clauses}", values)
            return head(database), array("q", (row[0] for row in rows))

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

    def changes(self, after: int, limit: int, *, whole: bool = True) -> list[Change]:
        with self.reading() as database:
            if whole:
                check_cursor(after, meta_number(database, "floor"))
            rows = database.execute(
                "SELECT c.revision, c.action, c.id, c.layer, c.kind, c.first_revision, c.xml, p.xml FROM changes c "
                "LEFT JOIN changes p ON p.revision = c.previous WHERE c.revision > ? ORDER BY c.revision LIMIT ?",
                (after, limit),
            )
            with closing(rows):
                return up_to_bytes(map(Change._make, rows), _size)

    def schemas(self) -> list[tuple[str, Layer, str]]:
        with self.reading() as database:
            return database.execute("SELECT kind, layer, xsd FROM schemas").fetchall()

    def agents(self) -> list[tuple[str, tuple[str, ...], str | None, str | None, int | None]]:
        with self.reading() as database:
            rows = database.execute("SELECT name, cameras, instance, lease, cursor FROM agents").fetchall()
        return [(row[0], tuple(orjson.loads(row[1])), row[2], row[3], row[4]) for row in rows]

    def erased_labels(self) -> dict[str, int]:
        with self.reading() as database:
            return dict(database.execute("SELECT digest, revision FROM erased_labels"))

    def object_ids(self, label: str | None = None) -> dict[str, str]:
        query, values = ("", ()) if label is None else ("WHERE label = ?", (label,))
        with self.reading() as database:
            return dict(database.execute(f"SELECT label, id FROM objects {query}", values))

    def next_expiry(self) -> float | None:
        with self.reading() as database:
            (soonest,) = database.execute("SELECT min(expires) FROM documents WHERE expires IS NOT NULL").fetchone()
        return None if soonest is None else float(soonest)

    def unused_blobs(self, hashes: Iterable[str]) -> list[str]:
        with self.reading() as database:
            used = "SELECT 1 FROM blob_uses WHERE sha256 = ?"
            return [sha256 for sha256 in hashes if not database.execute(used, (sha256,)).fetchone()]


def up_to_bytes(rows: Iterable[Row], size: Callable[[Row], int], max_bytes: int = _READ_BYTES) -> list[Row]:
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


def _selected(database: sqlite3.Connection, selection: Selection, limit: int, after: int | None) -> Iterator[Stored]:
    # Two steps, so that a sort handles index entries and no XML.
    clauses, values = _clauses(database, selection, after)
    for found in database.execute(
        f"SELECT d.first_revision FROM documents d {clauses} LIMIT ?", (*values, limit)
    ).fetchall():
        yield Stored(*database.execute(f"{_STORED} {_WITH_XML} WHERE d.first_revision = ?", found).fetchone())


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
    if selection.id is not None:
        return None
    if selection.label is not None:
        return "by_label_and_time" if timed else "by_label"
    if timed:
        return "by_time"
    if selection.camera is not None:
        return "by_camera"
    return "by_kind" if selection.kinds else None
