"""Verifying and copying a journal from another process, whether or not a server has it open."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from activemem_server.storage.records import READ_BYTES
from activemem_server.storage.sql.database import TABLES, Database, checksum, column, marks
from activemem_server.storage.sql.reader import XML


class Damage(NamedTuple):
    revision: int | None
    fault: str


class Inspection(ABC):
    """One unchanging view of a journal."""

    def __init__(self, database: Database, memory: str, *, format_1: bool = False) -> None:
        self._database, self.memory, self._format_1 = database, memory, format_1
        self._first = "born" if format_1 else "first_revision"
        self.revision, self._floor, *_ = marks(database)
        self.documents: int = column(database, "SELECT count(*) FROM documents")[0]
        self.unsummed: int = dict(database.rows("SELECT name, value FROM meta")).get("summed", self.revision)
        """The versions up to this revision were written without a checksum."""

    @abstractmethod
    def copy_to(self, path: Path) -> None:
        """Writes the same memory as one new SQLite file, without the private values."""

    def private(self) -> dict[str, bytes]:
        """Those that are rows. An embedded journal's are files beside it."""
        return {}

    @abstractmethod
    def _table(self, name: str) -> Iterator[list[Any]]:
        """All its rows, some thousands at a time."""

    def copy_rows(self, target: Database) -> None:
        """Into the tables of a new journal of today's format. It commits nothing."""
        for table in TABLES:
            for rows in self._pages("SELECT * FROM changes d", 9) if table == "changes" else self._table(table):
                target.insert(table, rows)
        for name, value in self._database.rows("SELECT name, value FROM meta WHERE name <> 'memory'"):
            target.run("UPDATE meta SET value = ? WHERE name = ?", value, name)

    def _pages(self, query: str, xml_column: int) -> Iterator[list[Any]]:
        """Of a query whose first column is `d.revision`."""
        query, after = f"{query} WHERE d.revision > ? ORDER BY d.revision LIMIT 2000", 0
        while rows := self._database.rows_up_to(READ_BYTES, (xml_column,), query, after):
            yield rows
            after = rows[-1][0]

    def blobs(self) -> dict[str, str]:
        """The hash of each blob in use, and the id of one document that uses it."""
        join = f"CROSS JOIN blob_uses b ON b.{self._first} = d.{self._first}"
        return {
            sha256: id
            for after in range(0, self.revision, 50_000)  # so that no one query outlasts its time limit
            for sha256, id in self._database.rows(
                f"SELECT b.sha256, d.id FROM documents d {join} WHERE d.revision > ? AND d.revision <= ?",
                *(after, after + 50_000),
            )
        }

    def versions(self) -> Iterator[tuple[str, int, str | None, set[str]]]:
        """The id, revision, XML and recorded blobs of each document."""
        uses = f"(SELECT group_concat(sha256, ' ') FROM blob_uses WHERE {self._first} = d.{self._first})"
        for rows in self._pages(f"SELECT d.revision, d.id, {XML}, {uses} FROM documents d", 2):
            for revision, id, xml, blobs in rows:
                yield id, revision, xml, set((blobs or "").split())

    def damage(self) -> Iterator[Damage]:
        """The versions and schemas that no longer have their checksums."""
        if self._format_1:
            return
        # Cast, because damage may have changed a value's type.
        texts = "CAST(id AS TEXT), CAST(kind AS TEXT), CAST(label AS TEXT), CAST(xml AS TEXT)"
        for rows in self._pages(f"SELECT revision, checksum, {texts} FROM changes d", 5):
            for revision, summed, id, kind, label, xml in rows:
                if summed != (None if xml is None else checksum(id, kind, label, xml)):
                    yield Damage(revision, self._describe(revision, id, kind))
        for kind, layer, xsd, summed in self._database.rows("SELECT kind, layer, xsd, checksum FROM schemas"):
            if summed != checksum(str(kind), str(layer), str(xsd)):
                yield Damage(None, f"the schema of {kind} is damaged: register it again with `activemem schema add`")

    def _describe(self, revision: int, id: str, kind: str) -> str:
        if current := column(self._database, "SELECT id FROM documents WHERE revision = ?", revision):
            return f"the document {current[0]} ({kind}) is damaged: replace it with a good copy, or remove it"
        remedy = "only replays read it, and it goes when the history is trimmed; or restore a backup"
        return f"the old version of {id} ({kind}) at revision {revision} is damaged: {remedy}"

    def lost_sources(self) -> list[tuple[str, str]]:
        """Documents, and what they name in `m:from` that is no longer there."""
        return self._database.rows(
            "SELECT d.id, s.source FROM sources s CROSS JOIN documents d ON d.revision = s.revision "
            "WHERE (SELECT 1 FROM documents WHERE id = s.source) IS NULL"
        )

    def faults(self) -> list[str]:
        [kept] = column(self._database, "SELECT count(*) FROM changes WHERE revision > ?", self._floor)
        lacking = self.revision - self._floor - kept
        return [f"the history lacks {lacking} changes after revision {self._floor}"] if lacking else []
