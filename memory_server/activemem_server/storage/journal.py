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
from activemem_server.storage.private import Private
from activemem_server.storage.records import READ_BYTES, Change, CurrentVersion, Selection, Stored, Version

_PAGE = 1000


class Reader(LabelReader, ErasureReader, Protocol):
    """Each call is one short, consistent read. Each change has a revision, counted from 1 with no gap."""

    def get(self, id: str) -> Stored | None: ...

    def select(
        self, selection: Selection, limit: int, after: int | None = None, max_bytes: float = READ_BYTES
    ) -> list[Stored]:
        """Those that follow the one whose first revision is `after`, ending with the one that passes `max_bytes`."""

    def derived_from(self, id: str) -> list[str]:
        """The current documents that name `id` in `m:from`."""

    def derived_from_each(self, ids: Iterable[str]) -> dict[str, list[str]]:
        """The same for many, in one read."""

    def expired(self, now: float, limit: int) -> list[CurrentVersion]:
        """The longest overdue first."""

    def unused_blobs(self, hashes: Iterable[str]) -> list[str]:
        """Those of these that no current document names."""

    def changes(self, after: int, limit: int, *, whole: bool = True) -> list[Change]:
        """The next changes, with no gap. If they need not be `whole`, also what trimming has left of them."""

    def snapshot(self, selection: Selection) -> tuple[int, Sequence[int]]:
        """A revision, and those of the versions that were current then, for `versions` to read at leisure."""

    def versions(self, revisions: Sequence[int]) -> list[Change]:
        """The first few of these versions, as inserts or as tombstones."""

    def schemas(self) -> list[tuple[str, Layer, str]]:
        """The kind, layer and XSD of each kind that users have registered."""

    def agents(self) -> list[tuple[str, tuple[str, ...], str | None, str | None, int | None]]:
        """The name, cameras, instance, lease and cursor of each agent that has ever held a lease."""


class Editor(Reader, LabelEditor, ErasureEditor, Protocol):
    """Among all servers one is held, and the committer lends it to one job at a time.

    The first change opens a transaction, and its own reads see what it has written. Only documents take revisions.
    """

    revision: int
    documents: int
    """Both count what is not yet committed."""

    @property
    def changed(self) -> bool:
        """Whether there is anything to commit."""

    def is_held(self) -> bool:
        """False for good once another server has an editor, or may get one. Any thread may ask, and it takes no I/O.

        From then on the other calls fail, except for `rollback` and `close`.
        """

    def commit(self) -> None:
        """Returns once the changes are durable. If it fails and they may yet be, the editor is no longer held."""

    def rollback(self) -> None:
        """It does not fail."""

    def close(self) -> None:
        """What has not been committed is lost."""

    def look_ahead(self, ids: Iterable[str] = (), keys: Iterable[str] = (), changing: Iterable[str] = ()) -> None:
        """Reads in bulk what `current` and `receipt` will be asked, and the documents that will be replaced or removed.

        It only saves time, until the next commit or the next such call. Up to some megabytes are read.
        """

    def current(self, id: str) -> CurrentVersion | None:
        """`get` without the XML."""

    def xml(self, revision: int) -> str:
        """Of a current version."""

    def put(self, version: Version, old: CurrentVersion | None, now: float) -> set[str]:
        """Stores the next revision: an insert, or a replace of `old`. Returns the blobs that it no longer names."""

    def remove(self, old: CurrentVersion, now: float) -> set[str]:
        """Returns the blobs that it named."""

    def trim(self, history_before_s: float, keep_changes: int, receipts_before_s: float) -> bool:
        """Drops some old receipts, and raises the floor past some changes. Says whether there may be more."""

    def receipt(self, key: str) -> tuple[int | None, str] | None:
        """The checksum of the request that had this key, unless it has been erased, and its answer."""

    def keep_receipt(self, key: str, checksum: int, answer: str, now: float) -> None:
        """For the request that made the latest revision."""

    def set_lease(self, name: str, cameras: tuple[str, ...], instance: str | None, lease: str | None) -> None: ...

    def advance_cursor(self, name: str, cameras: tuple[str, ...], cursor: int) -> None:
        """It never moves back."""

    def put_schema(self, kinds: Iterable[str], layer: Layer, xsd: str) -> None: ...

    def drop_schema(self, kind: str) -> None: ...


class Journal(Reader, Feed, Protocol):
    """Any thread may read, and sees only what has been committed."""

    private: Private
    remains: str | None
    """What an erasure leaves on the disk, in words for the user."""

    def editor(self) -> Editor | None:
        """None while another server holds one. Call it again only after closing the last.

        It may wait some seconds, until a server that vanished can no longer believe that it holds one.
        `revision` is then the editor's.
        """

    def size(self) -> int:
        """In bytes, for the metrics."""

    def close(self) -> None:
        """After the editor."""


class DatabaseUnavailableError(OSError):
    """PostgreSQL cannot be reached, or cannot do what was asked just now."""


def scan(reader: Reader, selection: Selection) -> Iterator[Stored]:
    """All of a selection, while writes go on."""
    after = None
    while page := reader.select(selection, _PAGE, after):
        yield from page
        # At four bytes a character, nothing cut it short. Most scans end here, and save a round trip.
        if len(page) < _PAGE and 4 * sum(len(each.xml) for each in page) <= READ_BYTES:
            return
        after = page[-1].first_revision


def check_cursor(after: int, floor: int) -> None:
    if after < floor:
        raise Refusal(
            "cursor-lost",
            f"the changes after revision {after} are no longer kept (history starts after {floor}); "
            "subscribe again with snapshot=true",
        )
