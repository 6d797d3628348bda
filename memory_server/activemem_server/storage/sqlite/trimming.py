"""Drops old history and old receipts, a bounded step at a time."""

from itertools import takewhile

from activemem_server.storage.sqlite.editor import RowEditor
from activemem_server.storage.sqlite.format import meta_number

_STEP = 1000


def trim_history(editor: RowEditor, before_s: float, keep_changes: int) -> bool:
    run = editor.database.execute
    rows = run(
        "SELECT revision, stored, previous, xml IS NULL FROM changes WHERE revision > ? ORDER BY revision LIMIT ?",
        (meta_number(editor.database, "floor"), _STEP),
    ).fetchall()
    old = list(takewhile(lambda row: row[1] < before_s or row[0] <= editor.revision - keep_changes, rows))
    if not old:
        return False
    # A version is needed until the change that ended it falls below the floor; a removal only until it does itself.
    dead = [(previous,) for _, _, previous, _ in old if previous] + [(row[0],) for row in old if row[3]]
    editor.begin()
    editor.database.executemany(
        "DELETE FROM objects WHERE label = (SELECT label FROM changes WHERE revision = ?) "
        "AND NOT EXISTS (SELECT 1 FROM documents WHERE label = objects.label)",
        dead,
    )
    editor.database.executemany("DELETE FROM changes WHERE revision = ?", dead)
    editor.database.executemany("DELETE FROM sources WHERE revision = ?", dead)
    run("UPDATE meta SET value = ? WHERE name = 'floor'", (old[-1][0],))
    return len(old) == _STEP


def trim_receipts(editor: RowEditor, before_s: float) -> bool:
    rows = editor.database.execute("SELECT revision, stored FROM receipts ORDER BY revision LIMIT ?", (_STEP,))
    old = list(takewhile(lambda row: row[1] < before_s, rows.fetchall()))
    if old:
        editor.begin()
        editor.database.execute("DELETE FROM receipts WHERE revision <= ?", (old[-1][0],))
    return len(old) == _STEP
