from dataclasses import replace
from datetime import timedelta

import pytest

from activemem import Anchor, Episode, Sighting
from activemem_agents.anchoring.agent import Anchoring
from activemem_agents.anchoring.clocks import Clocks, redated
from tests.agents.anchoring.footage import CUP, START, Footage, crash, places, story

YEAR, HOUR, SECOND = timedelta(days=365), timedelta(hours=1), timedelta(seconds=1)


async def latest_time(memory):
    documents = [each for kind in (Anchor, Episode, Sighting) for each in await memory.find(kind)]
    return max(*(each.time for each in documents), *(each.last_seen for each in await memory.anchors()))


async def test_one_frame_from_next_year_does_no_harm(memory, agent, show):
    await show(3, CUP)
    await Footage(memory, memory.now() + YEAR)(1, CUP)
    assert await latest_time(memory) < START + HOUR
    show.time += HOUR
    await show(4, replace(CUP, x=0.2))
    assert (await story(memory), await places(memory)) == (["appeared", "moved"], [0.2])


async def test_a_live_frame_takes_back_times_that_are_hours_ahead(memory, agent):
    ahead = Footage(memory, memory.now() + 3 * HOUR)
    await ahead(3, CUP)
    await ahead(4, replace(CUP, x=0))
    live = Footage(memory)
    for _ in range(5):
        live.time = max(live.time, memory.now())
        await live(1, replace(CUP, x=0.3))
    assert (await story(memory), await places(memory)) == (["appeared", "moved", "moved"], [0.3])
    assert await latest_time(memory) < memory.now() + HOUR


async def test_a_frame_from_hours_ahead_that_misses_the_object_does_not_hide_its_removal(memory, agent, show):
    await show(3, CUP)
    await Footage(memory, memory.now() + 3 * HOUR)(1)
    live = Footage(memory)
    for _ in range(6):
        live.time = max(live.time, memory.now())
        await live(1)
    assert await story(memory) == ["appeared", "removed"]
    assert await latest_time(memory) < memory.now() + HOUR


@pytest.mark.parametrize("moves", [False, True])
async def test_a_memory_that_was_frozen_recovers_when_the_agent_starts(
    memory, agent, run_agent, show, monkeypatch, moves
):
    await show(3, CUP)
    with monkeypatch.context() as patch:
        patch.setattr(Clocks, "corrected", lambda self, camera, time, arrived: time)
        await Footage(memory, memory.now() + YEAR)(4, replace(CUP, x=0) if moves else CUP)
    await crash(agent)
    assert await latest_time(memory) > memory.now() + YEAR / 2
    await run_agent(Anchoring)
    assert await latest_time(memory) <= memory.now()
    await Footage(memory, memory.now())(5, replace(CUP, x=0.3))
    assert (await story(memory), await places(memory)) == (["appeared", *["moved"] * (1 + moves)], [0.3])


def seen_at(*times):
    sighting = Sighting(label="cup", camera="a", box=(0, 0, 1, 1), score=1)
    return [sighting.changed(time=each, stored=each + SECOND) for each in times]


def test_a_server_that_starts_with_a_clock_years_behind_leaves_the_past_alone():
    now = START - 50 * YEAR
    past = seen_at(now - SECOND, START, START + HOUR)
    assert redated(past, now) == past


def test_times_from_a_server_that_was_briefly_ahead_are_set_back():
    now = START + HOUR
    first, *later = redated(seen_at(START, START + YEAR, START + YEAR + SECOND), now)
    assert first.time == START and now <= later[0].time < later[1].time < now + SECOND


def test_a_clock_that_stays_wrong_is_set_back_and_keeps_its_pace():
    clocks = Clocks()
    times = [clocks.corrected("a", START + YEAR + n * SECOND, START + n * SECOND / 2) for n in range(3)]
    assert times == [START + n * SECOND for n in range(3)]


def test_a_file_that_is_played_fast_keeps_its_times():
    clocks = Clocks()
    assert all(clocks.corrected("a", START + n * HOUR, START + n * SECOND) == START + n * HOUR for n in range(100))


def test_a_clock_that_another_camera_has_shown_to_be_ahead_stays_set_back():
    clocks = Clocks()
    clocks.corrected("a", START + HOUR, START)
    clocks.set_back("a")
    assert clocks.corrected("a", START + HOUR + SECOND, START + SECOND) == START + SECOND
