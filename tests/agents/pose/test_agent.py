import asyncio
from datetime import timedelta

import numpy as np

from activemem import Agent, Blob, Frame, Pose
from activemem_agents.pose.agent import PoseAgent
from activemem_agents.pose.locator import Locator
from activemem_agents.pose.settings import PoseSettings
from activemem_schemas.kinds.landmarks import Board, Landmark
from activemem_schemas.kinds.maps import WorldMap
from activemem_vision.geometry import matrix_of
from activemem_vision.sim import INTRINSICS, Desk, Item, furniture, looking_at, scene
from tests.agents.pose.stage import is_at, pose_of, stop

HOME = looking_at(0.1, 0.1)


async def test_the_agent_poses_cameras_in_one_world_and_remembers_its_map(memory, run_agent):
    first = await run_agent(PoseAgent)
    with_board, without = (Desk(board=board).render([], HOME).image for board in (True, False))
    nowhere = await pose_of(memory, without * 0, "one", 0)
    assert (nowhere.state, nowhere.placement, nowhere.lacks) == ("lost", None, None)
    unscaled = await pose_of(memory, without, "one", 1)
    assert (unscaled.state, unscaled.placement, unscaled.lacks) == ("lost", None, "scale")
    for number in range(1, 3):
        seen = await pose_of(memory, with_board, "one", 4 * number)
    assert is_at(seen, HOME) and (seen.basis, seen.placement.world) == ("board", "board")

    side = looking_at(0, 0, turn_deg=50)
    other = await pose_of(memory, Desk().render([], side).image, "two", 30)
    assert is_at(other, side) and other.placement.world == "board"
    await memory.put(Board(id=Board.id_for("three"), camera="three", world="attic"))
    await memory.settled()
    assert (await pose_of(memory, with_board, "three", 30)).placement.world == "attic"

    await stop(first)
    await run_agent(PoseAgent)
    recalled = await pose_of(memory, without, "one", 40)
    assert is_at(recalled, HOME) and recalled.basis == "landmarks"

    await memory.remove(WorldMap.id_for("board"))
    await memory.settled()
    assert (await pose_of(memory, without, "one", 50)).state == "lost"

    async with memory.subscribe("/pose") as poses:
        await memory.publish_frame(with_board, camera="own", intrinsics=INTRINSICS, world_from_camera=HOME)
        await memory.publish_frame(with_board, camera="uncalibrated")
        await memory.settled()
        await memory.publish_frame(with_board, camera="last", intrinsics=INTRINSICS)
        assert (await asyncio.wait_for(poses.next(), 180)).read(Pose).camera == "last"


async def worlds_of(memory, image, camera, start_s, count=3):
    poses = [await pose_of(memory, image, camera, start_s + number) for number in range(count)]
    return [pose.placement and pose.placement.world for pose in poses]


async def test_two_desks_with_the_same_board_are_two_worlds(memory, run_agent):
    agent = await run_agent(PoseAgent)
    ours, theirs = Desk(0).render([], HOME).image, Desk(1).render([], HOME).image
    assert await worlds_of(memory, ours, "one", 0, 6) == ["board"] * 6
    assert await worlds_of(memory, theirs, "two", 10) == [None, None, "board-2"]
    assert await worlds_of(memory, ours, "one", 20, 1) == ["board"]

    await stop(agent)
    await run_agent(PoseAgent)
    from_behind = Desk(1).render([Item("book", -0.2, 0.2)], looking_at(0, 0, turn_deg=170, tilt_deg=55)).image
    assert await worlds_of(memory, from_behind, "three", 30, 1) == ["board-2"]
    assert await worlds_of(memory, theirs, "one", 40, 1) == ["board-2"]
    assert await worlds_of(memory, Desk(2).render([], HOME).image, "one", 50) == [None, None, "board-3"]
    assert await worlds_of(memory, ours, "one", 60, 1) == ["board"]

    await memory.put(Board(id=Board.id_for("two"), camera="two", world="board"))
    await memory.settled()
    assert await worlds_of(memory, theirs, "two", 70, 1) == ["board"]


async def test_a_plain_desk_is_known_from_other_sides_by_what_stands_on_it(memory, run_agent, monkeypatch):
    white = furniture._top(np.full((8, 8, 3), 215, np.uint8), (-3, -3, 3, 3), 0)
    monkeypatch.setattr(scene, "furnish", lambda seed, board: [white, furniture._board()])
    ours = [Item("mug", 0.25, 0.1), Item("tea box", -0.2, 0.25), Item("can", 0.05, 0.26), Item("puzzle", 0.25, -0.12)]
    theirs = [Item("mug", -0.27, -0.05), Item("tea box", 0.2, 0.25, 60), Item("can", -0.07, 0.22)]
    await run_agent(PoseAgent)
    for number, (items, turn_deg) in enumerate([(ours, 0), (ours, 35), (ours, -40), (theirs, 0)]):
        image = Desk().render(items, looking_at(0, 0.08, turn_deg=turn_deg)).image
        worlds = await worlds_of(memory, image, "one", 10 * number)
        assert worlds == (["board"] * 3 if items is ours else [None, None, "board-2"])


async def test_a_camera_with_landmarks_but_no_surroundings_keeps_its_world(memory, run_agent):
    """As format 1 left it."""
    for camera in ("one", "two"):
        board = Board(camera=camera).describe()
        points = Blob.of(b"points")
        await memory.insert(Landmark(camera=camera, world="board", board=board, count=0, points=points))
    await run_agent(PoseAgent)
    assert await worlds_of(memory, Desk().render([], HOME).image, "two", 0, 1) == ["board"]


async def test_a_still_camera_is_seldom_tracked_and_yet_each_of_its_frames_has_a_pose(memory, run_agent, monkeypatch):
    tracked_s, update = [], Locator.update
    monkeypatch.setattr(Locator, "update", lambda self, view: tracked_s.append(view.time_s) or update(self, view))
    await run_agent(PoseAgent(PoseSettings(settle_s=1)))
    await run_agent(reader := type("Reader", (Agent,), {})())
    start, moved = memory.now(), looking_at(0.12, 0.1)

    async def placed(seen, at_s):
        time = start + timedelta(seconds=at_s)
        written = await memory.publish_frame(
            seen.image, depth=seen.depth, camera="still", intrinsics=INTRINSICS, time=time
        )
        frame = await memory.get(written.id, Frame)
        return frame, await reader.frames.placement(frame)

    desk = Desk(board=False)
    seen = desk.render([], HOME)
    answers = [await placed(seen, number / 4) for number in range(32)]
    assert sum(frame.redundant for frame, _ in answers) > 10
    assert len({placement.world for _, placement in answers}) == 1
    assert max(tracked_s) < start.timestamp() + 4
    _, after = await placed(desk.render([], moved), 8)
    shift_m = np.linalg.norm((matrix_of(after) - matrix_of(answers[-1][1]))[:3, 3])
    assert abs(shift_m - 0.02) < 0.005


async def test_a_program_that_waits_for_each_frames_own_pose_gets_it_from_a_still_camera(memory, run_agent):
    await run_agent(PoseAgent(PoseSettings(redundant_s=0.1)))
    image = Desk().render([], HOME).image
    for time_s in (0, 1, 1.1, 1.2, 1.3, 1.6):
        assert is_at(await pose_of(memory, image, "still", time_s), HOME)
    assert sum(frame.redundant for frame in await memory.find(Frame, fleeting=True)) >= 2
