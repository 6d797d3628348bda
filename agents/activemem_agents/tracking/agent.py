"""Starts tracks from detections and users' boxes, and writes a hypothesis for each track in each frame."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from activemem import (
    Agent,
    Conflict,
    Event,
    Frame,
    FrameHistory,
    Hypothesis,
    InputError,
    NotFound,
    ObjectModel,
    Observation,
    Tuning,
    hypothesis_of,
    new_id,
    on,
)
from activemem_agents.tracking.tracks import CameraTracks, Track, TrackingSettings
from activemem_schemas.kinds.lessons import TrackRequest
from activemem_schemas.kinds.objects import Correction
from activemem_vision.geometry import Box
from activemem_vision.tracker import Pyramid

_CATCH_UP_FRAMES = 8
_ENDED_REQUEST_TTL_S = 600
_RELEARNING = timedelta(seconds=30)
"""The longest wait for a corrected model, since the learning agent may be down."""


class Tracking(Agent):
    provides = (Hypothesis,)

    def __init__(self, settings: Tuning[TrackingSettings | None] = None) -> None:
        self.settings = settings or TrackingSettings()

    async def start(self) -> None:
        self._tracks: defaultdict[str, CameraTracks] = defaultdict(lambda: CameraTracks(self.settings))
        self._histories: defaultdict[str, FrameHistory] = defaultdict(FrameHistory)
        self._labels: dict[str, str] = {}
        """By model id. The removal of an erased model says no more than that id."""
        self._retired: set[tuple[str, str]] = set()
        """Model ids with a label that they no longer have. Their detections may still be on the way."""
        self._corrections: dict[str, Correction] = {}
        """By label, until its model has learned from it. Detections meanwhile may repeat the mistake."""
        self._relearned: dict[str, datetime] = {}
        """By label, when that was. A search of an earlier frame may still be on the way."""
        self._requests: dict[str, TrackRequest] = {}
        self._reached: Frame | None = None
        """The frame of the last detection, which the next is likely to share."""
        self._synced = self._knows_models = False

    @on("/frame[not(@redundant='true')]", latest=True, busy_share=0.15)
    async def frame_came(self, event: Event) -> None:
        frame = event.read(Frame)
        await self._advance(frame)
        tracks = self._tracks[frame.camera]
        for request in list(self._requests.values()):
            if request.camera == frame.camera and request.id not in tracks.by_id:
                await self._take_up(request)

    @on("/hypothesis[not(@track)][not(@state) or @state='visible'] | /observation")
    async def recognised(self, event: Event) -> None:
        if event.gone:
            return
        if event.kind == Hypothesis.KIND:
            await self._detected(event.read(Hypothesis))
            return
        search = event.read(Observation)
        tracks = self._tracks[search.camera]
        tracks.searched({sought.label for sought in search.sought}, search.time_s)
        await self._end(search.camera, tracks.spent(search.time_s), "the object is out of sight")

    @on("/object-model | /correction", snapshot=True)
    async def knowledge_changed(self, event: Event) -> None:
        if event.action == "synced":
            self._knows_models = True
        elif event.kind != Correction.KIND:
            self._model_changed(event)
        elif event.action == "insert" and self._knows_models:
            await self._corrected(event.read(Correction))

    async def _corrected(self, correction: Correction) -> None:
        """Which track the picture shows is not known, so all of that label end. The right ones start again."""
        if correction.label in self._labels.values():
            self._corrections[correction.label] = correction
        for camera, tracks in list(self._tracks.items()):
            named = [
                track for track in tracks.by_id.values() if track.label == correction.label and not track.requested
            ]
            await self._end(camera, named, "it was corrected")

    def _is_outdated(self, label: str, frame: Frame) -> bool:
        """Whether the frame was searched with a model that a correction has overtaken."""
        correction = self._corrections.get(label)
        until = correction.stored + _RELEARNING if correction and correction.stored else self._relearned.get(label)
        return bool(until and frame.stored and frame.stored < until)

    def _model_changed(self, event: Event) -> None:
        before = self._labels.pop(event.id, None)
        if not event.gone:
            model = event.read(ObjectModel)
            self._labels[event.id] = label = model.label
            if (correction := self._corrections.get(label)) and correction.id in model.derived_from and model.stored:
                del self._corrections[label]
                self._relearned[label] = model.stored
            self._retired.discard((event.id, label))
        if before is not None and before != self._labels.get(event.id):
            self._retired.add((event.id, before))
            if before not in self._labels.values():
                # No last hypothesis is written: nothing may name a label that was forgotten.
                for tracks in self._tracks.values():
                    tracks.by_id = {id: t for id, t in tracks.by_id.items() if t.label != before or t.requested}

    @on("/track-request[not(@ended)]", snapshot=True)
    async def asked(self, event: Event) -> None:
        if event.action == "synced":
            self._synced = True
            return
        known = self._requests.pop(event.id, None)
        track = self._tracks[known.camera].by_id.pop(known.id, None) if known else None
        if not event.gone and self.serves((request := event.read(TrackRequest)).camera):
            self._requests[request.id] = request
            if known and track and known.changed(label=request.label, revision=request.revision) == request:
                track.label = request.label  # a rename
                self._tracks[known.camera].by_id[track.id] = track
            elif self._synced:
                await self._take_up(request)
            else:
                await self._close(request.id, "the tracking agent has started since: draw the box again")

    async def _advance(self, frame: Frame) -> None:
        recent, tracks = self._histories[frame.camera], self._tracks[frame.camera]
        if recent.is_past(frame):
            return
        if not recent.add(frame):
            await self._end(frame.camera, tracks.by_id.values(), "the video started again")
        if not tracks.by_id:
            return
        if not tracks.repeat(frame.original, frame.time_s):
            if not (picture := await self._picture(frame)):
                return
            await asyncio.to_thread(tracks.advance, picture, frame.time_s, frame.original)
        await self._end(frame.camera, tracks.spent(frame.time_s), "the object is out of sight")
        async with self.memory.transaction() as transaction:
            for track in tracks.by_id.values():
                if track.is_news:
                    transaction.insert(hypothesis_of(track.estimate, frame, track.label, track.id))

    async def _detected(self, found: Hypothesis) -> None:
        if any((model, found.label) in self._retired for model in found.derived_from):
            return
        frame = await self._reach(found.frame, found.camera)
        if frame and self._is_outdated(found.label, frame):
            return
        tracks = self._tracks[found.camera]
        track, holds = tracks.confirm(found.label, found.box, found.time_s, found.score)
        if frame and not holds and (track or not tracks.full):
            id, requested = (track.id, track.requested) if track else (new_id(), False)
            with suppress(InputError):  # too small to follow
                await self._begin(id, found.label, frame, found.box, found.score, requested=requested)

    async def _take_up(self, request: TrackRequest) -> None:
        """A request for the newest frame waits until the camera has sent one."""
        frame = (
            await self._reach(request.frame, request.camera)
            if request.frame
            else self._histories[request.camera].newest
        )
        try:
            if self._tracks[request.camera].full:
                raise InputError("this camera has as many tracks as it can follow")
            begun = frame and await self._begin(request.id, request.label, frame, request.box, 1, requested=True)
            if request.frame and not begun:
                raise InputError("that frame has expired, or is another camera's: draw the box again")
        except InputError as error:
            await self._close(request.id, str(error))

    async def _reach(self, id: str, camera: str) -> Frame | None:
        """The frame of that id, with the tracks brought up to it if it has overtaken the stream of frames."""
        known = self._reached if self._reached and self._reached.id == id else self._histories[camera].find(id)
        frame = self._reached = known or await self.frames.get(id)
        if frame is None or frame.camera != camera:
            return None
        await self._advance(frame)
        return frame if self._histories[camera].leads_from(frame) else None

    async def _begin(self, id: str, label: str, frame: Frame, box: Box, score: float, *, requested: bool) -> bool:
        """Start in the box's own frame, and catch up from there."""
        if not (picture := await self._picture(frame)):
            return False
        tracks = self._tracks[frame.camera]
        track = await asyncio.to_thread(tracks.begin, id, label, picture, box, frame.time_s, score, requested=requested)
        for later in self._histories[frame.camera].after(frame, _CATCH_UP_FRAMES):
            if later.original == frame.original:
                frame = later
                track.advance(frame.time_s, track.tracker.estimate)
            elif picture := await self._picture(later):
                frame = later
                track.advance(frame.time_s, await asyncio.to_thread(track.tracker.update, picture))
        if not track.tentative:
            await self.memory.insert(hypothesis_of(track.estimate, frame, track.label, track.id))
        return True

    async def _end(self, camera: str, ending: Iterable[Track], why: str) -> None:
        frame = self._histories[camera].newest
        for track in list(ending):
            del self._tracks[camera].by_id[track.id]
            if frame and track.is_news:
                last = replace(track.estimate, confidence=0.0, state="lost")
                await self.memory.insert(hypothesis_of(last, frame, track.label, track.id))
            await self._close(track.id, why)

    async def _close(self, id: str, why: str) -> None:
        if request := self._requests.pop(id, None):
            with suppress(NotFound, Conflict):
                await self.memory.replace(request.changed(ended=why, ttl_s=_ENDED_REQUEST_TTL_S))

    async def _picture(self, frame: Frame) -> Pyramid | None:
        image = await self.frames.image(frame)
        return None if image is None else Pyramid(image)
