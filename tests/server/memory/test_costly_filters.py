"""No filter holds up anybody else. `ENDLESS` on `HUGE` outlasts any test, so what comes has not waited for it."""

import asyncio
import sys
from contextlib import suppress

import psutil
import pytest

from activemem_server.events.filters import Filter
from activemem_server.events.filters.fair_lock import FairLock
from activemem_server.settings import Limits
from activemem_server.storage.parsing import parse_stored
from tests.harness import until

ENDLESS = "/a[@hit] | //b[count(../b) = count(../b) + 1]"
HUGE = f"<a @M m:id='huge'>{'<b/>' * 200_000}</a>"
POINTS = "<a>" + "<p x='0'/>" * 10_000 + "</a>"


@pytest.fixture
async def site(new_site):
    site = await new_site.start(limits=Limits(queue_bytes=100_000))
    site.services.matcher.slow.limit_s = 10_000
    return site


def be_strict(site):
    site.services.matcher.slow.limit_s = site.services.matcher.quick.limit_s = 0.05


async def is_held_up_by_nothing(site):
    cheap, searching = await site.subscribe(xpath="/a[@n]"), await site.subscribe(xpath="/a/p")
    id = await site.insert(POINTS.replace("<a>", "<a n='1'>"))
    assert (await cheap.next())["id"] == (await searching.next())["id"] == id
    assert (await site.http.get("/health")).is_success
    assert await site.ids(xpath="/a[@n]") == [id]
    assert await site.upload(b"this needs a thread")


@pytest.mark.parametrize("mode", ["all", "latest"])
async def test_a_costly_subscriber_holds_up_nobody(site, mode):
    await site.subscribe(xpath=ENDLESS, mode=mode)
    cheap = await site.subscribe(xpath="/a[b]")
    await site.insert(HUGE)
    assert (await cheap.next())["id"] == "huge"
    await is_held_up_by_nothing(site)


async def test_costly_replays_snapshots_listings_and_policies_hold_up_nobody(site):
    await site.insert(HUGE)
    for start in [{"after": 0}, {"snapshot": "true"}] * 20:
        await site.subscribe(xpath=ENDLESS, **start)
    policy = f'<policy match="{ENDLESS}" keep-newest="0"/>'
    await site.insert(policy)
    waiting = [asyncio.create_task(site.services.forgetter.apply_policies())]
    for _ in range(16):
        waiting.append(asyncio.create_task(site.http.get("/v1/documents", params={"xpath": ENDLESS})))
        waiting.append(asyncio.create_task(site.http.post("/v1/policies/preview", content=policy)))
    await until(lambda: site.services.matcher.slow.searches == 32)
    one_too_many = await site.http.get("/v1/documents", params={"xpath": ENDLESS})
    assert (one_too_many.status_code, one_too_many.json()["code"]) == (429, "limit")
    await is_held_up_by_nothing(site)
    assert not any(task.done() for task in waiting)
    for task in waiting:
        task.cancel()
    await asyncio.wait(waiting)


@pytest.mark.parametrize("document", [POINTS, "<a>" + "<p x='0'/>" * 1000 + "</a>"], ids=["worker", "event loop"])
async def test_a_cheap_subscriber_goes_before_many_costlier_ones(site, document, monkeypatch):
    looked, matches = [], site.services.matcher.matches

    async def counted(filter, candidate):
        verdict = await matches(filter, candidate)
        looked.append(filter.expression)
        return verdict

    monkeypatch.setattr(site.services.matcher, "matches", counted)
    costlier = [await site.subscribe(xpath=f"//p[@x > -{n + 1}]") for n in range(100)]
    cheap = await site.subscribe(xpath="/a/p")
    id = await site.insert(document)
    assert {(await stream.next())["id"] for stream in (cheap, *costlier)} == {id}
    assert len(looked) > 40, "the writer waited for them"
    assert Filter("/a/p").expression not in looked[10:]


async def test_subscribers_that_fall_behind_in_a_burst_get_everything_in_order(site):
    streams = [await site.subscribe(xpath=f"/a[@n >= {n}]") for n in range(10)]
    documents = [f"<a @M m:id='d{n}' n='{n}' m:fleeting='{n % 2}'/>" for n in range(120)]
    await site.transact(*documents[:60], POINTS, *["<a/>"] * 500, *documents[60:])
    for first, stream in enumerate(streams):
        assert [event["id"] for event in await stream.take(120 - first)] == [f"d{n}" for n in range(first, 120)]
    await until(lambda: site.services.hub.log.size == 0)


async def test_subscribers_that_are_behind_share_the_parsing(site, monkeypatch):
    parsed = []
    monkeypatch.setattr(
        "activemem_server.events.filters.candidate.parse_stored", lambda x: parsed.append(x) or parse_stored(x)
    )
    streams = [await site.subscribe(xpath=f"/a[p/@x > {n}]") for n in range(40)]
    await site.transact(*["<a><p x='0'/></a>"] * 300, "<a @M m:id='last'><p x='99'/></a>")
    assert {(await stream.next())["id"] for stream in streams} == {"last"}
    assert 0 < len(parsed) <= 302, "once each, and again the one at which they fell behind"


