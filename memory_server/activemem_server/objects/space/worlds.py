"""The worlds that the memory knows. No document declares one: it exists as long as something is in it."""

import asyncio
from functools import cached_property

import numpy as np

from activemem_schemas.fields import Vector3
from activemem_schemas.kinds.anchors import Episode
from activemem_schemas.kinds.cameras import Camera
from activemem_schemas.kinds.maps import WorldMap
from activemem_schemas.kinds.planes import Plane
from activemem_schemas.kinds.worlds import Separation
from activemem_schemas.problems import Refusal
from activemem_schemas.worlds import WorldRecord, WorldsAnswer
from activemem_server.objects.naming import called
from activemem_server.objects.present import Present
from activemem_server.objects.space import world_wording
from activemem_server.objects.space.candidate_table import CandidateTable
from activemem_server.objects.space.poses import Poses
from activemem_vision.geometry import normalised


class Worlds:
    """For one request. Await `catch_up` first; what is not a coroutine blocks, so call that on a thread."""

    def __init__(self, present: Present, candidates: CandidateTable, poses: Poses) -> None:
        self.present, self.candidates, self.poses = present, candidates, poses

    async def catch_up(self) -> None:
        await self.candidates.catch_up()

    async def find(self, name: str) -> str:
        await self.catch_up()
        return await asyncio.to_thread(self.called, name)

    @cached_property
    def cameras(self) -> dict[str, Camera]:
        return {camera.name: camera for camera in self.present.all(Camera)}

    @cached_property
    def _maps(self) -> dict[str, WorldMap]:
        return {each.world: each for each in self.present.all(WorldMap)}

    @cached_property
    def _world_of_camera(self) -> dict[str, str | None]:
        poses = {name: self.poses.last(name, None) for name in self.cameras}
        return {name: pose.world if pose else self.cameras[name].world for name, pose in poses.items()}

    @cached_property
    def placed(self) -> set[str]:
        """Those in which a thing has a position, or a camera gives poses."""
        names = {anchor.world for anchor in self.present.anchors.values() if anchor.position}
        names |= {each.world for each in self.cameras.values()} | self.candidates.worlds()
        return {self.present.links.current(name) for name in names if name}

    @cached_property
    def _names(self) -> set[str]:
        linked = {name for link in self.present.links.used for name in (link.world, link.other)}
        others = {*self._world_of_camera.values(), *(plane.world for plane in self.present.all(Plane))}
        return {*self.placed, *self._maps, *linked, *filter(None, others)}

    def called(self, name: str) -> str:
        """Refuses one that is unknown. A world that everything has left is still known by its episodes."""
        if name in self.placed or name in self._names:
            return name
        sites = (
            site for each in self.present.all(Episode, containing=name) for site in (each.origin, each.destination)
        )
        return name if any(site and site.world == name for site in sites) else called(name, self._names, "world")

    def has_metres(self, world: str) -> bool:
        mapped = self._maps.get(self.present.links.current(world))
        return mapped is None or mapped.scale is not None or mapped.world in self.placed

    def must_have_metres(self, world: str) -> None:
        if not self.has_metres(world):
            advice = "show its camera the board, or give a length with `activemem world scale`"
            raise Refusal("invalid", f"world {world!r} has no metres yet: {advice}")

    def up(self, world: str) -> Vector3 | None:
        """By its own map if that is level, or else by the nearest linked one that is."""
        for other, world_from_other in self.present.links.into(world).items():
            if other in self._maps and self._maps[other].level:
                x, y, z = (normalised(world_from_other[:3, 2]).round(6) + 0.0).tolist()
                return x, y, z
        return None

    def listing(self) -> WorldsAnswer:
        links = self.present.links
        found = WorldsAnswer(
            worlds=[self._record(name) for name in sorted(set(map(links.current, self._names)))],
            links=[world_wording.link_record(each) for each in links.used],
            separated=[(each.world, each.other) for each in self.present.all(Separation)],
        )
        found.text = world_wording.listing(found)
        return found

    def _record(self, name: str) -> WorldRecord:
        links, anchors = self.present.links, self.present.anchors.values()
        others = links.into(name).keys() - {name}
        former = sorted(each for each in others if links.current(each) == name)
        its_own = {name, *former}
        return WorldRecord(
            name=name,
            former_names=former,
            metres=self.has_metres(name),
            scale=self._maps[name].scale if name in self._maps else None,
            up=self.up(name),
            cameras=sorted(camera for camera, world in self._world_of_camera.items() if world in its_own),
            objects=sorted({each.label for each in anchors if each.world in its_own and each.state == "present"}),
            untaught=len(self.candidates.located(dict.fromkeys(its_own, np.eye(4)), None).ids),
            linked=sorted(set(map(links.current, others)) - {name}),
        )
