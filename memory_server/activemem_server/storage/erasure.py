"""What erasing an object asks of a journal, and what blanking it in the pictures that stay does."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from activemem_server.storage.records import CurrentVersion

STEP = 500
STEP_S = 0.05
"""The most documents, and the longest time, for which a step keeps other writes waiting."""


class Removal(NamedTuple):
    revision: int
    document: CurrentVersion
    xml: str


@dataclass
class Traces:
    ids: set[str] = field(default_factory=set)
    """The documents that go altogether, with those that had been removed before."""
    own: list[int] = field(default_factory=list)
    """The versions that carry one of its names, and the withdrawals of stays in which it had a wrong one."""
    versions: list[int] = field(default_factory=list)
    """Each comes before those by which it was found, so what an interrupted erasure leaves can be found again."""
    resumed: int = 0
    """The revision at which an interrupted erasure began to remove documents, if it got that far."""


class ErasureReader(Protocol):
    def erased_labels(self) -> dict[str, int]:
        """The revision at which each label was erased, by the label's digest."""

    def erasures_under_way(self) -> dict[str, int]:
        """The revision at which each began, by its label."""

    def has_traces(self, label: str) -> bool:
        """Whether a document with this label is there, or in the history."""

    def find_traces(self, label: str, began: int, earlier: Traces | None = None) -> Traces:
        """What carried the label or a former name of it at the revision `began`, and what is derived from that.

        Given what was found `earlier` and has been erased, only what has been derived from it meanwhile.
        """

    def version_texts(self, revisions: Iterable[int]) -> Iterator[tuple[str, bool]]:
        """The XML of each that is still there, and whether it is current."""

    def versions_of_kind(self, kind: str) -> Iterator[tuple[int, str, str]]:
        """The revision, id and XML of each that is current or in the history, oldest first, while writes go on."""

    def blobs_since(self, revision: int) -> list[str]:
        """Those of the documents that were written after this revision."""

    def stand_ins(self, label: str) -> dict[str, str]:
        """For each blob in which this object has been blanked, the blob that stands for it."""

    def stand_in_for(self, original: str) -> str | None:
        """Whichever object was blanked in it."""


class ErasureEditor(Protocol):
    """In the order of an erasure's stages. Each can be done again after a kill."""

    def begin_erasure(self, label: str) -> list[str]:
        """Once committed, the erasure will be finished whatever happens. Returns the labels that stood for it."""

    def record_stand_ins(self, label: str, stand_ins: dict[str, str]) -> None:
        """Notes which blob stands for each original, and condemns the originals."""

    def amend(self, old: CurrentVersion, xml: str, blobs: frozenset[str], now: float) -> None:
        """Stores the next version of a document, whose metadata and expiry stay as they were."""

    def erase(self, versions: Sequence[int], now: float) -> tuple[int, set[str], list[Removal]]:
        """Turns the first few versions into tombstones. Returns how many, their ids, and the documents that went."""

    def end_erasure(self, label: str) -> None:
        """No row holds the object any more, but the files still may."""

    def mark_erased(self) -> None:
        """The files are to be rid of what has been erased so far. Ending an erasure does this too."""

    def condemned_blobs(self, limit: int) -> list[str]:
        """Some of those that erased versions named. They are to be deleted, unless a document still uses them."""

    def drop_condemned(self, hashes: Sequence[str]) -> None: ...

    def wipe(self) -> Generator[bool, None, None]:
        """Overwrites what deleted rows have left on the disk, in steps between which commits may come.

        Each says whether it got on, as another process's read may block it. Close it, whether it has ended or not.
        """

    def mark_scrubbed(self) -> None: ...

    def readmit_label(self, label: str) -> None:
        """The label is taught again, and no longer counts as erased."""
