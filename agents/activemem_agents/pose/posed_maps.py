"""A sparse map of what a camera with poses of its own has seen, so that others can find that place."""

import asyncio
from contextlib import suppress

import numpy as np

from activemem import Conflict, Memory, NotFound, literal
from activemem_agents.pose.atlas import Atlas
from activemem_agents.pose.leaps import Leaps, is_near
from activemem_agents.pose.link_votes import Vote, Votes
from activemem_agents.pose.settings import PoseSettings
from activemem_agents.pose.stored_map import StoredMap
from activemem_schemas.kinds.landmarks import Surroundings
from activemem_schemas.kinds.maps import WorldMap
from activemem_vision.geometry import Array, angle_between_deg
from activemem_vision.mapping.level import up_from_depth
from activemem_vision.mapping.map import Map
from activemem_vision.mapping.places import find_place
from activemem_vision.mapping.tracker import Tracker
from activemem_vision.mapping.views import Picture, View

_LEVEL_DEG = 3


class PosedMap:
    """For one camera in one world. The map joins the atlas once it is worth storing."""

    def __init__(
        self,
        camera: str,
        world: str,
        memory: Memory,
        atlas: Atlas,
        leaps: Leaps,
        settings: PoseSettings,
    ) -> None:
        self._world, self._memory, self._atlas, self._settings = world, memory, atlas, settings
        self._camera, self._leaps = camera, leaps
        self._begin()

    def _begin(self) -> None:
        map = Map(self._world)
        map.is_fixed = map.is_metric = True
        self._unstored = StoredMap(map, named=self._world, scale="poses", camera=self._camera)
        self._votes = Votes(self._settings.links)

    async def see(self, view: View, picture: Picture, world_from_camera: Array) -> bool:
        """Gives whether the poses have stopped fitting the map, as after a restart. The map is then dropped."""
        stored, settings = self._atlas.called(self._world) or self._unstored, self._settings
        is_new = self._is_new(stored.map, world_from_camera)
        if stored.scale != "poses" or (self._world in self._leaps.confirmed and not is_new):
            return False
        if place := await asyncio.to_thread(find_place, [stored.map], picture, settings.mapping):
            vote = Vote(world_from_camera, place[1].world_from_camera, place[1].distance)
            if not self._leaps.believes(self._world, vote, np.eye(4)):
                return False
            agreed = self._votes.add(vote)
            if vote.gap_m(np.eye(4)) > settings.links.drift_m:
                if has_moved := bool(agreed and agreed.differs_from(np.eye(4), settings.links.drift_m)):
                    await self._drop(stored)
                return has_moved
        if is_new:
            await asyncio.to_thread(self._enter, stored.map, view, world_from_camera)
        if stored is self._unstored and len(stored.map.keyframes) >= settings.atlas.least_keyframes:
            await self._store(stored)
        return False

    def _is_new(self, map: Map, pose: Array) -> bool:
        settings, known = self._settings.links, [each.world_from_camera for each in map.keyframes.values()]
        return not any(is_near(each, pose, settings.keyframe_m, settings.keyframe_deg) for each in known)

    def _enter(self, map: Map, view: View, world_from_camera: Array) -> None:
        Tracker([map], self._settings.mapping).enter(map, view, world_from_camera)
        if not map.is_level and view.depth_m is not None:
            up = up_from_depth(view.depth_m, view.intrinsics)
            map.is_level = up is not None and angle_between_deg(up, world_from_camera[2, :3]) < _LEVEL_DEG

    async def _store(self, stored: StoredMap) -> None:
        """The name of a desk's world is left to the map of its board."""
        if not await self._memory.find(Surroundings, f"@world={literal(self._world)}", limit=1):
            with suppress(Conflict):
                await stored.write(self._memory)
            await self._atlas.refresh(WorldMap.id_for(self._world))
        self._begin()

    async def _drop(self, stored: StoredMap) -> None:
        if stored.document:
            with suppress(NotFound):
                await self._memory.remove(stored.document.id)
            await self._atlas.refresh(stored.document.id)
        self._begin()
