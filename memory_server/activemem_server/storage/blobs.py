"""What the server asks of a store of lasting binary data."""

from collections.abc import AsyncIterable
from math import inf
from typing import BinaryIO, Protocol

SHARDS = tuple(f"{number:02x}" for number in range(256))
"""The first two digits of a hash, by which blobs are listed."""


class BlobStore(Protocol):
    """Blobs are named by their SHA-256. Any thread may call, and a failure of the store is an `OSError`.

    A blob's time says when it was last stored or touched, which starts its time of grace.
    """

    def write(self, sha256: str, data: bytes) -> None:
        """Returns once the blob is durable. It takes the place of a copy that is there, which may be damaged."""

    async def receive(self, chunks: AsyncIterable[bytes]) -> tuple[str, int]:
        """`write` for an upload, which leaves nothing if it breaks off. Returns its hash and size."""

    def open(self, sha256: str) -> BinaryIO:
        """A file that can seek, unchecked against its hash. Raises `FileNotFoundError`."""

    def size(self, sha256: str) -> int | None:
        """None if it is not there."""

    def touch(self, sha256: str) -> None:
        """Sets its time to now, if it is there."""

    def older_than(self, shard: str, before_s: float) -> list[str]:
        """The blobs of one of `SHARDS` whose time is before this one."""

    def destroy(self, hashes: list[str], if_before_s: float = inf) -> int:
        """Deletes blobs so that a power cut does not bring them back, and counts them."""
