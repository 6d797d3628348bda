"""Erases an object from the journal's rows, and blanks it in those that stay."""

import re
from collections.abc import Iterable, Sequence

from activemem_server.storage.erasure import Removal
from activemem_server.storage.records import CurrentVersion, hashed
from activemem_server.storage.sql.database import checksum
from activemem_server.storage.sql.editor import RowEditor
from activemem_server.storage.sql.versions import first_versions

_STEP_BYTES = 2**20

_hashes_in = re.compile("""blob=["']([0-9a-f]{64})""").findall  # not by parsing, which damage could stop


class ErasureRows(RowEditor):
    def begin_erasure(self, label: str) -> list[str]:
        labels = [label, *self._column("SELECT label FROM former_labels WHERE successor = ?", label)]
        self._change("DELETE FROM former_labels WHERE successor = ?", label)
        self._change("DELETE FROM erasures WHERE label = ?", label)
        self._change("INSERT INTO erasures VALUES (?, ?)", label, self.revision)
        self.database.run_many(
            "INSERT INTO erased_labels VALUES (?1, ?2) ON CONFLICT (digest) DO UPDATE SET revision = ?2",
            [(hashed(each), self.revision) for each in labels],
        )
        return labels

    def record_stand_ins(self, label: str, stand_ins: dict[str, str]) -> None:
        for original, sha256 in stand_ins.items():
            self._change("UPDATE blanked SET sha256 = ? WHERE sha256 = ?", sha256, original)
            self._change(
                "INSERT INTO blanked VALUES (?1, ?2, ?3) ON CONFLICT (original) DO UPDATE SET sha256 = ?2, digest = ?3",
                *(original, sha256, hashed(label)),
            )
        self._condemn(stand_ins)

    def amend(self, old: CurrentVersion, xml: str, blobs: frozenset[str], now: float) -> None:
        before, summed = self._version(old.revision)
        names = old.id, old.kind, before.label
        sound = summed == checksum(*names, before.xml)  # a new checksum must not vouch for old damage
        self._put(before._replace(xml=xml, blobs=blobs), old, checksum(*names, xml) if sound else None, now)

    def erase(self, versions: Sequence[int], now: float) -> tuple[int, set[str], list[Removal]]:
        self._flush()
        self._has_erased = True
        rows = first_versions(self.database, versions, _STEP_BYTES)
        found = [(row.revision, row.id, row.xml) for row in rows if row.xml is not None]  # or trimmed meanwhile
        ids, removals = {id for _, id, _ in found}, []
        self.look_ahead(changing=ids)
        for revision, id, xml in found:
            if (current := self.current(id)) and current.revision == revision:
                self.remove(current, now)
                removals.append(Removal(self.revision, current, xml))
        self._entomb([revision for revision, _, _ in (*found, *removals)])
        self._condemn({sha256 for _, _, xml in found for sha256 in _hashes_in(xml)})
        return len(rows), ids, removals

    def _entomb(self, revisions: list[int]) -> None:
        query = "UPDATE changes SET action = 'erase', label = NULL, xml = NULL, checksum = NULL WHERE revision IN ?"
        self._change(query, revisions)
        self._change("DELETE FROM sources WHERE revision IN ?", revisions)
        # A key may spell out the label, yet a retry of that write must still not be applied again.
        keys = self._rows(
            "SELECT revision, key FROM receipts WHERE checksum IS NOT NULL AND revision IN (SELECT "
            "(SELECT revision FROM receipts WHERE revision >= n.value ORDER BY revision LIMIT 1) FROM numbers(?) AS n)",
            revisions,
        )
        query = "UPDATE receipts SET key = ?, checksum = NULL WHERE revision = ?"
        self.database.run_many(query, [(hashed(key), revision) for revision, key in keys])

    def _condemn(self, hashes: Iterable[str]) -> None:
        self.database.run_many("INSERT INTO erased_blobs VALUES (?) ON CONFLICT DO NOTHING", list(zip(hashes)))

    def end_erasure(self, label: str) -> None:
        self._change("DELETE FROM erasures WHERE label = ?", label)
        self._change("DELETE FROM objects WHERE label = ?", label)
        self.mark_erased()

    def mark_erased(self) -> None:
        self._change("UPDATE meta SET value = ? WHERE name = 'erased'", self.revision)
        self._change("UPDATE meta SET value = -1 WHERE name = 'scrubbed'")

    def condemned_blobs(self, limit: int) -> list[str]:
        return self._column("SELECT sha256 FROM erased_blobs ORDER BY sha256 LIMIT ?", limit)

    def drop_condemned(self, hashes: Sequence[str]) -> None:
        self._change("DELETE FROM erased_blobs WHERE sha256 IN ?", list(hashes))

    def mark_scrubbed(self) -> None:
        self._change("UPDATE meta SET value = (SELECT value FROM meta WHERE name = 'erased') WHERE name = 'scrubbed'")

    def readmit_label(self, label: str) -> None:
        self._change("DELETE FROM erased_labels WHERE digest = ?", hashed(label))
        # Also where it was blanked second, in a picture that stands for an earlier object's original.
        self._change("DELETE FROM blanked WHERE sha256 IN (SELECT sha256 FROM blanked WHERE digest = ?)", hashed(label))
