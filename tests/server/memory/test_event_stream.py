"""Server-sent events, and documents as JSON."""

import json
import socket
import time
from types import SimpleNamespace
from typing import Literal

import pytest

from activemem import Blob, Document, Element
from activemem_schemas.xsd_writer import schema_of
from activemem_server.api import event_stream
from activemem_server.auth import tickets
from activemem_server.auth.access import Client, digest
from activemem_server.auth.tickets import new_ticket
from activemem_server.settings import Limits, Retention
from tests.harness import until

FLEETING = "<a @M m:fleeting='true'/>"
CAMERA = "<camera @M m:id='c' name='Zoë' width='4' height='3'><intrinsics fx='2' fy='2' cx='-1.5' cy='1'/></camera>"


class Reader:
    """As `EventSource` reads: `last_id` stays until an event brings another."""

    def __init__(self, reply, last_id):
        self.reply, self.last_id, self.lines = reply, last_id, reply.aiter_lines()

    async def next(self):
        fields = {}
        while (line := await anext(self.lines)) or "data" not in fields:
            name, _, value = line.partition(": ")
            assert name != "data" or name not in fields
            fields[name] = value
        self.last_id, self.type = fields.get("id", self.last_id), fields.get("event")
        return json.loads(fields["data"])

    async def take(self, count):
        return [(event["action"], event.get("id")) for event in [await self.next() for _ in range(count)]]


async def follow(site, last_id=None, headers=(), **parameters):
    headers = dict(headers) | ({"Last-Event-ID": last_id} if last_id else {})
    reply = await site.running.enter_async_context(
        site.http.stream("GET", "/v1/events", params=parameters, headers=headers)
    )
    assert reply.status_code == 200, await reply.aread()
    reader = Reader(reply, last_id)
    reader.ready = await reader.next()
    return reader


def note(id, attributes=""):
    return f"<a @M m:id='{id}' {attributes}/>"


async def test_the_stream_has_the_websockets_messages_whatever_a_document_holds(site):
    asked = {"xpath": "/a[not(@gone)]", "format": "json"}
    stream, websocket = await follow(site, **asked), await site.subscribe(**asked)
    assert stream.reply.headers["content-type"] == "text/event-stream; charset=utf-8"
    assert stream.ready == websocket.ready
    await site.transact("<a @M m:id='x'>one\n\nid: 99\ndata: two&#13;é</a>", "<b/>", note("y"))
    await site.transact({"action": "replace", "id": "x", "xml": "<a gone='1'/>"}, {"action": "remove", "id": "y"})
    assert [await stream.next() for _ in range(4)] == await websocket.take(4)
    assert stream.last_id == f"{site.services.journal.memory}:5"
    await stream.reply.aclose()
    await until(lambda: len(site.services.hub.subscriptions) == 1)


async def test_the_last_id_resumes_after_a_restart_and_tells_of_missed_fleeting_documents(site):
    stream = await follow(site, xpath="/a", after=0)
    await site.insert(note("first"))
    fleeting = await site.insert(FLEETING)
    assert await stream.take(2) == [("insert", "first"), ("insert", fleeting)]
    await site.insert(note("second"))
    await site.insert(FLEETING)
    await site.start()
    stream = await follow(site, stream.last_id, xpath="/a", after=0)
    await site.insert(note("third"))
    assert stream.ready["gap"]["reason"] == "away"
    assert await stream.take(2) == [("insert", "second"), ("insert", "third")]
    assert await (await follow(site, "2")).take(1) == [("insert", "third")]


@pytest.mark.parametrize("taken", range(6))
async def test_a_snapshot_that_broke_off_anywhere_goes_on_with_no_repeat(site, taken):
    await site.transact(*map(note, "pqrs"))
    await site.transact({"action": "replace", "id": "p", "xml": "<a n='2'/>"})
    stream = await follow(site, snapshot=True)
    events = await stream.take(taken)
    await site.transact(note("t"), {"action": "remove", "id": "q"})
    stream = await follow(site, stream.last_id, snapshot=True)
    while events[-1:] != [("remove", "q")]:
        events += await stream.take(1)
    snapshot = [("insert", id) for id in ("qrsp" if taken else "rsp")]
    assert events == [*snapshot, ("synced", None), ("insert", "t"), ("remove", "q")]


