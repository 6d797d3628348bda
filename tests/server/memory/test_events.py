import asyncio

from activemem_server.settings import Limits, Retention


def brief(events):
    return [(event["action"], event.get("id"), event["revision"]) for event in events]


def replace(id, xml):
    return {"action": "replace", "id": id, "xml": xml}


def frame(camera, n):
    return f"<decoded @M m:fleeting='true' m:id='{camera}{n}' camera='{camera}'/>"


async def test_a_replay_gives_what_the_live_stream_gave(site):
    live = await site.subscribe(xpath="/note[@topic='cup']")
    await site.transact(
        "<note @M m:id='a' topic='cup'/>",
        "<note @M m:id='b' topic='pen'/>",
        replace("a", "<note topic='mug'/>"),
        replace("b", "<note topic='cup'/>"),
        replace("b", "<memo topic='cup'/>"),
        "<note @M m:id='c' topic='cup'/>",
        {"action": "remove", "id": "a"},
        {"action": "remove", "id": "c"},
    )
    events = await live.take(6)
    assert brief(events) == [
        ("insert", "a", 1),
        ("leave", "a", 3),
        ("replace", "b", 4),
        ("leave", "b", 5),
        ("insert", "c", 6),
        ("remove", "c", 8),
    ]
    assert "cup" in events[-1]["xml"]
    await site.start()
    again = {"xpath": "/note[@topic='cup']", "after": 0, "memory": live.ready["memory"]}
    assert await (await site.subscribe(**again)).take(6) == events
    assert await (await site.subscribe(**again, actions="leave,remove")).take(3) == events[1::2]


async def test_a_snapshot_meets_the_changes_with_no_seam(site):
    await site.transact(*["<a/>"] * 1200)

    async def write():
        for _ in range(40):
            await site.insert("<a/>")

    writing = asyncio.create_task(write())
    stream = await site.subscribe(xpath="/a", snapshot="true")
    events = await stream.take(1241)
    await writing
    synced = events.pop(stream.ready["revision"])
    assert (synced["action"], synced["revision"]) == ("synced", stream.ready["revision"])
    assert [event["revision"] for event in events] == list(range(1, 1241))


async def test_a_subscriber_that_falls_behind_misses_no_lasting_change(new_site):
    site = await new_site.start(limits=Limits(queue_bytes=2000))
    stream = await site.subscribe(xpath="/a")
    for _ in range(3):
        await site.transact(*["<a/>", "<b/>"] * 50)
    assert [event["revision"] for event in await stream.take(150)] == list(range(1, 300, 2))


async def test_a_cursor_that_cannot_be_honoured_is_refused(new_site):
    site = await new_site.start(retention=Retention(history_changes=2))
    await site.transact(*["<a/>"] * 5)
    await site.services.forgetter.trim()
    assert await site.refusal_of(after=2) == "cursor-lost"
    assert await site.refusal_of(after=6) == "cursor-lost"
    assert await site.refusal_of(after=4, memory="another") == "cursor-lost"
    assert (await (await site.subscribe(after=3)).next())["revision"] == 4


async def test_a_quiet_stream_gets_bookmarks(site):
    stream = await site.subscribe(xpath="/a")
    await site.insert("<b/>")
    for subscription in site.services.hub.subscriptions:
        subscription.bookmark()
    assert await stream.next() == {"action": "progress", "revision": 1}


async def test_latest_mode_sends_each_cameras_newest_when_asked(site):
    stream = await site.subscribe(xpath="/decoded", mode="latest")
    await site.insert(frame("left", 0))
    assert brief([await stream.next()]) == [("insert", "left0", None)]
    for n in (1, 2, 3):
        await site.transact(frame("left", n), frame("right", n))
    for expected in ("left3", "right3"):
        await stream.say("next")
        assert (await stream.next())["id"] == expected


async def test_bad_subscriptions_are_refused(new_site):
    site = await new_site.start(limits=Limits(subscriptions=1))
    for parameters in ({"xpath": "/a["}, {"actions": "eat"}, {"xpth": "/a"}, {"after": 0, "snapshot": "true"}):
        assert await site.refusal_of(**parameters) == "bad-request"
    await site.subscribe()
    assert await site.refusal_of() == "limit"


