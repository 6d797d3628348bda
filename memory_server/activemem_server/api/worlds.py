"""The calls that list, link and unlink worlds."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Query

from activemem_schemas.worlds import Relinked, WorldsAnswer
from activemem_server.api.questions import AllWorlds
from activemem_server.api.services import Use, Writing
from activemem_server.api.space import POSE_FORM, parse_pose
from activemem_server.objects.space import linking

router = APIRouter(prefix="/v1", tags=["worlds"])
_World = Annotated[str, Query(max_length=200)]


class _Change:
    """One at a time, as two links that each agree with what is stored may contradict one another."""

    def __init__(self, services: Use, author: Writing, worlds: AllWorlds, world: _World, other: _World) -> None:
        self._services, self._author, self._worlds, self._names = services, author, worlds, (world, other)

    async def __call__(self, plan: Callable[..., linking.Plan]) -> Relinked:
        async with self._services.linking:
            names = [await self._worlds.find(name) for name in self._names]
            operations, answer = await asyncio.to_thread(plan, self._worlds, *names)
            if operations:
                await self._services.apply(self._author, operations)
        return answer


_Changing = Annotated[_Change, Depends()]


@router.get("/worlds")
async def list_worlds(worlds: AllWorlds) -> WorldsAnswer:
    """Each world with what is in it, and the links between them."""
    await worlds.catch_up()
    return await asyncio.to_thread(worlds.listing)


@router.put("/links")
async def link_worlds(
    change: _Changing, pose: Annotated[str, Query(description=f"Of `other` in `world`: {POSE_FORM}.")]
) -> Relinked:
    """Says where `other` lies in `world`. It replaces their link, and outranks any that was found."""
    return await change(partial(linking.link, world_from_other=parse_pose(pose)))


@router.delete("/links")
async def unlink_worlds(change: _Changing, find_again: bool = False) -> Relinked:
    """Removes the link of two worlds. Unless `find_again`, none that would join them is found any more."""
    return await change(partial(linking.unlink, find_again=find_again))
