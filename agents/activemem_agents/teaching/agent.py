"""Runs lessons: proposes a box, follows it, proposes views, and stores those that the user accepts."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from activemem import (
    Agent,
    Conflict,
    Event,
    Frame,
    FrameHistory,
    Hypothesis,
    InputError,
    NotFound,
    Tuning,
    View,
    hypothesis_of,
    literal,
    on,
)
from activemem_agents.teaching.segmentation import propose_box
from activemem_agents.teaching.views import ViewFinder, ViewSettings
from activemem_schemas.kinds.lessons import Lesson, ViewProposal, ViewVerdict
from activemem_vision.geometry import Box
from activemem_vision.tracker import starting_box

_OUT_OF_SIGHT_S = 15.0
_LONGEST_S = 300.0
_KEPT_S = 3600.0
"""For proposals that nobody decides on, and for lessons that are over."""
_CATCH_UP_FRAMES = 12
_STALE_S = 5.0
"""A camera's last frame is not what the user is pointing at if it came this long before the lesson."""


@dataclass
class _OpenLesson:
    lesson: Lesson
    finder: ViewFinder | None = None
    started_s: float = 0.0
    waiting: int = 0
    """Proposals without a verdict."""


class Teaching(Agent):
    provides = (ViewProposal, View, Hypothesis)

    def __init__(self, settings: Tuning[ViewSettings | None] = None) -> None:
        self.settings = settings or ViewSettings()

    async def start(self) -> None:
        self._histories: defaultdict[str, FrameHistory] = defaultdict(FrameHistory)
        self._running: dict[str, _OpenLesson] = {}
        """By camera."""
        self._synced = False

    @on("/frame[not(@redundant='true')]", latest=True)
    async def frame_came(self, event: Event) -> None:
        await self._advance(event.read(Frame))

    @on("/lesson | /view-verdict", snapshot=True)
    async def asked(self, event: Event) -> None:
        if event.action == "synced":
            self._synced = True
        elif event.gone:
            if event.kind != ViewVerdict.KIND:
                await self._withdraw(event.id)
        elif event.kind == ViewVerdict.KIND:
            await self._decide(event.read(ViewVerdict))
        elif event.action == "insert" and self.serves((lesson := event.read(Lesson)).camera):
            if self._synced and lesson.state == "asked":
                await self._open(lesson)
            elif lesson.state not in ("done", "failed"):
                await self._finish(lesson, "The teaching agent has started since.")

    async def _open(self, lesson: Lesson) -> None:
        if earlier := self._running.get(lesson.camera):
            await self._finish(earlier.lesson, "Another lesson began.")
        self._running[lesson.camera] = running = _OpenLesson(lesson)
        recent = self._histories[lesson.camera]
        pointed_at = await self.frames.get(lesson.frame) if lesson.frame else None
        if pointed_at and pointed_at.camera == lesson.camera:
            if not recent.is_past(pointed_at):
                recent.add(pointed_at)
            if recent.leads_from(pointed_at) and await self._begin(running, pointed_at):
                return
        newest = recent.newest
        if not (newest and _is_fresh(newest.stored, lesson.stored) and await self._begin(running, newest)):
            await self._tell(running, message=f"Waiting for a picture from the camera {lesson.camera}.")

    async def _begin(self, running: _OpenLesson, frame: Frame) -> bool:
        """Returns False if the frame's pixels have expired."""
        if (image := await self.frames.image(frame)) is None:
            return False
        lesson = running.lesson
        try:
            box = lesson.box or await asyncio.to_thread(propose_box, image, lesson.point)
            box = starting_box(box, frame.width, frame.height)
        except InputError as error:
            await self._finish(lesson, f"{str(error).capitalize()}.")
            return True
        running.finder = finder = await asyncio.to_thread(ViewFinder, image, box, frame.time_s, self.settings)
        running.started_s = frame.time_s
        await self._propose(running, frame, box)
        # The object has moved on while the user drew its box.
        for later in self._histories[frame.camera].after(frame, _CATCH_UP_FRAMES):
            if (image := await self.frames.image(later)) is not None:
                frame = later
                await asyncio.to_thread(finder.update, image, frame.time_s, wanted=False)
        await self._report(running, finder, frame)
        return True

    async def _advance(self, frame: Frame) -> None:
        recent = self._histories[frame.camera]
        if recent.is_past(frame):
            return
        goes_on = recent.add(frame)
        if not (running := self._running.get(frame.camera)):
            return
        lesson, finder = running.lesson, running.finder
        if finder is None:
            await self._begin(running, frame)
        elif not goes_on:
            await self._finish(lesson, "The video started again.")
        elif frame.time_s - finder.seen_s > _OUT_OF_SIGHT_S and finder.estimate.state != "visible":
            await self._finish(lesson, "The object is out of sight.")
        elif frame.time_s - running.started_s > _LONGEST_S:
            await self._finish(lesson, "The lesson's time is up.")
        elif (image := await self.frames.image(frame)) is not None:
            wanted = lesson.accepted + running.waiting < lesson.views
            if box := await asyncio.to_thread(finder.update, image, frame.time_s, wanted=wanted):
                await self._propose(running, frame, box)
            await self._report(running, finder, frame)

    async def _propose(self, running: _OpenLesson, frame: Frame, box: Box) -> None:
        proposal = ViewProposal(
            time=frame.time,
            label=running.lesson.label,
            lesson=running.lesson.id,
            box=box,
            image=await self.frames.keep(frame.image) or frame.image,
            depth=await self.frames.keep(frame.depth),
            intrinsics=frame.intrinsics,
            placement=await self.frames.placement(frame),
        )
        await self.memory.insert(proposal, ttl_s=_KEPT_S)
        running.waiting += 1

    async def _report(self, running: _OpenLesson, finder: ViewFinder, frame: Frame) -> None:
        lesson = running.lesson
        await self.memory.insert(hypothesis_of(finder.estimate, frame, lesson.label, lesson.id, carried=False))
        # A brief occlusion is not worth a lasting change.
        await self._tell(running, state="lost" if frame.time_s - finder.seen_s > 1 else "following")

    async def _decide(self, verdict: ViewVerdict) -> None:
        try:
            proposal = await self.memory.get(verdict.proposal, ViewProposal)
        except (NotFound, InputError):
            with suppress(NotFound):  # a second click
                await self.memory.remove(verdict.id)
            return
        lesson = None
        with suppress(NotFound):
            lesson = await self.memory.get(proposal.lesson, Lesson)
        if lesson and not self.serves(lesson.camera):
            return
        async with self.memory.transaction() as transaction:
            transaction.remove(verdict.id)
            transaction.remove(proposal.id)
            if verdict.accept:
                taught = {"time", "label", "box", "image", "depth", "intrinsics", "placement"}
                transaction.insert(View(**{name: value for name, value in proposal if name in taught}))
        if lesson is None:
            return
        accepted, running = lesson.accepted + verdict.accept, self._running.get(lesson.camera)
        if running and running.lesson.id == lesson.id and accepted < lesson.views:
            running.waiting -= 1
            await self._tell(running, accepted=accepted)
        elif verdict.accept:
            await self._finish(lesson.changed(accepted=accepted), "")

    async def _tell(self, running: _OpenLesson, **changes: object) -> None:
        lesson = running.lesson.changed(**changes)
        if running.finder:
            lesson = lesson.changed(message=_advice(lesson, running.waiting))
        if lesson != running.lesson:
            running.lesson = lesson
            await self._store(lesson)

    async def _finish(self, lesson: Lesson, why: str) -> None:
        self._stop(lesson.id)
        outcome = f"Learnt from {_views(lesson.accepted)}." if lesson.accepted else ""
        state = "done" if lesson.accepted else "failed"
        await self._store(lesson.changed(state=state, message=f"{why} {outcome}".strip(), ttl_s=_KEPT_S))

    async def _store(self, lesson: Lesson) -> None:
        with suppress(NotFound):  # its removal is on the way
            await self.memory.replace(lesson.changed(revision=None))

    async def _withdraw(self, id: str) -> None:
        self._stop(id)
        for proposal in await self.memory.find(ViewProposal, f"@lesson={literal(id)}"):
            with suppress(NotFound, Conflict):
                await self.memory.remove(proposal.id)

    def _stop(self, id: str) -> None:
        self._running = {camera: running for camera, running in self._running.items() if running.lesson.id != id}


def _is_fresh(frame_stored: datetime | None, asked: datetime | None) -> bool:
    return bool(frame_stored and asked and (asked - frame_stored).total_seconds() < _STALE_S)


def _views(count: int) -> str:
    return f"{count} view{'s' * (count != 1)}"


def _advice(lesson: Lesson, waiting: int) -> str:
    if lesson.state == "lost":
        return "The object is out of sight. Show it again."
    if waiting:
        return "Accept each view whose box fits the object."
    if lesson.accepted:
        return f"Learnt from {_views(lesson.accepted)}. Turn the object slowly for more, or finish."
    return "Turn the object for another view, or start again and draw its box."
