"""How worlds change, and how they lie to one another."""

import math
from typing import Literal

from pydantic import Field, NonNegativeFloat, field_validator, model_validator
from typing_extensions import Self

from activemem_schemas.document import Document
from activemem_schemas.element import Element
from activemem_schemas.fields import Matrix4, Time, Vector3

Basis = Literal["merge", "user", "board", "view"]
"""What a link rests on, most trusted first."""

MOST_MOVES = 2000
_ROUNDING = 1e-3
_LARGEST_SCALE, _LONGEST_SHIFT_M = 1e6, 1e9


class Move(Element):
    """How one part of a world has moved: what a keyframe saw, within `reach_m` of `centre` in the old coordinates."""

    seen: Time | None = None
    """When the keyframe was taken. Before a loop closes, two parts lie at one place, and only this tells them apart."""
    centre: Vector3 = (0, 0, 0)
    reach_m: NonNegativeFloat = 0
    new_from_old: Matrix4
    """A rotation, a shift and perhaps a change of scale."""

    @field_validator("new_from_old")
    @classmethod
    def _is_similarity(cls, matrix: Matrix4) -> Matrix4:
        if math.dist(matrix[12:], (0, 0, 0, 1)) > 1e-9:
            raise ValueError("the matrix goes row by row, so it ends with 0 0 0 1")
        scale = math.hypot(*matrix[:3])
        if not 1 / _LARGEST_SCALE < scale < _LARGEST_SCALE or math.hypot(*matrix[3:12:4]) > _LONGEST_SHIFT_M:
            raise ValueError("the matrix is singular, or its scale or its shift is past all reason")
        x, y, z = ([value / scale for value in matrix[start : start + 3]] for start in (0, 4, 8))
        x_by_y = [x[n - 2] * y[n - 1] - x[n - 1] * y[n - 2] for n in range(3)]
        # With x of length 1: y is at a right angle to it and as long, and z is their cross product.
        is_square = max(abs(math.hypot(*y) - 1), abs(sum(a * b for a, b in zip(x, y, strict=True)))) < _ROUNDING
        if is_square and math.dist(x_by_y, [-value for value in z]) < _ROUNDING:
            raise ValueError("the matrix mirrors the world")
        if not is_square or math.dist(x_by_y, z) >= _ROUNDING:
            raise ValueError("the matrix shears, flattens or stretches the world; it may only turn, shift and scale it")
        return matrix

    @model_validator(mode="after")
    def _is_within_reason(self) -> Self:
        if math.hypot(*self.centre, self.reach_m) > _LONGEST_SHIFT_M:
            raise ValueError("the centre or the reach is past all reason")
        return self


class Adjustment(Document, layer="feature"):
    """A world's positions have moved together, though nothing in it has. `warps.Warp` says where each has gone."""

    world: str
    into: str | None = None
    """The world of which this one has turned out to be a part, and whose name its positions now bear."""
    cause: Literal["loop", "merge", "scale", "level", "restart"]
    moves: list[Move] = Field(min_length=1, max_length=MOST_MOVES)

    @model_validator(mode="after")
    def _names_two_worlds(self) -> Self:
        if not self.world or self.into in ("", self.world):
            raise ValueError("`world` needs a name, and `into` another one or none")
        if self.cause == "merge" and self.into is None:
            raise ValueError("a merge needs `into`, the world that this one becomes a part of")
        return self


class Link(Document, layer="feature"):
    """Where the world `other` lies in `world`. Both keep their positions, and answers can be had in either."""

    world: str
    other: str
    world_from_other: Matrix4
    basis: Basis = "user"
    """`merge`: `other` is a former name of `world`."""
    error_m: NonNegativeFloat | None = None


class Separation(Document, layer="feature"):
    """A user has unlinked these worlds, so no link that would join them is found again."""

    world: str
    other: str
