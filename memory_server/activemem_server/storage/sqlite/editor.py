"""Changing the journal's rows."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import orjson

from activemem_schemas.names import Layer
from activemem_server.storage.records import OBJECT_KINDS, Current, Version, hashed
from activemem_server.storage.sqlite.format import NEW_OBJECT_ID, checksum, connect, head

_CURRENT = "SELECT id, first_revision, revision, layer, kind FROM documents"


class RowEditor:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._connect()
        self.revision = head(self.database)
        self.documents: int = self._run("SELECT count(*) FROM documents").fetchone()[0]
        self._committed = self.revision, self.documents

    def _connect(self) -> None:
        self.database = connect(self._path)
        self._run = self.database.execute
        self._run("PRAGMA cache_size = -32768")

    def reconnect(self) -> None:
        """Drops the pages that SQLite has cached, and whatever has been set or begun."""
        with closing(self.database):
            self._connect()

    @property
    def changed(self) -> bool:
        return self.database.in_transaction

    def begin(self) -> None:
        if not self.database.in_transaction:
            self._run("BEGIN IMMEDIATE")

    def commit(self) -> None:
        self.database.commit()
        self._committed = self.revision, self.documents

    def rollback(self) -> None:
        self.revision, self.documents = self._committed
        self.database.rollback()

    def close(self) -> None:
        self.database.close()

    def current(self, id: str) -> Current | None:
        row = self._run(f"{_CURRENT} WHERE id = ?", (id,)).fetchone()
        return Current(*row) if row else None

    def xml(self, revision: int) -> str:
        return str(self._run("SELECT xml FROM changes WHERE revision = ?", (revision,)).fetchone()[0])

    def sources(self, revision: int) -> set[str]:
        return {row[0] for row in self._run("SELECT source FROM sources WHERE revision = ?", (revision,))}

    def has_dependants(self, id: str) -> bool:
        query = "SELECT 1 FROM sources JOIN documents USING (revision) WHERE source = ?1 AND id != ?1"
        return self._run(query, (id,)).fetchone() is not None

    def blobs(self, first_revision: int) -> list[str]:
        return [row[0] for row in self._run("SELECT sha256 FROM blob_uses WHERE first_revision = ?", (first_revision,))]

    def uses_blob(self, sha256: str) -> bool:
        return self._run("SELECT 1 FROM blob_uses WHERE sha256 = ?", (sha256,)).fetchone() is not None

    def expired(self, now: float, limit: int) -> list[Current]:
        query = f"{_CURRENT} WHERE expires <= ? ORDER BY expires LIMIT ?"
        return [Current(*row) for row in self._run(query, (now, limit))]

    def put(self, version: Version, old: Current | None, now: float) -> None:
        self.begin()
        self.revision = revision = self.revision + 1
        id, layer, kind, label, camera, time, expires, sources, blobs, xml = version
        action, first_revision, previous = (
            ("replace", old.first_revision, old.revision) if old else ("insert", revision, None)
        )
        if old:
            self._drop(old)
        self._run(
            "INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                revision,
                action,
                id,
                first_revision,
                previous,
                now,
                layer,
                kind,
                label,
                xml,
                checksum(id, kind, label, xml),
            ),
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

    def remove(self, old: Current, now: float) -> None:
        self.begin()
        self.revision += 1
        self._run(
            "INSERT INTO changes VALUES (?, 'remove', ?, ?, ?, ?, ?, ?, NULL, NULL, NULL)",
            (self.revision, old.id, old.first_revision, old.revision, now, old.layer, old.kind),
        )
        self._drop(old)
        if old.kind == "rename":
            self._run("DELETE FROM former_labels WHERE rename = ?", (old.id,))

    def _drop(self, old: Current) -> None:
        self._run("DELETE FROM documents WHERE first_revision = ?", (old.first_revision,))
        self._run("DELETE FROM blob_uses WHERE first_revision = ?", (old.first_revision,))
        self.documents -= 1

    def receipt(self, key: str) -> tuple[int | None, str] | None:
        query = "SELECT checksum, answer FROM receipts WHERE key = ?"  # twice: `IN` would build a table for each write
        row = self._run(f"{query} UNION ALL {query}", (key, hashed(key))).fetchone()
        return (row[0], row[1]) if row else None

    def keep_receipt(self, key: str, checksum: int, answer: str, now: float) -> None:
        self._run("INSERT INTO receipts VALUES (?, ?, ?, ?, ?)", (self.revision, key, now, checksum, answer))

    def set_lease(self, name: str, cameras: tuple[str, ...], instance: str | None, lease: str | None) -> None:
        self.begin()
        self._run(
            "INSERT INTO agents VALUES (?1, ?2, ?3, ?4, NULL) ON CONFLICT DO UPDATE SET instance = ?3, lease = ?4",
            (name, orjson.dumps(cameras).decode(), instance, lease),
        )

    def advance_cursor(self, name: str, cameras: tuple[str, ...], cursor: int) -> None:
        self.begin()
        self._run(
            "UPDATE agents SET cursor = max(ifnull(cursor, 0), ?) WHERE name = ? AND cameras = ?",
            (cursor, name, orjson.dumps(cameras).decode()),
        )

    def put_schema(self, kinds: Iterable[str], layer: Layer, xsd: str) -> None:
        self.begin()
        for kind in kinds:
            row = kind, layer, xsd
            self._run("INSERT OR REPLACE INTO schemas VALUES (?, ?, ?, ?)", (*row, checksum(*row)))

    def drop_schema(self, kind: str) -> None:
        self.begin()
        self._run("DELETE FROM schemas WHERE kind = ?", (kind,))

    def readmit_label(self, label: str) -> None:
        self.begin()
        self._run("DELETE FROM erased_labels WHERE digest = ?", (hashed(label),))
        # Also where it was blanked second, in a picture that stands for an earlier object's original.
        self._run("DELETE FROM blanked WHERE sha256 IN (SELECT sha256 FROM blanked WHERE digest = ?)", (hashed(label),))
