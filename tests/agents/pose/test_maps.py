"""Worlds without a board: their names, their maps in the memory, and how their positions follow those."""

import math
from datetime import UTC, datetime
from functools import cache

import numpy as np
import pytest

from activemem import Anchor, Blob, InputError, Refused, Sighting
from activemem.pictures import encode_image
from activemem_agents.pose.agent import PoseAgent
from activemem_agents.pose.atlas import Atlas
from activemem_agents.pose.settings import AtlasSettings
from activemem_schemas.kinds.landmarks import Board, Landmark
from activemem_schemas.kinds.maps import WorldMap
from activemem_schemas.kinds.planes import Plane
from activemem_schemas.kinds.trajectories import Trajectory
from activemem_schemas.kinds.worlds import Adjustment, Move
from activemem_vision.geometry import invert, matrix_of, rigid, transform
from activemem_vision.sim import INTRINSICS, Desk, Item, looking_at
from tests.agents.pose.stage import anchor, is_at, pose_of, stop

ITEMS = [Item("book", 0.55, 0.14, -15), Item("tea box", 0.2, 0.25)]
BOOK = (0.55, 0.14, 0.01)


def eye(x):
    return looking_at(x, 0.15, tilt_deg=45)


@cache
def shot(x, board=False):
    return Desk(board=board).render(ITEMS, eye(x))


async def with_depth(memory, x, camera, time_s, *, board=False, **more):
    return await pose_of(memory, shot(x, board).image, camera, time_s, depth=shot(x, board).depth, **more)


def desk_to_world(pose, x):
    return matrix_of(pose.placement) @ invert(eye(x))


async def test_depth_gives_metres_at_once_and_a_restart_and_a_second_camera_find_the_same_world(memory, run_agent):
    agent = await run_agent(PoseAgent)
    first = await with_depth(memory, 0.4, "one", 0)
    world_from_desk = desk_to_world(first, 0.4)
    assert first.placement.world == "map" and world_from_desk[2, 2] > 0.999
    [stored] = await memory.find(WorldMap)
    assert (stored.world, stored.scale, stored.level) == ("map", "depth", True)
    for time_s in (3, 30):
        await with_depth(memory, 0.4, "one", time_s, last=True)
    assert await memory.find(WorldMap) == [stored]

    await stop(agent)
    await run_agent(PoseAgent)
    second = await pose_of(memory, shot(0.45).image, "two", 40)
    assert second.placement.world == "map" and is_at(second, world_from_desk @ eye(0.45))

    await memory.insert(anchor(memory, "book", world="map", position=BOOK))
    await memory.remove(stored.id)
    await memory.settled()
    afresh = [await with_depth(memory, 0.4, "two", time_s) for time_s in (50, 52)]
    assert afresh[-1].placement.world == "map-2"


@pytest.mark.parametrize("given", [None, "lab"])
async def test_a_world_goes_to_the_boards_frame_with_all_that_is_in_it(memory, run_agent, given):
    await memory.put(Board(id=Board.id_for("one"), camera="one", world=given))
    await run_agent(PoseAgent)
    first = await with_depth(memory, 0.55, "one", 0, board=True)
    assert (first.placement.world, first.basis) == (given or "map", "landmarks")
    position = tuple(transform(desk_to_world(first, 0.55), BOOK))
    await memory.insert(anchor(memory, "book", world=first.placement.world, position=position))
    for number, x in enumerate((0.45, 0.35, 0.25, 0.15), 1):
        last = await with_depth(memory, x, "one", number * 0.6, board=True, last=x == 0.15)
    world = given or "board"
    assert last.placement.world == world and is_at(last, eye(0.15))
    book, adjustments = await memory.get("book", Anchor), await memory.find(Adjustment)
    assert book.world == world and math.dist(book.position, BOOK) < 0.02
    assert last.placement.map_revision >= adjustments[-1].revision > first.placement.map_revision
    assert [(each.world, each.scale) for each in await memory.find(WorldMap)] == [(world, "board")]
    pieces = await memory.find(Trajectory)
    assert {piece.world for piece in pieces} == {world}
    assert math.dist(min(pieces, key=lambda piece: piece.time).poses[1:4], eye(0.55)[:3, 3]) < 0.02


