"""Gives a still camera's last pose to a redundant frame, if its publisher may be waiting for that."""

import asyncio
import math
import time
from contextlib import suppress

from activemem import Frame, Memory, Pose, Subscription, literal
from activemem_agents.pose.settings import PoseSettings

_DELIVERY_S = 0.1
"""Enough for the server to hand over a frame that it already has."""
_PROMPT_S = 10.0
"""For so long, each frame of a publisher that has been found waiting is answered at once."""


class RedundantFrames:
    """Of one camera. A pose for each would cost more than all else in a still scene."""

    def __init__(self, memory: Memory, settings: PoseSettings, frame: Frame, pose: Pose) -> None:
        self._memory, self._wait_s = memory, settings.redundant_s
        self.last = frame, pose
        """The last frame that was answered in the usual way."""
        self.is_listening = asyncio.Event()

    async def answer(self) -> None:
        """Until cancelled."""
        camera = literal(self.last[0].camera)
        xpath = f"/frame[@camera={camera}][@redundant='true'][intrinsics and not(placement)]"
        try:
            async with self._memory.subscribe(xpath, actions=["insert"], latest=True) as events:
                self.is_listening.set()
                await self._follow(events)
        finally:
            self.is_listening.set()

    async def _follow(self, events: Subscription) -> None:
        prompt_until = -math.inf
        async for event in events:
            if time.monotonic() < prompt_until:
                await self._repeat(event.read(Frame))
                continue
            newest = event
            with suppress(TimeoutError):
                while True:
                    await asyncio.sleep(self._wait_s)
                    newest = await events.next(timeout_s=_DELIVERY_S)
            if await self._repeat(newest.read(Frame)):
                prompt_until = time.monotonic() + _PROMPT_S

    async def _repeat(self, frame: Frame) -> bool:
        answered, pose = self.last
        if is_next := frame.original == answered.original and frame.time_s >= answered.time_s:
            await self._memory.insert(pose.changed(frame=frame.id, time=frame.time))
        return is_next
