from functools import cache, partial

import numpy as np
import pytest

from activemem_agents.pose.agent import PoseAgent
from activemem_agents.pose.link_votes import Vote, Votes
from activemem_agents.pose.settings import LinkSettings
from activemem_schemas.kinds.maps import WorldMap
from activemem_schemas.kinds.worlds import Adjustment, Link, Move
from activemem_schemas.links import Links
from activemem_vision.geometry import invert, rigid
from activemem_vision.sim import INTRINSICS, Desk, looking_at

ODOM_FROM_DESK = rigid((0, 0, 1), (3, -2, 0.7))
HEADSET_FROM_DESK = rigid((1.5, 0, 0.3), (0, 1, 5))
ROUND = [looking_at(0.1, 0.1, turn_deg=turn) for turn in range(-45, 46, 15)]


desk = cache(Desk)


@cache
def shot(number, seed, board):
    return desk(seed, board=board).render([], ROUND[number])


@pytest.fixture
async def visit(memory, run_agent):
    """A camera goes round a desk. Without `world_from_desk` it brings no poses."""
    await run_agent(PoseAgent)
    clock_s = iter(range(10**9, 2 * 10**9))

    async def visit(camera, world=None, world_from_desk=None, *, seed=0, board=False, numbers=range(7)):
        for number in numbers:
            seen = shot(number, seed, board)
            posed = {} if world is None else {"world": world, "world_from_camera": world_from_desk @ ROUND[number]}
            await memory.publish_frame(
                seen.image, camera=camera, depth=seen.depth, intrinsics=INTRINSICS, time=next(clock_s), **posed
            )
            await memory.settled()

    return visit


async def error_m(memory, world, world_from_desk, other, other_from_desk):
    """At the desk."""
    found = Links(await memory.find(Link)).transform(world, other)
    return np.abs(invert(world_from_desk) @ found @ other_from_desk - np.eye(4)).max()


async def test_two_cameras_with_poses_link_their_worlds_by_a_place_that_both_saw(memory, visit):
    await visit("robot", "odom", ODOM_FROM_DESK)
    (stored,) = await memory.find(WorldMap)
    assert (stored.world, stored.scale) == ("odom", "poses")
    headset = partial(visit, "headset", "ar", HEADSET_FROM_DESK)
    revision = (await memory.status()).revision
    await headset(numbers=[3] * 6)
    assert not [each for each in await memory.find(WorldMap) + await memory.find(Link) if each.revision > revision]
    await headset(numbers=range(3))
    assert not await memory.find(Link)
    await headset(numbers=[3])
    assert await error_m(memory, "ar", HEADSET_FROM_DESK, "odom", ODOM_FROM_DESK) < 0.02

    await memory.unlink("odom", "ar")
    await headset(numbers=[4])
    assert not await memory.find(Link)
    await memory.link("ar", "odom", np.eye(4))
    await headset(numbers=[5])
    assert [each.basis for each in await memory.find(Link)] == ["user"]


async def test_a_link_holds_through_a_restart_of_the_odometry_whether_or_not_that_is_reported(memory, visit):
    await visit("robot", "odom", ODOM_FROM_DESK)
    await visit("headset", "ar", HEADSET_FROM_DESK)
    new_from_old = rigid((0, 0, -2), (1, 1, 0))
    await memory.adjust(Adjustment(world="odom", cause="restart", moves=[Move(new_from_old=new_from_old)]))
    await memory.settled()
    (moved,) = await memory.find(Link)
    await visit("robot", "odom", new_from_old @ ODOM_FROM_DESK, numbers=range(4))
    assert await memory.find(Link) == [moved]

    await visit("robot", "odom", np.eye(4), numbers=range(4))
    assert [each.world for each in await memory.find(WorldMap)] == ["ar"]
    await visit("robot", "odom", np.eye(4), numbers=[4])
    assert await error_m(memory, "ar", HEADSET_FROM_DESK, "odom", np.eye(4)) < 0.02


async def test_each_desk_with_the_board_gets_its_own_link(memory, visit):
    await visit("webcam", board=True, numbers=[3])
    await visit("robot", "odom", ODOM_FROM_DESK, board=True, numbers=range(1, 6))
    second = ODOM_FROM_DESK @ rigid((0, 0, 0), (1.5, 0, 0))  # within a step, and with the same furniture
    await visit("robot", "odom", second, seed=1, board=True, numbers=range(6, 0, -1))
    assert [each.basis for each in await memory.find(Link)] == ["board", "board"]
    assert await error_m(memory, "odom", ODOM_FROM_DESK, "board", np.eye(4)) < 0.02
    assert await error_m(memory, "odom", second, "board-2", np.eye(4)) < 0.02


def test_a_thing_that_travels_with_the_camera_gives_no_link():
    votes = Votes(LinkSettings())
    assert not any(votes.add(Vote(rigid((0, 0, 0), (0.1 * n, 0, 0)), np.eye(4), 1)) for n in range(20))
