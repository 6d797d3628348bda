import hashlib

from lxml import etree

from activemem_schemas.names import M
from activemem_server.auth.access import Client, digest
from activemem_server.settings import Limits


async def read(site, id):
    return etree.fromstring((await site.http.get(f"/v1/documents/{id}")).content)


async def test_the_server_sets_the_metadata_that_is_its_own(site):
    xml = "<note @M m:source='forged' m:revision='99' m:time='2030-01-01T13:00:00+01:00'/>"
    root = await read(site, await site.insert(xml, **{"Activemem-Agent": "scribe"}))
    assert (root.get(M + "source"), root.get(M + "revision")) == ("owner/scribe", "1")
    assert root.get(M + "time") == "2030-01-01T12:00:00.000000Z"


async def test_text_survives_any_declared_encoding(site):
    for encoding in ("UTF-8", "UTF-16", "ISO-8859-1"):
        xml = f"<?xml version='1.0' encoding='{encoding}'?><!--kept--><a> Zoë\n <b/> </a>".encode(encoding)
        root = await read(site, await site.insert(xml))
        assert (root.xpath("string()"), root.getprevious().text) == (" Zoë\n  ", "kept")


async def test_a_doctype_takes_effect_but_loads_nothing(site, tmp_path):
    (outside := tmp_path / "outside.dtd").write_text('<!ATTLIST a leaked CDATA "yes">')
    subset = '[<!ATTLIST a size CDATA "7"><!ENTITY name "cup">]'
    root = await read(site, await site.insert(f'<!DOCTYPE a SYSTEM "{outside.as_uri()}" {subset}><a>&name;</a>'))
    assert (root.text, root.get("size"), root.get("leaked")) == ("cup", "7", None)
    reply = await site.post(f'<!DOCTYPE a [<!ENTITY e SYSTEM "{outside.as_uri()}">]><a>&e;</a>')
    assert reply.status_code == 400 and "leaked" not in reply.text


async def test_a_bad_document_is_refused_with_its_cause(new_site):
    site = await new_site.start(limits=Limits(document_bytes=5000))
    for xml, status, cause in [
        ("<a>", 400, "not well-formed"),
        ("", 400, "not well-formed"),
        ("<anchor><nonsense/></anchor>", 422, "not a valid anchor"),
        ("<a @M m:time='2030-01-01T12:00:00'/>", 422, "zone"),
        ("<a @M m:ttl='nan'/>", 422, "m:ttl"),
        ("<a @M m:tll='5'/>", 422, "no metadata attribute m:tll"),
        ("<a @M m:id='../x'/>", 422, "m:id"),
        ("<a @M><b m:blob='../../x'/></a>", 422, "SHA-256"),
        (f"<a @M m:blob='{'0' * 64}'/>", 409, "upload it"),
        ("<a @M m:from='nothing'/>", 409, "not in the memory"),
        ("<a>" * 300 + "</a>" * 300, 413, "256"),
        (f"<a>{'x' * 5000}</a>", 413, "blob"),
    ]:
        reply = await site.post(xml)
        assert (reply.status_code, reply.headers["content-type"]) == (status, "application/problem+json"), xml
        assert cause in reply.json()["detail"]
    assert "layer" in (await site.http.post("/v1/documents", content="<a/>")).json()["detail"]
    assert await site.ids() == []


async def test_a_stale_write_changes_nothing(site):
    path = "/v1/documents/" + await site.insert("<a n='1'/>")
    guard = {"If-Match": (await site.http.get(path)).headers["ETag"]}
    assert (await site.http.put(path, content="<a n='2'/>", headers=guard)).status_code == 200
    assert (await site.http.put(path, content="<a n='3'/>", headers=guard)).status_code == 412
    assert (await site.http.delete(path, headers=guard)).status_code == 412
    assert 'n="2"' in (await site.http.get(path)).text
    assert (await site.http.delete(path)).json()["revision"] == 3
    assert (await site.http.get(path)).status_code == 404


async def test_a_transaction_is_all_or_nothing(site):
    parts = ["<b @M m:id='b' m:from='a'/>", "<a @M m:id='a'/>", "<f @M m:fleeting='true'/>"]
    assert (await site.transact(*parts, {"action": "remove", "id": "absent"})).status_code == 404
    assert await site.ids() == []
    reply = await site.transact(*parts, {"action": "replace", "id": "a", "xml": "<a/>", "if_revision": 2})
    assert [result["revision"] for result in reply.json()["results"]] == [1, 2, None, 3]
    assert (await site.transact("<a @M m:id='a'/>")).json()["code"] == "exists"


async def test_only_a_replace_may_keep_naming_a_source_that_has_gone(site):
    await site.transact("<a @M m:id='a'/>", "<b @M m:id='b' m:from='a'/>", "<f @M m:id='f' m:fleeting='true'/>")
    await site.http.delete("/v1/documents/a")
    assert (await site.transact({"action": "replace", "id": "b", "xml": "<b @M m:from='a'/>"})).status_code == 200
    assert (await site.post("<c @M m:from='a'/>")).json()["code"] == "missing-source"
    assert "f is fleeting" in (await site.post("<c @M m:from='f'/>")).json()["detail"]


