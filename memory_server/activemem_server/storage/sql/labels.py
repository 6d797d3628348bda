"""The journal's part in renaming: which object a label stands for, and giving its documents another."""

from collections.abc import Collection, Mapping

from lxml import etree

from activemem_schemas.kinds.objects import SECOND_LABEL, Correction, Rename
from activemem_schemas.names import MOVED_FROM, M
from activemem_server.storage.parsing import parsed
from activemem_server.storage.records import OBJECT_KINDS, Selection, label_key
from activemem_server.storage.sql.database import checksum
from activemem_server.storage.sql.editor import RowEditor
from activemem_server.storage.sql.versions import pages, second_labels


class LabelRows(RowEditor):
    def _is_object(self, label: str) -> bool:
        return bool(self.select(Selection(frozenset(OBJECT_KINDS), label=label), 1))

    def release_label(self, label: str) -> None:
        self._change("DELETE FROM former_labels WHERE label = ?", label)

    def move_label(self, old: str, new: str, rename: str) -> None:
        self.release_label(new)
        if self.object_ids(old) and not (self._is_object(new) and self.object_ids(new)):
            self._change("DELETE FROM objects WHERE label = ?", new)
            self._change("UPDATE objects SET label = ? WHERE label = ?", new, old)
        self._change("DELETE FROM objects WHERE label = ?", old)
        self._change("UPDATE former_labels SET successor = ? WHERE successor = ?", new, old)
        self.release_label(old)
        self._change("INSERT INTO former_labels VALUES (?, ?, ?)", old, new, rename)

    def adopt_ids(self, ids: Mapping[str, str]) -> None:
        for label, id in ids.items():
            if not self._is_object(label) and not self._rows("SELECT 1 FROM objects WHERE id = ?", id):
                self._change("DELETE FROM objects WHERE label = ?", label)
                self._change("INSERT INTO objects VALUES (?, ?)", label, id)

    def relabel(
        self, old: str, new: str, revisions: tuple[int, int], now: float, kinds: Collection[str] | None = None
    ) -> set[str]:
        began, changed, void = self.revision, set[str](), list[str]()
        found = [
            revision
            for _, revision, kind in sorted(self._naming(old))
            if not revisions[0] <= revision <= revisions[1] and kind != Rename.KIND and (kinds is None or kind in kinds)
        ]
        for page in pages(self.database, found):
            versions, documents = [], []
            for previous, id, layer, kind, first, label, xml, summed in page:
                sound = summed == checksum(id, kind, label, xml)  # a new checksum must not vouch for old damage
                self.revision += 1
                label = new if label == old else label
                if (root := parsed(xml or "")) is not None:
                    for name in ("label", SECOND_LABEL.get(kind, "label")):
                        if name in root.attrib and label_key(root.get(name, "")) == old:
                            root.set(name, new)
                    root.attrib.pop(MOVED_FROM, "")
                    root.set(M + "revision", str(self.revision))
                    xml = etree.tostring(root.getroottree(), encoding="unicode")
                    if kind == Correction.KIND and label_key(root.get("actual", "")) == label:
                        void.append(id)
                summed = checksum(id, kind, label, xml) if sound else None
                versions.append((self.revision, "replace", id, first, previous, now, layer, kind, label, xml, summed))
                documents.append((self.revision, label, previous))
                changed.add(kind)
            self.database.insert("changes", versions)
            self.database.run_many("UPDATE documents SET revision = ?, label = ? WHERE revision = ?", documents)
        self._change(
            "INSERT INTO sources SELECT c.revision, s.source FROM changes c "
            "CROSS JOIN sources s ON s.revision = c.previous WHERE c.revision > ?",
            began,
        )
        # A correction between two objects that are now one says nothing. It goes as renamed, unlike an undone one.
        self.look_ahead(changing=void)
        for current in filter(None, map(self.current, void)):
            self.remove(current, now)
        return changed

    def _naming(self, label: str) -> list[tuple[int, int, str]]:
        """The first revision, revision and kind of each document."""
        query = "SELECT first_revision, revision, kind FROM documents INDEXED BY"
        found = self._rows(f"{query} by_label WHERE label == ?", label)
        for kind in SECOND_LABEL:
            others = self._rows(f"{query} by_kind WHERE kind == ? AND (label IS NULL OR label <> ?)", kind, label)
            named = second_labels(self.database, [row[1] for row in others])
            found += [row for row in others if named.get(row[1]) == label]
        return found
