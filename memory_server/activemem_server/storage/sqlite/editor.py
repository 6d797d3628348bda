"""Changing the journal's rows: documents, receipts, leases and schemas."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing, nullcontext
from itertools import takewhile
from pathlib import Path
from typing import Any

import orjson

from activemem_schemas.names import Layer
from activemem_server.storage.records import OBJECT_KINDS, CurrentVersion, Version, hashed
from activemem_server.storage.sqlite.format import NEW_OBJECT_ID, checksum, connect, marks
from activemem_server.storage.sqlite.reader import CURRENT, SqliteReader

_TRIM_STEP = 1000


class RowEditor(SqliteReader):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._connect()
        self.revision = marks(self.database).head
        self.documents: int = self._run("SELECT count(*) FROM documents").fetchone()[0]
        self._committed = self.revision, self.documents

    def _connect(self) -> None:
        self.database = connect(self._path)
        self.database.isolation_level = "IMMEDIATE"  # the first change opens a transaction
        self._run = self.database.execute
        self._run("PRAGMA cache_size = -32768")

    def reconnect(self) -> None:
        """Drops the pages that SQLite has cached, and whatever has been set or begun."""
        with closing(self.database):
            self._connect()

    def reading(self) -> nullcontext[sqlite3.Connection]:
        return nullcontext(self.database)  # nothing else writes

    def _rows(self, query: str, *values: object) -> list[Any]:
        return self._run(query, values).fetchall()  # each write makes several of these reads

    @property
    def changed(self) -> bool:
        return self.database.in_transaction

    def commit(self) -> None:
        self.database.commit()
        self._committed = self.revision, self.documents

    def rollback(self) -> None:
        self.revision, self.documents = self._committed
        self.database.rollback()

    def close(self) -> None:
        self.database.close()

    def current(self, id: str) -> CurrentVersion | None:
        row = self._run(f"{CURRENT} WHERE id = ?", (id,)).fetchone()
        return CurrentVersion(*row) if row else None

    def xml(self, revision: int) -> str:
        return str(self._run("SELECT xml FROM changes WHERE revision = ?", (revision,)).fetchone()[0])

    def put(self, version: Version, old: CurrentVersion | None, now: float) -> set[str]:
        self.revision = revision = self.revision + 1
        id, layer, kind, label, camera, time, expires, sources, blobs, xml = version
        action, first_revision, previous = (
            ("replace", old.first_revision, old.revision) if old else ("insert", revision, None)
        )
        released = self._drop(old) - blobs if old else set()
        row = revision, action, id, first_revision, previous, now, layer, kind, label, xml
        self._run(
            "INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", (*row, checksum(id, kind, label, xml))
        )
        self._run(
            "INSERT INTO documents VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (first_revision, id, revision, layer, kind, label, camera, time, expires),
        )
        self.documents += 1
        if kind in OBJECT_KINDS and label is not None:
            self._run(f"INSERT OR IGNORE INTO objects VALUES (?, {NEW_OBJECT_ID})", (label,))
        for source in sources:
            self._run("INSERT INTO sources VALUES (?, ?)", (revision, source))
        for sha256 in blobs:
            self._run("INSERT INTO blob_uses VALUES (?, ?)", (first_revision, sha256))
        return released

    def remove(self, old: CurrentVersion, now: float) -> set[str]:
        self.revision += 1
        self._run(
            "INSERT INTO changes VALUES (?, 'remove', ?, ?, ?, ?, ?, ?, NULL, NULL, NULL)",
            (self.revision, old.id, old.first_revision, old.revision, now, old.layer, old.kind),
        )
        if old.kind == "rename":
            self._run("DELETE FROM former_labels WHERE rename = ?", (old.id,))
        return self._drop(old)

    def _drop(self, old: CurrentVersion) -> set[str]:
        self._run("DELETE FROM documents WHERE first_revision = ?", (old.first_revision,))
        self.documents -= 1
        blobs = set(self._column("SELECT sha256 FROM blob_uses WHERE first_revision = ?", old.first_revision))
        if blobs:
            self._run("DELETE FROM blob_uses WHERE first_revision = ?", (old.first_revision,))
        return blobs

    def trim(self, history_before_s: float, keep_changes: int, receipts_before_s: float) -> bool:
        query = (
            "SELECT revision, stored, previous, xml IS NULL FROM changes WHERE revision > ? ORDER BY revision LIMIT ?"
        )
        rows = self._rows(query, marks(self.database).floor, _TRIM_STEP)
        old = list(takewhile(lambda row: row[1] < history_before_s or row[0] <= self.revision - keep_changes, rows))
        if old:
            # A version is needed until the change that ended it is below the floor; a removal only until it is itself.
            dead = [(previous,) for _, _, previous, _ in old if previous] + [(row[0],) for row in old if row[3]]
            self.database.executemany(
                "DELETE FROM objects WHERE label = (SELECT label FROM changes WHERE revision = ?) "
                "AND NOT EXISTS (SELECT 1 FROM documents WHERE label = objects.label)",
                dead,
            )
            self.database.executemany("DELETE FROM changes WHERE revision = ?", dead)
            self.database.executemany("DELETE FROM sources WHERE revision = ?", dead)
            self._run("UPDATE meta SET value = ? WHERE name = 'floor'", (old[-1][0],))
        rows = self._rows("SELECT revision, stored FROM receipts ORDER BY revision LIMIT ?", _TRIM_STEP)
        if receipts := list(takewhile(lambda row: row[1] < receipts_before_s, rows)):
            self._run("DELETE FROM receipts WHERE revision <= ?", (receipts[-1][0],))
        return _TRIM_STEP in (len(old), len(receipts))

    def receipt(self, key: str) -> tuple[int | None, str] | None:
        query = "SELECT checksum, answer FROM receipts WHERE key = ?"  # twice: `IN` would build a table for each write
        row = self._run(f"{query} UNION ALL {query}", (key, hashed(key))).fetchone()
        return (row[0], row[1]) if row else None

    def keep_receipt(self, key: str, checksum: int, answer: str, now: float) -> None:
        self._run("INSERT INTO receipts VALUES (?, ?, ?, ?, ?)", (self.revision, key, now, checksum, answer))

    def set_lease(self, name: str, cameras: tuple[str, ...], instance: str | None, lease: str | None) -> None:
        self._run(
            "INSERT INTO agents VALUES (?1, ?2, ?3, ?4, NULL) ON CONFLICT DO UPDATE SET instance = ?3, lease = ?4",
            (name, orjson.dumps(cameras).decode(), instance, lease),
        )

    def advance_cursor(self, name: str, cameras: tuple[str, ...], cursor: int) -> None:
        self._run(
            "UPDATE agents SET cursor = max(ifnull(cursor, 0), ?) WHERE name = ? AND cameras = ?",
            (cursor, name, orjson.dumps(cameras).decode()),
        )

    def put_schema(self, kinds: Iterable[str], layer: Layer, xsd: str) -> None:
        for kind in kinds:
            row = kind, layer, xsd
            self._run("INSERT OR REPLACE INTO schemas VALUES (?, ?, ?, ?)", (*row, checksum(*row)))

    def drop_schema(self, kind: str) -> None:
        self._run("DELETE FROM schemas WHERE kind = ?", (kind,))
