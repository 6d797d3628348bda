"""Chains of links between worlds."""

from collections.abc import Iterable
from typing import get_args

import numpy as np

from activemem_schemas.arrays import Array
from activemem_schemas.kinds.worlds import Basis, Link
from activemem_schemas.names import stable_id


def link_id(world: str, other: str) -> str:
    """A pair has one link, whichever way round it is given."""
    return stable_id("link", *sorted((world, other)))


def matrix_of(link: Link) -> Array:
    return np.reshape(link.world_from_other, (4, 4))


def after_move(link: Link, world: str, new_from_old: Array) -> Link:
    """The link once `world`, which is one of its two ends, has new coordinates."""
    matrix = matrix_of(link)
    moved = new_from_old @ matrix if world == link.world else matrix @ np.linalg.inv(new_from_old)
    return link.changed(world_from_other=moved)


class Links:
    """One chain between any two linked worlds. Where links close a ring, the least trusted, or else the newest, is
    not used. Nor is one that cannot be inverted."""

    def __init__(self, links: Iterable[Link] = ()) -> None:
        self.used: list[Link] = []
        self._steps: dict[str, dict[str, tuple[Link, Array]]] = {}
        for link in sorted(links, key=lambda each: (get_args(Basis).index(each.basis), each.revision or 0)):
            matrix = matrix_of(link)
            is_affine = np.allclose(matrix[3], (0, 0, 0, 1))
            if is_affine and np.linalg.det(matrix) > 1e-18 and link.other not in self.into(link.world):
                self.used.append(link)
                self._steps.setdefault(link.world, {})[link.other] = link, matrix
                self._steps.setdefault(link.other, {})[link.world] = link, np.linalg.inv(matrix)

    def into(self, world: str) -> dict[str, Array]:
        """`world_from_other` for the world itself, and for each that is linked to it."""
        return {other: matrix for other, (_, matrix) in self._walk(world).items()}

    def transform(self, world: str, other: str) -> Array | None:
        """`world_from_other`, or None if they are not linked."""
        return self.into(world).get(other)

    def chain(self, world: str, other: str) -> list[Link]:
        """From `world` to `other`. It is empty if they are the same, or not linked."""
        return self._walk(world).get(other, ([], None))[0]

    def current(self, world: str) -> str:
        """What a world is called since it was merged into another, or else its own name."""
        merged = {link.other: link.world for link in self.used if link.basis == "merge"}
        while world in merged:
            world = merged[world]
        return world

    def _walk(self, world: str) -> dict[str, tuple[list[Link], Array]]:
        reached: dict[str, tuple[list[Link], Array]] = {world: ([], np.eye(4))}
        queue = [world]
        for here in queue:
            chain, world_from_here = reached[here]
            for other, (link, here_from_other) in self._steps.get(here, {}).items():
                if other not in reached:
                    reached[other] = [*chain, link], world_from_here @ here_from_other
                    queue.append(other)
        return reached
