import asyncio

import pytest

from activemem_schemas.kinds.search import SearchAnswer
from tests.harness import until


@pytest.fixture
async def site(new_site):
    """Nobody falls silent by itself, however slow the machine."""
    return await new_site.start(expected_agents=("eye",), lease_s=1000)


def let_time_pass(site, seconds):
    for copy in site.services.agents._copies.values():
        copy.heard_s -= seconds


async def beat(site, instance, **fields):
    fields = {"name": "eye", "instance": instance, "state": "running"} | fields
    return (await site.http.post("/v1/agents", json=fields)).raise_for_status().json()


async def status(site, wait=0):
    return (await site.http.get("/v1/status", params={"wait": wait})).json()


async def test_a_standby_takes_over_from_a_silent_holder_whose_writes_then_fail(site):
    lease = (await beat(site, "first"))["lease"]
    stream = await site.subscribe(xpath="/input", lease=lease)
    assert (await beat(site, "second"))["lease"] is None
    await site.insert("<earlier/>")
    assert (await site.transact("<output/>", fence={"lease": lease, "cursor": 1})).status_code == 200

    let_time_pass(site, 2000)
    grant = await beat(site, "second")
    assert grant["lease"] and grant["cursor"] == 1
    assert (await site.transact("<output/>", fence={"lease": lease})).json()["code"] == "lease-lost"
    assert (await stream.next())["code"] == "lease-lost"
    assert (await beat(site, "first", lease=lease, cursor=2)) == {"lease": None, "cursor": 1}

    await site.http.delete("/v1/agents/second")
    assert (await beat(site, "first"))["lease"]


async def test_a_quiet_agent_may_beat_slowly_until_another_copy_stands_by(site):
    assert (await beat(site, "first", quiet=True))["beat_s"] == 3
    await beat(site, "second")
    assert (await beat(site, "first", quiet=True)).get("beat_s", 1) == 1


async def test_copies_compete_only_if_their_cameras_overlap(site):
    grants = [await beat(site, f"c{n}", cameras=cameras) for n, cameras in enumerate([["a"], ["b"], ["b", "c"], []])]
    assert [grant["lease"] is not None for grant in grants] == [True, True, False, False]


async def test_a_lease_and_its_cursor_outlast_a_restart_and_the_cursor_only_advances(site):
    lease = (await beat(site, "first"))["lease"]
    await site.transact("<a/>", "<a/>")
    for cursor in (2, 1, 99):
        await beat(site, "first", lease=lease, cursor=cursor)
    await site.start(lease_s=1000)
    assert (await beat(site, "second"))["lease"] is None
    let_time_pass(site, 2000)
    assert await beat(site, "first", lease=lease) == {"lease": lease, "cursor": 2}


async def test_the_memory_is_settled_only_when_every_input_is_done(site):
    assert [agent["state"] for agent in (await status(site))["agents"]] == ["missing"]
    lease = (await beat(site, "first", subscriptions=1))["lease"]
    assert not (await status(site))["settled"]
    stream = await site.subscribe(xpath="/a", lease=lease)
    assert (await status(site))["settled"]

    await site.transact("<a/>", "<b/>", "<a @M m:fleeting='true'/>")
    await stream.take(2)
    now = await status(site)
    assert (now["settled"], now["agents"][0]["lag"]) == (False, 2)
    waiting = asyncio.create_task(status(site, wait=100))
    await stream.say("done")
    await stream.say("done")
    assert (await waiting)["settled"]


async def test_an_expected_agent_that_has_died_is_missing(site):
    await beat(site, "first")
    assert (await status(site))["settled"]
    let_time_pass(site, 2000)
    now = await status(site)
    assert (now["settled"], [agent["state"] for agent in now["agents"]]) == (False, ["missing"])


async def test_a_request_waits_for_an_agent_from_before_a_restart_and_is_made_again_when_that_reconnects(new_site):
    site = await new_site.start(lease_s=1000)
    search = {"name": "search", "provides": ["search-answer"], "subscriptions": 1}
    lease = (await beat(site, "first", **search))["lease"]
    await site.start(lease_s=1000)
    searching = asyncio.create_task(site.http.get("/v1/search", params={"q": "a mug"}))
    await until(lambda: searching.done() or site.services.searching._words.turn.locked())
    await beat(site, "first", lease=lease, **search)
    assert not searching.done()

    for _ in range(2):
        stream = await site.subscribe(xpath="/search-request", actions="insert", lease=lease)
        request = await stream.next()
        await stream.websocket.close()
    await site.insert(SearchAnswer(request=request["id"]).to_xml())
    assert (await searching).json()["results"] == []
