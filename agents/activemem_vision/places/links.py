"""How worlds lie to one another, as places need it."""

import math
from collections.abc import Iterable
from functools import lru_cache

from activemem_schemas.kinds.worlds import Link
from activemem_schemas.links import Links
from activemem_vision.arrays import Array


class LinkedWorlds:
    """Viewpoints share one of these, so that a change of the links holds for old viewpoints too."""

    def __init__(self) -> None:
        self.update(())

    def update(self, links: Iterable[Link]) -> None:
        self._links = Links(links)
        self._into = lru_cache(maxsize=64)(self._links.into)

    def __bool__(self) -> bool:
        return bool(self._links.used)

    def transform(self, world: str, other: str) -> Array | None:
        """`world_from_other`, or None if they are not linked."""
        return self._into(world).get(other)

    def error_m(self, world: str, other: str) -> float:
        return math.hypot(*(link.error_m or 0 for link in self._links.chain(world, other)))