async def test_a_world_that_a_board_defined_in_0_1_is_not_given_to_another_frame(memory, run_agent):
    board = Board(id=Board.id_for("one"), camera="one", world="lab")
    await memory.insert(Landmark(camera="one", world="lab", board=board.describe(), count=0, points=Blob.of(b"old")))
    await memory.put(board)
    await run_agent(PoseAgent)
    assert (await with_depth(memory, 0.55, "one", 0, board=True)).placement.world == "lab-2"
    assert (await with_depth(memory, 0.15, "one", 1, board=True)).placement.world == "lab"


async def test_two_laptops_share_a_map_and_follow_a_users_adjustment(memory, run_agent):
    for camera in ("one", "two"):
        await run_agent(PoseAgent, cameras=[camera])
    await pose_of(memory, shot(0.4).image * 0, "two", 0)
    world_from_desk = desk_to_world(await with_depth(memory, 0.4, "one", 0), 0.4)
    for camera, x in (("two", 0.48), ("two", 0.56), ("one", 0.32)):
        pose = await with_depth(memory, x, camera, 10 * x, last=True)
        assert pose.placement.world == "map" and is_at(pose, world_from_desk @ eye(x))
    assert [each.keyframes for each in await memory.find(WorldMap)] == [4]

    shift = rigid((0, 0, 1), (2, 0, 0))
    done = await memory.adjust(Adjustment(world="map", cause="level", moves=[Move(new_from_old=tuple(shift.flat))]))
    await memory.settled()
    for camera in ("one", "two"):
        pose = await with_depth(memory, 0.4, camera, 7)
        assert is_at(pose, shift @ world_from_desk @ eye(0.4)) and pose.placement.map_revision >= done.revision


async def test_maps_are_bounded_and_slight_ones_stay_only_for_what_is_in_them(memory, run_agent):
    agent = await run_agent(PoseAgent)
    await memory.insert(anchor(memory, "book", world="b", position=BOOK))
    await memory.insert(Plane(camera="c", world="c"))
    for name in "abcd":
        await memory.put(Board(id=Board.id_for(name), camera=name, world=name))
        await with_depth(memory, 0.4, name, 0)
    await stop(agent)

    async def left_by(**settings):
        await (atlas := Atlas(memory, AtlasSettings(linger_s=0, **settings))).load()
        for each in atlas:
            each.used_at = "abcd".index(each.map.name) + 1e-9
        await atlas.tidy([atlas.called("d").map])
        return "".join(sorted(each.world for each in await memory.find(WorldMap)))

    assert await left_by() == "bcd"
    assert await left_by(most_maps=2) == "bd"


async def test_a_map_and_the_positions_in_its_world_never_part(memory, run_agent):
    agent = await run_agent(PoseAgent)
    world_from_desk = desk_to_world(await with_depth(memory, 0.4, "one", 0), 0.4)
    await stop(agent)
    shift = rigid((0, 0, 1), (2, 0, 0))
    for cause, move in (("level", shift), ("restart", turn := rigid((0, 0, 1), (0, 0, 0)))):
        await memory.adjust(Adjustment(world="map", cause=cause, moves=[Move(new_from_old=tuple(move.flat))]))
    await (atlas := Atlas(memory, AtlasSettings())).load()
    [keyframe] = (stored := atlas.called("map")).map.keyframes.values()
    assert keyframe.world_from_camera == pytest.approx(turn @ shift @ world_from_desk @ eye(0.4), abs=0.005)

    await memory.insert(anchor(memory, "book", world="map", position=BOOK))
    await memory.remove(stored.document.id)
    with pytest.raises(InputError, match="changed that map"):
        await atlas.rescale(stored.map, 2)
    assert (await memory.get("book", Anchor)).position == BOOK


