"""The things that are out of view. There may be a hundred thousand, so each question is one pass over arrays."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from activemem_agents.candidates.things import Thing
from activemem_vision.arrays import Array
from activemem_vision.geometry import invert, transform
from activemem_vision.places.measurements import Viewpoint

_LEAST_PX = 8
_MOST_IN_VIEW = 200
_MOST_UNPLACED = 2000
"""Without a position each must be compared by its looks, so only the latest are."""


class _Shelf:
    """Of one world or, without a world, of one camera. A thing's row stays until the arrays are made again."""

    def __init__(self) -> None:
        self.things: dict[str, Thing] = {}

    def add(self, thing: Thing) -> None:
        self.things[thing.id] = thing
        self.__dict__.pop("placed" if thing.fix else "unplaced", None)

    def has(self, thing: Thing) -> bool:
        return self.things.get(thing.id) is thing

    @cached_property
    def placed(self) -> tuple[list[Thing], Array, Array]:
        fixes = {each: each.fix for each in self.things.values() if each.fix}
        positions = np.reshape([fix.position for fix in fixes.values()], (-1, 3))
        return list(fixes), positions, np.array([fix.size_m for fix in fixes.values()])

    @cached_property
    def unplaced(self) -> list[Thing]:
        things = (each for each in self.things.values() if not each.fix)
        return sorted(things, key=lambda each: -each.seen_s)[:_MOST_UNPLACED]


class DormantThings:
    def __init__(self) -> None:
        self._shelves: defaultdict[tuple[str | None, str | None], _Shelf] = defaultdict(_Shelf)
        self._shelf_of: dict[str, _Shelf] = {}

    def add(self, thing: Thing) -> None:
        shelf = self._shelf_of[thing.id] = self._shelves[thing.world, None if thing.world else thing.camera]
        shelf.add(thing)

    def __iter__(self) -> Iterator[Thing]:
        return (shelf.things[id] for id, shelf in self._shelf_of.items())

    def reshelve(self) -> None:
        """Call when things have moved, or have changed their world."""
        things, self._shelf_of = list(self), {}
        self._shelves.clear()
        for thing in things:
            self.add(thing)

    def discard(self, id: str) -> None:
        if shelf := self._shelf_of.pop(id, None):
            del shelf.things[id]

    def in_view(self, viewpoint: Viewpoint) -> list[Thing]:
        """Those with a position that lies before the camera, largest first. Walls are not known."""
        if not viewpoint.world or not (lens := viewpoint.intrinsics):
            return []
        shelf = self._shelves[viewpoint.world, None]
        things, positions, sizes_m = shelf.placed
        x, y, depths_m = transform(invert(viewpoint.world_from_camera), positions).T
        sizes_px = lens.fx * sizes_m / np.maximum(depths_m, 1e-3)
        across, down = 0.75 * viewpoint.width / lens.fx, 0.75 * viewpoint.height / lens.fy
        shown = np.flatnonzero((abs(x) < across * depths_m) & (abs(y) < down * depths_m) & (sizes_px > _LEAST_PX))
        largest = (things[index] for index in shown[np.argsort(-sizes_px[shown])[:_MOST_IN_VIEW]])
        return [each for each in largest if shelf.has(each)]

    def unplaced(self, viewpoint: Viewpoint) -> Iterator[Thing]:
        """Those without a position that the camera, or another of its world, has seen."""
        for key in ((None, viewpoint.camera), (viewpoint.world, None)):
            if shelf := self._shelves.get(key):
                yield from (each for each in shelf.unplaced if shelf.has(each))
