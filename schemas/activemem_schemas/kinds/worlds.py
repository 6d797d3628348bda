"""How worlds change, and how they lie to one another."""

from typing import Literal

from pydantic import Field, NonNegativeFloat

from activemem_schemas.document import Document
from activemem_schemas.element import Element
from activemem_schemas.fields import Matrix4, Time, Vector3

Basis = Literal["merge", "user", "board", "view"]
"""What a link rests on, most trusted first."""


class Move(Element):
    """How one part of a world has moved: what a keyframe saw, within `reach_m` of `centre` in the old coordinates."""

    seen: Time | None = None
    """When the keyframe was taken. Before a loop closes, two parts lie at one place, and only this tells them apart."""
    centre: Vector3 = (0, 0, 0)
    reach_m: NonNegativeFloat = 0
    new_from_old: Matrix4
    """A rotation, a shift and perhaps a change of scale."""


class Adjustment(Document, layer="feature"):
    """A world's positions have moved together, though nothing in it has. Each goes by the nearest of the `moves`."""

    world: str
    into: str | None = None
    """The world of which this one has turned out to be a part, and whose name its positions now bear."""
    cause: Literal["loop", "merge", "scale", "level", "restart"]
    moves: list[Move] = Field(min_length=1)


class Link(Document, layer="feature"):
    """Where the world `other` lies in `world`. Both keep their positions, and answers can be had in either."""

    world: str
    other: str
    world_from_other: Matrix4
    basis: Basis = "user"
    """`merge`: `other` is a former name of `world`. Only such a link may change the scale."""
    error_m: NonNegativeFloat | None = None


class Separation(Document, layer="feature"):
    """A user has unlinked these worlds, so no link that would join them is found again."""

    world: str
    other: str