async def test_a_subscriber_whose_queue_overflows_is_told_before_it_gets_anything_newer(new_site):
    site = await new_site.start(limits=Limits(queue_bytes=2000))
    stream = await site.subscribe(xpath="/decoded")
    await site.transact(*(frame("left", n) for n in range(20)), "<decoded/>")
    gap = await stream.next()
    assert (gap["action"], gap["revision"], gap["gap"]["reason"]) == ("progress", 0, "behind")
    assert (await stream.next())["id"] != "left0"


async def test_a_subscriber_that_comes_back_is_told_only_if_fleeting_documents_may_have_come(site):
    async def gap(xpath, after):
        return (await site.subscribe(xpath=xpath, after=after)).ready.get("gap", {}).get("reason")

    await site.transact("<a/>", frame("left", 0))
    await site.insert("<a/>")
    assert [await gap("/decoded", 1), await gap("/*", 1), await gap("/a", 1), await gap("/decoded", 2)] == [
        *("away", "away", None, None)
    ]
    await site.start()
    assert [await gap("/decoded", 2), await gap("/frame", 2), await gap("/episode", 2)] == ["away", "away", None]


async def test_latest_mode_tells_when_it_drops_a_cameras_only_match(site):
    stream = await site.subscribe(xpath="/decoded", mode="latest")
    await site.insert(frame("first", 0))
    await stream.next()
    await site.transact(*(frame(f"c{n}-", 0) for n in range(300)))
    assert (await stream.next())["gap"]["reason"] == "behind"


async def test_catching_up_gives_what_trimming_has_left_and_names_the_rest(new_site):
    site = await new_site.start(retention=Retention(history_changes=2))
    await site.transact("<a @M m:id='seen'/>", "<a @M m:id='unchanged'/>")
    await site.transact(
        "<a @M m:id='new'/>",
        "<a @M m:id='brief'/>",
        replace("seen", "<a n='2'/>"),
        replace("new", "<a n='2'/>"),
        {"action": "remove", "id": "brief"},
        "<a @M m:id='late'/>",
        {"action": "remove", "id": "late"},
    )
    await site.services.forgetter.trim()
    gap, *events = await (await site.subscribe(xpath="/a", after=2, catch_up="true")).take(5)
    assert (gap["revision"], gap["gap"]["reason"], gap["gap"]["after"], gap["gap"]["until"]) == (2, "trimmed", 2, 7)
    assert brief(events) == [("replace", "seen", 5), ("insert", "new", 6), ("insert", "late", 8), ("remove", "late", 9)]


async def test_pipelined_writes_are_applied_and_answered_in_order(site):
    events, writes = await site.subscribe(), await site.open("/v1/writes")
    documents = ["<a/>", "<a xmlns:m='urn:activemem' m:fleeting='true'/>", "<a>"] * 100
    for n, xml in enumerate(documents):
        await writes.say({"operations": [{"action": "insert", "id": f"d{n}", "layer": "feature", "xml": xml}]})
    await writes.say("not JSON")
    answers = [answer.get("code") or answer["results"][0]["id"] for answer in await writes.take(301)]
    assert answers == ["malformed" if n % 3 == 2 else f"d{n}" for n in range(300)] + ["bad-request"]
    assert [event["id"] for event in await events.take(200)] == [f"d{n}" for n in range(300) if n % 3 != 2]


async def test_each_write_in_an_array_gets_its_own_answer(site):
    def insert(id):
        return {"operations": [{"action": "insert", "id": id, "layer": "feature", "xml": "<a/>"}]}

    writes = await site.open("/v1/writes")
    for message in ([insert("a"), insert("a"), 7, insert("b")], [], [insert("c")] * 65):
        await writes.say(message)
    mixed, empty, too_many = await writes.take(3)
    assert [answer.get("code") for answer in mixed] == [None, "exists", "bad-request", None]
    assert (empty, too_many["code"]) == ([], "too-large")
    assert await site.ids() == ["a", "b"]
