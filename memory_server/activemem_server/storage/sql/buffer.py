"""The rows that the editor has yet to send. A statement for each table costs far less than several for each write."""

import secrets

from activemem_server.storage.records import READ_BYTES, CurrentVersion, Version
from activemem_server.storage.sql.database import Database

_MOST_CHANGES = 2000

Row = tuple[object, ...]


def give_ids(database: Database, labels: list[str]) -> None:
    """To those objects that have none."""
    rows = [(label, f"object-{secrets.token_hex(12)}") for label in labels]
    database.run_many("INSERT INTO objects VALUES (?, ?) ON CONFLICT DO NOTHING", rows)


class RowBuffer:
    def __init__(self) -> None:
        self._changes: list[Row] = []
        self._sources: list[Row] = []
        self._documents: dict[int, Row] = {}
        self._blobs: dict[int, frozenset[str]] = {}
        self._dropped: list[int] = []
        self._dropped_blobs: list[int] = []
        """These four are by first revision."""
        self.receipts: list[Row] = []
        self.objects: list[str] = []
        self.cursors: dict[tuple[str, str], int] = {}
        self._bytes = 0

    def __bool__(self) -> bool:
        return bool(self._changes or self.receipts or self.cursors)

    @property
    def is_full(self) -> bool:
        return self._bytes > READ_BYTES or len(self._changes) > _MOST_CHANGES

    def put(self, new: CurrentVersion, previous: int | None, version: Version, summed: int | None, now: float) -> None:
        id, layer, kind, label, camera, time, expires, sources, blobs, xml = version
        first, revision, action = new.first_revision, new.revision, "replace" if previous else "insert"
        self._changes.append((revision, action, id, first, previous, now, layer, kind, label, xml, summed))
        self._documents[first] = first, id, revision, layer, kind, label, camera, time, expires
        if sources:
            self._sources += [(revision, source) for source in sources]
        if blobs:
            self._blobs[first] = blobs
        self._bytes += len(xml)

    def remove(self, revision: int, old: CurrentVersion, now: float) -> None:
        id, first, previous, layer, kind = old
        self._changes.append((revision, "remove", id, first, previous, now, layer, kind, None, None, None))

    def drop(self, first_revision: int, *, has_blobs: bool) -> None:
        """What holds only for a document's current version."""
        if self._documents.pop(first_revision, None):
            self._blobs.pop(first_revision, None)
            return
        self._dropped.append(first_revision)
        if has_blobs:
            self._dropped_blobs.append(first_revision)

    def send(self, database: Database) -> None:
        if self._dropped:
            database.run("DELETE FROM documents INDEXED BY by_position WHERE first_revision IN ?", self._dropped)
        if self._dropped_blobs:
            database.run("DELETE FROM blob_uses WHERE first_revision IN ?", self._dropped_blobs)
        tables: dict[str, list[Row]] = {
            "changes": self._changes,
            "documents": list(self._documents.values()),
            "sources": self._sources,
            "blob_uses": [(first, sha256) for first, blobs in self._blobs.items() for sha256 in blobs],
            "receipts": self.receipts,
        }
        for table, rows in tables.items():
            if rows:
                database.insert(table, rows)
        if self.objects:
            give_ids(database, self.objects)
        if self.cursors:
            database.run_many(
                "UPDATE agents SET cursor = ?3 WHERE name = ?1 AND cameras = ?2 AND (cursor IS NULL OR cursor < ?3)",
                [(*post, cursor) for post, cursor in self.cursors.items()],
            )
