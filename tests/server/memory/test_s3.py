"""A server whose blobs are on S3, behind a relay that fails on demand."""

import asyncio
import math
import random
import select
import socket
import socketserver
import threading
import time
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import pytest

from activemem import InputError, Memory, Profile
from activemem_schemas.element import Blob
from activemem_schemas.kinds.objects import View
from activemem_server.storage import blob_bucket
from activemem_server.storage.blob_stores import store_at
from activemem_server.storage.s3 import S3Settings
from tests.harness import PATIENCE_S, until
from tests.pictures import png
from tests.server.memory.conftest import TOKEN

ANSWERS = {"500": "500 Internal Server Error", "403": "403 Forbidden", "no bucket": "404 Not Found"}


class Relay(socketserver.ThreadingTCPServer):
    """`fault` is one of `ANSWERS`, "silence", "cut" for amid a large request, or None."""

    daemon_threads, request_queue_size = True, 64

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self.fault, self.met = port, None, 0

    def finish_request(self, client, _):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)) as s3:
            sent = 0
            while data := (source := select.select([client, s3], [], [])[0][0]).recv(2**16):
                if source is s3:
                    client.sendall(data)
                    sent = 0
                elif self.fault is None or (self.fault == "cut" and (sent := sent + len(data)) < 2**17):
                    s3.sendall(data)
                elif self.fault == "cut":
                    return
                elif self.fault == "silence":
                    self.met += 1
                    while self.fault:
                        time.sleep(0.01)
                    s3.sendall(data)
                else:
                    client.sendall(f"HTTP/1.1 {ANSWERS[self.fault]}\r\nContent-Length: 0\r\n".encode())
                    client.sendall(b"Connection: close\r\n\r\n")
                    while client.recv(2**16):
                        pass


