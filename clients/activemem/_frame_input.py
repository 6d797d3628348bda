"""Joins frames with the poses that the pose agent, or outside-in tracking, finds for them a moment later."""

import asyncio
import time
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass

from activemem import Agent, DocumentError, Frame, NotFound, Pose
from activemem._asyncio import timeout
from activemem_schemas.kinds.devices import Device
from activemem_vision.geometry import Array, matrix_of

_KEPT_POSES = 128
_POSE_WAIT_S = 20.0
"""Reached only when the pose agent hangs: it answers for each calibrated frame, or for a later one."""
_ROLL_CALL_S = 1.0
_POSE, _OUTSIDE_IN = _POSERS = "pose", "outside-in"


@dataclass(frozen=True)
class DecodedFrame:
    """A frame with its pixels. `depth` is in metres, and 0 where unknown."""

    frame: Frame
    image: Array
    depth: Array | None

    @property
    def world_from_camera(self) -> Array | None:
        return matrix_of(self.frame.placement) if self.frame.placement else None


class FrameInput:
    """Make one in `Agent.start`, with `await FrameInput.open(self)`."""

    def __init__(self, agent: Agent) -> None:
        self._memory = agent.memory
        self._poses: defaultdict[str, deque[Pose]] = defaultdict(lambda: deque(maxlen=_KEPT_POSES))
        self._arrived = asyncio.Event()
        self._posing: list[tuple[str, list[str]]] = []
        self._asked_at = -_ROLL_CALL_S

    @classmethod
    async def open(cls, agent: Agent) -> "FrameInput":
        frames = cls(agent)
        agent.background(frames._listen(), counts_as_lag=False)
        await frames._arrived.wait()
        return frames

    async def _listen(self) -> None:
        async with self._memory.subscribe("/pose", actions=["insert"]) as events:
            self._arrived.set()
            async for event in events:
                with suppress(DocumentError):
                    pose = event.read(Pose)
                    self._poses[pose.camera].append(pose)
                    self._arrived.set()

    async def posed(self, frame: Frame) -> Frame:
        """`frame`, or a later one if the pose agent skipped it, with its placement filled in where that is known."""
        if frame.placement or not frame.intrinsics:
            return frame
        deadline = time.monotonic() + _POSE_WAIT_S
        while True:
            answers = {poser: answer for poser in _POSERS if (answer := self._answer_for(frame, poser))}
            if pose := next((answer for answer in answers.values() if answer.placement), None):
                break
            self._arrived.clear()
            if time.monotonic() > deadline or await self._posers_of(frame.camera) <= answers.keys():
                return frame
            with suppress(TimeoutError):
                async with timeout(_ROLL_CALL_S):
                    await self._arrived.wait()
        try:
            chosen = frame if pose.frame == frame.id else await self._memory.get(pose.frame, Frame)
        except NotFound:
            return frame
        return chosen.changed(placement=pose.placement)

    def _answer_for(self, frame: Frame, poser: str) -> Pose | None:
        poses = [pose for pose in self._poses[frame.camera] if _poser_of(pose) == poser]
        if own := [pose for pose in poses if pose.frame == frame.id]:
            return next((pose for pose in own if pose.placement), own[0])
        # A recording may be played again, so a later pose is one that was also stored later.
        later = (p for p in poses if p.time_s > frame.time_s and p.stored and frame.stored and p.stored > frame.stored)
        return next(later, None)

    async def _posers_of(self, camera: str) -> set[str]:
        """Those from which a pose for this camera can be expected."""
        if time.monotonic() > self._asked_at + _ROLL_CALL_S:
            agents = [agent for agent in (await self._memory.status()).agents if agent.state == "running"]
            posing = [(agent.name, agent.cameras) for agent in agents if agent.name == _POSE]
            if trackers := [agent.cameras for agent in agents if agent.name == _OUTSIDE_IN]:
                mounted = [device.mount.camera for device in await self._memory.find(Device) if device.mount]
                posing += [(_OUTSIDE_IN, [each]) for each in mounted for own in trackers if not own or each in own]
            self._posing, self._asked_at = posing, time.monotonic()
        return {poser for poser, cameras in self._posing if not cameras or camera in cameras}

    async def load(self, frame: Frame, *, depth: bool = True) -> DecodedFrame | None:
        """The posed frame with its pixels, or None if they have expired."""
        frame = await self.posed(frame)
        try:
            image = await self._memory.read_image(frame.image)
            return DecodedFrame(
                frame, image, await self._memory.read_depth(frame.depth) if depth and frame.depth else None
            )
        except NotFound:
            return None


def _poser_of(pose: Pose) -> str:
    return _OUTSIDE_IN if pose.source.endswith(f"/{_OUTSIDE_IN}") else _POSE
