"""With a server of its own, as an erasure goes on blanking the staged pictures."""

from datetime import timedelta

from activemem import Sighting
from tests.agents.anchoring.footage import START, correct, stored_episodes, walk


async def test_forgetting_what_it_really_was_does_not_bring_the_stay_back(memory, agent, show):
    await walk(show, -0.3, 0)
    await correct(memory, 2, actual="vase")
    await memory.request("DELETE", "/v1/objects/vase")
    await memory.settled()
    assert await stored_episodes(memory) == [("appeared", 5, None, 0)]
    assert min(each.time for each in await memory.find(Sighting)) >= START + timedelta(seconds=5)
