"""What the taught objects look like, from their first views. Nothing is computed until somebody searches."""

import asyncio
import logging
from collections import Counter
from typing import NamedTuple

from activemem import InputError, Memory, NotFound, View
from activemem.pictures import decode_image
from activemem_vision.arrays import Image, Vectors
from activemem_vision.features.networks.meanings import load_crop_encoder
from activemem_vision.geometry import Box
from activemem_vision.recognition.examples import box_of

log = logging.getLogger(__name__)


class Look(NamedTuple):
    view: View
    box: Box
    meaning: Vectors


class TaughtLooks:
    def __init__(self, memory: Memory, views_each: int) -> None:
        self._memory, self._views_each = memory, views_each
        self._views: dict[str, View] = {}
        self._encoded: dict[str, tuple[Box, Vectors] | None] = {}
        """By the view's id. None is for one that cannot be read."""
        self.is_behind = False

    def __bool__(self) -> bool:
        return bool(self._views)

    def put(self, view: View) -> None:
        if (old := self._views.get(view.id)) and (old.image, old.box) != (view.image, view.box):
            self.discard(view.id)
        self._views[view.id], self.is_behind = view, True

    def discard(self, id: str) -> None:
        if self._views.pop(id, None):
            self._encoded.pop(id, None)
            self.is_behind = True

    def looks(self) -> list[Look]:
        return [Look(self._views[id], *each) for id, each in self._encoded.items() if each]

    async def catch_up(self) -> None:
        """Every object gets one view before any gets its second."""
        self.is_behind, counts, ranks = False, Counter[str](), {}
        for view in self._views.values():
            ranks[view.id] = counts[view.label]
            counts[view.label] += 1
        try:
            for id in sorted(ranks, key=ranks.__getitem__):
                if ranks[id] < self._views_each and id in self._views and id not in self._encoded:
                    await self._encode(self._views[id])
        except BaseException:
            self.is_behind = True
            raise

    async def _encode(self, view: View) -> None:
        try:
            image = await asyncio.to_thread(decode_image, await self._memory.read(view.image))
            encoded = await asyncio.to_thread(_encoded, image, view.box)
        except (NotFound, InputError) as error:
            log.warning("the view %s is left out: %s", view.id, error)
            encoded = None
        if (now := self._views.get(view.id)) and (now.image, now.box) == (view.image, view.box):
            self._encoded[view.id] = encoded


def _encoded(image: Image, given: Box | None) -> tuple[Box, Vectors]:
    box = box_of(image, given)
    return box, load_crop_encoder().encode(image, box).embedding