async def test_what_cannot_be_honoured_is_refused_before_the_stream_begins(new_site):
    site = await new_site.start(retention=Retention(history_changes=2), limits=Limits(subscriptions=1))
    await site.transact(*["<a/>"] * 5)
    await site.services.forgetter.trim()
    memory = site.services.journal.memory
    for query, last_id, status, words in [
        ("", f"{memory}:2", 410, "no longer kept"),
        ("", f"{memory}:6", 410, "restore"),
        ("", f"{'0' * 32}:4", 410, "another memory"),
        ("", "yesterday", 400, "Last-Event-ID"),
        ("xpth=/a", None, 400, "did you mean 'xpath'"),
        ("mode=latest", None, 400, "no parameter 'mode'"),
        ("actions=insert,erase", None, 400, "actions"),
        ("xpath=/a[", None, 400, "XPath"),
        ("after=4&snapshot=true", None, 400, "neither"),
        ("ticket=1", None, 400, "not both"),
    ]:
        reply = await site.http.get(f"/v1/events?{query}", headers={"Last-Event-ID": last_id} if last_id else {})
        assert reply.status_code == status and words in reply.json()["detail"], (query, last_id, reply.text)
    stream = await follow(site, f"{memory}:2", catch_up=True)
    assert (await stream.next())["gap"]["reason"] == "trimmed"
    assert (await site.http.get("/v1/events")).status_code == 429


async def test_a_quiet_stream_is_kept_alive_and_its_id_moves_on(site, monkeypatch):
    monkeypatch.setattr(event_stream, "KEEP_ALIVE_S", 0.01)
    stream = await follow(site, xpath="/a")
    assert await anext(stream.lines) == ": keep-alive"
    await site.insert("<b/>")
    for subscription in site.services.hub.subscriptions:
        subscription.bookmark()
    assert (await stream.next())["action"] == "progress" and stream.last_id.endswith(":1")


async def test_a_reader_that_stalls_costs_one_queue_and_then_misses_nothing_lasting(new_site):
    site = await new_site.start(limits=Limits(queue_bytes=100_000))
    stream = await follow(site)
    stream.reply.extensions["network_stream"].get_extra_info("socket").setsockopt(
        socket.SOL_SOCKET, socket.SO_RCVBUF, 2**17
    )
    [subscription] = site.services.hub.subscriptions
    ids = [await site.insert(f"<a>{'x' * 200_000}</a>") for _ in range(60)]
    assert subscription._position < 50 and subscription._queued_bytes < 400_000
    assert await stream.take(60) == [("insert", id) for id in ids]


async def test_a_ticket_opens_only_the_stream_and_ends_with_its_token(site):
    site.services.access.clients[digest("guest")] = Client("guest", read_only=True)
    made = await site.http.post("/v1/event-tickets", headers={"Authorization": "Bearer guest"})
    ticket = made.json()["ticket"]
    del site.http.headers["Authorization"]
    stream = await follow(site, ticket=ticket)
    assert stream.reply.headers["access-control-allow-origin"] == "*"
    for path in ("/v1/documents", "/v1/status"):
        assert (await site.http.get(path, params={"ticket": ticket})).status_code == 401
    assert await site.refusal_of(token=None, ticket=ticket) == "unauthorized"
    expired, foreign = new_ticket("guest", site.services.journal.memory, None, -5), new_ticket("guest", "x", None, 999)
    for wrong in (expired, foreign, f"9{ticket}", "é"):
        assert (await site.http.get("/v1/events", params={"ticket": wrong})).status_code == 401

    del site.services.access.clients[digest("guest")]
    site.services.access.disconnect("guest")
    assert "revoked" in (await stream.next())["detail"] and stream.type == "problem"
    assert [line async for line in stream.lines] == []
    assert (await site.http.get("/v1/events", params={"ticket": ticket})).status_code == 401


async def test_a_ticket_keeps_to_its_xpath_and_its_stream_ends_when_it_expires(site, monkeypatch):
    assert (await site.http.post("/v1/event-tickets?xpath=/a[")).status_code == 400
    ticket = (await site.http.post("/v1/event-tickets?xpath=/a")).json()["ticket"]
    del site.http.headers["Authorization"]
    for wider, status in (("", 401), ("&xpath=/*", 401), ("&xpath=/a&xpath=/*", 401), ("&xpath=/*&xpath=/a", 400)):
        assert (await site.http.get(f"/v1/events?ticket={ticket}{wider}")).status_code == status
    monkeypatch.setattr(tickets, "_LOOK_AT_THE_CLOCK_S", 0.01)
    stream = await follow(site, ticket=ticket, xpath="/a")
    monkeypatch.setattr(tickets, "time", SimpleNamespace(time=lambda: time.time() + 25 * 3600))
    assert "expired" in (await stream.next())["detail"] and stream.type == "problem"
    assert [line async for line in stream.lines] == []


