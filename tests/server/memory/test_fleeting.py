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
