"""What the index needs from the journal."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class Marks(NamedTuple):
    """The revisions that bound the journal's history."""

    head: int
    """The last that is durable."""
    floor: int
    """Every change after it is kept."""
    erased: int
    """The head at the end of the latest erasure, or 0. One that finds only history takes no revision of its own."""
    scrubbed: int
    """Equal to `erased` once that erasure has left the disk."""


class Entry(NamedTuple):
    """The current version of a lasting document. `xml` has no declaration or DOCTYPE."""

    revision: int
    xml: str


class Batch(NamedTuple):
    """The changes in `(after, upto]`, read from one snapshot of the journal.

    `upto` is the snapshot's revision, `head`, unless a limit cut `entries` short: then it is the last entry's.
    `retired` holds the revisions of the versions that those changes replaced, removed or erased. It is None if
    that part of the history is no longer kept. `erased` is the revision of the latest erasure, or 0.
    """

    head: int
    upto: int
    entries: Sequence[Entry]
    retired: Sequence[int] | None
    erased: int


class Feed(Protocol):
    """Any thread may call, while writes go on."""

    memory: str
    """The memory's id."""
    revision: int
    """The last that has been published. The committer advances it, so for an instant it may be behind the head."""

    def marks(self) -> Marks: ...

    def batch(self, after: int, limit: int, max_bytes: int) -> Batch:
        """At most `limit` entries, oldest first, ending with the one that passes `max_bytes`."""

    def entries(self, after: int, upto: int, limit: int, max_bytes: int) -> Sequence[Entry]:
        """The current versions whose revision is in `(after, upto]`, oldest first, limited in the same way."""

    def count(self, after: int, upto: int) -> int:
        """How many current versions have a revision in `(after, upto]`."""
