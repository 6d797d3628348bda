"""Erases an object from the journal's rows, and blanks it in those that stay."""

import re
import time
from collections.abc import Iterable, Sequence

from activemem_server.storage.erasure import STEP_S, Removal
from activemem_server.storage.records import CurrentVersion, Version, hashed
from activemem_server.storage.sqlite.editor import RowEditor
from activemem_server.storage.sqlite.format import checksum

_STEP_BYTES = 2**20

_hashes_in = re.compile("""blob=["']([0-9a-f]{64})""").findall  # not by parsing, which damage could stop


class ErasureRows(RowEditor):
    def begin_erasure(self, label: str) -> list[str]:
        labels = [label, *self._column("SELECT label FROM former_labels WHERE successor = ?", label)]
        self._run("DELETE FROM former_labels WHERE successor = ?", (label,))
        self._run("INSERT OR REPLACE INTO erasures VALUES (?, ?)", (label, self.revision))
        for each in labels:
            self._run("INSERT OR REPLACE INTO erased_labels VALUES (?, ?)", (hashed(each), self.revision))
        return labels

    def record_stand_ins(self, label: str, stand_ins: dict[str, str]) -> None:
        for original, sha256 in stand_ins.items():
            self._run("UPDATE blanked SET sha256 = ? WHERE sha256 = ?", (sha256, original))
            self._run("INSERT OR REPLACE INTO blanked VALUES (?, ?, ?)", (original, sha256, hashed(label)))
        self._condemn(stand_ins)

    def amend(self, old: CurrentVersion, xml: str, blobs: frozenset[str], now: float) -> None:
        [(label, camera, time, expires)] = self._rows(
            "SELECT label, camera, time, expires FROM documents WHERE id = ?", old.id
        )
        [(before, summed)] = self._rows("SELECT xml, checksum FROM changes WHERE revision = ?", old.revision)
        sources = tuple(self._column("SELECT source FROM sources WHERE revision = ?", old.revision))
        self.put(Version(old.id, old.layer, old.kind, label, camera, time, expires, sources, blobs, xml), old, now)
        if summed != checksum(old.id, old.kind, label, before):  # a new checksum must not vouch for old damage
            self._run("UPDATE changes SET checksum = NULL WHERE revision = ?", (self.revision,))

    def erase(self, versions: Sequence[int], now: float) -> tuple[int, set[str], list[Removal]]:
        ids, removals = set[str](), []
        count, room, deadline = 0, _STEP_BYTES, time.perf_counter() + STEP_S
        for revision in versions:
            count += 1
            id, xml = self._run("SELECT id, xml FROM changes WHERE revision = ?", (revision,)).fetchone() or ("", None)
            if xml is None:  # trimmed meanwhile
                continue
            ids.add(id)
            if (current := self.current(id)) and current.revision == revision:
                self.remove(current, now)
                removals.append(Removal(self.revision, current, xml))
                self._entomb(self.revision)
            self._entomb(revision)
            self._condemn(_hashes_in(xml))
            if (room := room - len(xml)) < 0 or time.perf_counter() > deadline:
                break
        return count, ids, removals

    def _entomb(self, revision: int) -> None:
        query = "UPDATE changes SET action = 'erase', label = NULL, xml = NULL, checksum = NULL WHERE revision = ?"
        self._run(query, (revision,))
        self._run("DELETE FROM sources WHERE revision = ?", (revision,))
        # A key may spell out the label, yet a retry of that write must still not be applied again.
        query = "SELECT revision, key, checksum FROM receipts WHERE revision >= ? ORDER BY revision LIMIT 1"
        if (row := self._run(query, (revision,)).fetchone()) and row[2] is not None:
            self._run("UPDATE receipts SET key = ?, checksum = NULL WHERE revision = ?", (hashed(row[1]), row[0]))

    def _condemn(self, hashes: Iterable[str]) -> None:
        self.database.executemany("INSERT OR IGNORE INTO erased_blobs VALUES (?)", zip(hashes))

    def end_erasure(self, label: str) -> None:
        self._run("DELETE FROM erasures WHERE label = ?", (label,))
        self._run("DELETE FROM objects WHERE label = ?", (label,))
        self.mark_erased()

    def mark_erased(self) -> None:
        self._run("UPDATE meta SET value = ? WHERE name = 'erased'", (self.revision,))
        self._run("UPDATE meta SET value = -1 WHERE name = 'scrubbed'")

    def condemned_blobs(self, limit: int) -> list[str]:
        return self._column("SELECT sha256 FROM erased_blobs ORDER BY sha256 LIMIT ?", limit)

    def drop_condemned(self, hashes: Sequence[str]) -> None:
        self.database.executemany("DELETE FROM erased_blobs WHERE sha256 = ?", zip(hashes))

    def mark_scrubbed(self) -> None:
        self._run("UPDATE meta SET value = (SELECT value FROM meta WHERE name = 'erased') WHERE name = 'scrubbed'")

    def readmit_label(self, label: str) -> None:
        self._run("DELETE FROM erased_labels WHERE digest = ?", (hashed(label),))
        # Also where it was blanked second, in a picture that stands for an earlier object's original.
        self._run("DELETE FROM blanked WHERE sha256 IN (SELECT sha256 FROM blanked WHERE digest = ?)", (hashed(label),))
