"""A rendered desk, from its frames to a past that is taught afterwards, and to its erasure, with the real agents."""

import asyncio
import math
from datetime import timedelta

import pytest

from activemem import Anchor, Candidate, InputError, NotFound
from activemem_agents.anchoring.agent import Anchoring
from activemem_agents.candidates.agent import Candidates
from activemem_agents.learning.agent import Learning
from activemem_agents.recognition.agent import Recognition
from activemem_agents.search.agent import Search
from activemem_schemas.kinds.exclusions import Exclusion
from activemem_vision.sim import INTRINSICS, Desk, Item, looking_at
from tests.agents.anchoring.footage import START, crash
from tests.harness import PATIENCE_S

HERE, THERE, CAN = Item("mug", 0.15, 0.1), Item("mug", 0.4, 0.12), Item("can", 0.3, 0.35)


class Camera:
    def __init__(self, memory):
        self._memory, self._time, self._desk = memory, START, Desk()

    async def show(self, *items):
        pose = looking_at(0.3, 0.2)
        seen = self._desk.render(items, pose)
        geometry = {"depth": seen.depth, "intrinsics": INTRINSICS, "world_from_camera": pose}
        for number in range(5):
            await self._memory.publish_frame(seen.image, time=self._time, last=number == 4, **geometry)
            await self._memory.settled(PATIENCE_S)
            self._time += timedelta(seconds=2)


def is_at(found, item):
    return math.dist(found.position, item.centre) < 0.07


async def candidates_at(memory, *items):
    return [each for each in await memory.find(Candidate) if any(is_at(each, item) for item in items)]


async def test_what_was_seen_becomes_the_past_and_what_is_forgotten_stays_away(memory, cli, run_agent, quick_learning):
    candidates = await run_agent(Candidates)
    for kind in (Recognition, Learning, Anchoring):
        await run_agent(kind)
    camera, (photo, box) = Camera(memory), Desk(1).teaching_views("mug", 1)[0]
    await camera.show(HERE, CAN)
    await camera.show(THERE, CAN)

    assert (await memory.teach("mug", photo, box=box)).recalled is None
    await run_agent(Search)
    await memory.settled(PATIENCE_S)
    assert [each.type for each in await memory.episodes("mug")] == ["appeared", "moved"]
    (mug,), (before,) = [(await memory.where("mug", at=at)).anchors for at in (None, START + timedelta(seconds=3))]
    assert is_at(mug, THERE) and is_at(before, HERE) and not await candidates_at(memory, HERE, THERE)

    (can,) = await candidates_at(memory, CAN)
    with pytest.raises(NotFound, match="no search result"):
        await memory.teach("can", result="mistyped")
    with pytest.raises(InputError, match="by itself"):
        await memory.teach("can", photo, result=can.id)
    taught = await memory.teach("can", result=can.id)
    assert taught.recalled == 1 and is_at((await memory.where("can")).anchors[0], CAN)
    assert taught.views[0] in (await asyncio.to_thread(cli, "teach", "can", "--result", can.id, "--json")).stdout
    anchors = {each.id for each in await memory.find(Anchor)}
    await camera.show(THERE, CAN)
    assert {each.id for each in await memory.find(Anchor)} == anchors and len(await memory.episodes()) == 3

    await memory.forget("mug")
    await camera.show(THERE, CAN)
    await crash(candidates)
    await run_agent(Candidates)
    await camera.show(HERE, CAN)
    assert not await candidates_at(memory, HERE, THERE)
    await memory.teach("mug", photo, box=box)
    await memory.settled(PATIENCE_S)
    assert not await memory.find(Exclusion)