async def test_a_retry_gets_the_same_answer_even_after_a_restart(site):
    lasting, fleeting = {"Idempotency-Key": "one"}, {"Idempotency-Key": "two"}
    first = (await site.post("<a/>", **lasting)).json()
    brief = "<f @M m:fleeting='true'/>"
    assert await site.insert(brief, **fleeting) == await site.insert(brief, **fleeting)
    await site.start()
    assert (await site.post("<a/>", **lasting)).json() == first
    assert "different write" in (await site.post("<b/>", **lasting)).json()["detail"]
    assert await site.ids() == [first["id"]]


async def test_pages_run_through_lasting_then_fleeting_documents(site):
    def note(n):
        return f"<note @M m:id='n{n}' label='{'ab'[n % 2]}' m:time='2030-01-0{n}T00:00:00Z' m:fleeting='{int(n > 5)}'/>"

    await site.transact("<other/>", *map(note, range(1, 9)))
    notes = [f"n{n}" for n in range(1, 9)]
    for limit in (1, 3, 5, 100):
        assert await site.ids(kind="note", limit=limit) == notes
        assert await site.ids(xpath="/note", limit=limit, order="newest") == notes[::-1]
    assert await site.ids(xpath="/*[@label='a']", limit=1) == notes[1::2]
    assert await site.ids(xpath="/note[@label='A']") == []
    assert await site.ids(xpath="/note", kind="other") == []
    assert await site.ids(fleeting=True) == notes[5:]
    assert await site.ids(kind="note", fleeting=False) == notes[:5]
    assert await site.ids(since="2030-01-04T00:00:00Z", until="2030-01-06T00:00:00Z", limit=2) == notes[3:6]
    assert await site.ids(layer="pictorial") == []


async def test_a_fleeting_blob_reaches_the_disk_only_with_a_lasting_document(site):
    sha256 = await site.upload(b"a frame", fleeting=True)
    await site.insert(f"<f @M m:fleeting='true' m:blob='{sha256}'/>")
    assert not list(site.data.rglob(sha256)) and site.services.journal.marks().head == 0
    await site.insert(f"<keep @M m:blob='{sha256}'/>")
    await site.start()
    assert (await site.http.get(f"/v1/blobs/{sha256}")).content == b"a frame"


async def test_a_damaged_blob_is_not_served_and_an_upload_mends_it(site):
    data = bytes(range(256)) * 10_000
    sha256 = await site.upload(data)
    assert sha256 == hashlib.sha256(data).hexdigest()
    site.services.blobs.path(sha256).write_bytes(data[:-1])
    assert "damaged" in (await site.http.get(f"/v1/blobs/{sha256}")).json()["detail"]
    await site.upload(data)
    assert (await site.http.get(f"/v1/blobs/{sha256}")).content == data


async def test_a_body_past_the_limit_is_refused_whether_or_not_it_announces_its_length(new_site):
    site = await new_site.start(limits=Limits(blob_bytes=1000))

    async def chunks():
        yield b"x" * 600
        yield b"x" * 600

    for body in (b"x" * 1001, chunks()):
        assert (await site.http.post("/v1/blobs", content=body)).json()["code"] == "too-large"
    assert not list((site.data / "blobs").glob("*/*"))


async def test_nothing_stored_can_run_as_a_page(site):
    page = "<html xmlns='http://www.w3.org/1999/xhtml'><script>alert(1)</script></html>"
    blob = await site.http.get(f"/v1/blobs/{await site.upload(page.encode())}")
    assert blob.headers["content-type"] == "application/octet-stream"
    for reply in (blob, await site.http.get(f"/v1/documents/{await site.insert(page)}")):
        assert "sandbox" in reply.headers["content-security-policy"]
        assert reply.headers["x-content-type-options"] == "nosniff"


async def test_a_stranger_gets_nothing_and_a_reader_cannot_write(site):
    site.services.access.clients[digest("reader-token")] = Client("guest", read_only=True)
    stranger, reader = {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer reader-token"}
    assert (await site.http.get("/health", headers=stranger)).status_code == 200
    for path in ("/v1/documents", "/metrics"):
        assert (await site.http.get(path, headers=stranger)).status_code == 401
        assert (await site.http.get(path, headers=reader)).status_code == 200
    assert (await site.post("<a/>", **reader)).status_code == 403
    assert await site.refusal_of(token=None) == "unauthorized"
    assert (await (await site.open("/v1/writes", token="reader-token")).next())["code"] == "forbidden"

    stream = await site.subscribe(token=None, options={"subprotocols": ["activemem", "bearer.reader-token"]})
    assert stream.websocket.subprotocol == "activemem"
    site.services.access.disconnect("guest")
    assert (await stream.next())["code"] == "unauthorized"


async def test_metrics_count_documents_and_refusals(site):
    await site.insert("<a/>")
    await site.post("<a>")
    lines = (await site.http.get("/metrics")).text.splitlines()
    assert {"activemem_documents 1.0", 'activemem_refusals_total{code="malformed"} 1.0'} <= set(lines)
