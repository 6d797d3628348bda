"""Pictures, transactions and documents at their limits."""

import json
import tracemalloc

import pytest

from activemem_schemas.problems import Refusal
from activemem_server.settings import Limits
from activemem_server.storage.parsing import check_json_size
from tests.pictures import claiming, png, turned


async def pictured(site, kind, attributes, fleeting=False, **pictures):
    parts = [f"<{name} m:blob='{await site.upload(data, fleeting=fleeting)}'/>" for name, data in pictures.items()]
    return f"<{kind} xmlns:m='urn:activemem' {attributes}>{''.join(parts)}</{kind}>"


@pytest.mark.parametrize("kind", ["view", "correction"])
async def test_a_box_outside_its_picture_is_refused_through_every_door(site, kind):
    good = await site.insert(await pictured(site, kind, "label='cup' box='-8 0 20 48'", image=png()))
    socket = await site.open("/v1/writes")
    for box, picture, words in [
        ("100 100 20 20", png(), "outside"),
        ("60 0 20 20", png(), "64x48"),
        ("0 0 1e300 1e300", png(), "outside"),
        ("48 0 16 16", turned("JPEG"), "48x64"),
        ("0 0 20 20", b"words", "not a picture"),
        ("0 0 20 20", claiming(9000, 9000), "scale it down"),
    ]:
        xml = await pictured(site, kind, f"label='cup' box='{box}'", image=picture)
        await socket.say({"operations": [{"action": "insert", "xml": xml}]})
        replies = [
            await site.post(xml),
            await site.post(xml.replace("label=", "m:fleeting='true' label=")),
            await site.transact(xml),
            await site.http.put(f"/v1/documents/{good}", content=xml),
        ]
        for problem in [await socket.next(), *(reply.json() for reply in replies)]:
            assert words in problem["detail"], box
    await site.insert(await pictured(site, kind, "label='cup' box='0 48 16 16'", image=turned("JPEG")))


async def test_a_view_from_before_these_checks_can_be_imported_and_renamed(site):
    xml = await pictured(site, "view", "m:id='old' label='cup' box='900 900 9 9'", image=b"words")
    await site.http.post("/v1/transactions?imported=true", json={"operations": [{"action": "insert", "xml": xml}]})
    assert (await site.http.put("/v1/documents/old", content=xml.replace("cup", "mug"))).status_code == 200
    assert (await site.http.put("/v1/documents/old", content=xml.replace("900 9 9", "900 8 8"))).status_code == 422


async def test_a_frames_pictures_are_within_the_limit_and_of_the_size_it_declares(site):
    async def post(width, height, **pictures):
        attributes = f"camera='a' width='{width}' height='{height}'"
        return (await site.post(await pictured(site, "frame", attributes, True, **pictures))).json()

    depth, huge = png(mode="I;16"), claiming(16000, 12000)
    assert "id" in await post(64, 48, image=png(), depth=depth, right=png())
    assert "id" in await post(4032, 3024, image=claiming(4032, 3024))
    assert (await post(4097, 4096, image=claiming(4097, 4096)))["code"] == "too-large"
    for name in ("image", "depth", "right"):
        assert (await post(64, 48, **{"image": png(), name: huge}))["code"] == "too-large"
        assert "is 32x24" in (await post(64, 48, **{"image": png(), name: png("", (32, 24), "I;16")}))["detail"]
    assert "16000x12000" in (await post(16000, 12000, image=png()))["detail"]
    assert "16-bit" in (await post(64, 48, image=png(), depth=png()))["detail"]


async def test_a_built_in_kind_refuses_what_its_class_cannot_read(site):
    for xml, words in [
        (f"<rename old='a' label='{'x' * 201}'/>", "200 characters"),
        ("<rename old=' ' label='b'/>", "empty"),
        ("<lesson label='a' camera='c' box='0 0 0 5'/>", "above 0"),
        ("<plane camera='c' area-m2='NaN'/>", "finite"),
    ]:
        assert words in (await site.post(xml)).json()["detail"]


async def test_too_many_operations_are_refused_without_being_parsed(site):
    message = json.dumps({"operations": [{"action": "remove", "id": "a"}] * 280_000})
    socket = await site.open("/v1/writes")
    await socket.say(message[:-1])  # a parser would complain of the missing brace
    reply = await site.http.post("/v1/transactions", content=message[:-1], headers={"Content-Type": "application/json"})
    for problem in (await socket.next(), reply.json()):
        assert problem["code"] == "too-large" and "10,000 operations" in problem["detail"]


@pytest.mark.parametrize("item", [b"{}", b"0", b'""', b'{"\\u0061ction":"\\\\"}'])
def test_counting_a_message_takes_little_memory_whatever_it_holds(item):
    message = b'{"operations":[%b]}' % b",".join([item] * (4_000_000 // (len(item) + 1)))
    tracemalloc.start()
    try:
        with pytest.raises(Refusal):
            check_json_size(message, 10_000)
        assert tracemalloc.get_traced_memory()[1] < 4 * len(message)
    finally:
        tracemalloc.stop()


def test_the_largest_transaction_passes_whatever_its_strings_hold():
    operation = {"action": "replace", "id": "a", "xml": '{[",\\' * 50 + "\\", "layer": "feature", "if_revision": 1}
    check_json_size(json.dumps({"operations": [operation] * 10_000, "key": "k", "fence": {"lease": "l"}}), 10_000)


@pytest.mark.parametrize("head", ["<a>", "<a xmlns:m='urn:other' m:b='é'>"])
async def test_a_document_at_the_limit_can_be_put_back_again_and_again(new_site, head):
    site = await new_site.start(limits=Limits(document_bytes=5000))
    xml = head + "x" * (4996 - len(head.encode())) + "</a>"
    path = f"/v1/documents/{await site.insert(xml)}"
    for agent in ("a" * 128, "b", "c" * 128):
        given = (await site.http.get(path)).text
        assert (await site.http.put(path, content=given, headers={"Activemem-Agent": agent})).status_code == 200
    assert (await site.http.put(path, content=given.replace("xx", "xxx", 1))).status_code == 413
    assert (await site.post(f"<a>{'>' * 4000}</a>")).status_code == 413  # stored, each is `&gt;`
