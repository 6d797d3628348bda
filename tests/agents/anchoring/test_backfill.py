import asyncio
from dataclasses import replace
from datetime import timedelta

import pytest

from activemem import Anchor, Episode
from tests.agents.anchoring.footage import CAN, CUP, START, Footage, places, stored_episodes


async def play(memory, start_s, *xs, posed=True, beside=(), camera_x=0, **options):
    """A file with five seconds at each x, or with the cup away for None."""
    show = Footage(memory, START + timedelta(seconds=start_s), **options)
    for number, x in enumerate(xs, 1):
        balls = [*([] if x is None else [replace(CUP, x=x)]), *beside]
        await show(5, *balls, posed=posed, camera_x=camera_x, last=number == len(xs))


@pytest.mark.parametrize("posed", [True, False])
@pytest.mark.parametrize(
    ("clips", "order"),
    [
        ([(-0.3,), (-0.3,)], (1, 0)),
        ([(-0.3, 0), (0.3, None)], (1, 0)),
        ([(-0.3, None), (-0.3,)], (1, 0)),
        ([(-0.3,), (0.2,), (0, -0.3)], (0, 2, 1)),
        ([(-0.3,), (None,), (0.3,)], (2, 0, 1)),
    ],
)
async def test_the_order_in_which_files_are_played_makes_no_difference(memory, server, agent, posed, clips, order):
    async def outcome(numbers):
        server.empty()
        await memory.settled()
        for number in numbers:
            await play(memory, 100 * number, *clips[number], posed=posed)
        (anchor,) = await memory.anchors()
        for episode in await memory.episodes():
            assert episode.anchor == anchor.id and not (await memory.provenance(episode.id)).missing
        thens = [await places(memory, 100 * number + second) for number in range(len(clips)) for second in (2, 8)]
        return await stored_episodes(memory), thens, (anchor.state, anchor.since, anchor.last_seen)

    assert await outcome(order) == await outcome(sorted(order))


async def test_footage_between_two_sightings_at_one_place_splits_the_stay(memory, agent):
    for start_s, x in ((0, -0.3), (200, -0.3), (100, 0.2)):
        await play(memory, start_s, x)
    assert await stored_episodes(memory) == [
        ("appeared", 0, None, -0.3),
        ("moved", 100, -0.3, 0.2),
        ("moved", 204, 0.2, -0.3),
    ]
    assert [await places(memory, at_s) for at_s in (50, 150, None)] == [[-0.3], [0.2], [-0.3]]


@pytest.mark.parametrize("posed", [True, False])
async def test_playing_a_file_again_adds_nothing(memory, agent, posed):
    await play(memory, 0, -0.3, 0, None, 0, 0.1, posed=posed, beside=[CAN])
    before = [(each.id, each.time, each.type) for each in await memory.episodes()]
    await play(memory, 0, -0.3, 0, None, 0, 0.1, posed=posed, beside=[CAN])
    assert [(each.id, each.time, each.type) for each in await memory.episodes()] == before
    assert len(await memory.find(Anchor)) == 2


async def test_no_move_is_told_or_hidden_between_views_that_cannot_be_related(memory, agent):
    await play(memory, 100, 2, 2.2, posed=False, camera_x=2)
    later = await memory.episodes()
    await play(memory, 0, -0.3, posed=False)
    assert [each[:2] for each in await stored_episodes(memory)] == [("appeared", 0), ("appeared", 100), ("moved", 105)]
    assert [each.destination for each in (await memory.episodes())[1:]] == [each.destination for each in later]
    assert [await places(memory, at_s) for at_s in (2, 102, None)] == [[-0.3], [0], [0.2]]


async def test_a_return_to_nearly_the_same_place_stays_a_return(memory, agent):
    await play(memory, 100, -0.3, posed=False)
    await play(memory, 0, -0.3, None, -0.24, posed=False)
    assert [each[0] for each in await stored_episodes(memory)][:3] == ["appeared", "removed", "returned"]


async def test_a_later_glimpse_of_the_empty_place_does_not_block_footage_before_it(memory, agent):
    await play(memory, 0, -0.3)
    await Footage(memory, START + timedelta(seconds=200))(1)
    await play(memory, 100, None)
    assert await stored_episodes(memory) == [("appeared", 0, None, -0.3), ("removed", 100, -0.3, None)]


async def test_earlier_footage_tells_twins_apart(memory, agent):
    twin = [replace(CUP, x=0.3)]
    await play(memory, 100, -0.3, beside=twin)
    await play(memory, 0, 0, beside=twin)
    assert sorted(await stored_episodes(memory), key=str) == [
        ("appeared", 0, None, 0.0),
        ("appeared", 0, None, 0.3),
        ("moved", 100, 0.0, -0.3),
    ]
    assert len(await memory.find(Anchor)) == 2


async def test_the_present_goes_on_while_the_past_is_filled_in(memory, agent):
    now, then = Footage(memory, START + timedelta(seconds=100)), Footage(memory, camera="old", world="camera")
    await now(3, CUP)
    for x_now, x_then in ((-0.3, 0.3), (-0.1, 0.1)):
        for _ in range(5):
            await now(1, replace(CUP, x=x_now))
            await then(1, replace(CUP, x=x_then))
    assert await stored_episodes(memory) == [
        ("appeared", 0, None, 0.3),
        ("moved", 5, 0.3, 0.1),
        ("moved", 100, 0.1, -0.3),
        ("moved", 108, -0.3, -0.1),
    ]


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
async def test_each_world_keeps_its_own_past_and_the_answers_name_it(memory, agent, cli, order):
    for number in order:
        await play(memory, 100 * number, -0.3, 0.2, world=("kitchen", "office")[number])
    worlds = [(each.type, each.destination.world) for each in await memory.episodes()]
    assert worlds == [("appeared", "kitchen"), ("moved", "kitchen"), ("appeared", "office"), ("moved", "office")]
    assert [each.world for each in (await memory.where("cup")).anchors] == ["office", "kitchen"]
    (then,) = (await memory.where("cup", at=START + timedelta(seconds=50))).anchors
    assert then.world == "kitchen"
    for command in (["where", "cup"], ["episodes"], ["objects"], ["changes", "--since", "2025-01-01"]):
        said = (await asyncio.to_thread(cli, *command)).stdout
        assert "'kitchen'" in said and "'office'" in said


async def test_an_anchor_is_final_when_its_file_ends(memory, agent):
    await play(memory, 0, -0.3, world="kitchen")
    (kitchen,) = await memory.find(Anchor)
    await play(memory, 100, 0.2, world="office")
    assert await memory.get(kitchen.id, Anchor) == kitchen


async def test_an_object_that_left_one_world_moves_to_another(memory, agent):
    await play(memory, 0, -0.3, None, world="kitchen")
    kitchen = await memory.find(Episode)
    await play(memory, 100, -0.3, world="office")
    *before, moved = await memory.find(Episode)
    assert before == kitchen
    assert (moved.type, moved.origin.world, moved.destination.world) == ("moved", "kitchen", "office")


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
async def test_files_from_two_cameras_without_poses_keep_a_past_each(memory, agent, order):
    for number in order:
        await play(memory, 100 * number, -0.3, 0.2, posed=False, camera=("monday", "tuesday")[number])
    assert [each[:2] for each in await stored_episodes(memory)] == [
        ("appeared", 0),
        ("moved", 5),
        ("appeared", 100),
        ("moved", 105),
    ]
    assert [each.camera for each in (await memory.where("cup")).anchors] == ["tuesday", "monday"]
