"""Searches keyframes for the taught objects, and says both what it found and what it looked for.

While an agent keeps candidates, it also hands on every proposal, even with nothing taught.
"""

import asyncio
import math
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

from activemem import (
    Agent,
    Blob,
    Candidate,
    DecodedFrame,
    Event,
    Frame,
    Hypothesis,
    NotFound,
    ObjectModel,
    Observation,
    Tuning,
    on,
)
from activemem.answering import answer
from activemem_agents.recognition.keyframes import Keyframes
from activemem_agents.recognition.regions import regions_among
from activemem_agents.recognition.requests import find
from activemem_agents.recognition.settings import RecognitionSettings
from activemem_schemas.kinds.candidates import Proposals, Recognised
from activemem_schemas.kinds.recognition import RecognitionAnswer, RecognitionRequest
from activemem_vision.recognition.known import KnownObjects
from activemem_vision.recognition.proposal_table import table_of
from activemem_vision.recognition.search import Search


@dataclass
class _Camera:
    keyframes: Keyframes
    keyframe: Frame | None = None
    search: Search | None = None
    hands_on: bool = False
    """Whether an agent provides its candidates, as of the frame at `asked_s`."""
    asked_s: float = -math.inf

    def is_past(self, frame: Frame) -> bool:
        last = self.keyframe
        return bool(last and last.stored and frame.stored and (frame.stored < last.stored or frame.id == last.id))


class Recognition(Agent):
    provides = (Hypothesis, Observation, Proposals, RecognitionAnswer)

    def __init__(self, settings: Tuning[RecognitionSettings | None] = None) -> None:
        self.settings = settings or RecognitionSettings()

    async def start(self) -> None:
        self._known = KnownObjects(self.settings.naming)
        self._cameras: defaultdict[str, _Camera] = defaultdict(lambda: _Camera(Keyframes(self.settings.keyframes)))

    # One subscription, so that a request meets every model that was stored before it. It takes turns with the frames.
    @on("/object-model | /recognition-request", snapshot=True)
    async def model_or_request(self, event: Event) -> None:
        if event.gone:
            self._known.discard(event.id)
        elif event.kind == ObjectModel.KIND:
            with suppress(NotFound):  # it has been replaced or erased since, and that event follows
                self._known.add(model := event.read(ObjectModel), await self.memory.read(model.features))
        elif event.kind == RecognitionRequest.KIND:
            request = event.read(RecognitionRequest)
            finding = find(self.memory, self._known, request, self.settings.search)
            await answer(self.memory, request, RecognitionAnswer, finding)
        if self._known:
            await self._known.ready()
        else:
            self._cameras.clear()  # their searches hold the last object's model

    # Frames with depth have a subscription of their own, so that newer ones without do not displace them.
    @on("/frame[depth]", latest=True)
    async def frame_with_depth(self, event: Event) -> None:
        await self._consider(event.read(Frame))

    @on("/frame[not(depth)]", latest=True)
    async def frame_without_depth(self, event: Event) -> None:
        await self._consider(event.read(Frame))

    async def _consider(self, frame: Frame) -> None:
        camera = self._cameras[frame.camera]
        wanted = camera.keyframes.wants(frame.time_s, depth=bool(frame.depth), last=frame.last)
        if camera.is_past(frame) or not wanted:
            return
        if abs(frame.time_s - camera.asked_s) >= self.settings.keyframes.interval_s:
            providers = (await self.memory.status()).providers(Candidate.KIND, frame.camera)
            camera.hands_on, camera.asked_s = any(each.state != "missing" for each in providers), frame.time_s
        if not self._known and not camera.hands_on:
            return
        keyframe = await self.frames.load(frame, depth=False)
        if keyframe is None:
            return
        frame = keyframe.frame
        if camera.keyframes.wants(frame.time_s, depth=bool(frame.depth), pose=bool(frame.placement), last=frame.last):
            camera.keyframes.take(frame.time_s, depth=bool(frame.depth), pose=bool(frame.placement))
            camera.keyframe = frame
            await self._search(camera, keyframe)

    async def _search(self, camera: _Camera, keyframe: DecodedFrame) -> None:
        networks, gallery = await self._known.ready()
        if camera.search is None or camera.search.gallery is not gallery:
            camera.search = Search(networks, gallery, self.settings.search)
        frame, detections = keyframe.frame, await asyncio.to_thread(camera.search.see, keyframe.image)
        async with self.memory.transaction() as transaction:
            for detection in detections:
                box = tuple(round(value, 1) for value in detection.box)
                hypothesis = Hypothesis.of(frame, label=detection.label, box=box, score=round(detection.score, 3))
                transaction.insert(hypothesis, derived_from=[self._known.id_of(detection.label)])
            if self._known:
                transaction.insert(Observation.of(frame, camera.search.sought, regions_among(camera.search.proposals)))
            if camera.hands_on:
                proposals = Proposals(
                    time=frame.time,
                    camera=frame.camera,
                    frame=frame.id,
                    placement=frame.placement,
                    networks=networks.name,
                    table=Blob.of(table_of(camera.search.proposals, networks.proposer.categories)),
                    recognised=[Recognised(box=each.box) for each in detections],
                )
                transaction.insert(proposals)
