"""The journal's part in renaming: which object a label stands for, and giving its documents another."""

import sqlite3
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from pathlib import Path

from lxml import etree

from activemem_schemas.errors import InputError
from activemem_schemas.kinds.objects import SECOND_LABEL, Correction, Rename
from activemem_schemas.names import MOVED_FROM, M
from activemem_server.storage.parsing import parsed
from activemem_server.storage.records import OBJECT_KINDS, label_key
from activemem_server.storage.sqlite.editor import RowEditor
from activemem_server.storage.sqlite.format import NEW_OBJECT_ID, checksum, migrate
from activemem_server.storage.sqlite.traces import second_label

_CHUNK = 1000
_KINDS_OF_FORMAT_1 = (*OBJECT_KINDS, "correction", "withheld-view", "sighting", "withdrawal", "scene-finding")
"""Those that its agents relabelled."""


class LabelRows(RowEditor):
    def _is_object(self, label: str) -> bool:
        return bool(self._rows(f"SELECT 1 FROM documents WHERE label = ? AND kind IN {OBJECT_KINDS} LIMIT 1", label))

    def release_label(self, label: str) -> None:
        self._run("DELETE FROM former_labels WHERE label = ?", (label,))

    def move_label(self, old: str, new: str, rename: str) -> None:
        self.release_label(new)
        on_conflict = "IGNORE" if self._is_object(new) else "REPLACE"
        self._run(f"UPDATE OR {on_conflict} objects SET label = ? WHERE label = ?", (new, old))
        self._run("DELETE FROM objects WHERE label = ?", (old,))
        self._run("UPDATE former_labels SET successor = ? WHERE successor = ?", (new, old))
        self._run("INSERT OR REPLACE INTO former_labels VALUES (?, ?, ?)", (old, new, rename))

    def adopt_ids(self, ids: Mapping[str, str]) -> None:
        for label, id in ids.items():
            if not self._is_object(label):
                query = "INSERT OR REPLACE INTO objects SELECT ?1, ?2 WHERE ?2 NOT IN (SELECT id FROM objects)"
                self._run(query, (label, id))

    def relabel(
        self, old: str, new: str, revisions: tuple[int, int], now: float, kinds: Collection[str] | None = None
    ) -> set[str]:
        began, changed, void = self.revision, set[str](), list[str]()
        found = sorted(
            (first, revision, kind)
            for first, revision, kind in self._naming(old)
            if not revisions[0] <= revision <= revisions[1] and kind != Rename.KIND and (kinds is None or kind in kinds)
        )
        for start in range(0, len(found), _CHUNK):
            versions = []
            for first, previous, kind in found[start : start + _CHUNK]:
                query = "SELECT id, layer, label, xml, checksum FROM changes WHERE revision = ?"
                id, layer, label, xml, summed = self._run(query, (previous,)).fetchone()
                sound = summed == checksum(id, kind, label, xml)  # a new checksum must not vouch for old damage
                self.revision += 1
                label = new if label == old else label
                if (root := parsed(xml)) is not None:
                    for name in ("label", SECOND_LABEL.get(kind, "label")):
                        if name in root.attrib and label_key(root.get(name, "")) == old:
                            root.set(name, new)
                    root.attrib.pop(MOVED_FROM, "")
                    root.set(M + "revision", str(self.revision))
                    xml = etree.tostring(root.getroottree(), encoding="unicode")
                    if kind == Correction.KIND and label_key(root.get("actual", "")) == label:
                        void.append(id)
                summed = checksum(id, kind, label, xml) if sound else None
                versions.append((self.revision, id, first, previous, now, layer, kind, label, xml, summed))
                changed.add(kind)
            self.database.executemany("INSERT INTO changes VALUES (?, 'replace', ?, ?, ?, ?, ?, ?, ?, ?, ?)", versions)
        self._run(
            "INSERT INTO sources SELECT c.revision, s.source FROM changes c "
            "CROSS JOIN sources s ON s.revision = c.previous WHERE c.revision > ?",
            (began,),
        )
        self._run(
            "UPDATE documents SET revision = c.revision, label = c.label FROM changes c "
            "WHERE c.revision > ? AND c.first_revision = documents.first_revision",
            (began,),
        )
        # A correction between two objects that are now one says nothing. It goes as renamed, unlike an undone one.
        for current in filter(None, map(self.current, void)):
            self.remove(current, now)
        return changed

    def _naming(self, label: str) -> Iterator[tuple[int, int, str]]:
        query = "SELECT first_revision, revision, kind FROM documents WHERE"
        yield from self._run(f"{query} label = ?", (label,))
        for kind in SECOND_LABEL:
            for row in self._rows(f"{query} kind = ? AND label IS NOT ?", kind, label):
                if second_label(self.database, row[1], kind) == label:
                    yield row

    def _stored(self, revision: int) -> str:
        root = parsed(self._run("SELECT xml FROM changes WHERE revision = ?", (revision,)).fetchone()[0])
        return "" if root is None else root.get(M + "stored", "")

    def finish_old_renames(self) -> None:
        """In format 1 the agents carried out a rename, so it may not have been done, or only by some of them."""
        began, now = self.revision, time.time()
        query = "SELECT id, revision, label FROM documents WHERE kind = ? ORDER BY revision"
        for id, revision, new in self._rows(query, Rename.KIND):
            if (old := second_label(self.database, revision, Rename.KIND)) not in ("", new):
                # An import puts documents ahead of the renames that they have been through, but keeps their times.
                earlier = (self._stored(each) for _, each, _ in self._naming(old) if each < revision)
                if max(earlier, default="") <= self._stored(revision):
                    self.relabel(old, new, (revision, began), now, _KINDS_OF_FORMAT_1)
                self.move_label(old, new, id)
        self._run(
            f"INSERT OR IGNORE INTO objects SELECT label, {NEW_OBJECT_ID} FROM documents "
            f"WHERE label IS NOT NULL AND kind IN {OBJECT_KINDS} GROUP BY label"
        )
        self._run("DELETE FROM former_labels WHERE label IN (SELECT label FROM objects)")
        self._run("DELETE FROM meta WHERE name = 'unfinished-renames'")
        self.commit()


def upgrade(path: Path) -> None:
    """Brings a journal up to date, with the one step that takes more than SQL. It too is one transaction."""
    migrate(path)
    try:
        with closing(LabelRows(path)) as editor:
            if editor.database.execute("SELECT 1 FROM meta WHERE name = 'unfinished-renames'").fetchone():
                editor.finish_old_renames()
    except sqlite3.Error as error:
        raise InputError(f"cannot give the objects in the journal {path} their ids: {error}") from None
