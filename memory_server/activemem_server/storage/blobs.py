"""What the server asks of a store of lasting binary data."""

import hashlib
from collections.abc import Callable, Collection, Iterator
from math import inf
from typing import BinaryIO, Protocol

from activemem_schemas.problems import BLOBS_UNAVAILABLE, Refusal

SHARDS = tuple(f"{number:02x}" for number in range(256))
"""The first two digits of a hash, by which blobs are listed."""
MARKER = "memory.json"
CHUNK_BYTES = 2**20


class BlobsUnavailable(Refusal):
    """The store did not answer, or refused. It is no `OSError`, so that nothing takes it for a missing file."""

    TYPE = BLOBS_UNAVAILABLE

    def __init__(self, place: str, cause: str) -> None:
        super().__init__("unavailable", f"cannot use the blobs in {place}: {cause}")


class Upload(Protocol):
    """A blob that is being received, and whose hash is not yet known."""

    def write(self, data: bytes, /) -> object: ...

    def keep(self, sha256: str) -> None:
        """Returns once the blob is durable. It takes the place of a copy that is there, which may be damaged."""

    def close(self) -> None:
        """What has not been kept leaves nothing."""


class BlobStore(Protocol):
    """Blobs are named by their SHA-256. The calls block, for seconds if the store is far away: any thread may make
    them, but not the event loop. They raise `BlobsUnavailable`, or an `OSError` for a disk of this machine.

    A blob's time says when it was last stored or touched, by this machine's clock. It starts its time of grace.
    """

    place: str
    """A folder or a URL, for messages."""
    marked: bytes | None
    """Its marker, when that was last seen."""
    shards_per_sweep: int
    """More find unused blobs sooner, at the price of more listings."""

    def upload(self) -> Upload: ...

    def write(self, sha256: str, data: bytes) -> None:
        """An upload in one piece."""

    def open(self, sha256: str) -> BinaryIO:
        """A local file that outlasts the blob, unchecked against its hash. Raises `FileNotFoundError`."""

    def read_start(self, sha256: str, size: int) -> bytes:
        """Raises `FileNotFoundError`."""

    def size(self, sha256: str) -> int | None:
        """None if it is not there. Otherwise no deletion by an earlier active server can take it any more."""

    def touch(self, sha256: str) -> None:
        """Sets its time to now, if it is there."""

    def older_than(self, shard: str | None, before_s: float) -> Iterator[str]:
        """The blobs, of one of `SHARDS` or of all, whose time is before this one."""

    def destroy(self, sha256: str, if_before_s: float = inf, is_held: Callable[[], bool] = lambda: True) -> bool:
        """Deletes a blob so that a power cut does not bring it back, and says whether it did.

        The caller may freeze at any point, lose the journal's lock to a server that begins to use the blob, wake,
        and be killed. No store can refuse it, so none of its steps takes the last copy of a blob that `size` has
        since vouched for, or that has been stored again.
        """

    def destroy_all(self, hashes: Collection[str]) -> None:
        """In bulk, for a store that no server is using."""

    def marker(self) -> bytes | None:
        """Says whose store it is. Once it has been seen, a store without it counts as unavailable, not as empty."""

    def mark(self, marker: bytes) -> bytes:
        """Unless it has a marker already. Returns the one that it has."""

    def is_empty(self) -> bool:
        """Of anything but a marker, be it a blob or not."""

    def take_over(self) -> None:
        """For a server that has become the active one. It breaks off the uploads that others have under way."""


def copy_hashing(source: BinaryIO, target: Upload | BinaryIO | None = None) -> str:
    """Reads a file to its end, and returns its hash."""
    digest = hashlib.sha256()
    while chunk := source.read(CHUNK_BYTES):
        digest.update(chunk)
        if target:
            target.write(chunk)
    return digest.hexdigest()