@pytest.fixture
def relay(s3, monkeypatch):
    with Relay(s3.port) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.01,)).start()
        for name, value in (s3.env | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{relay.server_address[1]}"}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(blob_bucket, "S3Settings", partial(S3Settings, retries=0, rest_s=0, request_s=PATIENCE_S))
        yield relay
        relay.fault = None
        relay.shutdown()


@pytest.fixture
async def site(relay, new_site, s3):
    return await new_site.start(blobs=s3.new_bucket())


def stored(site):
    return set(site.services.blobs.older_than(None, math.inf))


def view(sha256, label="cup"):
    return View(label=label, image=Blob(sha256=sha256)).to_xml()


async def test_a_large_blob_goes_there_and_back_unless_it_is_cut_off_or_damaged(site, relay):
    data, relay.fault = random.Random(0).randbytes(6 * 2**20), "cut"
    refusal = (await site.http.post("/v1/blobs", content=data)).json()
    assert (refusal["code"], "connection to S3 failed" in refusal["detail"], stored(site)) == (
        "unavailable",
        True,
        set(),
    )
    relay.fault = None
    sha256 = await site.upload(data)
    assert (await site.http.get(f"/v1/blobs/{sha256}")).content == data
    site.services.blobs.write(sha256, data[:-1] + b"?")
    assert "damaged" in (await site.http.get(f"/v1/blobs/{sha256}")).json()["detail"]


@pytest.mark.parametrize("fault, words", [("500", "answers 500"), ("403", "denies access"), ("no bucket", "not there")])
async def test_a_failure_is_named_and_never_taken_for_a_missing_blob(site, relay, fault, words):
    there, in_ram = await site.upload(png()), await site.upload(png() + b" ", fleeting=True)
    first = await site.post(view(there), **{"Idempotency-Key": "once"})
    calls = [
        lambda: site.http.post("/v1/blobs", content=b"pixels"),
        lambda: site.http.get(f"/v1/blobs/{there}"),
        lambda: site.post(view(there)),
        lambda: site.post(view(in_ram)),
    ]
    relay.fault = fault
    for call in calls:
        refusal = (await call()).json()
        assert (refusal["code"], words in refusal["detail"]) == ("unavailable", True), refusal
    assert (await site.post(view(there), **{"Idempotency-Key": "once"})).json() == first.json()
    assert len(await site.ids()) == 1
    relay.fault = None
    assert [(await call()).is_success for call in calls] == [True] * 4
    assert {there, in_ram} < stored(site)
    assert (await site.post(view("0" * 64))).json()["code"] == "missing-blob"


async def test_a_silent_store_delays_only_what_needs_it(site, relay):
    sha256, loose = await site.upload(png()), await site.upload(b"loose")
    released, events = await site.insert(view(sha256)), await site.subscribe()
    relay.fault = "silence"
    waiting = [asyncio.create_task(site.services.keeper.destroy([loose]))]
    waiting += [asyncio.create_task(site.http.get(f"/v1/blobs/{sha256}")) for _ in range(40)]
    await until(lambda: relay.met >= 32)
    waiting.append(asyncio.create_task(site.post(view(sha256))))
    frame = await site.upload(b"frame", fleeting=True)
    ids = [await site.insert("<a/>"), await site.insert(f"<a @M m:fleeting='true' m:blob='{frame}'/>")]
    (await site.http.delete(f"/v1/documents/{released}")).raise_for_status()
    assert [event["id"] for event in await events.take(3)] == [*ids, released]
    assert (await site.http.get(f"/v1/blobs/{frame}")).content == b"frame"
    assert not any(task.done() for task in waiting)
    relay.fault = None
    deleted, *replies = await asyncio.gather(*waiting)
    assert (deleted, all(reply.is_success for reply in replies)) == (1, True)


async def test_a_clients_other_writes_pass_one_that_waits_for_the_store(site, relay):
    xml, refusals = view(await site.upload(png())), site.services.metrics.refusals
    relay.fault = "500"
    async with Memory.connect(profile=Profile(url=f"http://{site.address}", token=TOKEN), patience_s=60) as memory:
        waiting = asyncio.create_task(memory.insert(xml))
        await until(lambda: refusals["unavailable"])
        other = await memory.insert("<a/>", layer="feature")
        assert not waiting.done()
        relay.fault = None
        assert ((await waiting).revision, len(await site.ids())) == (other.revision + 1, 2)


async def test_a_time_limit_is_named(relay, new_site, s3, monkeypatch):
    monkeypatch.setenv("AWS_TIMEOUT", "50ms")
    relay.fault = "silence"
    with pytest.raises(Exception, match="does not answer in time"):
        await new_site.start(blobs=s3.new_bucket())


async def test_forgetting_empties_the_bucket_also_after_a_failure(site, relay, without_index):
    taught, replaced, kept = [await site.upload(png() + bytes(count)) for count in range(3)]
    await site.upload(png() + b"never named")
    await site.insert(view(taught))
    await site.insert(view(kept, "pen"))
    await site.http.delete(f"/v1/documents/{await site.insert(view(replaced, 'pen'))}")
    relay.fault = "500"
    assert "still on the disk" in (await site.http.delete("/v1/objects/cup")).json()["detail"]
    relay.fault = None
    assert (await site.http.delete("/v1/objects/cup")).json()["blobs"] == 3
    keys = {key for key, _ in site.services.blobs._objects(None)}
    assert keys == {"memory.json", "memory.json.clock", f"{kept[:2]}/{kept}"}


@pytest.mark.parametrize("lead_s", [-600, 600])
async def test_grace_does_not_depend_on_the_clock_of_s3(site, monkeypatch, tmp_path, lead_s):
    sha256, now_s = await site.upload(b"loose"), lambda: time.time() - lead_s
    monkeypatch.setattr(blob_bucket, "time", SimpleNamespace(time=now_s, monotonic=time.monotonic))
    other = store_at(tmp_path, site.services.blobs.place)
    assert [list(other.older_than(None, now_s() - age_s)) for age_s in (0, 300)] == [[sha256], []]


def test_without_credentials_no_client_is_made(monkeypatch, tmp_path):
    monkeypatch.setattr("activemem_server.storage.s3.S3Store", None)  # so that a broken guard can reach nothing
    monkeypatch.setattr("os.environ", {"AWS_ACCESS_KEY_ID": "half", "AWS_ROLE_ARN": "half"})
    with pytest.raises(InputError, match=r"needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.*AWS_METADATA_ENDPOINT"):
        store_at(tmp_path, "s3://bucket")
