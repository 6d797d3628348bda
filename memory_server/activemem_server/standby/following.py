"""The feed of an index whose journal is in a database: it may be out of reach, or come back older than it was."""

import logging
import secrets
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from activemem_server.index.manifest import Manifest
from activemem_server.standby.terms import Terms
from activemem_server.storage.backends import STORAGE_ERRORS
from activemem_server.storage.disk import write_private
from activemem_server.storage.feed import Batch, Entry, Marks
from activemem_server.storage.journal import Journal

log = logging.getLogger(__name__)

T = TypeVar("T")

_RETRY_S = 0.25


class FollowedFeed:
    """A `Feed` whose reads wait for the journal, so that BaseX outlasts a restart of the database.

    `memory` changes when the journal has lost what the index was given. An index for the former must not be queried.
    """

    def __init__(self, journal: Journal, folder: Path) -> None:
        """`folder` is the index's. It blocks."""
        self._journal, self._path = journal, folder / "term"
        self._marks = journal.marks()
        self._turn, self._closed = threading.Lock(), threading.Event()
        self.is_active = False
        folder.mkdir(exist_ok=True)
        saved = self._path.read_text("latin-1").split() if self._path.exists() else []
        manifest = Manifest.read(folder / "manifest")
        self._lineage, self._term, self._seen = secrets.token_hex(6), "", 0
        """The index has been given nothing newer than that revision of that term."""
        if manifest and len(saved) == 2:
            self._lineage, self._term, self._seen = saved[0], saved[1], manifest.revision
        self.memory = f"{journal.memory} {self._lineage}"

    @property
    def revision(self) -> int:
        return self._journal.revision

    @revision.setter
    def revision(self, revision: int) -> None:
        self._journal.revision = revision

    def close(self) -> None:
        self._closed.set()

    def look(self) -> tuple[Marks, Terms]:
        """Holds the index's position against the journal as it is now. It blocks."""
        with self._turn:
            self._marks, terms = self._journal.marks(), Terms.read(self._journal.private)
            lineage, seen = self._lineage, self._seen
            if seen and not terms.include(self._term, seen, self._marks.head):
                log.warning(
                    "The journal no longer has all that it had at revision %d, as after a restore or the promotion of "
                    "a replica that lagged. The index is built anew",
                    seen,
                )
                lineage, seen = secrets.token_hex(6), 0
            if (lineage, term := terms.latest or "") != (self._lineage, self._term):
                write_private(self._path, f"{lineage} {term}".encode())
            self._lineage, self._term, self._seen = lineage, term, seen
            self.memory = f"{self._journal.memory} {lineage}"
            return self._marks, terms

    def marks(self) -> Marks:
        """This is called on the event loop, which a standby keeps free of the database."""
        if self.is_active:
            with suppress(*STORAGE_ERRORS):
                self._marks = self._journal.marks()
        return self._marks

    def batch(self, after: int, limit: int, max_bytes: int) -> Batch:
        return self._read(lambda: self._journal.batch(after, limit, max_bytes))

    def entries(self, after: int, upto: int, limit: int, max_bytes: int) -> Sequence[Entry]:
        return self._read(lambda: self._journal.entries(after, upto, limit, max_bytes))

    def count(self, after: int, upto: int) -> int:
        return self._read(lambda: self._journal.count(after, upto))

    def _read(self, call: Callable[[], T]) -> T:
        while True:
            try:
                term, result = self._term, call()
                marks, _ = self.look()
            except STORAGE_ERRORS:
                if self._closed.wait(_RETRY_S):
                    raise
                continue
            with self._turn:
                if term and term == self._term:  # otherwise there is no telling which term it is from
                    self._seen = max(self._seen, marks.head)
                    return result
            if self._closed.wait(0 if self._term else _RETRY_S):
                raise ConnectionError("the server is stopping")
