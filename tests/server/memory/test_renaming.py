"""A rename is one commit, and each race has one winner."""

import asyncio
import threading

import pytest

from activemem import Anchor, Blob, DeadLetter, Hypothesis, Observation, Sought, View
from activemem_schemas.document import parse_xml
from activemem_schemas.kinds.objects import Correction, Rename
from activemem_schemas.names import M
from activemem_server.storage.integrity import check
from activemem_server.storage.sql.journal import SqlEditor, SqlJournal
from tests.harness import until
from tests.pictures import png

AGENT = {"Activemem-Agent": "detector"}
ONLY_CUPS = """<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema"><xs:element name="order"><xs:complexType>
    <xs:attribute name="label" fixed="cup"/></xs:complexType></xs:element></xs:schema>"""


@pytest.fixture(autouse=True)
def _no_index(site, monkeypatch):
    monkeypatch.setattr(site.services.index, "purge", lambda: asyncio.sleep(0))


async def teach(site, label):
    return await site.http.post(f"/v1/objects/{label}/views?wait=false", content=png(label))


async def rename(site, old, new, headers=None, **more):
    return await site.http.patch(f"/v1/objects/{old}", json={"label": new, **more}, headers=headers)


async def objects(site):
    return {each["label"]: each["object"] for each in (await site.http.get("/v1/objects")).json()["objects"]}


async def stored(site, id):
    return parse_xml((await site.http.get(f"/v1/documents/{id}")).text)


def anchor(label, **more):
    seen = {"camera": "c", "box": (0, 0, 9, 9), "last_seen": "2030-01-01T00:00:00Z"}
    return Anchor(label=label, state="present", reliability=1, **seen, **more).to_xml()


def paused(monkeypatch, owner, name):
    """Holds up a method that runs on a thread. Gives the events that say it has begun, and let it go on."""
    begun, may_go_on, real = threading.Event(), threading.Event(), getattr(owner, name)

    def slow(*arguments):
        result = real(*arguments)
        begun.set()
        may_go_on.wait(120)
        return result

    monkeypatch.setattr(owner, name, slow)
    return begun, may_go_on


async def test_only_the_labels_change(site):
    taught = (await teach(site, "cup")).json()
    image = Blob(sha256=await site.upload(png()))
    ids = [
        *taught["views"],
        await site.insert(anchor("cup", derived_from=taught["views"], ttl_s=3600), **AGENT),
        await site.insert(Correction(label="pen", actual="cup", image=image).to_xml()),
        await site.insert(DeadLetter(agent="a", error="", label="pen", other_label="cup").to_xml()),
        await site.insert("<reminder label='Cup'><part label='cup'/></reminder>"),
    ]
    before = [dict((await stored(site, id)).attrib) for id in ids]
    reply = await rename(site, "CUP", "Tea  'Mug' <1>")
    assert reply.json() == {"object": taught["object"], "label": (new := "tea 'mug' <1>"), "old": "cup"}
    assert await objects(site) == {new: taught["object"]}
    assert (await site.http.get(f"/v1/objects/{new}")).json()["object"] == taught["object"]
    for id, was, name in zip(ids, before, ("label", "label", "actual", "other-label", "label"), strict=True):
        now = dict((await stored(site, id)).attrib)
        assert now == was | {name: new, M + "revision": now[M + "revision"]}
    assert site.services.journal.derived_from(ids[0]) == [ids[1]]
    assert (await asyncio.to_thread(check, site.data, journal=site.journal)).faults == []


async def test_a_merge_keeps_the_id_of_the_object_that_had_the_name(site):
    await teach(site, "cup")
    await site.insert(anchor("mug"), **AGENT)
    mug = (await objects(site))["mug"]
    assert (await rename(site, "cup", "mug", merge=True)).json()["object"] == mug
    assert (await teach(site, "cup")).json()["object"] != mug


async def test_what_cannot_be_done_is_refused_and_a_retry_is_answered_again(site):
    await teach(site, "cup")
    (await site.http.put("/v1/schemas?layer=episodic", content=ONLY_CUPS)).raise_for_status()
    order = await site.insert("<order label='cup'/>")
    for old, new, status, said in (
        ("pen", "biro", 404, "no object is called 'pen'"),
        ("cup", "CUP", 422, "already"),
        ("cup", " ", 400, "empty"),
        ("cup", "mug", 422, "the schema of order"),
    ):
        reply = await rename(site, old, new)
        assert (reply.status_code, said in reply.json()["detail"]) == (status, True)
    await site.http.delete(f"/v1/documents/{order}")
    first, again = [await rename(site, "cup", "mug", {"Idempotency-Key": "k"}) for _ in range(2)]
    assert (first.status_code, first.json()) == (200, again.json())


async def test_of_two_renames_to_one_name_one_wins_and_nothing_merges(site):
    ids = {(await teach(site, label)).json()["object"] for label in ("cup", "can")}
    replies = await asyncio.gather(rename(site, "cup", "mug"), rename(site, "can", "mug"))
    won, lost = sorted(replies, key=lambda reply: reply.status_code)
    assert (won.status_code, lost.status_code, lost.json()["code"]) == (200, 409, "exists")
    assert set((await objects(site)).values()) == ids


