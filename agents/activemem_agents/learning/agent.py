"""Keeps one model for each label in step with its views and corrections."""

import asyncio
from collections import deque
from contextlib import suppress

from activemem import (
    Agent,
    Conflict,
    Event,
    Frame,
    Hypothesis,
    NotFound,
    ObjectModel,
    Tuning,
    View,
    every,
    on,
)
from activemem_agents.learning import corrections, teacher
from activemem_agents.learning.learner import LearningSettings
from activemem_agents.learning.training_set import TrainingSet
from activemem_schemas.kinds.objects import Correction
from activemem_vision.features.appearance import describe
from activemem_vision.features.colours import brightened
from activemem_vision.geometry import matrix_of

_DEPTH_FRAMES = 64


class Learning(Agent):
    provides = (ObjectModel, View)

    def __init__(self, settings: Tuning[LearningSettings | None] = None) -> None:
        self.settings = settings or LearningSettings()

    async def start(self) -> None:
        self._training_set = TrainingSet(self.memory, self.settings)
        self._teacher = teacher.Teacher(self.settings.teacher)
        self._depth_frames: deque[Frame] = deque(maxlen=_DEPTH_FRAMES)
        self._judged: deque[tuple[str, str]] = deque(maxlen=_DEPTH_FRAMES)
        """Tracks, each with a picture in which its box has been judged. A still scene would show it for ever."""
        self._lessons: set[str] = set()
        self._synced = False
        self.background(self._warm_up(), counts_as_lag=False)

    async def _warm_up(self) -> None:
        await self._training_set.learner()

    @on("/view | /correction | /object-model | /lesson", snapshot=True)
    async def changed(self, event: Event) -> None:
        self._judged.clear()
        if event.action == "synced":
            self._synced = True
        elif event.gone:
            self._lessons.discard(event.id)
            self._training_set.drop(event.id, event.revision)
        elif event.kind == "lesson":
            self._lessons.add(event.id)
        elif event.kind == ObjectModel.KIND and not self._synced:
            await self._training_set.adopt(event.read(ObjectModel))
        else:
            await self._training_set.follow(event.document)
        if self._synced:
            self.background(self._training_set.catch_up())

    @every(30)
    async def retry(self) -> None:
        """For work that failed, as when the model could not be fetched."""
        self._training_set.forget_failure()
        if self._training_set.behind:
            self.background(self._training_set.catch_up())

    @on("/correction", resume=True)
    async def requested(self, event: Event) -> None:
        if event.action == "insert":
            await corrections.apply(self.memory, self._training_set, event.id)
        elif event.action == "remove" and event.xml:  # erasing leaves no XML
            await corrections.undo(self.memory, self._training_set, event.read(Correction))

    @on(
        "/frame[depth and intrinsics][not(@redundant='true')]"
        " | /hypothesis[@track and @state='visible' and @score >= 0.5 and intrinsics]"
    )
    async def tracked(self, event: Event) -> None:
        if event.gone:
            return
        if event.kind == Frame.KIND:
            self._depth_frames.append(event.read(Frame))
            return
        seen = event.read(Hypothesis)
        frame = next((frame for frame in reversed(self._depth_frames) if frame.id == seen.frame), None)
        if frame and seen.track and seen.track not in self._lessons and self._teacher.is_due(seen.track, seen.time_s):
            with suppress(NotFound, Conflict):  # the object is being forgotten
                await self._learn_from_track(seen, seen.track, frame)

    async def _learn_from_track(self, seen: Hypothesis, track: str, frame: Frame) -> None:
        if (track, frame.original) in self._judged:
            return
        views = [each for each in self._training_set.material(seen.label) if isinstance(each, View)]
        taught = [view for view in views if view.origin == "user"]
        if not taught or len(views) - len(taught) >= self.settings.teacher.most_views:
            return
        placement = await self.frames.placement(frame)
        if not (placement and frame.intrinsics) or (depth_m := await self.frames.depth(frame)) is None:
            return
        if not self._teacher.confirms(track, seen.box, depth_m, frame.intrinsics, matrix_of(placement)):
            return
        picture, image = await self.frames.keep(frame.image), await self.frames.image(frame)
        if picture is None or image is None:
            return
        self._judged.append((track, frame.original))
        learner = await self._training_set.learner()
        appearance = await asyncio.to_thread(describe, learner.networks.embedding, brightened(image), seen.box)
        prior = {view.id: (await self._training_set.appearance(view)).descriptor for view in taught[:24]}
        similar_views, gallery = self._teacher.similar_views(appearance, prior), self._training_set.gallery()
        if not similar_views:
            return
        if await asyncio.to_thread(self._teacher.is_worth_learning, seen.label, appearance, gallery):
            view = View(label=seen.label, origin="track", box=seen.box, image=picture, time=frame.time)
            await self.memory.insert(view, derived_from=similar_views)
