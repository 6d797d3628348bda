"""Positions in the coordinates of another world."""

import math
from typing import TypeVar

from activemem_schemas.answers import Location, Thing
from activemem_schemas.fields import Vector3
from activemem_schemas.links import Links
from activemem_schemas.searching import SearchResult
from activemem_server.objects import sentences
from activemem_vision.geometry import transform

L = TypeVar("L", bound=Location)
TWINS_M = 0.05
"""Each world keeps its own candidates, so a thing that was seen in two linked ones has two, about this near."""


class Conversion:
    """Into `world`, from each that is linked to it."""

    def __init__(self, links: Links, world: str) -> None:
        self.world, self._links = world, links
        self.world_from = links.into(world)

    def point(self, world: str | None, position: Vector3 | None) -> Vector3 | None:
        """None if there is no position, or its world is not linked."""
        if world == self.world:
            return position
        if position is None or world not in self.world_from:
            return None
        x, y, z = transform(self.world_from[world], position).round(6).tolist()
        return x, y, z

    def of(self, location: L) -> L:
        """A copy. One in a world that is not linked stays in it, and says so."""
        if location.world is None or location.world == self.world:
            return location
        if location.world in self.world_from:
            position = self.point(location.world, location.position)
            changes: dict[str, object] = {"world": self.world, "converted_from": location.world, "position": position}
            errors_m = [each.error_m for each in self._links.chain(self.world, location.world) if each.error_m]
            if position and errors_m:
                changes["uncertainty_m"] = round(math.hypot(location.uncertainty_m or 0, *errors_m), 4)
            converted = location.model_copy(update=changes)
        else:
            converted = location.model_copy(update={"not_linked_to": self.world})
        if isinstance(converted, Thing | SearchResult):
            converted.detail = sentences.route(None, converted)
        return converted
