"""Searches keyframes for the taught objects, and says both what it found and what it looked for.

While an agent keeps candidates, it also hands on every proposal, even with nothing taught.
"""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from activemem import (
    Agent,
    Blob,
    Candidate,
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
from activemem_agents.recognition.cameras import CameraSearch
from activemem_agents.recognition.keyframes import Keyframes
from activemem_agents.recognition.regions import regions_among
from activemem_agents.recognition.requests import find
from activemem_agents.recognition.settings import RecognitionSettings
from activemem_schemas.kinds.candidates import Proposals, Recognised
from activemem_schemas.kinds.recognition import RecognitionAnswer, RecognitionRequest
from activemem_vision.recognition.detections import Detection
from activemem_vision.recognition.known import KnownObjects
from activemem_vision.recognition.proposal_table import table_of
from activemem_vision.recognition.search import Search

_ROLL_CALL_S = 10
"""How often it asks whether the agent that keeps candidates is still there."""
_HURRY_S = 1.5
"""How long it hurries after a camera has had to wait past its keyframe."""


class Recognition(Agent):
    provides = (Hypothesis, Observation, Proposals, RecognitionAnswer)

    def __init__(self, settings: Tuning[RecognitionSettings | None] = None) -> None:
        self.settings = settings or RecognitionSettings()

    async def start(self) -> None:
        self._known = KnownObjects(self.settings.naming)
        self._cameras: defaultdict[str, CameraSearch] = defaultdict(
            lambda: CameraSearch(Keyframes(self.settings.keyframes))
        )
        self._searching: dict[str, asyncio.Task[None]] = {}
        self._busy_s, self._overdue_at = 0.0, -math.inf

    # One subscription, so that a request meets every model that was stored before it. It takes turns with the frames.
    @on("/object-model | /recognition-request", snapshot=True)
    async def model_or_request(self, event: Event) -> None:
        await self._until_fewer_than(1)  # no report may name an object that has been forgotten
        if event.gone:
            self._known.discard(event.id)
        elif event.kind == ObjectModel.KIND:
            with suppress(NotFound):  # it has been replaced or erased since, and that event follows
                self._known.add(model := event.read(ObjectModel), await self.memory.read(model.features))
        elif event.kind == RecognitionRequest.KIND:
            request = event.read(RecognitionRequest)
            finding = find(self.memory, self._known, request, self.settings.search)
            await answer(self.memory, request, RecognitionAnswer, finding)
        gallery = (await self._known.ready())[1] if self._known else None
        for camera in self._cameras.values():  # a search holds its gallery's models
            if camera.search and camera.search.gallery is not gallery and (gallery or camera.search.gallery.models):
                camera.search = camera.original = camera.unfinished = None

    # Frames with depth have a subscription of their own, so that newer ones without do not displace them.
    @on("/frame[depth][not(@redundant='true')]", latest=True)
    async def frame_with_depth(self, event: Event) -> None:
        await self._consider(event.read(Frame))

    @on("/frame[not(depth)][not(@redundant='true')]", latest=True)
    async def frame_without_depth(self, event: Event) -> None:
        await self._consider(event.read(Frame))

    async def _consider(self, frame: Frame) -> None:
        camera = self._cameras[frame.camera]
        interval_s = self.settings.keyframes.interval_s
        overdue = camera.search is not None and self._busy_s - camera.busy_s > interval_s
        camera.busy_s = self._busy_s
        if not camera.wants(frame):
            return
        if abs(frame.time_s - camera.asked_s) >= (_ROLL_CALL_S if camera.hands_on else interval_s):
            providers = (await self.memory.status()).providers(Candidate.KIND, frame.camera)
            camera.hands_on, camera.asked_s = any(each.state != "missing" for each in providers), frame.time_s
        if not self._known and not camera.hands_on:
            return
        frame = await self.frames.posed(frame)
        if not camera.wants(frame, posed=True):
            return
        if earlier := self._searching.get(frame.camera):
            await asyncio.wait([earlier])
        if camera.search is None:
            camera.search = Search(*await self._known.ready(), self.settings.search)
        same = camera.take(frame)
        if overdue:
            self._overdue_at = time.monotonic()
            self.shed("keyframes")
        hurry = time.monotonic() - self._overdue_at < _HURRY_S and not frame.last
        if same and (detections := camera.search.repeat()) is not None:
            await self._report(camera, frame, detections)
        else:
            self._searching[frame.camera] = self.background(self._search(camera, frame, same=same, hurry=hurry))
            # The next frame is asked for only when it can be searched, so that it is as new as can be.
            began = time.monotonic()
            await self._until_fewer_than(self.settings.cameras_at_once)
            self._busy_s += time.monotonic() - began

    async def _until_fewer_than(self, most: int) -> None:
        while len(running := {name: task for name, task in self._searching.items() if not task.done()}) >= most:
            await asyncio.wait(running.values(), return_when=asyncio.FIRST_COMPLETED)
        self._searching = running

    async def _search(self, camera: CameraSearch, frame: Frame, *, same: bool, hurry: bool) -> None:
        assert camera.search
        image = camera.unfinished if same and camera.unfinished is not None else await self.frames.image(frame)
        if image is None:
            return
        detections = await asyncio.to_thread(camera.search.see, image, hurry=hurry)
        camera.original, camera.unfinished = frame.original, None if camera.search.is_finished else image
        await self._report(camera, frame, detections)

    async def _report(self, camera: CameraSearch, frame: Frame, detections: Sequence[Detection]) -> None:
        assert camera.search
        async with self.memory.transaction() as transaction:
            for detection in detections:
                box = tuple(round(value, 1) for value in detection.box)
                hypothesis = Hypothesis.of(frame, label=detection.label, box=box, score=round(detection.score, 3))
                transaction.insert(hypothesis, derived_from=[self._known.id_of(detection.label)])
            if self._known:
                transaction.insert(Observation.of(frame, camera.search.sought, regions_among(camera.search.proposals)))
            if camera.hands_on:
                transaction.insert(await self._proposals(camera, frame, detections))

    async def _proposals(self, camera: CameraSearch, frame: Frame, detections: Sequence[Detection]) -> Proposals:
        assert camera.search
        networks, proposals = camera.search.networks, camera.search.proposals
        if camera.tabled is proposals:
            table = await self.frames.keep(camera.table)
        else:
            table = camera.table = Blob.of(table_of(proposals, networks.proposer.categories))
            camera.tabled = proposals
        return Proposals(
            time=frame.time,
            camera=frame.camera,
            frame=frame.id,
            placement=frame.placement,
            networks=networks.name,
            table=table,
            recognised=[Recognised(box=each.box) for each in detections],
        )
