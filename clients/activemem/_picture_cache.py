"""The pictures that a process's agents have fetched and decoded lately."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from activemem._memory import Memory
from activemem_schemas.element import Blob

if TYPE_CHECKING:
    from activemem.pictures import Array

Decoder = Callable[[bytes], "Array"]

_KEPT_BYTES = 32 << 20
"""Fifteen VGA frames with depth."""
_FEWEST, _MOST = 3, 256
"""Pictures. One frame's image, depth and right image stay together, however large they are."""
_KEPT_S = 30.0


@dataclass
class _Picture:
    data: bytes = b""
    arrays: dict[Decoder, "Array"] = field(default_factory=dict)
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Whoever has it does the work. If they are cancelled, the next in line does."""

    @property
    def size(self) -> int:
        return len(self.data) + sum(array.nbytes for array in self.arrays.values())


class PictureCache:
    """By hash, so it is never out of date; but its users must `clear` it when something is erased."""

    _shared: "WeakValueDictionary[tuple[asyncio.AbstractEventLoop, str], PictureCache]" = WeakValueDictionary()

    def __init__(self) -> None:
        self._pictures: OrderedDict[str, _Picture] = OrderedDict()

    @classmethod
    def of(cls, memory: Memory) -> "PictureCache":
        return cls._shared.setdefault((asyncio.get_running_loop(), memory.url), cls())

    def clear(self) -> None:
        self._pictures.clear()

    async def data(self, memory: Memory, blob: Blob) -> bytes:
        return (await self._fetched(memory, blob)).data

    async def array(self, memory: Memory, blob: Blob, decode: Decoder) -> "Array":
        picture = await self._fetched(memory, blob)
        async with picture.turn:
            if decode not in picture.arrays:
                array = await asyncio.to_thread(decode, picture.data)
                array.flags.writeable = False
                picture.arrays[decode] = array
                self._trim()
        return picture.arrays[decode]

    async def _fetched(self, memory: Memory, blob: Blob) -> _Picture:
        if (picture := self._pictures.get(blob.sha256)) is None:
            picture = self._pictures[blob.sha256] = _Picture()
            asyncio.get_running_loop().call_later(_KEPT_S, self._drop, blob.sha256)
        self._pictures.move_to_end(blob.sha256)
        async with picture.turn:
            if not picture.data:
                picture.data = await memory.read(blob)
                self._trim()
        return picture

    def _drop(self, sha256: str) -> None:
        self._pictures.pop(sha256, None)

    def _trim(self) -> None:
        size = sum(picture.size for picture in self._pictures.values())
        while len(self._pictures) > (_FEWEST if size > _KEPT_BYTES else _MOST):
            size -= self._pictures.popitem(last=False)[1].size
