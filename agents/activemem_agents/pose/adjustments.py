"""Turns the moves of a map's keyframes into the `adjustment` by which its world's positions follow."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal

import numpy as np

from activemem_schemas.kinds.worlds import Adjustment, Move
from activemem_schemas.warps import scale_of
from activemem_vision.geometry import transform
from activemem_vision.mapping.keyframes import KeyframeMove


def largest_shift(moves: Sequence[KeyframeMove]) -> float:
    """About the farthest that anything which the keyframes saw has gone."""
    shifts = [0.0]
    for move in moves:
        rim = move.centre + move.reach * np.vstack([np.eye(3), -np.eye(3)])
        shifts.append(np.linalg.norm(transform(move.new_from_old, rim) - rim, axis=1).max())
    return max(shifts)


def adjustment_of(world: str, moves: Sequence[KeyframeMove], *, into: str | None = None) -> Adjustment:
    first = moves[0].new_from_old if moves else np.eye(4)
    cause: Literal["loop", "scale", "level"] = "loop"
    if all(np.allclose(move.new_from_old, first) for move in moves):
        cause, parts = "level" if np.isclose(scale_of(first), 1) else "scale", [Move(new_from_old=tuple(first.flat))]
    else:
        parts = [
            Move(
                seen=datetime.fromtimestamp(move.time_s, UTC),
                centre=tuple(move.centre),
                reach_m=move.reach,
                new_from_old=tuple(move.new_from_old.flat),
            )
            for move in moves
        ]
    return Adjustment(world=world, into=into, cause="merge" if into else cause, moves=parts)
