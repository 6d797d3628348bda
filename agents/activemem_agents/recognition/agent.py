"""Searches keyframes for the taught objects, and says both what it found and what it looked for."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field

from activemem import Agent, Event, Frame, Hypothesis, Observation, on
from activemem_agents.recognition.keyframes import Keyframes
from activemem_agents.vision.known import KnownObjects
from activemem_agents.vision.models import Gallery
from activemem_agents.vision.search import Find, search
from activemem_agents.vision.shots import Shot, Shots


@dataclass
class _Camera:
    keyframes: Keyframes = field(default_factory=Keyframes)
    keyframe: Frame | None = None
    searched_with: tuple[Gallery, tuple[int, ...]] | None = None
    finds: list[Find] = field(default_factory=list)

    def is_past(self, frame: Frame) -> bool:
        last = self.keyframe
        return bool(last and last.stored and frame.stored and (frame.stored < last.stored or frame.id == last.id))


class Recognition(Agent):
    async def start(self) -> None:
        self._known = KnownObjects(self.memory)
        self._shots = await Shots.open(self)
        self._cameras: defaultdict[str, _Camera] = defaultdict(_Camera)

    @on("/object-model", snapshot=True)
    async def model_changed(self, event: Event) -> None:
        await self._known.follow(event)
        if self._known:
            await self._known.ready()

    # Frames with depth have a subscription of their own, so that newer ones without do not displace them.
    @on("/frame[depth]", latest=True)
    async def frame_with_depth(self, event: Event) -> None:
        await self._consider(event.read(Frame))

    @on("/frame[not(depth)]", latest=True)
    async def frame_without_depth(self, event: Event) -> None:
        await self._consider(event.read(Frame))

    async def _consider(self, frame: Frame) -> None:
        camera = self._cameras[frame.camera]
        if (
            not self._known
            or camera.is_past(frame)
            or not camera.keyframes.wants(frame.time_s, depth=bool(frame.depth))
        ):
            return
        shot = await self._shots.load(frame, depth=False)
        if shot is None:
            return
        frame = shot.frame
        if camera.keyframes.wants(frame.time_s, depth=bool(frame.depth), pose=bool(frame.placement)):
            camera.keyframes.take(frame.time_s, depth=bool(frame.depth), pose=bool(frame.placement))
            camera.keyframe = frame
            await self._search(camera, shot)

    async def _search(self, camera: _Camera, shot: Shot) -> None:
        embedding, gallery = await self._known.ready()
        frame, using = shot.frame, (gallery, shot.image.shape)
        if not camera.keyframes.unchanged(frame.time_s, shot.image) or camera.searched_with != using:
            camera.finds = await asyncio.to_thread(search, embedding, gallery, shot.image)
            camera.searched_with = using
        async with self.memory.transaction() as transaction:
            for find in camera.finds:
                box = tuple(round(value, 1) for value in find.box)
                hypothesis = Hypothesis.of(frame, label=find.label, box=box, score=round(find.score, 3))
                transaction.insert(hypothesis, derived_from=[self._known.id_of(find.label)])
            transaction.insert(Observation.of(frame, gallery.labels))
