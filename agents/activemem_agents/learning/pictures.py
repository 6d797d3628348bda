"""The pictures that are learned from, and a cache for the work done on each."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, TypeVar

from activemem_vision.geometry import Box

T = TypeVar("T")


@dataclass(frozen=True)
class BoxedPicture:
    """An encoded image, and where the object is in it."""

    data: bytes
    box: Box | None = None
    by_user: bool = True
    as_grey: bool = False
    """Its colour is ignored, as it will be in a search for an object that was taught in grey."""

    @cached_property
    def key(self) -> Hashable:
        return hashlib.sha256(self.data).digest(), self.box, self.as_grey

    @cached_property
    def whole(self) -> "BoxedPicture":
        return replace(self, box=None)


class PictureWork(Generic[T]):
    """`work`, with its latest results kept. Unlike `lru_cache` it does not keep the pictures, which may be large."""

    def __init__(self, work: Callable[..., T], most: int) -> None:
        self._work, self._most = work, most
        self._results: OrderedDict[Hashable, T] = OrderedDict()
        self._lock = threading.Lock()

    def __call__(self, picture: BoxedPicture, *more: Hashable) -> T:
        key = picture.key, more
        if (result := self._results.get(key)) is None:
            result = self._work(picture, *more)
        with self._lock:
            self._results[key] = result
            self._results.move_to_end(key)
            if len(self._results) > self._most:
                self._results.popitem(last=False)
        return result
