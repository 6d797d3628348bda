"""The poses that agents find for frames, a moment after each frame."""

import asyncio
import time
from collections import defaultdict, deque
from contextlib import suppress

from activemem._asyncio import timeout
from activemem._memory import Memory
from activemem_schemas.kinds.cameras import Frame, Pose
from activemem_schemas.wire import AgentStatus

_KEPT = 128
_WAIT_S = 20.0
"""Reached only when a provider hangs: each answers for every calibrated frame, or for a later one."""
_ROLL_CALL_S = 1.0
_STILL_S = 1.0
"""A redundant frame's camera has stood still for this long, and has sent a frame that is not redundant meanwhile."""


class Poses:
    def __init__(self) -> None:
        self._by_camera: defaultdict[str, deque[Pose]] = defaultdict(lambda: deque(maxlen=_KEPT))
        self._arrived = asyncio.Event()
        self._providers: list[AgentStatus] = []
        self._asked_at = -_ROLL_CALL_S

    def add(self, pose: Pose) -> None:
        self._by_camera[pose.camera].append(pose)
        self._arrived.set()

    async def wait_for(self, memory: Memory, frame: Frame) -> Pose | None:
        """The first answer with a placement, or None once every provider has answered without."""
        deadline = time.monotonic() + _WAIT_S
        while True:
            self._arrived.clear()
            answers = self._answers(frame)
            if placed := [pose for pose in answers.values() if pose.placement]:
                return next((pose for pose in placed if pose.frame == frame.id), placed[0])
            if time.monotonic() > deadline or await self._expected(memory, frame.camera) <= answers.keys():
                return None
            with suppress(TimeoutError):
                async with timeout(_ROLL_CALL_S):
                    await self._arrived.wait()

    def _answers(self, frame: Frame) -> dict[str, Pose]:
        """By agent: its pose for the frame, or else its first for a later one; for a redundant frame, its latest."""
        answers: dict[str, Pose] = {}
        for pose in self._by_camera[frame.camera]:
            agent = pose.source.partition("/")[2]
            if pose.frame == frame.id and (pose.placement or agent not in answers or answers[agent].frame != frame.id):
                answers[agent] = pose
            # A recording may be played again, so a later pose is one that was also stored later.
            elif pose.time_s > frame.time_s and pose.stored and frame.stored and pose.stored > frame.stored:
                answers.setdefault(agent, pose)
            elif frame.redundant and 0 <= frame.time_s - pose.time_s < _STILL_S:
                answers[agent] = pose.changed(frame=frame.id, time=frame.time)
        return answers

    async def _expected(self, memory: Memory, camera: str) -> set[str]:
        if time.monotonic() > self._asked_at + _ROLL_CALL_S:
            self._providers, self._asked_at = (await memory.status()).providers(Pose.KIND), time.monotonic()
        return {each.name for each in self._providers if each.state == "running" and each.writes(Pose.KIND, camera)}
