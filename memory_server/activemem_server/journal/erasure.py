"""Erases a label from the journal: first from its rows, then from its files."""

import sqlite3
from collections.abc import Callable, Iterable
from typing import NamedTuple

from activemem_server.journal.editor import Current, Editor, veiled
from activemem_server.journal.format import meta_number
from activemem_server.journal.traces import Traces


class Removal(NamedTuple):
    revision: int
    document: Current
    xml: str


def erase(
    editor: Editor, label: str, traces: Traces, now: float, blobs_in: Callable[[str], Iterable[str]]
) -> list[Removal]:
    """Removes the documents, and turns all their versions into tombstones."""
    run, removals, versions = editor.database.execute, [], set(traces.versions)
    editor.begin()
    for current in sorted(filter(None, map(editor.current, traces.ids)), key=lambda current: -current.born):
        editor.remove(current, now)
        removals.append(Removal(editor.revision, current, editor.xml(current.revision)))
        revision = editor.revision
        while row := run("SELECT previous FROM changes WHERE revision = ?", (revision,)).fetchone():
            versions.add(revision)
            revision = row[0]
    for revision in versions:
        (xml,) = run("SELECT xml FROM changes WHERE revision = ?", (revision,)).fetchone()
        for sha256 in blobs_in(xml) if xml else ():
            run("INSERT OR IGNORE INTO erased_blobs VALUES (?)", (sha256,))
        run(
            "UPDATE changes SET action = 'erase', label = NULL, xml = NULL, checksum = NULL WHERE revision = ?",
            (revision,),
        )
        run("DELETE FROM sources WHERE revision = ?", (revision,))
        _veil_receipt(editor.database, revision)
    run("INSERT OR REPLACE INTO erased_labels VALUES (?, ?)", (veiled(label), editor.revision))
    run("UPDATE meta SET value = ? WHERE name = 'erased'", (editor.revision,))
    run("UPDATE meta SET value = -1 WHERE name = 'scrubbed'")
    return removals


def _veil_receipt(database: sqlite3.Connection, revision: int) -> None:
    """A key may spell out the label, yet a retry of that write must still not be applied again."""
    query = "SELECT revision, key, checksum FROM receipts WHERE revision >= ? ORDER BY revision LIMIT 1"
    if (row := database.execute(query, (revision,)).fetchone()) and row[2] is not None:
        database.execute("UPDATE receipts SET key = ?, checksum = NULL WHERE revision = ?", (veiled(row[1]), row[0]))


def needs_scrubbing(database: sqlite3.Connection) -> bool:
    return meta_number(database, "scrubbed") != meta_number(database, "erased")


def scrub(editor: Editor, delete_blobs: Callable[[list[str]], int]) -> int:
    """Takes what has been erased off the disk, and counts the blobs. If it is interrupted, it is still needed."""
    run = editor.database.execute
    if not needs_scrubbing(editor.database):
        return 0
    rows = run("SELECT sha256 FROM erased_blobs WHERE sha256 NOT IN (SELECT sha256 FROM blob_uses)").fetchall()
    deleted = delete_blobs([row[0] for row in rows])
    run("DELETE FROM erased_blobs")
    # secure_delete zeroes a deleted row, but not the copies that moving rows between pages left behind.
    run("VACUUM")
    if run("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise sqlite3.OperationalError("another process, such as a backup, is reading the journal")
    run("UPDATE meta SET value = (SELECT value FROM meta WHERE name = 'erased') WHERE name = 'scrubbed'")
    return deleted