async def test_a_filter_that_relates_nodes_is_answered_on_a_large_document(site):
    stream = await site.subscribe(xpath="//b[../c]")
    id = await site.insert(f"<a><c/>{'<b/>' * 2500}</a>")
    assert [(await stream.next())["id"]] == await site.ids(xpath="//b[../c]") == [id]


async def test_past_its_time_a_filter_is_ended_after_the_events_before(site):
    be_strict(site)
    costly = await site.subscribe(xpath=ENDLESS)
    await site.transact("<a hit='1'/>", HUGE, "<a hit='1'/>")
    first, last = await costly.take(2)
    assert (first["revision"], last["code"]) == (1, "limit")
    assert "took more than 0.05 s" in last["detail"]
    assert (await site.http.get("/v1/documents", params={"xpath": ENDLESS})).json()["code"] == "limit"
    await is_held_up_by_nothing(site)


ASKING = """
import asyncio, sys
from activemem_server.events.filters import Filter, ParsedDocument
from activemem_server.events.filters.worker import Worker
document = ParsedDocument(f"<a>{'<b/>' * 200_000}</a>", "a")
asyncio.run(Worker(10_000, 2**30, 0).matches(Filter(sys.argv[1]), document, 1))
"""


async def test_a_filter_ends_with_a_server_that_is_killed():
    def has_ended():
        with suppress(psutil.NoSuchProcess):
            return worker.status() == psutil.STATUS_ZOMBIE
        return True

    with psutil.Popen([sys.executable, "-c", ASKING, ENDLESS]) as server:
        try:
            (worker,) = await until(lambda: [each for each in server.children() if each.cpu_times().user > 0.5])
        finally:
            server.kill()
    try:
        await until(has_ended)
    finally:
        with suppress(psutil.NoSuchProcess):
            worker.kill()


async def test_past_its_memory_a_filter_is_ended(site):
    site.services.matcher.slow.limit_bytes = 20 * 2**20
    await site.insert(f"<a>{'x' * 3_000_000}</a>")
    reply = await site.http.get("/v1/documents", params={"xpath": f"/a[concat({'.,' * 300}.) = 'x']"})
    assert "20 MiB of memory" in reply.json()["detail"]


async def test_a_policy_that_cannot_judge_a_document_spares_it_and_says_so(site):
    be_strict(site)
    await site.transact("<a hit='1'/>", HUGE)
    policy = f'<policy match="{ENDLESS}" keep-newest="0"/>'
    assert (await site.http.post("/v1/policies/preview", content=policy)).json()["code"] == "limit"
    id = await site.insert(policy)
    await site.services.forgetter.apply_policies()
    assert await site.ids() == ["huge", id]
    (warning,) = (await site.http.get("/v1/status")).json()["warnings"]
    assert id in warning and "huge" in warning
    await site.http.delete(f"/v1/documents/{id}")
    assert (await site.http.get("/v1/status")).json()["warnings"] == []


@pytest.fixture
def worker_is_held(site, monkeypatch):
    release, matches = asyncio.Event(), site.services.matcher.quick.matches

    async def held(*arguments):
        await release.wait()
        return await matches(*arguments)

    monkeypatch.setattr(site.services.matcher.quick, "matches", held)
    return release


async def test_what_waits_for_a_filter_is_bounded_and_only_fleeting_documents_are_missed(site, worker_is_held):
    stream = await site.subscribe(xpath="/a/p")
    lasting = [await site.insert(POINTS)]
    await site.insert("<a @M m:fleeting='true'><p/></a>")
    for _ in range(4):
        await site.insert(f"<other>{'x' * 1_000_000}</other>")
        lasting.append(await site.insert("<a><p/></a>"))
        assert site.services.hub.log.size <= 16 * 100_000
    worker_is_held.set()
    events = []
    while len([event for event in events if "id" in event]) < 5:
        events.append(await stream.next())
    assert events[0]["gap"]["reason"] == "behind"
    assert [event["id"] for event in events if "id" in event] == lasting


@pytest.mark.parametrize("start", [None, {"after": 0}, {"snapshot": "true"}], ids=["live", "replay", "snapshot"])
async def test_what_is_erased_while_a_filter_looks_at_it_is_never_sent(site, worker_is_held, monkeypatch, start):
    monkeypatch.setattr(site.services.index, "purge", lambda: asyncio.sleep(0))
    stream = None if start else await site.subscribe(xpath="/a/p")
    await site.insert(POINTS.replace("<a>", "<a label='secret'>"))
    stream = stream or await site.subscribe(xpath="/a/p", **start)
    (await site.http.delete("/v1/objects/secret")).raise_for_status()
    worker_is_held.set()
    last = await site.insert("<a><p/></a>")
    while (event := await stream.next()).get("id") != last:
        assert not event.get("xml")


async def test_a_costly_waiter_is_passed_by_cheap_ones_but_not_for_ever():
    lock, order = FairLock(), []

    async def work(name, cost_s, times):
        for _ in range(times):
            async with lock.turn(cost_s):
                order.append(name)
                await asyncio.sleep(0)

    await asyncio.gather(work("cheap", 1, 100), work("costly", 10, 1), work("cheap", 1, 100))
    assert 10 < order.index("costly") < 50
