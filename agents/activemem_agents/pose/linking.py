"""Finds links: a camera that has a pose in one world sees the board, or a mapped place, of another."""

import asyncio
import logging
import time

from activemem import Frame, FrameInput, Memory, Placement, Pose
from activemem_agents.pose.atlas import Atlas
from activemem_agents.pose.found_links import FoundLinks
from activemem_agents.pose.lookouts import Lookout
from activemem_agents.pose.settings import PoseSettings
from activemem_vision.geometry import matrix_of
from activemem_vision.mapping.views import Picture, View

_log = logging.getLogger("activemem.pose")
_MOST_CAMERAS = 32


class LinkFinder:
    """`mapping` is the lock of the atlas."""

    def __init__(
        self, memory: Memory, frames: FrameInput, atlas: Atlas, mapping: asyncio.Lock, settings: PoseSettings
    ) -> None:
        self._memory, self._frames, self._atlas, self._mapping = memory, frames, atlas, mapping
        self._settings = settings
        self._cameras: dict[str, Lookout] = {}
        """The one that was heard from last comes last."""

    async def see(self, placed: Frame | Pose) -> None:
        """A frame with a placement of its own, or the pose that was found for one."""
        if not (self._settings.links.find and (placement := placed.placement)):
            return
        camera = self._cameras.pop(placed.camera, None)
        if not camera or camera.world != placement.world:
            camera = Lookout(placed.camera, placement.world, self._memory, self._atlas, self._settings)
        self._cameras[placed.camera] = camera
        if len(self._cameras) > _MOST_CAMERAS:
            del self._cameras[next(iter(self._cameras))]
        if camera.is_due(placed, matrix_of(placement)):
            frame = placed if isinstance(placed, Frame) else await self._frames.get(placed.frame)
            if frame:
                async with self._mapping:
                    await self._atlas.load()
                    await self._look(camera, frame, placement)

    async def _look(self, camera: Lookout, frame: Frame, placement: Placement) -> None:
        own, pose = self._atlas.called(camera.world), matrix_of(placement)
        if own and own.named:
            own.camera, own.used_at = own.camera or camera.name, time.monotonic()
        if not frame.placement and not any(each is not own and each.is_published for each in self._atlas):
            return
        if placement.map_revision is not None and not (own and own.map_revision <= placement.map_revision):
            return  # the map has moved since
        image, depth_m = await self._frames.grey(frame), await self._frames.depth(frame)
        if image is None or not frame.intrinsics:
            return
        view = View(frame.time_s, image, frame.intrinsics, depth_m)
        blanked, by_board = await camera.by_board(view, pose) if frame.placement else (view, {})
        picture, links = Picture(blanked, self._settings.mapping), await FoundLinks.read(self._memory, camera.world)
        if frame.placement and self._settings.links.keep_maps and await camera.map.see(blanked, picture, pose):
            _log.warning("the poses of %s no longer fit the map of %s, or its found links", camera.name, camera.world)
            await links.withdraw()
            return
        votes = await asyncio.to_thread(camera.by_places, picture, pose, links, sees_board=blanked is not view)
        for other, vote in (votes | by_board).items():
            if (known := links.transform(other)) is not None and not camera.leaps.believes(other, vote, known):
                continue
            agreed = camera.votes[other].add(vote)
            if agreed and (link := await links.store(other, agreed, frame.time)):
                camera.leaps.confirmed.add(other)
                _log.info("links the worlds %s and %s by a %s, to %.2f m", link.world, other, link.basis, link.error_m)
                break