async def test_of_two_renames_of_one_object_the_loser_learns_its_name(site):
    id = (await teach(site, "cup")).json()["object"]
    replies = await asyncio.gather(rename(site, "cup", "mug"), rename(site, "cup", "beaker"))
    won, lost = (reply.json() for reply in sorted(replies, key=lambda reply: reply.status_code))
    assert lost["status"] == 404 and f"called {won['label']!r} now" in lost["detail"]
    assert await objects(site) == {won["label"]: id}


async def test_nobody_sees_half_a_rename_and_what_waited_for_it_follows_it(site, monkeypatch):
    id = (await teach(site, "cup")).json()["object"]
    begun, may_go_on = paused(monkeypatch, SqlEditor, "relabel")
    renaming = asyncio.create_task(rename(site, "cup", "mug"))
    await until(begun.is_set)
    late = asyncio.create_task(site.insert(anchor("cup", id="late"), **AGENT))
    forgetting = asyncio.create_task(site.http.delete("/v1/objects/cup"))
    assert await objects(site) == {"cup": id}
    may_go_on.set()
    await asyncio.gather(renaming, late)
    assert "called 'mug' now, and nothing was erased" in (await forgetting).json()["detail"]
    assert await objects(site) == {"mug": id}
    assert (await stored(site, "late")).get("label") == "mug"


async def test_a_teach_that_comes_after_a_rename_starts_another_object(site, monkeypatch):
    id = (await teach(site, "mug")).json()["object"]
    await rename(site, "mug", "cup")
    begun, may_go_on = paused(monkeypatch, SqlEditor, "relabel")
    renaming = asyncio.create_task(rename(site, "cup", "beaker"))
    await until(begun.is_set)
    teaching = asyncio.create_task(teach(site, "cup"))
    may_go_on.set()
    assert (await renaming).json()["object"] == id
    taught = (await teaching).json()["object"]
    assert await objects(site) == {"beaker": id, "cup": taught}


async def test_while_an_object_is_forgotten_it_is_neither_taught_nor_renamed(site, monkeypatch):
    id = (await teach(site, "cup")).json()["object"]
    await teach(site, "pen")
    begun, may_go_on = paused(monkeypatch, SqlJournal, "find_traces")
    forgetting = asyncio.create_task(site.http.delete("/v1/objects/cup"))
    await until(begun.is_set)
    another = await site.http.post("/v1/objects/cup/views?wait=false", content=png(size=(40, 40)))
    refused = [another, await teach(site, "cup"), await rename(site, "cup", "mug")]
    refused.append(await rename(site, "pen", "cup", merge=True))
    may_go_on.set()
    assert [("being forgotten" in each.text, each.status_code) for each in refused] == [
        (True, status) for status in (409, 409, 404, 409)
    ]
    assert (await forgetting).is_success
    assert list(await objects(site)) == ["pen"]
    reply = await site.http.post(
        "/v1/objects/cup/views?wait=false", content=png(), headers={"Activemem-Agent": "console"}
    )
    assert reply.json()["object"] != id


async def test_a_former_label_stands_for_its_object_until_it_is_taught_again(site):
    async def reported():
        about = {"camera": "c", "frame": "f"}
        seen = await site.insert(Hypothesis(label="cup", box=(0, 0, 9, 9), score=1, **about).to_xml(), **AGENT)
        sought = await site.insert(Observation(width=9, height=9, sought=[Sought(label="cup")], **about).to_xml())
        return (await stored(site, seen)).get("label"), (await stored(site, sought))[0].get("label")

    await site.insert(anchor("cup"), **AGENT)
    await site.insert(Rename(old="cup", label="mug").to_xml())
    await rename(site, "mug", "beaker")
    assert await reported() == ("beaker", "beaker")
    await site.start()
    assert await reported() == ("beaker", "beaker")
    await site.insert(View(label="cup", image=Blob(sha256=await site.upload(png()))).to_xml())
    assert await reported() == ("cup", "cup")


async def test_a_correction_can_give_a_former_label_to_another_thing(site):
    await teach(site, "cup")
    await rename(site, "cup", "mug")
    reply = await site.http.post("/v1/corrections?label=mug&actual=cup&wait=false", content=png())
    assert (reply.json()["label"], reply.json()["actual"]) == ("mug", "cup")
    taught = View(label="cup", image=Blob(sha256=reply.json()["sha256"]), derived_from=(reply.json()["id"],))
    await site.insert(taught.to_xml(), **AGENT)
    assert (await objects(site)).keys() == {"cup", "mug"}


async def test_a_late_write_under_a_former_label_does_not_bring_a_forgotten_object_back(site):
    await site.insert(anchor("cup"), **AGENT)
    await rename(site, "cup", "mug")
    await site.http.delete("/v1/objects/mug")
    assert (await site.post(anchor("cup"), **AGENT)).json()["code"] == "missing-source"


@pytest.mark.parametrize("count", [3, 1200])
async def test_subscribers_get_each_change_once_and_in_order(site, count):
    for _ in range(3):
        (await site.transact(*["<note label='cup'/>"] * (count // 3))).raise_for_status()
    everything, cups = await site.subscribe(), await site.subscribe(xpath="/note[@label='cup']")
    first = site.services.journal.revision + 1
    await rename(site, "cup", "mug")
    await site.insert("<end/>")
    events = await everything.take(count + 2)
    assert [each["revision"] for each in events] == list(range(first, first + count + 2))
    assert [each["action"] for each in events] == ["insert", *["replace"] * count, "insert"]
    assert {each["action"] for each in await cups.take(count)} == {"leave"}
