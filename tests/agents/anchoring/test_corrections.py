import asyncio
import random
from datetime import timedelta
from itertools import pairwise

import pytest

from activemem import Anchor, Episode, Sighting, View
from activemem_agents.learning.agent import Learning
from activemem_schemas.kinds.anchors import Withdrawal
from activemem_schemas.kinds.objects import Correction, Rename
from tests.agents.anchoring.footage import START, Footage, correct, places, stored_episodes, story, walk


async def undo(memory, correction):
    await memory.remove(correction)
    await memory.settled()


async def everything(memory):
    episodes = [each.model_dump(exclude={"age_s"}) for each in await memory.episodes()]
    return episodes, [
        each.model_dump(exclude={"age_s", "reliability", "uncertainty_m"}) for each in await memory.anchors()
    ]


@pytest.mark.parametrize("posed", [True, False])
@pytest.mark.parametrize(
    ("xs", "at_s", "left"),
    [
        ((-0.3, 0, 0.3), 2, [("appeared", 5, None, 0), ("moved", 10, 0, 0.3)]),
        ((-0.3, 0, 0.3), 7, [("appeared", 0, None, -0.3), ("moved", 10, -0.3, 0.3)]),
        ((-0.3, 0, 0.3), 12, [("appeared", 0, None, -0.3), ("moved", 5, -0.3, 0)]),
        ((-0.3, 0, -0.3), 7, [("appeared", 0, None, -0.3)]),
        ((-0.3, None, 0.3), 8, [("appeared", 10, None, 0.3)]),
        ((-0.3, None, 0.3), 12, [("appeared", 0, None, -0.3), ("removed", 5, -0.3, None)]),
        ((-0.3,), 2, []),
    ],
)
async def test_a_correction_takes_out_the_stay_that_was_shown_and_can_be_undone(
    memory, agent, show, posed, xs, at_s, left
):
    await walk(show, *xs, posed=posed)
    before = await everything(memory)
    correction = await correct(memory, at_s)
    assert await stored_episodes(memory) == left
    assert await places(memory) == [each[3] for each in left[-1:] if each[3] is not None]
    await undo(memory, correction)
    assert await everything(memory) == before
    assert not await memory.find(Withdrawal)
    for episode in await memory.episodes():
        assert not (await memory.provenance(episode.id)).missing


async def test_without_a_time_it_is_the_latest_stay(memory, agent, show):
    await walk(show, -0.3, 0.2)
    (anchor,) = await memory.find(Anchor)
    for left in (["appeared"], []):
        await memory.insert(Correction(label="cup", anchor=anchor.id, image=anchor.image, box=anchor.box))
        await memory.settled()
        assert await story(memory) == left
    assert not await memory.find(Anchor)


async def test_correcting_one_answer_twice_takes_out_one_stay(memory, agent, show):
    await walk(show, -0.3, 0, -0.3)
    first = await memory.get(await correct(memory, 7), Correction)
    await memory.insert(first.changed(id=""))
    await memory.settled()
    assert await stored_episodes(memory) == [("appeared", 0, None, -0.3)]


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
async def test_two_corrections_are_undone_in_either_order(memory, agent, show, order):
    await walk(show, -0.3, 0, 0.3)
    before = await stored_episodes(memory)
    corrections = [await correct(memory, at_s) for at_s in (2, 7)]
    await undo(memory, corrections[order[0]])
    assert [each[3] for each in await stored_episodes(memory)] == [(-0.3, 0)[order[0]], 0.3]
    await undo(memory, corrections[order[1]])
    assert await stored_episodes(memory) == before


@pytest.mark.parametrize("posed", [True, False])
async def test_any_corrections_and_undos_leave_a_past_that_joins_up_and_is_whole_at_the_end(memory, agent, show, posed):
    await walk(show, -0.3, 0.3, -0.3, 0, None, -0.3, 0.3, posed=posed)
    before, chance = await everything(memory), random.Random(posed)
    for _ in range(3):
        corrections = []
        for step in range(12):
            if (episodes := await stored_episodes(memory)) and step < 6 and chance.random() < 0.8:
                corrections.append(await correct(memory, chance.choice(episodes)[1] + 1))
            elif corrections:
                await undo(memory, corrections.pop(chance.randrange(len(corrections))))
            for (*_, origin, destination), following in pairwise(await stored_episodes(memory)):
                assert following[2] == (origin if destination is None else destination)
        assert await everything(memory) == before
    sources = {id for episode in await memory.find(Episode) for id in episode.derived_from}
    assert sources <= {each.id for each in await memory.find(Sighting)}


async def test_a_stay_that_its_footage_brings_back_can_be_corrected_again(memory, agent, show):
    await walk(show, -0.3, 0, 0.3)
    await correct(memory, 7)
    await walk(Footage(memory), -0.3, 0)
    assert len(await stored_episodes(memory)) == 3
    await correct(memory, 7)
    assert await stored_episodes(memory) == [("appeared", 0, None, -0.3), ("moved", 10, -0.3, 0.3)]


async def test_an_undo_makes_no_twin_of_an_object_that_is_still_in_view(memory, agent, show):
    await walk(show, -0.3)
    correction = await correct(memory, 2)
    await walk(show, -0.3)
    await undo(memory, correction)
    await walk(show, 0.2)
    assert await stored_episodes(memory) == [("appeared", 0, None, -0.3), ("moved", 10, -0.3, 0.2)]
    assert {each.anchor for each in await memory.find(Sighting)} == {each.id for each in await memory.find(Anchor)}


async def test_an_undo_keeps_what_has_happened_since(memory, agent, show):
    await walk(show, -0.3, 0)
    correction = await correct(memory, 2)
    await walk(show, 0.3)
    await memory.insert(Rename(old="cup", label="can"))
    await undo(memory, correction)
    assert await stored_episodes(memory, "can") == [
        ("appeared", 0, None, -0.3),
        ("moved", 5, -0.3, 0),
        ("moved", 10, 0, 0.3),
    ]


async def test_a_correction_does_not_bring_back_episodes_that_were_let_go(memory, agent, show):
    await walk(show, -0.3, 0, 0.3)
    await memory.remove((await memory.find(Episode))[0].id)
    await correct(memory, 12)
    assert await stored_episodes(memory) == [("moved", 5, -0.3, 0)]


async def test_the_command_corrects_a_past_stay_and_undoes_it(memory, agent, run_agent, show, cli):
    await run_agent(Learning)
    await walk(show, -0.3, 0.3)
    (anchor,) = await memory.find(Anchor)
    await memory.insert(View(label="cup", image=anchor.image, box=anchor.box))
    await asyncio.to_thread(cli, "correct", "cup", "--at", (START + timedelta(seconds=2)).isoformat())
    await memory.settled()
    assert await stored_episodes(memory) == [("appeared", 5, None, 0.3)]
    await asyncio.to_thread(cli, "correct", "cup", "--undo")
    await memory.settled()
    assert await story(memory) == ["appeared", "moved"]
    assert "no correction to undo" in (await asyncio.to_thread(cli, "correct", "cup", "--undo", check=False)).stderr
