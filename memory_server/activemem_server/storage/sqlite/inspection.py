"""Copying and verifying a journal from another process, whether or not a server has it open."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from activemem_schemas.errors import InputError
from activemem_server.storage.sqlite.format import SCHEMA_SUM, VERSION_SUM, checksum, connect, format_of, marks


class Damage(NamedTuple):
    revision: int | None
    fault: str


class Inspection:
    """One unchanging view of a journal."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self._run = database, database.execute
        self.revision, self._floor, *_ = marks(database)
        self.documents: int = self._run("SELECT count(*) FROM documents").fetchone()[0]
        self._has_sums = self._run("PRAGMA user_version").fetchone()[0] > 1
        self._first = "first_revision" if self._has_sums else "born"  # as format 1 calls the column
        self.unsummed: int = dict(self._run("SELECT name, value FROM meta")).get("summed", self.revision)
        """The versions up to this revision were written without a checksum."""

    def copy_to(self, path: Path) -> None:
        with closing(connect(path)) as copy:
            self._database.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")  # one file, which can be read on a read-only disk

    def blobs(self) -> dict[str, str]:
        """The hash of each blob in use, and the id of one document that uses it."""
        return dict(self._run(f"SELECT sha256, id FROM blob_uses JOIN documents USING ({self._first})"))

    def versions(self) -> Iterator[tuple[str, int, str | None, set[str]]]:
        """The id, revision, XML and recorded blobs of each document."""
        query = (
            "SELECT d.id, d.revision, c.xml, "
            f"(SELECT group_concat(sha256, ' ') FROM blob_uses WHERE {self._first} = d.{self._first}) "
            "FROM documents d LEFT JOIN changes c ON c.revision = d.revision"
        )
        for id, revision, xml, blobs in self._run(query):
            yield id, revision, xml, set((blobs or "").split())

    def damage(self) -> Iterator[Damage]:
        """The versions and schemas that no longer have their checksums."""
        if not self._has_sums:
            return
        query = (
            "SELECT revision, (SELECT id FROM documents WHERE revision = c.revision), id, kind FROM changes c "
            f"WHERE checksum IS NOT iif(xml IS NULL, NULL, {VERSION_SUM})"
        )
        for revision, current, id, kind in self._run(query):
            if current:
                what, remedy = f"the document {current} ({kind})", "replace it with a good copy, or remove it"
            else:
                what = f"the old version of {id} ({kind}) at revision {revision}"
                remedy = "only replays read it, and it goes when the history is trimmed; or restore a backup"
            yield Damage(revision, f"{what} is damaged: {remedy}")
        for (kind,) in self._run(f"SELECT kind FROM schemas WHERE checksum IS NOT {SCHEMA_SUM}"):
            yield Damage(None, f"the schema of {kind} is damaged: register it again with `activemem schema add`")

    def lost_sources(self) -> list[tuple[str, str]]:
        """Documents, and what they name in `m:from` that is no longer there."""
        return self._run(
            "SELECT d.id, s.source FROM documents d JOIN sources s USING (revision) "
            "WHERE NOT EXISTS (SELECT 1 FROM documents WHERE id = s.source)"
        ).fetchall()

    def faults(self) -> list[str]:
        found = [f"SQLite finds: {row[0]}" for row in self._run("PRAGMA integrity_check(20)") if row[0] != "ok"]
        floor = self._floor
        kept = self._run("SELECT count(*) FROM changes WHERE revision > ?", (floor,)).fetchone()[0]
        if kept != self.revision - floor:
            found.append(f"the history lacks {self.revision - floor - kept} changes after revision {floor}")
        return found


@contextmanager
def inspect(path: Path, *, live: bool = True) -> Iterator[Inspection]:
    """A file that is not `live` is one that nothing changes, and needs no lock or WAL beside it."""
    if not format_of(path):
        raise InputError(f"{path.parent} holds no memory: there is no {path.name} in it, or that is empty")
    address = f"{path.resolve().as_uri()}?{'mode=ro' if live else 'immutable=1'}"
    try:
        with closing(sqlite3.connect(address, uri=True, isolation_level=None, timeout=30)) as database:
            database.create_function("checksum", -1, checksum)
            database.text_factory = lambda data: data.decode(errors="replace")
            database.execute("BEGIN")
            yield Inspection(database)
    except sqlite3.Error as error:
        raise InputError(f"cannot read or copy the journal {path}: {error}") from None


def renew(path: Path) -> None:
    """Makes a copy a memory of its own: its revisions will soon differ from those that clients saw in the original."""
    try:
        with closing(connect(path)) as database:
            database.execute("UPDATE meta SET value = lower(hex(randomblob(16))) WHERE name = 'memory'")
            database.execute("UPDATE agents SET instance = NULL, lease = NULL")
    except sqlite3.Error as error:
        raise InputError(f"cannot write the journal {path}: {error}") from None