async def test_a_world_that_is_merged_twice_at_once_moves_once(memory, run_agent):
    agent = await run_agent(PoseAgent)
    await with_depth(memory, 0.4, "one", 0)
    await stop(agent)
    [stored] = await memory.find(WorldMap)
    for name in "ab":
        await memory.insert(stored.changed(id=WorldMap.id_for(name), world=name, revision=None))
        await memory.insert(anchor(memory, name, world=name, position=(0, 0, 0)))
    await (atlas := Atlas(memory, AtlasSettings())).load()
    a, b, last = (atlas.called(name).map for name in ("a", "b", "map"))
    b.keyframes = a.keyframes
    for gone, kept in ((a, b), (b, last)):
        gone.move(rigid((0, 0, 0), (1, 0, 0)))
        gone.merged_into = kept
    await atlas.commit()
    found = {each.id: (each.world, each.position[0]) for each in await memory.find(Anchor)}
    assert found == {"a": ("map", pytest.approx(2)), "b": ("map", pytest.approx(1))}


async def test_an_unreadable_map_is_left_alone_and_its_name_stays_taken(memory, run_agent):
    await memory.insert(WorldMap(id=WorldMap.id_for("map"), world="map", keyframes=1, data=Blob.of(b"rubbish")))
    await run_agent(PoseAgent)
    assert (await with_depth(memory, 0.4, "one", 0)).placement.world == "map-2"


async def test_a_measured_length_gives_one_lens_its_metres_and_corrects_them(memory, run_agent, cli):
    await run_agent(PoseAgent)
    xs = np.linspace(0.2, 0.44, 7)
    for number, x in enumerate(xs):
        pose = await pose_of(memory, shot(x).image, "one", number / 2)
    assert (pose.placement, pose.lacks) == (None, "scale")
    for label, box in shot(x).boxes.items():
        seen = {"label": label, "camera": "one", "box": box, "time": datetime.fromtimestamp(1e9, UTC)}
        picture = encode_image(shot(x).image)
        await memory.insert(
            Sighting(**seen, anchor=label.replace(" ", "-"), score=1, image=picture, intrinsics=INTRINSICS)
        )
        await memory.insert(anchor(memory, **seen))

    async def walked_m(start_s):
        ends = [await pose_of(memory, shot(x).image, "one", start_s + n) for n, x in enumerate(xs[[-1, -4]])]
        return math.dist(*(matrix_of(each.placement)[:3, 3] for each in ends))

    scaled = await memory.scale_world(0.37, between=("book", "tea box"))
    assert (scaled.world, scaled.factor) == ("map", None)
    assert await walked_m(10) == pytest.approx(0.12, rel=0.1)

    for label, position in (("book", (0, 0, 1)), ("tea-box", (0.37, 0, 1))):
        await memory.replace((await memory.get(label, Anchor)).changed(world="map", position=position))
    assert (await memory.scale_world(0.74, between=("book", "tea box"))).factor == pytest.approx(2)
    assert (await memory.get("tea-box", Anchor)).position == pytest.approx((0.74, 0, 2))
    assert await walked_m(20) == pytest.approx(0.24, rel=0.1)

    await with_depth(memory, 0.5, "one", 40, last=True)
    assert (await memory.get("tea-box", Anchor)).position == pytest.approx((0.37, 0, 1), rel=0.1)
    for problem, other in (("from a camera's depth", "tea box"), ("teach it first", "zebra"), ("two objects", "book")):
        with pytest.raises(Refused, match=problem):
            await memory.scale_world(1, between=("book", other))
    assert "is no length" in cli("world", "scale", "--between", "book", "tea box", "40", check=False).stderr
