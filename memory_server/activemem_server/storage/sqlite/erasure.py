"""Erases an object from the journal's rows, in steps between which other writes take their turn."""

import re
import sqlite3
import time
from collections.abc import Callable, Iterable, Sequence

from activemem_server.storage.erasure import STEP_S, Removal
from activemem_server.storage.records import hashed
from activemem_server.storage.sqlite.editor import RowEditor
from activemem_server.storage.sqlite.format import meta_number
from activemem_server.storage.sqlite.reader import RowReader

_STEP_BYTES = 2**20

_hashes_in = re.compile("""blob=["']([0-9a-f]{64})""").findall  # not by parsing, which damage could stop


def begin(editor: RowEditor, label: str) -> list[str]:
    run = editor.database.execute
    editor.begin()
    labels = [label, *(former for (former,) in run("SELECT label FROM former_labels WHERE successor = ?", (label,)))]
    run("DELETE FROM former_labels WHERE successor = ?", (label,))
    run("INSERT OR REPLACE INTO erasures VALUES (?, ?)", (label, editor.revision))
    for each in labels:
        run("INSERT OR REPLACE INTO erased_labels VALUES (?, ?)", (hashed(each), editor.revision))
    return labels


def is_under_way(editor: RowEditor, label: str) -> bool:
    return editor.database.execute("SELECT 1 FROM erasures WHERE label = ?", (label,)).fetchone() is not None


def under_way(journal: RowReader) -> dict[str, int]:
    with journal.reading() as database:
        return dict(database.execute("SELECT label, revision FROM erasures"))


def erase(editor: RowEditor, versions: Sequence[int], now: float) -> tuple[int, set[str], list[Removal]]:
    run, ids, removals = editor.database.execute, set[str](), []
    count, room, deadline = 0, _STEP_BYTES, time.perf_counter() + STEP_S
    editor.begin()
    for revision in versions:
        count += 1
        id, xml = run("SELECT id, xml FROM changes WHERE revision = ?", (revision,)).fetchone() or ("", None)
        if xml is None:  # trimmed meanwhile
            continue
        ids.add(id)
        if (current := editor.current(id)) and current.revision == revision:
            editor.remove(current, now)
            removals.append(Removal(editor.revision, current, xml))
            _entomb(editor.database, editor.revision)
        _entomb(editor.database, revision)
        condemn_blobs(editor, _hashes_in(xml))
        if (room := room - len(xml)) < 0 or time.perf_counter() > deadline:
            break
    return count, ids, removals


def _entomb(database: sqlite3.Connection, revision: int) -> None:
    query = "UPDATE changes SET action = 'erase', label = NULL, xml = NULL, checksum = NULL WHERE revision = ?"
    database.execute(query, (revision,))
    database.execute("DELETE FROM sources WHERE revision = ?", (revision,))
    # A key may spell out the label, yet a retry of that write must still not be applied again.
    query = "SELECT revision, key, checksum FROM receipts WHERE revision >= ? ORDER BY revision LIMIT 1"
    if (row := database.execute(query, (revision,)).fetchone()) and row[2] is not None:
        database.execute("UPDATE receipts SET key = ?, checksum = NULL WHERE revision = ?", (hashed(row[1]), row[0]))


def end(editor: RowEditor, label: str) -> None:
    editor.begin()
    editor.database.execute("DELETE FROM erasures WHERE label = ?", (label,))
    editor.database.execute("DELETE FROM objects WHERE label = ?", (label,))
    editor.database.execute("UPDATE meta SET value = ? WHERE name = 'erased'", (editor.revision,))
    editor.database.execute("UPDATE meta SET value = -1 WHERE name = 'scrubbed'")


def condemn_blobs(editor: RowEditor, hashes: Iterable[str]) -> None:
    editor.database.executemany("INSERT OR IGNORE INTO erased_blobs VALUES (?)", [(each,) for each in hashes])


def destroy_blobs(editor: RowEditor, destroy: Callable[[list[str]], int]) -> int | None:
    rows = editor.database.execute("SELECT sha256 FROM erased_blobs ORDER BY sha256 LIMIT 32").fetchall()
    if not rows:
        return None
    destroyed = destroy([sha256 for (sha256,) in rows if not editor.uses_blob(sha256)])
    editor.begin()
    editor.database.executemany("DELETE FROM erased_blobs WHERE sha256 = ?", rows)
    return destroyed


def needs_scrubbing(journal: RowReader) -> bool:
    with journal.reading() as database:
        return meta_number(database, "scrubbed") != meta_number(database, "erased")


def mark_scrubbed(editor: RowEditor) -> None:
    editor.begin()
    editor.database.execute(
        "UPDATE meta SET value = ? WHERE name = 'scrubbed'", (meta_number(editor.database, "erased"),)
    )
