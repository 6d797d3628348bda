from activemem_server.settings import Limits, Retention
from activemem_server.storage.fleeting import FleetingBuffer
from activemem_server.storage.records import Version


class Buffer(FleetingBuffer):
    now = 0.0

    def __init__(self):
        super().__init__(Limits(fleeting_bytes=100_000), Retention(), lambda: self.now)

    def shoot(self, camera, n, size=9000):
        id, data = f"{camera}{n}", bytes(size)
        self.add_blob(id, data)
        self.add(
            Version(id, "pictorial", "frame", None, camera, "", None, (), frozenset({id}), "<f/>"), {id: data}, None
        )


def test_a_fast_camera_cannot_push_out_a_slow_ones_frames():
    buffer = Buffer()
    buffer.shoot("slow", 0)
    for n in range(100):
        buffer.shoot("fast", n)
    assert buffer.size <= 100_000
    assert buffer.blob("slow0") and buffer.blob("fast99") and not buffer.blob("fast0")


def test_frames_go_after_ten_seconds_but_the_newest_wait_for_a_busy_agent():
    buffer = Buffer()
    for n in range(40):
        buffer.shoot("a", n, size=10)
    buffer.add_blob("never named", b"x")
    buffer.now = 9
    buffer.expire(awaited=False)
    assert len(buffer) == 40
    buffer.now = 11
    buffer.expire(awaited=True)
    assert buffer.get("a39") and not buffer.get("a0")
    buffer.expire(awaited=False)
    assert (len(buffer), buffer.size) == (0, 0)


async def test_a_blob_on_the_writes_socket_is_held_to_the_limit_and_answered_in_its_turn(new_site):
    site = await new_site.start(limits=Limits(fleeting_blob_bytes=5))
    writes = await site.open("/v1/writes")
    await writes.say({"operations": [{"action": "insert", "xml": "<a/>", "layer": "feature"}]})
    for data in (b"123456", b"12345"):
        await writes.websocket.send(b"blob\n" + data)
    written, refused, stored = await writes.take(3)
    assert (written["results"][0]["revision"], refused["code"], stored["size"]) == (1, "too-large", 5)
    assert (await site.http.get(f"/v1/blobs/{stored['sha256']}")).content == b"12345"


async def test_a_fleeting_blob_is_stored_once_however_many_lasting_documents_name_it(site, monkeypatch):
    stored, write = [], site.services.blobs.write
    monkeypatch.setattr(site.services.blobs, "write", lambda sha256, data: (stored.append(sha256), write(sha256, data)))
    sha256 = await site.upload(b"picture", fleeting=True)
    for _ in range(3):
        await site.insert(f"<note @M m:blob='{sha256}'/>")
    assert stored == [sha256]
