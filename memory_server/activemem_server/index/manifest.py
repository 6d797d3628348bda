"""The record of which segments exist, and of what their files held when they were last flushed.

BaseX never syncs, and a kill can leave a database wrong with no sign of it. So a segment is trusted only if its
files still have the recorded checksum. That one test covers kills, power cuts and damage, and needs no sync.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError

from activemem_server.index import vocabulary
from activemem_server.storage import disk
from activemem_server.storage.feed import Entry

FORMAT = 1


class Segment(BaseModel):
    """A BaseX database that holds the documents whose current revision is in `(after, upto]`."""

    name: str
    after: int
    upto: int
    documents: int = 0
    added: int = 0
    added_bytes: int = 0
    names: set[str] = set()
    namespaces: set[str] = set()
    checksum: str | None = None
    """None while BaseX has changes that it has not flushed."""
    stale: bool = False
    """It no longer agrees with the journal, and must be rebuilt before the next query."""
    tainted: bool = False
    """It is right, but its files may still hold erased text."""

    @property
    def removed(self) -> int:
        return self.added - self.documents

    @property
    def live_bytes(self) -> int:
        return self.added_bytes * self.documents // max(self.added, 1)

    def vocabulary_with(self, entries: Sequence[Entry]) -> tuple[set[str], set[str]]:
        """Its names and namespaces, if it took these."""
        batch = "".join([entry.xml for entry in entries])
        return self.names | vocabulary.names_in(batch), self.namespaces | vocabulary.namespaces_in(batch)

    def note(self, entries: Sequence[Entry]) -> None:
        self.added_bytes += sum(len(entry.xml) for entry in entries)
        self.added += len(entries)
        self.documents += len(entries)
        self.upto = entries[-1].revision


class Manifest(BaseModel):
    built_for: str
    """The format, the memory and the version of BaseX. An index built for another is thrown away."""
    revision: int = 0
    erased: int = 0
    """The latest erasure for which segments have been marked as tainted."""
    missed_removals: bool = False
    next_number: int = 0
    segments: list[Segment] = []

    @classmethod
    def read(cls, path: Path) -> "Manifest | None":
        try:
            checksum, _, content = path.read_bytes().partition(b"\n")
            manifest = cls.model_validate_json(content)
        except (OSError, ValidationError):
            return None
        return manifest if checksum == _checksum(content) else None

    @classmethod
    def load(cls, path: Path, built_for: str, head: int) -> "Manifest":
        saved = cls.read(path)
        return saved if saved and saved.built_for == built_for and saved.revision <= head else cls(built_for=built_for)

    def save(self, path: Path) -> None:
        content = self.model_dump_json().encode()
        draft = path.with_suffix(".new")
        draft.write_bytes(_checksum(content) + b"\n" + content)
        disk.replace(draft, path)


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def folder_checksum(folder: Path) -> str:
    """Of the names and contents of a database's files; empty if they cannot be read."""
    total = hashlib.sha256()
    try:
        for path in sorted(folder.iterdir()):
            with path.open("rb") as file:
                total.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    except OSError:
        return ""
    return total.hexdigest()
