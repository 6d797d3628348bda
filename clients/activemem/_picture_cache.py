"""The pictures that a process's agents have fetched and decoded lately."""

import asyncio
import threading
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from activemem._blobs import RecentBlobs
from activemem._memory import Memory
from activemem_schemas.element import Blob

if TYPE_CHECKING:
    from activemem.pictures import Array

Decoder = Callable[[bytes], "Array"]

_KEPT_BYTES = 16 << 20
"""Seventeen VGA frames, or seven with depth."""
_FEWEST, _MOST = 3, 256
"""Pictures. One frame's image, depth and right image stay together, however large they are."""
_KEPT_S = 5.0
_PATIENCE_S = 1.0
"""For another agent's fetch. That agent may have a thread of its own, and be stuck."""


@dataclass
class _Picture:
    fetch: "Future[None]"
    """The first attempt, however it ends. If it brought nothing, those who waited try themselves."""
    data: bytes = b""
    arrays: dict[Decoder, "Array"] = field(default_factory=dict)
    decoding: threading.Lock = field(default_factory=threading.Lock)

    @property
    def size(self) -> int:
        return len(self.data) + sum(array.nbytes for array in list(self.arrays.values()))

    def decode(self, decode: Decoder) -> None:
        with self.decoding:
            if decode not in self.arrays:
                array = decode(self.data)
                array.flags.writeable = False
                self.arrays[decode] = array


class PictureCache:
    """By hash, so it is never out of date; but its users must `clear` it when something is erased.

    They may be in different threads.
    """

    _shared: "WeakValueDictionary[str, PictureCache]" = WeakValueDictionary()
    _lock = threading.Lock()

    def __init__(self) -> None:
        self._pictures: OrderedDict[str, _Picture] = OrderedDict()
        self.recent = RecentBlobs()

    @classmethod
    def of(cls, memory: Memory) -> "PictureCache":
        with cls._lock:
            return cls._shared.setdefault(memory.url, cls())

    def clear(self) -> None:
        with self._lock:
            self._pictures.clear()
        self.recent.clear()

    async def data(self, memory: Memory, blob: Blob) -> bytes:
        return (await self._fetched(memory, blob)).data

    async def array(self, memory: Memory, blob: Blob, decode: Decoder) -> "Array":
        picture = await self._fetched(memory, blob)
        if decode not in picture.arrays:
            await asyncio.to_thread(picture.decode, decode)
            self._trim()
        return picture.arrays[decode]

    async def _fetched(self, memory: Memory, blob: Blob) -> _Picture:
        own: Future[None] = Future()
        own.set_running_or_notify_cancel()  # so that a waiter's cancellation does not reach it
        with self._lock:
            if (picture := self._pictures.get(blob.sha256)) is None:
                picture = self._pictures[blob.sha256] = _Picture(fetch=own)
                asyncio.get_running_loop().call_later(_KEPT_S, self._drop, blob.sha256)
            self._pictures.move_to_end(blob.sha256)
        try:
            if not picture.data and picture.fetch is not own:
                await asyncio.wait([asyncio.wrap_future(picture.fetch)], timeout=_PATIENCE_S)
            if not picture.data:
                picture.data = await memory.read(blob)
                self._trim()
        finally:
            own.set_result(None)
        return picture

    def _drop(self, sha256: str) -> None:
        with self._lock:
            self._pictures.pop(sha256, None)

    def _trim(self) -> None:
        with self._lock:
            size = sum(picture.size for picture in self._pictures.values())
            while len(self._pictures) > (_FEWEST if size > _KEPT_BYTES else _MOST):
                size -= self._pictures.popitem(last=False)[1].size
