"""Plays the staged balls to a running agent."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np

from activemem import Blob, Hypothesis, Observation, Sought
from activemem_schemas.kinds.objects import Correction
from activemem_vision.geometry import rigid
from tests.agents.anchoring.stage import BLUE, LENS, Ball, photograph

START = datetime(2025, 3, 1, 9, tzinfo=UTC)
CUP, CAN = Ball("cup", -0.3), Ball("can", 0.3, BLUE)


class Footage:
    """Acts as camera and recogniser, a frame each second, and waits for the agent."""

    def __init__(self, memory, start=START, **options):
        self.memory, self.time, self._options = memory, start, options

    async def __call__(self, times, *balls, posed=True, sources=(), camera_x=0, unposed=(), last=False):
        image, depth, found = photograph(balls, camera_x)
        pose = {"depth": depth, "intrinsics": LENS, "world_from_camera": rigid(np.eye(3), (camera_x, 0, 0))}
        given = (pose if posed else {name: pose[name] for name in unposed}) | self._options
        for number in range(1, times + 1):
            frame = await self.memory.publish_frame(image, time=self.time, last=last and number == times, **given)
            common = {"time": self.time, "camera": frame.camera, "frame": frame.id}
            async with self.memory.transaction() as transaction:
                for each in found:
                    hypothesis = Hypothesis(label=each.label, box=each.box, score=each.score, **common)
                    transaction.insert(hypothesis, derived_from=[*sources, frame.id])
                sought = [Sought(label="cup"), Sought(label="can")]
                transaction.insert(Observation(width=320, height=240, sought=sought, **common))
            await self.memory.settled()
            self.time += timedelta(seconds=1)


async def story(memory, label=None):
    return [episode.type for episode in await memory.episodes(label)]


async def stored_episodes(memory, label="cup"):
    """Each episode's type and second, and from which x to which."""
    return [
        (each.type, round((each.time - START).total_seconds()), x_of(each.origin), x_of(each.destination))
        for each in await memory.episodes(label)
    ]


async def places(memory, at_s=None, label="cup"):
    """The x of each present anchor."""
    at = None if at_s is None else START + timedelta(seconds=at_s)
    return [x_of(each) for each in (await memory.where(label, at=at)).anchors if each.state == "present"]


def x_of(location):
    """With or without a pose."""
    if location is None:
        return None
    return round(location.position[0] if location.position else (location.box[0] + location.box[2] / 2 - 160) / 280, 1)


async def correct(memory, at_s, **fields):
    """As the console does, for the answer about that second."""
    (shown,) = (await memory.where("cup", at=START + timedelta(seconds=at_s))).anchors
    image = Blob(sha256=shown.picture.sha256)
    written = await memory.insert(Correction(label="cup", anchor=shown.id, at=shown.since, image=image, **fields))
    await memory.settled()
    return written.id


async def walk(show, *xs, posed=True):
    """Five seconds at each x, or with the cup away for None."""
    for x in xs:
        await show(5, *([] if x is None else [replace(CUP, x=x)]), posed=posed)


async def crash(agent):
    agent.cancel()
    await asyncio.gather(agent, return_exceptions=True)
