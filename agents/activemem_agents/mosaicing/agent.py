"""Turns frames into planes and their mosaics."""

import asyncio
import math
from collections import defaultdict
from dataclasses import dataclass

from activemem import Agent, Anchor, DecodedFrame, Event, Frame, Mosaic, Placement, Plane, Tuning, on
from activemem_agents.mosaicing.plane_map import Keyframe, PlaneMap
from activemem_agents.mosaicing.settings import MosaicSettings
from activemem_agents.mosaicing.store import PlaneStore
from activemem_schemas.kinds.maps import WorldMap
from activemem_vision.geometry import matrix_of
from activemem_vision.geometry.marker import WORLD

_PAUSE_S = 3.0
"""News is stored this long after the last keyframe, so that the end of a recording is not left out."""
_BUSY_SHARE = 0.05
"""Of the time, while the machine has no CPU to spare. A late mosaic is missed less than a late anchor."""


@dataclass
class _Times:
    """Of a camera's last keyframe, and since when it has gone without depth and without a pose."""

    keyframe_s: float = -math.inf
    no_depth_s: float | None = None
    no_pose_s: float | None = None
    original: str | None = None
    """Of its last keyframe."""


class Mosaicing(Agent):
    provides = (Plane, Mosaic)

    def __init__(self, settings: Tuning[MosaicSettings | None] = None) -> None:
        self.settings = settings or MosaicSettings()

    async def start(self) -> None:
        self._plane_map = PlaneMap(self.settings)
        self._store = PlaneStore(self.memory, self.frames.adjustments, self._plane_map)
        self._times: defaultdict[str, _Times] = defaultdict(_Times)
        self._saved_s = -math.inf
        self._busy = asyncio.Lock()
        self._stirred = asyncio.Event()
        self._without_board: dict[str, str] = {}
        """The worlds of the maps that no board defines, by the maps' ids."""
        await self._store.follow_map()
        self.background(self._save_in_pauses(), counts_as_lag=False)

    async def stop(self) -> None:
        await self._save_all()

    async def _save_all(self) -> None:
        async with self._busy:
            await self._store.save(self._store.unsaved())

    @on("/adjustment", actions=["insert"])
    async def follow_adjustment(self, _: Event) -> None:
        async with self._busy:
            await self._store.follow_map()
            await asyncio.to_thread(self._plane_map.join_doubles)
            await self._store.save(self._store.unsaved())

    @on("/map[not(@board)]", snapshot=True)
    async def follow_maps(self, event: Event) -> None:
        if event.gone:
            self._without_board.pop(event.id, None)
        elif event.action != "synced":
            self._without_board[event.id] = event.read(WorldMap).world

    @on("/plane", snapshot=True)
    async def follow(self, event: Event) -> None:
        async with self._busy:
            if event.gone:
                await self._store.forget(event.id)
            elif event.action != "synced":
                await self._store.note(event.read(Plane))

    @on("/mosaic | /anchor")
    async def follow_erasures(self, event: Event) -> None:
        """An erased object may be in what has not been stored yet, even if no stored mosaic had to be blanked."""
        if event.action == "remove" and event.xml is None and event.kind == Anchor.KIND:
            async with self._busy:
                await self._store.reload()
        elif event.kind == Mosaic.KIND and not event.gone:
            async with self._busy:
                await self._store.adopt(event.read(Mosaic), event.moved_from)

    # Depth may come with only some frames, and these must not be skipped for newer ones without it.
    @on("/frame[depth][not(@redundant='true')]", latest=True, busy_share=_BUSY_SHARE)
    async def with_depth(self, event: Event) -> None:
        frame = event.read(Frame)
        self._times[frame.camera].no_depth_s = frame.time_s
        await self._consider(frame)

    @on("/frame[not(depth)][not(@redundant='true')]", latest=True, busy_share=_BUSY_SHARE)
    async def without_depth(self, event: Event) -> None:
        frame = event.read(Frame)
        times, wait_s = self._times[frame.camera], self.settings.depth_wait_s
        if times.no_depth_s is None or frame.time_s < times.no_depth_s - wait_s:
            times.no_depth_s = frame.time_s
        if frame.time_s - times.no_depth_s >= wait_s:
            await self._consider(frame)

    async def _consider(self, frame: Frame) -> None:
        times, settings = self._times[frame.camera], self.settings
        if abs(frame.time_s - times.keyframe_s) < settings.keyframe_s:
            return
        times.keyframe_s = frame.time_s
        if frame.original == times.original and self._plane_map.is_quiet(frame.camera):
            return
        if (decoded := await self.frames.load(frame)) is None:
            return
        placement = decoded.frame.placement if frame.intrinsics else None
        if placement is None and frame.intrinsics and self._expects_pose(frame, times):
            return
        async with self._busy:
            await self._store.follow_map(placement)
            placement = self.frames.adjustments.current(placement, decoded.frame.time_s)
            await asyncio.to_thread(self._plane_map.see, self._keyframe(frame, decoded, placement))
            times.original = frame.original
            unsaved = self._store.unsaved()
            if abs(frame.time_s - self._saved_s) < settings.write_every_s:
                unsaved = [surface for surface in unsaved if not surface.id]
            elif unsaved:
                self._saved_s = frame.time_s
            await self._store.save(unsaved)
        self._stirred.set()

    def _keyframe(self, frame: Frame, decoded: DecodedFrame, placement: Placement | None) -> Keyframe:
        world, by_odometry = placement.world if placement else None, frame.placement is not None
        return Keyframe(
            frame.camera,
            decoded.frame.time_s,
            decoded.image,
            frame.intrinsics,
            world,
            matrix_of(placement) if placement else None,
            decoded.depth,
            frame.baseline_m,
            on_board=world == WORLD if by_odometry else world not in (None, *self._without_board.values()),
            published_s=frame.stored.timestamp() if frame.stored else math.inf,
            by_odometry=by_odometry,
        )

    def _expects_pose(self, frame: Frame, times: _Times) -> bool:
        """A calibrated camera starts no unposed mosaic while its pose is merely lost, or about to be found."""
        if times.no_pose_s is None:
            times.no_pose_s = frame.time_s
        had_one = any(surface.world and surface.camera == frame.camera for surface in self._plane_map.surfaces)
        return had_one or abs(frame.time_s - times.no_pose_s) < self.settings.pose_wait_s

    async def _save_in_pauses(self) -> None:
        while True:
            await self._stirred.wait()
            self._stirred.clear()
            await asyncio.sleep(_PAUSE_S)
            if not self._stirred.is_set():
                self.background(self._save_all(), counts_as_lag=False)
