"""Keeps a plane map and the memory's `plane` and `mosaic` documents in step."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from activemem import Adjustments, Blob, Conflict, Memory, Mosaic, NotFound, Placement, Plane, new_id, stable_id
from activemem_agents.mosaicing.canvas import Canvas, PackedCanvas
from activemem_agents.mosaicing.plane_map import PlaneMap
from activemem_agents.mosaicing.surfaces import Extent, Surface

_BLANK_PX_PER_M = 500.0


def _extent_of(plane: Plane) -> Extent | None:
    if plane.world_from_plane is None or len(plane.outline) < 6 or len(plane.outline) % 2:
        return None
    return Extent(np.reshape(plane.world_from_plane, (4, 4)), np.reshape(plane.outline, (-1, 2)))


class PlaneStore:
    def __init__(self, memory: Memory, adjustments: Adjustments, plane_map: PlaneMap) -> None:
        self._memory, self._adjustments, self._plane_map = memory, adjustments, plane_map
        self._stored: dict[str, Extent | None] = {}
        """For each stored plane, its extent as the memory has it."""
        self._revisions: dict[str, int | None] = {}
        """For each stored plane, the revision of the mosaic that its picture began as."""

    def _surface(self, id: str) -> Surface | None:
        return next((surface for surface in self._plane_map.surfaces if surface.id == id), None)

    async def follow_map(self, *news: Plane | Placement | None) -> bool:
        """Whether there were adjustments. The server has moved the stored planes by them."""
        warps = await self._adjustments.take(*news)
        for warp in warps:
            for surface in self._plane_map.surfaces:
                if surface.world == warp.world and (stored := self._stored.get(surface.id)):
                    self._stored[surface.id] = stored.moved(stored.move_in(warp, surface.first_seen_s))
            self._plane_map.adjust(warp)
        return bool(warps)

    async def note(self, plane: Plane) -> None:
        """A plane from an earlier run or another writer is taken up; of a known one, only the name matters."""
        settings = self._plane_map.settings
        if (surface := self._surface(plane.id)) is None:
            if plane.id in self._stored or len(self._plane_map.surfaces) >= settings.most_planes:
                return
            await self.follow_map(plane)
            extent = _extent_of(plane := self._adjustments.current(plane))
            if plane.world and extent is None:
                return
            blank = Canvas(np.diag([_BLANK_PX_PER_M, -_BLANK_PX_PER_M, 1]) if extent else np.eye(3), settings)
            surface = Surface(plane.camera, plane.world, extent, blank, plane.id, sightings=settings.sightings)
            surface.first_seen_s = plane.first_seen.timestamp() if plane.first_seen else plane.time_s
            self._plane_map.surfaces.append(surface)
            self._stored[plane.id] = _extent_of(plane)
            try:
                await self._load_picture(surface)
            except BaseException:  # or its blank picture would be stored over the real one
                self._plane_map.drop(surface)
                del self._stored[plane.id]
                raise
        surface.named = plane.name is not None

    async def _load_picture(self, surface: Surface) -> None:
        with suppress(NotFound):
            mosaic = await self._memory.get(stable_id("mosaic", surface.id), Mosaic)
            while await self.follow_map():  # it may have been read at another scale than its plane has now
                mosaic = await self._memory.get(mosaic.id, Mosaic)
            self._revisions[surface.id], surface.checkpoints = mosaic.revision, []
            if mosaic.weights:
                image, weights = await self._memory.read(mosaic.image), await self._memory.read(mosaic.weights)
                pixel_from_plane = np.reshape(mosaic.pixel_from_plane, (3, 3))
                surface.picture = PackedCanvas(image, weights, pixel_from_plane, mosaic.width, mosaic.height)
                surface.features, surface.unsaved, surface.time_s = None, False, mosaic.time_s

    async def reload(self) -> None:
        """Drops all that is only in RAM, which may show an object that has been erased."""
        planes = await self._memory.find(Plane)
        self._plane_map.clear()
        self._stored.clear()
        self._revisions.clear()
        for plane in planes:
            await self.note(plane)

    async def adopt(self, mosaic: Mosaic, moved_from: int | None) -> None:
        """If somebody else has changed it, their picture replaces the one in RAM."""
        surface, known = self._surface(mosaic.plane), self._revisions.get(mosaic.plane) or 0
        if surface and (moved_from or mosaic.revision or 0) > known:
            await self._load_picture(surface)

    async def forget(self, id: str) -> None:
        """The plane was removed, so its mosaic goes too."""
        if surface := self._surface(id):
            self._plane_map.drop(surface)
        self._stored.pop(id, None)
        self._revisions.pop(id, None)
        with suppress(NotFound):
            await self._memory.remove(stable_id("mosaic", id))

    def unsaved(self) -> list[Surface]:
        plane_map = self._plane_map
        return [
            s
            for s in plane_map.surfaces
            if (s.has_news(plane_map.settings) or self._has_moved(s)) and plane_map.is_established(s)
        ]

    def _has_moved(self, surface: Surface) -> bool:
        stored = self._stored.get(surface.id)
        return stored is not None and surface.extent is not None and surface.extent.departs_from(stored)

    async def save(self, surfaces: list[Surface]) -> None:
        for surface in surfaces:
            # The plane or its mosaic has just been changed or removed. The event of that follows.
            with suppress(Conflict, NotFound):
                await self._save(surface)
        while self._plane_map.absorbed:
            with suppress(Conflict, NotFound):
                plane = await self._memory.get(self._plane_map.absorbed.pop().id, Plane)
                if plane.name is None:
                    await self._memory.remove(plane.id, if_revision=plane.revision)

    async def _save(self, surface: Surface) -> None:
        time = datetime.fromtimestamp(surface.time_s, UTC)
        stored = await self._memory.get(surface.id, Plane) if surface.id else None
        plane = stored or Plane(id=new_id(), camera=surface.camera, world=surface.world, time=time)
        if surface.extent:
            plane = plane.changed(
                time=time,
                first_seen=datetime.fromtimestamp(surface.first_seen_s, UTC),
                world=surface.world,
                world_from_plane=surface.extent.world_from_plane.round(6),
                outline=surface.extent.outline.astype(float).round(3),
                area_m2=round(self._plane_map.area(surface), 3),
            )
        transaction, mosaic_id = self._memory.transaction(), stable_id("mosaic", plane.id)
        if stored is None:
            transaction.insert(plane)
        elif plane != stored:
            transaction.replace(plane)
        if stored is None or surface.has_news(self._plane_map.settings):
            packed = await asyncio.to_thread(surface.packed)
            mosaic = Mosaic(
                id=mosaic_id,
                time=time,
                derived_from=(plane.id,),
                plane=plane.id,
                width=packed.width,
                height=packed.height,
                pixel_from_plane=tuple(packed.pixel_from_plane.flat),
                image=Blob.of(packed.image),
                weights=Blob.of(packed.weights),
            )
            try:
                await self._memory.get_xml(mosaic.id)
                transaction.replace(mosaic, if_revision=self._revisions.get(plane.id))
            except NotFound:
                transaction.insert(mosaic)
        for written in await transaction.commit():
            if written.id == mosaic_id:
                self._revisions[plane.id] = written.revision
        surface.id, self._stored[plane.id] = plane.id, _extent_of(plane)
        surface.mark_saved()
