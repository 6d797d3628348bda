"""The journal's part in renaming: which object a label stands for, and giving its documents another."""

import sqlite3
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from pathlib import Path

from lxml import etree

from activemem_schemas.errors import InputError
from activemem_schemas.kinds.objects import SECOND_LABEL, Correction, Rename
from activemem_schemas.names import M
from activemem_server.storage.parsing import parsed
from activemem_server.storage.records import OBJECT_KINDS, label_key
from activemem_server.storage.sqlite.editor import RowEditor
from activemem_server.storage.sqlite.format import NEW_OBJECT_ID, checksum, migrate
from activemem_server.storage.sqlite.reader import RowReader

_CHUNK = 1000
_KINDS_OF_FORMAT_1 = (*OBJECT_KINDS, "correction", "withheld-view", "sighting", "withdrawal", "scene-finding")
"""Those that its agents relabelled."""


def is_object(editor: RowEditor, label: str) -> bool:
    query = f"SELECT 1 FROM documents WHERE label = ? AND kind IN {OBJECT_KINDS}"
    return editor.database.execute(query, (label,)).fetchone() is not None


def is_used(editor: RowEditor, label: str) -> bool:
    query = "SELECT 1 FROM documents WHERE label = ? AND kind != ?"
    return editor.database.execute(query, (label, Rename.KIND)).fetchone() is not None


def example(editor: RowEditor, label: str, kind: str) -> etree._Element | None:
    row = editor.database.execute(
        "SELECT revision FROM documents WHERE label = ? AND kind = ?", (label, kind)
    ).fetchone()
    return parsed(editor.xml(row[0])) if row else None


def successors(journal: RowReader) -> dict[str, str]:
    with journal.reading() as database:
        return dict(database.execute("SELECT label, successor FROM former_labels"))


def successor(editor: RowEditor, label: str) -> str:
    row = editor.database.execute("SELECT successor FROM former_labels WHERE label = ?", (label,)).fetchone()
    return row[0] if row else label


def release(editor: RowEditor, label: str) -> None:
    editor.begin()
    editor.database.execute("DELETE FROM former_labels WHERE label = ?", (label,))


def move(editor: RowEditor, old: str, new: str, rename: str) -> None:
    run = editor.database.execute
    release(editor, new)
    if is_object(editor, new):
        run("UPDATE OR IGNORE objects SET label = ? WHERE label = ?", (new, old))
    else:
        run("UPDATE OR REPLACE objects SET label = ? WHERE label = ?", (new, old))
    run("DELETE FROM objects WHERE label = ?", (old,))
    run("UPDATE former_labels SET successor = ? WHERE successor = ?", (new, old))
    run("INSERT OR REPLACE INTO former_labels VALUES (?, ?, ?)", (old, new, rename))


def adopt_ids(editor: RowEditor, ids: Mapping[str, str]) -> None:
    editor.begin()
    for label, id in ids.items():
        if not is_object(editor, label):
            query = "INSERT OR REPLACE INTO objects SELECT ?1, ?2 WHERE ?2 NOT IN (SELECT id FROM objects)"
            editor.database.execute(query, (label, id))


def relabel(
    editor: RowEditor, old: str, new: str, revisions: tuple[int, int], now: float, kinds: Collection[str] | None = None
) -> set[str]:
    run, began, changed, void = editor.database.execute, editor.revision, set[str](), list[str]()
    editor.begin()
    found = sorted(
        (first, revision, kind)
        for first, revision, kind in _naming(editor, old)
        if not revisions[0] <= revision <= revisions[1] and kind != Rename.KIND and (kinds is None or kind in kinds)
    )
    for start in range(0, len(found), _CHUNK):
        versions = []
        for first, previous, kind in found[start : start + _CHUNK]:
            query = "SELECT id, layer, label, xml, checksum FROM changes WHERE revision = ?"
            id, layer, label, xml, summed = run(query, (previous,)).fetchone()
            sound = summed == checksum(id, kind, label, xml)  # a new checksum must not vouch for old damage
            editor.revision += 1
            label = new if label == old else label
            if (root := parsed(xml)) is not None:
                for name in ("label", SECOND_LABEL.get(kind, "label")):
                    if name in root.attrib and label_key(root.get(name, "")) == old:
                        root.set(name, new)
                root.set(M + "revision", str(editor.revision))
                xml = etree.tostring(root.getroottree(), encoding="unicode")
                if kind == Correction.KIND and label_key(root.get("actual", "")) == label:
                    void.append(id)
            summed = checksum(id, kind, label, xml) if sound else None
            versions.append((editor.revision, id, first, previous, now, layer, kind, label, xml, summed))
            changed.add(kind)
        editor.database.executemany("INSERT INTO changes VALUES (?, 'replace', ?, ?, ?, ?, ?, ?, ?, ?, ?)", versions)
    run(
        "INSERT INTO sources SELECT c.revision, s.source FROM changes c "
        "CROSS JOIN sources s ON s.revision = c.previous WHERE c.revision > ?",
        (began,),
    )
    run(
        "UPDATE documents SET revision = c.revision, label = c.label FROM changes c "
        "WHERE c.revision > ? AND c.first_revision = documents.first_revision",
        (began,),
    )
    # A correction between two objects that have become one says nothing. It goes as renamed, unlike one that is undone.
    for current in filter(None, map(editor.current, void)):
        editor.remove(current, now)
    return changed


def _naming(editor: RowEditor, label: str) -> Iterator[tuple[int, int, str]]:
    query = "SELECT first_revision, revision, kind FROM documents WHERE"
    yield from editor.database.execute(f"{query} label = ?", (label,))
    for kind, name in SECOND_LABEL.items():
        for row in editor.database.execute(f"{query} kind = ? AND label IS NOT ?", (kind, label)).fetchall():
            if (root := parsed(editor.xml(row[1]))) is not None and label_key(root.get(name, "")) == label:
                yield row


def upgrade(path: Path) -> None:
    """Brings a journal up to date, with the one step that takes more than SQL. It too is one transaction."""
    migrate(path)
    try:
        with closing(RowEditor(path)) as editor:
            if editor.database.execute("SELECT 1 FROM meta WHERE name = 'unfinished-renames'").fetchone():
                _finish_old_renames(editor)
    except sqlite3.Error as error:
        raise InputError(f"cannot give the objects in the journal {path} their ids: {error}") from None


def _finish_old_renames(editor: RowEditor) -> None:
    """In format 1 the agents carried out a rename, so it may not have been done, or only by some of them."""
    editor.begin()
    database, began, now = editor.database, editor.revision, time.time()
    query = "SELECT id, revision, label FROM documents WHERE kind = ? ORDER BY revision"
    for id, revision, new in database.execute(query, (Rename.KIND,)).fetchall():
        if (root := parsed(editor.xml(revision))) is not None and (old := label_key(root.get("old", ""))) != new:
            relabel(editor, old, new, (revision, began), now, _KINDS_OF_FORMAT_1)
            move(editor, old, new, id)
    database.execute(
        f"INSERT OR IGNORE INTO objects SELECT label, {NEW_OBJECT_ID} FROM documents "
        f"WHERE label IS NOT NULL AND kind IN {OBJECT_KINDS} GROUP BY label"
    )
    database.execute("DELETE FROM former_labels WHERE label IN (SELECT label FROM objects)")
    database.execute("DELETE FROM meta WHERE name = 'unfinished-renames'")
    editor.commit()
