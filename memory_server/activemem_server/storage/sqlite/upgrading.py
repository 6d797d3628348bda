"""Brings a journal up to date, with the one step that takes more than SQL."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

from activemem_schemas.errors import InputError
from activemem_schemas.names import M
from activemem_server.storage.records import OBJECT_KINDS
from activemem_server.storage.sql.buffer import give_ids
from activemem_server.storage.sql.labels import LabelRows
from activemem_server.storage.sql.traces import renamings
from activemem_server.storage.sql.versions import roots
from activemem_server.storage.sqlite.connection import Connection, connect
from activemem_server.storage.sqlite.format import migrate

_KINDS_OF_FORMAT_1 = (*OBJECT_KINDS, "correction", "withheld-view", "sighting", "withdrawal", "scene-finding")
"""Those that its agents relabelled."""


class _Upgrader(LabelRows):
    def _last_stored(self, revisions: list[int]) -> str:
        return max((root.get(M + "stored", "") for _, root in roots(self.database, revisions)), default="")

    def finish_old_renames(self) -> None:
        """In format 1 the agents carried out a rename, so it may not have been done, or only by some of them."""
        began, now = self.revision, time.time()
        for revision, id, old, new in renamings(self.database):
            if old not in ("", new):
                # An import puts documents ahead of the renames that they have been through, but keeps their times.
                earlier = [each for _, each, _ in self._naming(old) if each < revision]
                if self._last_stored(earlier) <= self._last_stored([revision]):
                    self.relabel(old, new, (revision, began), now, _KINDS_OF_FORMAT_1)
                self.move_label(old, new, id)
        query = "SELECT DISTINCT label FROM documents WHERE label IS NOT NULL AND kind IN ?"
        give_ids(self.database, self._column(query, list(OBJECT_KINDS)))
        self._change("DELETE FROM former_labels WHERE label IN (SELECT label FROM objects)")
        self._change("DELETE FROM meta WHERE name = 'unfinished-renames'")
        self.commit()


def upgrade(path: Path) -> None:
    """Each step is one transaction."""
    migrate(path)
    try:
        with closing(Connection(connect(path))) as database:
            if database.rows("SELECT 1 FROM meta WHERE name = 'unfinished-renames'"):
                _Upgrader(database).finish_old_renames()
    except sqlite3.Error as error:
        raise InputError(f"cannot give the objects in the journal {path} their ids: {error}") from None
