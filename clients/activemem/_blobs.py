"""Uploads and downloads blobs, and keeps the recent ones."""

from collections import OrderedDict

from activemem._link import Link
from activemem_schemas.element import Blob

_KEPT_BYTES = 32 << 20


class StoredBlob(Blob):
    """One that the server held when it was read. Its bytes are uploaded only if the server has let it go since."""

    @classmethod
    def copy_of(cls, blob: Blob, data: bytes) -> Blob:
        copy = cls(sha256=blob.sha256)
        copy._data = data
        return copy


class Blobs:
    """What was read lately is kept, so that a lasting document can still name a frame that the server has let go."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._recent: OrderedDict[str, bytes] = OrderedDict()
        self._size = 0

    def copy_of(self, blob: Blob) -> bytes | None:
        return blob.data if blob.data is not None else self._recent.get(blob.sha256)

    def clear(self) -> None:
        self._recent.clear()
        self._size = 0

    async def upload(self, data: bytes, *, fleeting: bool) -> None:
        await self._link.request("POST", "/v1/blobs", content=data, params={"fleeting": True} if fleeting else {})

    async def read(self, blob: Blob) -> bytes:
        data = self.copy_of(blob)
        if data is None:
            data = (await self._link.request("GET", f"/v1/blobs/{blob.sha256}")).content
        self._size += len(data) - len(self._recent.pop(blob.sha256, b""))
        self._recent[blob.sha256] = data
        while self._size > _KEPT_BYTES:
            self._size -= len(self._recent.popitem(last=False)[1])
        return data
