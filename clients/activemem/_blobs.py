"""Uploads and downloads blobs, and keeps the recent ones."""

import threading
from collections import OrderedDict

from activemem._link import Link
from activemem_schemas.element import Blob

_KEPT_BYTES = 16 << 20
_LARGEST_BYTES = 32 << 20
"""The last one stays alone up to this size, which is the most that a frame's picture can have."""


class StoredBlob(Blob):
    """One that the server held when it was read. Its bytes are uploaded only if the server has let it go since."""

    @classmethod
    def copy_of(cls, blob: Blob, data: bytes) -> Blob:
        copy = cls(sha256=blob.sha256)
        copy._data = data
        return copy


class RecentBlobs:
    """The bytes that were read last. Several threads may share them."""

    def __init__(self) -> None:
        self._data: OrderedDict[str, bytes] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def get(self, sha256: str) -> bytes | None:
        return self._data.get(sha256)

    def put(self, sha256: str, data: bytes) -> None:
        with self._lock:
            self._size += len(data) - len(self._data.pop(sha256, b""))
            self._data[sha256] = data
            while self._size > _KEPT_BYTES and len(self._data) > (len(data) <= _LARGEST_BYTES):
                self._size -= len(self._data.popitem(last=False)[1])

    def clear(self) -> None:
        with self._lock:
            self._data.clear()
            self._size = 0


class Blobs:
    """What was read lately is kept, so that a lasting document can still name a frame that the server has let go."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self.recent = RecentBlobs()

    def copy_of(self, blob: Blob) -> bytes | None:
        return blob.data if blob.data is not None else self.recent.get(blob.sha256)

    async def upload(self, data: bytes, *, fleeting: bool) -> None:
        await self._link.request("POST", "/v1/blobs", content=data, params={"fleeting": True} if fleeting else {})

    async def read(self, blob: Blob) -> bytes:
        data = self.copy_of(blob)
        if data is None:
            data = (await self._link.request("GET", f"/v1/blobs/{blob.sha256}")).content
        self.recent.put(blob.sha256, data)
        return data
