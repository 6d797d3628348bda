"""What the server asks of a journal, which holds every lasting document and its recent history.

The calls block. A commit's checks read and write many times with no other write between, which on the event loop
needs no lock; `write/committer.py` decides what runs on a thread.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from activemem_schemas.names import Layer
from activemem_schemas.problems import Refusal
from activemem_server.storage.erasure import ErasureEditor, ErasureReader
from activemem_server.storage.feed import Feed
from activemem_server.storage.labels import LabelEditor, LabelReader
from activemem_server.storage.records import Change, Current, Selection, Stored, Version


class DocumentReader(Protocol):
    """The documents as they are now."""

    def get(self, id: str) -> Stored | None: ...

    def select(self, selection: Selection, limit: int, after: int | None = None) -> tuple[int, list[Stored]]:
        """The revision that was read, and the documents that follow the one whose first revision is `after`."""

    def chunk(self, selection: Selection, after: int | None, limit: int = 1000) -> list[Stored]:
        """Like `select`, but of bounded size: only an empty list says that there is no more."""

    def scan(self, selection: Selection) -> Iterator[Stored]:
        """All of a selection, while writes go on."""

    def changed_since(self, revision: int, kinds: Sequence[str]) -> list[Stored]:
        """The documents of these kinds that were written after a revision."""

    def derived_from(self, id: str) -> list[str]:
        """The current documents that name `id` in `m:from`."""

    def next_expiry(self) -> float | None:
        """The soonest time at which a document expires."""

    def unused_blobs(self, hashes: Iterable[str]) -> list[str]:
        """Those of these that no current document names."""


class HistoryReader(Protocol):
    """Each change has a revision, counted from 1 with no gap."""

    def head(self) -> int:
        """The last revision that is durable."""

    def floor(self) -> int:
        """Every change after it is kept."""

    def changes(self, after: int, limit: int, *, whole: bool = True) -> list[Change]:
        """The next changes, with no gap. If they need not be `whole`, also what trimming has left of them."""

    def snapshot(self, selection: Selection) -> tuple[int, Sequence[int]]:
        """A revision, and those of the versions that were current then, for `versions` to read at leisure."""

    def versions(self, revisions: Sequence[int]) -> list[Change]:
        """The first few of these versions, as inserts or as tombstones."""


class DocumentEditor(Protocol):
    """One transaction at a time. The first change opens it, and its own reads see what it has written."""

    revision: int
    documents: int
    """Both count what is not yet committed."""

    @property
    def changed(self) -> bool:
        """Whether there is anything to commit."""

    def commit(self) -> None:
        """Returns once the changes are durable."""

    def rollback(self) -> None: ...

    def put(self, version: Version, old: Current | None, now: float) -> None:
        """Stores the next revision: an insert, or a replace of `old`."""

    def remove(self, old: Current, now: float) -> None: ...

    def current(self, id: str) -> Current | None: ...

    def xml(self, revision: int) -> str: ...

    def sources(self, revision: int) -> set[str]:
        """The ids in a version's `m:from`."""

    def has_dependants(self, id: str) -> bool:
        """Whether another current document names it in `m:from`."""

    def blobs(self, first_revision: int) -> list[str]: ...

    def uses_blob(self, sha256: str) -> bool: ...

    def expired(self, now: float, limit: int) -> list[Current]:
        """The longest overdue first."""

    def trim_history(self, before_s: float, keep_changes: int) -> bool:
        """Raises the floor past the changes that are too old or too many. Says whether there may be more."""


class StateReader(Protocol):
    """What else must outlast the server."""

    def schemas(self) -> list[tuple[str, Layer, str]]:
        """The kind, layer and XSD of each kind that users have registered."""

    def agents(self) -> list[tuple[str, tuple[str, ...], str | None, str | None, int | None]]:
        """The name, cameras, instance, lease and cursor of each agent that has ever held a lease."""


class StateEditor(Protocol):
    """These changes take no revision, and are part of the same transaction as the documents'."""

    def receipt(self, key: str) -> tuple[int | None, str] | None:
        """The checksum of the request that had this key, unless it has been erased, and its answer."""

    def keep_receipt(self, key: str, checksum: int, answer: str, now: float) -> None:
        """For the request that made the latest revision."""

    def trim_receipts(self, before_s: float) -> bool:
        """Says whether there may be more."""

    def set_lease(self, name: str, cameras: tuple[str, ...], instance: str | None, lease: str | None) -> None: ...

    def advance_cursor(self, name: str, cameras: tuple[str, ...], cursor: int) -> None:
        """It never moves back."""

    def put_schema(self, kinds: Iterable[str], layer: Layer, xsd: str) -> None: ...

    def drop_schema(self, kind: str) -> None: ...


class Editor(DocumentEditor, StateEditor, LabelEditor, ErasureEditor, Protocol):
    """One exists, and the committer lends it to one job at a time."""

    def close(self) -> None:
        """What has not been committed is lost."""


class Journal(DocumentReader, HistoryReader, StateReader, LabelReader, ErasureReader, Protocol):
    """Any thread may read. Each call is one short, consistent read of what has been committed."""

    memory: str
    """The memory's id."""
    revision: int
    """The last that has been published. The committer advances it, so for an instant it may be behind `head`."""

    def editor(self) -> Editor:
        """Call it once."""

    def feed(self) -> Feed: ...

    def size(self) -> int:
        """In bytes, for the metrics."""

    def close(self) -> None:
        """After the editor."""


def check_cursor(after: int, floor: int) -> None:
    if after < floor:
        raise Refusal(
            "cursor-lost",
            f"the changes after revision {after} are no longer kept (history starts after {floor}); "
            "subscribe again with snapshot=true",
        )
