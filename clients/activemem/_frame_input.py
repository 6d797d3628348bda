"""How an agent gets a frame's pixels and its pose."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from activemem._adjustments import Adjustments
from activemem._blobs import StoredBlob
from activemem._errors import NotFound
from activemem._memory import Memory
from activemem._picture_cache import Decoder, PictureCache
from activemem._poses import Poses
from activemem_schemas.document import DocumentError
from activemem_schemas.element import Blob
from activemem_schemas.kinds.cameras import Frame, Placement, Pose

if TYPE_CHECKING:  # NumPy is imported on first use, as most commands need none
    from activemem.pictures import Array

_Listener = Callable[[asyncio.Event], Coroutine[Any, Any, None]]


@dataclass(frozen=True)
class DecodedFrame:
    """A frame with its pixels, which are read-only. `depth` is in metres, and 0 where unknown."""

    frame: Frame
    image: "Array"
    depth: "Array | None"

    @property
    def world_from_camera(self) -> "Array | None":
        import numpy as np

        return np.reshape(self.frame.placement.world_from_camera, (4, 4)) if self.frame.placement else None


class _Agent(Protocol):
    memory: Memory

    def background(self, work: Coroutine[Any, Any, None], *, counts_as_lag: bool) -> asyncio.Task[None]: ...


class FrameInput:
    """An agent's `self.frames`. Frames last for seconds, so each call gives None for what has expired.

    The agents of one process share each picture, which is fetched and decoded once: `copy()` it before you draw on it.
    """

    def __init__(self, agent: _Agent) -> None:
        self._agent = agent
        self._listening: dict[_Listener, asyncio.Event] = {}
        self._adjustments: Adjustments | None = None

    @property
    def adjustments(self) -> Adjustments:
        """For an agent that keeps positions in RAM. It starts afresh with each lease."""
        memory, known = self._agent.memory, self._adjustments
        if known is None or (known.memory, known.lease) != (memory, memory.lease):
            known = self._adjustments = Adjustments(memory)
        return known

    async def load(self, frame: Frame, *, depth: bool = True) -> DecodedFrame | None:
        """What `posed` gives, with its pixels."""
        frame = await self.posed(frame)
        image, depth_m = await self.image(frame), await self.depth(frame) if depth else None
        if image is None or (depth and frame.depth and depth_m is None):
            return None
        return DecodedFrame(frame, image, depth_m)

    async def get(self, id: str) -> Frame | None:
        """The frame that a hypothesis, an observation or a pose names."""
        with suppress(NotFound):
            return await self._agent.memory.get(id, Frame)
        return None

    async def posed(self, frame: Frame) -> Frame:
        """The frame with its placement, if one can be had; or a later frame, if those who provide poses skipped it."""
        pose = await self._pose(frame)
        chosen = pose and (frame if pose.frame == frame.id else await self.get(pose.frame))
        return chosen.changed(placement=pose.placement) if pose and chosen else frame

    async def placement(self, frame: Frame) -> Placement | None:
        """Where the camera was for this very frame."""
        pose = await self._pose(frame)
        return pose.placement if pose and pose.frame == frame.id else frame.placement

    async def image(self, source: Frame | Blob | None) -> "Array | None":
        """BGR, of a frame or of any picture."""
        from activemem.pictures import decode_image

        return await self._array(source.image if isinstance(source, Frame) else source, decode_image)

    async def grey(self, source: Frame | Blob | None) -> "Array | None":
        from activemem.pictures import decode_grey

        return await self._array(source.image if isinstance(source, Frame) else source, decode_grey)

    async def depth(self, source: Frame | Blob | None) -> "Array | None":
        """In metres, and 0 where unknown."""
        from activemem.pictures import decode_depth

        return await self._array(source.depth if isinstance(source, Frame) else source, decode_depth)

    async def keep(self, picture: Blob | None) -> Blob | None:
        """For a lasting document. That names it by its hash, and uploads it only if it has expired by then."""
        with suppress(NotFound):
            if picture:
                await self._listen(self._for_erasures)
                return StoredBlob.copy_of(picture, await self._cache.data(self._agent.memory, picture))
        return None

    async def _array(self, blob: Blob | None, decode: Decoder) -> "Array | None":
        with suppress(NotFound):
            if blob:
                await self._listen(self._for_erasures)
                return await self._cache.array(self._agent.memory, blob, decode)
        return None

    async def _pose(self, frame: Frame) -> Pose | None:
        if frame.placement or not frame.intrinsics:
            return None
        await self._listen(self._for_poses)
        return await self._poses.wait_for(self._agent.memory, frame)

    async def _listen(self, listener: _Listener) -> None:
        """Start it on first use in each lease, so that an agent hears nothing that it has no use for."""
        if (ready := self._listening.get(listener)) is None:
            ready = asyncio.Event()
            task = self._agent.background(listener(ready), counts_as_lag=False)
            self._listening[listener] = ready
            task.add_done_callback(lambda _: self._listening.pop(listener).set())
        await ready.wait()

    async def _for_poses(self, ready: asyncio.Event) -> None:
        memory, self._poses = self._agent.memory, Poses()
        async with memory.subscribe(Pose.xpath(), actions=["insert"]) as events:
            for earlier in await memory.find(Pose, fleeting=True):
                self._poses.add(earlier)
            ready.set()
            async for event in events:
                with suppress(DocumentError):
                    self._poses.add(event.read(Pose))

    async def _for_erasures(self, ready: asyncio.Event) -> None:
        """Nothing says which pictures showed an erased object, so all go."""
        memory = self._agent.memory
        self._cache = PictureCache.of(memory)
        memory._blobs.recent = self._cache.recent
        try:
            async with memory.subscribe(actions=["remove"], gaps=True) as removals:
                ready.set()
                async for event in removals:
                    if event.xml is None:
                        self._cache.clear()
        finally:
            self._cache.clear()
