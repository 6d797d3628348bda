"""Changing the journal's rows: documents, receipts, leases and schemas."""

from collections.abc import Iterable
from contextlib import nullcontext
from itertools import takewhile
from typing import Any

import orjson

from activemem_schemas.names import Layer
from activemem_server.storage.records import OBJECT_KINDS, READ_BYTES, CurrentVersion, Version, hashed
from activemem_server.storage.sql.buffer import RowBuffer
from activemem_server.storage.sql.database import Database, checksum, marks
from activemem_server.storage.sql.reader import CURRENT, SqlReader

_TRIM_STEP = 1000
_MOST_REMEMBERED = 10_000
_IN_FULL = (
    "SELECT d.first_revision, d.revision, c.checksum, d.id, d.layer, d.kind, d.label, d.camera, d.time, d.expires, "
    "(SELECT group_concat(source, ' ') FROM sources WHERE revision = d.revision), "
    "(SELECT group_concat(sha256, ' ') FROM blob_uses WHERE first_revision = d.first_revision), c.xml "
    "FROM documents d LEFT JOIN changes c ON c.revision = d.revision"
)


class RowEditor(SqlReader):
    """As nothing else writes, it can answer from what it has read and written in this transaction.

    Invariant: whatever is in the buffer is also remembered, so looking up what is not need not send the buffer.
    """

    def __init__(self, database: Database) -> None:
        self.database = database
        self.revision, _, erased, scrubbed = marks(database)
        self._has_erased = bool(erased or scrubbed or database.rows("SELECT 1 FROM erasures"))
        """Until then, no receipt's key has been hashed."""
        self.documents: int = database.rows("SELECT count(*) FROM documents")[0][0]
        self._committed = self.revision, self.documents
        self._buffer = RowBuffer()
        self._current: dict[str, CurrentVersion | None] = {}
        self._in_full: dict[int, tuple[Version, int | None]] = {}
        """Current versions and their checksums, by revision."""
        self._receipts: dict[str, tuple[int | None, str] | None] = {}
        self._objects: set[str] = set()
        self._answers: dict[tuple[object, ...], list[Any]] = {}
        """These two outlast the transaction."""

    def reading(self, *, one_state: bool = True) -> nullcontext[Database]:
        self._flush()
        return nullcontext(self.database)

    def _label_rows(self, query: str, *values: object) -> list[Any]:
        if (rows := self._answers.get((query, *values))) is None:
            rows = self._answers[query, *values] = self.database.rows(query, *values)
        return rows

    def _change(self, query: str, *values: object) -> None:
        """For a change that passes the buffer by, and may outdate anything that is remembered."""
        self._flush()
        self._forget(everything=True)
        self.database.run(query, *values)

    def _forget(self, *, everything: bool = False) -> None:
        self._current, self._in_full, self._receipts = {}, {}, {}
        if everything or len(self._answers) + len(self._objects) > _MOST_REMEMBERED:
            self._objects, self._answers = set(), {}

    @property
    def changed(self) -> bool:
        return bool(self._buffer) or self.database.in_transaction

    def _flush(self) -> None:
        if self._buffer:
            buffer, self._buffer = self._buffer, RowBuffer()
            buffer.send(self.database)

    def commit(self) -> None:
        self._flush()
        self.database.commit()
        self._committed = self.revision, self.documents
        self._forget()

    def rollback(self) -> None:
        self.revision, self.documents = self._committed
        self._buffer = RowBuffer()
        self._forget(everything=True)
        self.database.rollback()

    def close(self) -> None:
        self.database.close()

    def look_ahead(self, ids: Iterable[str] = (), keys: Iterable[str] = (), changing: Iterable[str] = ()) -> None:
        self._flush()
        self._forget()
        changing = [id for id in changing if "\0" not in id]
        if changing:
            self._read_in_full("d.id IN ?", changing)
        ids = [id for id in (*ids, *changing) if id not in self._current and "\0" not in id]
        keys = [key for key in keys if "\0" not in key]
        if len(ids) + len(keys) < 2:
            return
        digests = {hashed(key): key for key in keys} if self._has_erased else {}
        lone = len(ids) == len(keys) == 1 and not digests  # for SQLite, a list costs more than such a look-up
        test, values = ("= ?", (*ids, *keys)) if lone else ("IN ?", (ids, [*keys, *digests]))
        receipts = f"SELECT key, NULL, checksum, NULL, answer FROM receipts WHERE key {test}"
        rows = self.database.rows(f"{CURRENT} WHERE id {test} UNION ALL {receipts}", *values)
        self._current |= dict.fromkeys(ids)
        self._receipts |= dict.fromkeys(keys)
        for row in rows:
            if row[1] is None:
                self._receipts[digests.get(row[0], row[0])] = row[2], row[4]
            else:
                self._current[row[0]] = CurrentVersion._make(row)

    def _read_in_full(self, test: str, value: object) -> None:
        rows = self.database.rows_up_to(2 * READ_BYTES, (12,), f"{_IN_FULL} WHERE {test}", value)
        for first, revision, summed, id, layer, kind, label, camera, time, expires, sources, blobs, xml in rows:
            named = tuple((sources or "").split()), frozenset((blobs or "").split())
            self._in_full[revision] = Version(id, layer, kind, label, camera, time, expires, *named, xml or ""), summed
            self._current.setdefault(id, CurrentVersion(id, first, revision, layer, kind))

    def _version(self, revision: int) -> tuple[Version, int | None]:
        if revision not in self._in_full:
            self._read_in_full("d.revision = ?", revision)
        return self._in_full[revision]

    def current(self, id: str) -> CurrentVersion | None:
        if id in self._current:
            return self._current[id]
        return next(map(CurrentVersion._make, self.database.rows(f"{CURRENT} WHERE id = ?", id)), None)

    def xml(self, revision: int) -> str:
        return self._version(revision)[0].xml

    def put(self, version: Version, old: CurrentVersion | None, now: float) -> set[str]:
        return self._put(version, old, checksum(version.id, version.kind, version.label, version.xml), now)

    def _put(self, version: Version, old: CurrentVersion | None, summed: int | None, now: float) -> set[str]:
        released = self._drop(old) - version.blobs if old else set()
        self.revision = revision = self.revision + 1
        self.documents += 1
        new = CurrentVersion(version.id, old.first_revision if old else revision, revision, version.layer, version.kind)
        self._current[version.id], self._in_full[revision] = new, (version, summed)
        self._buffer.put(new, old.revision if old else None, version, summed, now)
        if version.kind in OBJECT_KINDS and version.label is not None and version.label not in self._objects:
            self._objects.add(version.label)
            self._buffer.objects.append(version.label)
        if self._buffer.is_full:
            self._flush()
        return released

    def remove(self, old: CurrentVersion, now: float) -> set[str]:
        released = self._drop(old)
        self.revision += 1
        self._current[old.id] = None
        self._buffer.remove(self.revision, old, now)
        if old.kind == "rename":
            self._answers.clear()
            self.database.run("DELETE FROM former_labels WHERE rename = ?", old.id)
        return released

    def _drop(self, old: CurrentVersion) -> set[str]:
        blobs = self._version(old.revision)[0].blobs
        del self._in_full[old.revision]
        self._buffer.drop(old.first_revision, has_blobs=bool(blobs))
        self.documents -= 1
        return set(blobs)

    def trim(self, history_before_s: float, keep_changes: int, receipts_before_s: float) -> bool:
        query = (
            "SELECT revision, stored, previous, xml IS NULL FROM changes WHERE revision > ? ORDER BY revision LIMIT ?"
        )
        rows = self._rows(query, marks(self.database).floor, _TRIM_STEP)
        old = list(takewhile(lambda row: row[1] < history_before_s or row[0] <= self.revision - keep_changes, rows))
        if old:
            # A version is needed until the change that ended it is below the floor; a removal only until it is itself.
            dead = [previous for _, _, previous, _ in old if previous] + [row[0] for row in old if row[3]]
            self._change(
                "DELETE FROM objects WHERE label IN (SELECT label FROM changes WHERE revision IN ?) "
                "AND (SELECT 1 FROM documents d INDEXED BY by_label WHERE d.label == objects.label LIMIT 1) IS NULL",
                dead,
            )
            self._change("DELETE FROM changes WHERE revision IN ?", dead)
            self._change("DELETE FROM sources WHERE revision IN ?", dead)
            self._change("UPDATE meta SET value = ? WHERE name = 'floor'", old[-1][0])
        rows = self._rows("SELECT revision, stored FROM receipts ORDER BY revision LIMIT ?", _TRIM_STEP)
        if receipts := list(takewhile(lambda row: row[1] < receipts_before_s, rows)):
            self._change("DELETE FROM receipts WHERE revision <= ?", receipts[-1][0])
        return _TRIM_STEP in (len(old), len(receipts))

    def receipt(self, key: str) -> tuple[int | None, str] | None:
        if key in self._receipts:
            return self._receipts[key]
        query = "SELECT checksum, answer FROM receipts WHERE key = ?"
        if self._has_erased:  # twice: `IN` would build a table for each write
            rows = self.database.rows(f"{query} UNION ALL {query}", key, hashed(key))
        else:
            rows = self.database.rows(query, key)
        return (rows[0][0], rows[0][1]) if rows else None

    def keep_receipt(self, key: str, checksum: int, answer: str, now: float) -> None:
        self._receipts[key] = checksum, answer
        self._buffer.receipts.append((self.revision, key, now, checksum, answer))

    def set_lease(self, name: str, cameras: tuple[str, ...], instance: str | None, lease: str | None) -> None:
        post = name, orjson.dumps(cameras).decode()
        self._change("INSERT INTO agents (name, cameras) VALUES (?, ?) ON CONFLICT DO NOTHING", *post)
        self._change("UPDATE agents SET instance = ?, lease = ? WHERE name = ? AND cameras = ?", instance, lease, *post)

    def advance_cursor(self, name: str, cameras: tuple[str, ...], cursor: int) -> None:
        post, cursors = (name, orjson.dumps(cameras).decode()), self._buffer.cursors
        cursors[post] = max(cursor, cursors.get(post, 0))

    def put_schema(self, kinds: Iterable[str], layer: Layer, xsd: str) -> None:
        for kind in kinds:
            self.drop_schema(kind)
            self._change("INSERT INTO schemas VALUES (?, ?, ?, ?)", kind, layer, xsd, checksum(kind, layer, xsd))

    def drop_schema(self, kind: str) -> None:
        self._change("DELETE FROM schemas WHERE kind = ?", kind)
