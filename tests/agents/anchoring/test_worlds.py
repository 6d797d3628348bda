"""Worlds that are adjusted, merged, linked and restarted under a running agent."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from activemem import Anchor, Blob, Hypothesis, Observation, Placement, Sighting
from activemem_agents.anchoring.agent import Anchoring
from activemem_schemas.kinds.maps import WorldMap
from activemem_schemas.kinds.worlds import Adjustment, Link, Move
from activemem_vision.geometry import rigid
from tests.agents.anchoring.footage import CAN, CUP, START, Footage, crash, places, stored_episodes, story
from tests.agents.anchoring.stage import LENS, photograph


def along(x):
    return rigid(np.eye(3), (x, 0, 0))


class Mapped(Footage):
    """Its poses come from a map, in which the camera seems to be `off` to the side."""

    async def __call__(self, times, *balls, off=0, camera_x=0, world="map", revision=0, camera="camera"):
        image, depth, found = photograph(balls, camera_x)
        placement = Placement(world=world, world_from_camera=along(camera_x + off), map_revision=revision)
        for _ in range(times):
            frame = await self.memory.publish_frame(image, time=self.time, depth=depth, intrinsics=LENS, camera=camera)
            frame = frame.changed(placement=placement)
            async with self.memory.transaction() as transaction:
                for each in found:
                    transaction.insert(Hypothesis.of(frame, label=each.label, box=each.box, score=each.score))
                transaction.insert(Observation.of(frame, ["cup", "can"]))
            await self.memory.settled()
            self.time += timedelta(seconds=1)


@pytest.fixture
def mapped(memory):
    return Mapped(memory)


async def adjust(memory, *moves, world="map", cause="loop", into=None, settle=True):
    """Each move is a shift along x, of what was seen from that second on."""
    moves = [Move(seen=START + timedelta(seconds=since_s), new_from_old=along(x)) for since_s, x in moves]
    written = await memory.adjust(Adjustment(world=world, cause=cause, into=into, moves=moves))
    if settle:
        await memory.settled()
    return written.revision


async def test_an_adjustment_raises_no_episode_whether_poses_allow_for_it_yet_or_not(memory, agent, mapped):
    await mapped(2, CUP)
    revision = await adjust(memory, (0, 1), cause="level")
    await mapped(3, CUP)
    await mapped(3, replace(CUP, x=0.2), off=1, revision=revision)
    assert await stored_episodes(memory) == [("appeared", 0, None, 0.7), ("moved", 5, 0.7, 1.2)]


@pytest.mark.parametrize("down", [False, True])
async def test_drift_that_was_taken_for_a_move_is_taken_back_when_the_loop_closes(
    memory, agent, run_agent, mapped, down
):
    await mapped(2, CUP, CAN)
    await mapped(3, CUP, replace(CAN, x=0.1))
    await mapped(4, CUP, off=0.4, camera_x=-0.5)
    assert await story(memory, "cup") == ["appeared", "moved"]
    if down:
        await crash(agent)
    await adjust(memory, (0, 0), (5, -0.4), settle=not down)
    if down:
        await run_agent(Anchoring)
        await memory.settled()
    assert await stored_episodes(memory) == [("appeared", 0, None, -0.3)]
    assert await story(memory, "can") == ["appeared", "moved"]
    assert len(await memory.find(Sighting, where="@label='cup'")) == 2


async def test_an_object_that_drift_had_doubled_is_one_again(memory, agent, mapped):
    await mapped(2, CUP)
    await mapped(5, CUP, off=3)
    assert len(await memory.find(Anchor)) == 2
    revision = await adjust(memory, (0, 0), (2, -3))
    await mapped(1, CUP, revision=revision)
    assert (await story(memory), await places(memory)) == (["appeared"], [-0.3])


async def test_merged_worlds_have_one_object_with_one_past_and_twins_stay_two(memory, agent, mapped):
    twins = CAN, replace(CAN, x=0.42)
    await mapped(3, replace(CUP, x=0), *twins)
    await mapped(3, CUP, *twins)
    await mapped(3, CUP, *twins, world="map-2", off=5)
    assert len(await memory.find(Anchor)) == 6
    await adjust(memory, (0, -5), world="map-2", into="map", cause="merge")
    await mapped(2, CUP, *twins, world="map-2", off=5)
    assert await stored_episodes(memory) == [("appeared", 0, None, 0), ("moved", 3, 0, -0.3)]
    assert sorted(await places(memory, label="can")) == [0.3, 0.4]
    assert await story(memory, "can") == ["appeared"] * 2


@pytest.mark.parametrize("linked_first", [True, False])
async def test_an_object_seen_from_two_linked_worlds_is_one(memory, agent, mapped, linked_first):
    link = Link(world="map", other="hall", world_from_other=along(-5))
    other = {"world": "hall", "off": 5, "camera": "b", "camera_x": -0.1}
    await mapped(2, CUP)
    if linked_first:
        await memory.insert(link)
    await mapped(3, CUP, **other)
    if not linked_first:
        assert len(await memory.find(Anchor)) == 2
        await memory.insert(link)
    await mapped(1, CUP)
    assert (await story(memory), len(await memory.find(Anchor))) == (["appeared"], 1)
    await mapped(3, replace(CUP, x=0.2), **other)
    assert (await story(memory), await places(memory)) == (["appeared", "moved"], [5.2])


async def test_a_restart_moves_the_link_to_the_world_in_which_the_objects_lie(memory, agent, mapped):
    await memory.insert(Link(time=START, world="map", other="odom", world_from_other=along(-5)))
    await mapped(2, CUP)
    for off in (5, 7):
        await mapped(3, CUP, world="odom", off=off, revision=None)
    assert (await story(memory), await places(memory)) == (["appeared"], [-0.3])
    assert (await memory.find(Link))[0].world_from_other[3] == pytest.approx(-7, abs=0.02)


async def test_a_world_that_has_a_map_of_its_own_does_not_follow_one_camera_s_odometry(memory, agent, mapped):
    await memory.insert(WorldMap(world="map", scale="board", keyframes=1, data=Blob.of(b"map")))
    await mapped(2, CUP)
    for off in (0, 2):
        await mapped(3, CUP, off=off, revision=None, camera="robot")
    assert (await story(memory), await places(memory), await memory.find(Adjustment)) == (["appeared"], [-0.3], [])


async def test_a_move_that_waits_for_evidence_on_a_restart_is_stored_when_the_agent_stops(memory, agent):
    for x, camera_x, seconds in ((-0.3, 0, (0, 1)), (0.3, 0.2, (60, 61, 62, 63))):
        _, depth, (found,) = photograph([replace(CUP, x=x)], camera_x)
        bare, seen = np.full((240, 320, 3), 128, np.uint8), {"intrinsics": LENS, "world_from_camera": along(camera_x)}
        for second in seconds:
            frame = await memory.publish_frame(bare, time=START + timedelta(seconds=second), depth=depth, **seen)
            async with memory.transaction() as transaction:
                transaction.insert(Hypothesis.of(frame, label="cup", box=found.box, score=found.score))
                transaction.insert(Observation.of(frame, ["cup"]))
            await memory.settled()
    assert await story(memory) == ["appeared"]
    await crash(agent)
    assert await stored_episodes(memory) == [("appeared", 0, None, -0.3), ("moved", 60, -0.3, 0.3)]


async def test_old_footage_goes_on_through_an_adjustment(memory, agent, mapped):
    await Mapped(memory, START + timedelta(seconds=100))(2, CUP)
    await mapped(2, replace(CUP, x=0.2))
    revision = await adjust(memory, (0, 1), cause="level")
    await mapped(1, replace(CUP, x=0.2))
    await mapped(3, replace(CUP, x=0), off=1, revision=revision)
    assert await stored_episodes(memory) == [("appeared", 0, None, 1.2), ("moved", 3, 1.2, 1), ("moved", 100, 1, 0.7)]


async def test_answers_and_the_past_follow_a_restart_that_came_while_the_agent_was_down(memory, agent, run_agent, show):
    await show(2, CUP, CAN)
    await crash(agent)
    await run_agent(Anchoring)
    await Footage(memory, START + timedelta(seconds=100), world_from_camera=along(2))(4, CUP, CAN)
    assert await story(memory) == ["appeared"] * 2
    assert (await places(memory), await places(memory, at_s=1)) == ([1.7], [1.7])

    for start_s, x in ((0, 0), (-100, -4)):  # footage in the old frame, and in one that was never seen
        await Footage(memory, START + timedelta(seconds=start_s), world_from_camera=along(x))(3, CUP, CAN, last=True)
    assert await stored_episodes(memory) == [("appeared", -100, None, 1.7)]
    assert len(await memory.find(Adjustment)) == 1


@pytest.mark.parametrize("posed_first", [False, True])
async def test_an_object_stays_one_when_poses_come_and_go(memory, agent, show, posed_first):
    for number, posed in enumerate([posed_first, not posed_first] * 2):
        await show(3, CUP, posed=posed, camera_x=-0.1 * number, unposed=["intrinsics"])
    assert (await story(memory), await places(memory)) == (["appeared"], [-0.3])
    assert (await memory.episodes())[0].destination.position
