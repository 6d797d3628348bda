"""The client's calls that list, link and unlink worlds."""

from typing import TYPE_CHECKING

from activemem._calls import Calls
from activemem._space import spell_numbers
from activemem_schemas.worlds import Relinked, WorldsAnswer

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Worlds(Calls):
    """The part of `Memory` that says how worlds lie to one another."""

    async def worlds(self) -> WorldsAnswer:
        """Each world with what is in it, and the links between them."""
        return await self._get(WorldsAnswer, "/v1/worlds")

    async def link(self, world: str, other: str, world_from_other: "ArrayLike") -> Relinked:
        """Say where `other` lies in `world`: by a rigid 4x4 matrix, or `x y z qx qy qz qw`.

        It replaces their link, and outranks any that was found. `Refused` names a chain that it contradicts.
        """
        pose = spell_numbers(world_from_other)
        return await self._call(Relinked, "PUT", "/v1/links", {"world": world, "other": other, "pose": pose})

    async def unlink(self, world: str, other: str, *, find_again: bool = False) -> Relinked:
        """Remove their link. Unless it is to `find_again`, the pose agent stores none that would join them."""
        pair = {"world": world, "other": other, "find_again": find_again}
        return await self._call(Relinked, "DELETE", "/v1/links", pair)