async def test_json_has_a_built_in_kinds_fields_and_null_for_an_untyped_one(site):
    stream = await follow(site, format="json")
    await site.transact(CAMERA, note("plain"))
    events = [await stream.next(), await stream.next()]
    camera = events[0]["document"]
    assert (camera["id"], camera["name"], camera["width"], camera["intrinsics"]["cx"]) == ("c", "Zoë", 4, -1.5)
    assert events[1]["document"] is None and events[1]["xml"].startswith("<a")
    listed = [{name: value for name, value in event.items() if name != "action"} for event in events]
    assert (await site.http.get("/v1/documents?format=json")).json()["documents"] == listed
    assert (await site.http.get("/v1/documents/c?format=json")).json() == listed[0]
    assert (await site.http.get("/v1/documents/plain", headers={"Accept": "application/json"})).json() == listed[1]
    page = (await site.http.get("/v1/documents")).json()
    assert page["next"] is None and "document" not in page["documents"][0]
    assert (await site.http.get("/v1/documents/c", headers={"Accept": "application/json, */*"})).text[0] == "<"


class Step(Element):
    length_m: float
    notes: list[str] = []


class Errand(Document, layer="episodic", xmlns="urn:event-stream"):
    mood: Literal["calm", "rushed"]
    urgent: bool
    floor: int | None = None
    corner: tuple[float, float]
    photo: Blob
    steps: list[Step] = []


async def test_json_of_a_registered_kind_is_what_its_class_would_give(site):
    (await site.http.put("/v1/schemas", content=schema_of(Errand))).raise_for_status()
    photo = Blob(sha256=await site.upload(b"photo"))
    errand = Errand(mood="calm", urgent=True, corner=(-1, 2.5), photo=photo, steps=[Step(length_m=3, notes=["007"])])
    stored = (await site.http.get(f"/v1/documents/{await site.insert(errand.to_xml())}?format=json")).json()
    assert stored["document"] == Errand.from_xml(stored["xml"]).model_dump(mode="json")


async def test_json_follows_named_types_references_and_choices(site):
    xsd = """<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema" xmlns="urn:lab" targetNamespace="urn:lab">
      <xs:simpleType name="Percent"><xs:restriction base="xs:int"><xs:maxInclusive value="100"/></xs:restriction>
      </xs:simpleType>
      <xs:complexType name="Length"><xs:simpleContent>
        <xs:extension base="xs:double"><xs:attribute name="unit"/></xs:extension>
      </xs:simpleContent></xs:complexType>
      <xs:complexType name="Part">
        <xs:sequence><xs:element name="part" type="Part" minOccurs="0" maxOccurs="unbounded"/></xs:sequence>
        <xs:attribute name="worn" type="Percent"/>
      </xs:complexType>
      <xs:element name="reach" type="Length"/>
      <xs:element name="arm"><xs:complexType><xs:complexContent><xs:extension base="Part">
        <xs:choice><xs:element ref="reach"/><xs:element name="folded" type="xs:boolean"/></xs:choice>
      </xs:extension></xs:complexContent></xs:complexType></xs:element>
    </xs:schema>"""
    (await site.http.put("/v1/schemas?layer=feature", content=xsd)).raise_for_status()
    id = await site.insert(
        "<l:arm xmlns:l='urn:lab'><part worn='7'><part/></part><l:reach unit='m'>1.5</l:reach></l:arm>"
    )
    document = (await site.http.get(f"/v1/documents/{id}?format=json")).json()["document"]
    assert document["part"] == [{"worn": 7, "part": [{"worn": None, "part": []}]}]
    assert (document["reach"], document["folded"]) == ({"value": 1.5, "unit": "m"}, None)


@pytest.mark.parametrize(
    ("content", "xml", "fields"),
    [
        ("<simpleType><restriction base='int'/></simpleType>", "<tag>7</tag>", {"value": 7}),
        ("<complexType><attribute name='a_b' type='int' default='3'/></complexType>", "<tag/>", {"a_b": 3}),
        ("<complexType><attribute name='a' type='double'/></complexType>", "<tag a='NaN'/>", None),
        ("<complexType><attribute name='time' type='int'/></complexType>", "<tag time='5'/>", {"time": 5}),
        (
            "<complexType><choice maxOccurs='9'><element name='b' type='int'/></choice></complexType>",
            "<tag><b>1</b><b>2</b></tag>",
            None,
        ),
        ("<complexType mixed='true'/>", "<tag>text</tag>", None),
        ("<complexType><sequence><any processContents='skip'/></sequence></complexType>", "<tag><b/></tag>", None),
    ],
)
async def test_json_of_a_written_schema_loses_nothing_or_is_null(site, content, xml, fields):
    xsd = f"<schema xmlns='http://www.w3.org/2001/XMLSchema'><element name='tag'>{content}</element></schema>"
    (await site.http.put("/v1/schemas?layer=feature", content=xsd)).raise_for_status()
    document = (await site.http.get(f"/v1/documents/{await site.insert(xml)}?format=json")).json()["document"]
    assert document is None if fields is None else fields.items() <= document.items()
