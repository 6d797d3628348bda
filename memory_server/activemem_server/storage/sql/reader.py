"""Reading the journal's rows."""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import orjson

from activemem_schemas.names import Layer
from activemem_schemas.problems import Refusal
from activemem_server.storage.erasure import Traces
from activemem_server.storage.journal import check_cursor
from activemem_server.storage.records import READ_BYTES, Change, CurrentVersion, Selection, Stored, hashed
from activemem_server.storage.sql import traces
from activemem_server.storage.sql.database import ENDLESS, Database, column, marks
from activemem_server.storage.sql.selecting import selecting
from activemem_server.storage.sql.versions import first_versions, pages

CURRENT = "SELECT id, first_revision, revision, layer, kind FROM documents"
XML = "(SELECT xml FROM changes WHERE revision = d.revision)"
_STORED = f"SELECT d.id, d.revision, d.layer, d.kind, {XML}, d.first_revision, d.time"


class SqlReader(ABC):
    """The reads that the journal and its editor share."""

    @abstractmethod
    def reading(self, *, one_state: bool = True) -> AbstractContextManager[Database]:
        """A connection. That all its statements see `one_state` costs two round trips."""

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self.reading(one_state=False) as database:
            return database.rows(query, *values)

    def _column(self, query: str, *values: object) -> list[Any]:
        return [value for (value,) in self._rows(query, *values)]

    def _label_rows(self, query: str, *values: object) -> list[Any]:
        """Of a table that only renaming and erasure change, so that the editor can remember them."""
        return self._rows(query, *values)

    def get(self, id: str) -> Stored | None:
        return next(map(Stored._make, self._rows(f"{_STORED} FROM documents d WHERE d.id = ?", id)), None)

    def select(
        self, selection: Selection, limit: int, after: int | None = None, max_bytes: float = READ_BYTES
    ) -> list[Stored]:
        with self.reading(one_state=False) as database:
            query, values = selecting(database, selection, limit, after)
            # OFFSET keeps the two levels apart, so that a sort handles index entries and no XML.
            rows = database.rows_up_to(max_bytes, (4,), f"{_STORED} FROM ({query} OFFSET 0) d", *values)
        return list(map(Stored._make, rows))

    def derived_from(self, id: str) -> list[str]:
        return self.derived_from_each([id])[id]

    def derived_from_each(self, ids: Iterable[str]) -> dict[str, list[str]]:
        derived: dict[str, list[str]] = {id: [] for id in ids}
        query = "SELECT s.revision, s.source, d.id FROM sources s CROSS JOIN documents d ON d.revision = s.revision"
        asked = [id for id in derived if "\0" not in id]
        for _, source, id in sorted(self._rows(f"{query} WHERE s.source IN ?", asked)) if asked else ():
            derived[source].append(id)
        return derived

    def expired(self, now: float, limit: int) -> list[CurrentVersion]:
        query = f"{CURRENT} INDEXED BY by_expiry WHERE expires <= ? ORDER BY expires LIMIT ?"
        return list(map(CurrentVersion._make, self._rows(query, now, limit)))

    def unused_blobs(self, hashes: Iterable[str]) -> list[str]:
        if not (asked := list(hashes)):
            return []
        used = set(self._column("SELECT DISTINCT sha256 FROM blob_uses WHERE sha256 IN ?", asked))
        return [sha256 for sha256 in asked if sha256 not in used]

    def changes(self, after: int, limit: int, *, whole: bool = True) -> list[Change]:
        query = (
            "SELECT c.revision, c.action, c.id, c.layer, c.kind, c.first_revision, c.xml, "
            "(SELECT xml FROM changes WHERE revision = c.previous) "
            "FROM changes c WHERE c.revision > ? ORDER BY c.revision LIMIT ?"
        )
        with self.reading(one_state=False) as database:
            rows = database.rows_up_to(READ_BYTES, (6, 7), query, after, limit)
            if whole:  # afterwards, as the floor only rises
                check_cursor(after, marks(database).floor)
        return list(map(Change._make, rows))

    def snapshot(self, selection: Selection) -> tuple[int, Sequence[int]]:
        with self.reading() as database:
            query, values = selecting(database, selection, ENDLESS, None)
            revisions = array("q", column(database, f"SELECT d.revision FROM ({query}) d", *values))
            return marks(database).head, revisions

    def versions(self, revisions: Sequence[int]) -> list[Change]:
        with self.reading(one_state=False) as database:
            rows = first_versions(database, revisions)
        if any(row.id is None for row in rows):
            raise Refusal("cursor-lost", "history was trimmed while this snapshot was being read; start it again")
        return [
            Change(revision, "erase" if xml is None else "insert", id, layer, kind, first_revision, xml, None)
            for revision, id, layer, kind, first_revision, _, xml, _ in rows
        ]

    def schemas(self) -> list[tuple[str, Layer, str]]:
        return list(map(tuple, self._rows("SELECT kind, layer, xsd FROM schemas")))

    def agents(self) -> list[tuple[str, tuple[str, ...], str | None, str | None, int | None]]:
        rows = self._rows("SELECT name, cameras, instance, lease, cursor FROM agents ORDER BY name, cameras")
        return [(row[0], tuple(orjson.loads(row[1])), row[2], row[3], row[4]) for row in rows]

    def object_ids(self, label: str | None = None) -> dict[str, str]:
        query = "SELECT label, id FROM objects"
        return dict(sorted(self._rows(query)) if label is None else self._rows(f"{query} WHERE label = ?", label))

    def successors(self, label: str | None = None) -> dict[str, str]:
        query = "SELECT label, successor FROM former_labels"
        return dict(self._rows(query) if label is None else self._label_rows(f"{query} WHERE label = ?", label))

    def erased_labels(self) -> dict[str, int]:
        return dict(self._rows("SELECT digest, revision FROM erased_labels"))

    def erasures_under_way(self) -> dict[str, int]:
        return dict(self._label_rows("SELECT label, revision FROM erasures ORDER BY label"))

    def has_traces(self, label: str) -> bool:
        with self.reading() as database:
            return traces.exists(database, label)

    def find_traces(self, label: str, began: int, earlier: Traces | None = None) -> Traces:
        with self.reading() as database:
            return (
                traces.follow(database, label, set(), earlier.ids) if earlier else traces.find(database, label, began)
            )

    def version_texts(self, revisions: Iterable[int]) -> Iterator[tuple[str, bool]]:
        query = "SELECT revision FROM documents WHERE revision IN ?"
        with self.reading() as database:
            for page in pages(database, list(revisions)):
                current = set(column(database, query, [row.revision for row in page]))
                yield from ((row.xml, row.revision in current) for row in page if row.xml is not None)

    def versions_of_kind(self, kind: str) -> Iterator[tuple[int, str, str]]:
        def page(after: int) -> list[Any]:
            query = "SELECT revision, id, xml FROM changes WHERE revision > ? AND kind = ? AND xml IS NOT NULL"
            with self.reading(one_state=False) as database:
                return database.rows_up_to(READ_BYTES, (2,), f"{query} ORDER BY revision LIMIT 1000", after, kind)

        rows = page(0)
        while rows:
            yield from rows
            rows = page(rows[-1][0])

    def blobs_since(self, revision: int) -> list[str]:
        if not revision:
            return self._column("SELECT DISTINCT sha256 FROM blob_uses")
        query = (
            "SELECT DISTINCT b.sha256 FROM documents d CROSS JOIN blob_uses b ON b.first_revision = d.first_revision"
        )
        return self._column(f"{query} WHERE d.revision > ?", revision)

    def stand_ins(self, label: str) -> dict[str, str]:
        return dict(self._rows("SELECT original, sha256 FROM blanked WHERE digest = ?", hashed(label)))

    def stand_in_for(self, original: str) -> str | None:
        if not self._label_rows("SELECT 1 FROM blanked LIMIT 1"):  # the editor asks for each blob that an agent names
            return None
        rows = self._label_rows("SELECT sha256 FROM blanked WHERE original = ?", original)
        return rows[0][0] if rows else None
