"""Nothing that is in use is deleted, and a store serves one memory."""

import asyncio
import hashlib
import math
import random
import shutil
import threading
from contextlib import closing

import pytest

from activemem import InputError
from activemem_server.storage.backends import open_journal
from activemem_server.storage.blob_stores import open_blobs
from activemem_server.storage.blobs import BlobsUnavailable
from tests.harness import PATIENCE_S, until


def naming(sha256, id="a"):
    return f"<a @M m:id='{id}' m:blob='{sha256}'/>"


class Pause:
    """Stops a call to the store just before it acts."""

    def __init__(self, monkeypatch, store, name):
        self.reached, self.go, real = threading.Event(), threading.Event(), getattr(store, name)

        def paused(*arguments):
            self.reached.set()
            self.go.wait(PATIENCE_S)
            return real(*arguments)

        monkeypatch.setattr(store, name, paused)


async def test_a_write_that_comes_during_a_deletion_is_refused_and_holds_up_no_other(site, monkeypatch):
    sha256, pause = await site.upload(b"loose"), Pause(monkeypatch, site.services.blobs, "destroy")
    deleting = asyncio.create_task(site.services.keeper.destroy([sha256]))
    await until(pause.reached.is_set)
    late = asyncio.create_task(site.post(naming(sha256)))
    await site.insert("<other/>")
    pause.go.set()
    assert (await deleting, (await late).json()["code"]) == (1, "missing-blob")


async def test_a_deletion_that_comes_during_a_write_spares_its_blob(site, monkeypatch):
    sha256, pause = await site.upload(b"loose"), Pause(monkeypatch, site.services.blobs, "size")
    writing = asyncio.create_task(site.insert(naming(sha256)))
    await until(pause.reached.is_set)
    deleting = asyncio.create_task(site.services.keeper.destroy([sha256]))
    await site.insert("<other/>")
    pause.go.set()
    assert (await writing, await deleting, site.services.blobs.size(sha256)) == ("a", 0, 5)


async def test_a_refused_write_leaves_no_fleeting_blob_on_the_disk(site):
    kept, uploaded = await site.upload(b"kept", fleeting=True), await site.upload(b"uploaded")
    refused = await site.upload(b"refused", fleeting=True)
    await site.upload(b"uploaded", fleeting=True)
    await site.insert(naming(kept))
    assert [(await site.post(naming(each))).status_code for each in (uploaded, refused)] == [409, 409]
    await until(lambda: set(site.services.blobs.older_than(None, math.inf)) == {kept, uploaded})


async def test_a_server_that_has_lost_the_lock_deletes_nothing(site, monkeypatch):
    sha256 = await site.upload(b"loose")
    monkeypatch.setattr(site.services.keeper, "_is_held", lambda: False)
    with pytest.raises(Exception, match="no longer the active one"):
        await site.services.keeper.destroy([sha256])
    assert site.services.blobs.size(sha256) == 5


async def test_a_damaged_blob_is_mended_when_a_frame_brings_its_bytes_again(site):
    await site.insert(naming(sha256 := await site.upload(b"pixels")))
    site.services.blobs.path(sha256).write_bytes(b"pixelz")
    await site.insert(naming(await site.upload(b"pixels", fleeting=True), "b"))
    assert site.services.blobs.path(sha256).read_bytes() == b"pixels"


async def test_a_shared_folder_that_is_not_mounted_is_not_taken_for_empty(new_site, tmp_path_factory):
    shared = tmp_path_factory.mktemp("share") / "blobs"
    site = await new_site.start(blobs=str(shared))
    sha256 = await site.upload(b"pixels")
    shared.rename(shared.with_name("away"))
    shared.mkdir()
    replies = [await site.http.get(f"/v1/blobs/{sha256}"), await site.post(naming(sha256))]
    replies.append(await site.http.post("/v1/blobs", content=b"more"))
    assert [reply.json()["code"] for reply in replies] == ["unavailable"] * 3
    with pytest.raises(BlobsUnavailable, match="still mounted"):
        await site.services.forgetter.collect_blobs()


@pytest.mark.parametrize("fleeting", [False, True])
async def test_a_part_of_a_blob_can_be_asked_for(site, fleeting):
    data = random.Random(0).randbytes(3_000_000)
    path = f"/v1/blobs/{await site.upload(data, fleeting=fleeting)}"
    for asked, status, part, content in [
        ("2-4", 206, "2-4", data[2:5]),
        ("7-", 206, "7-2999999", data[7:]),
        ("-2", 206, "2999998-2999999", data[-2:]),
        ("2999999-4000000", 206, "2999999-2999999", data[-1:]),
        ("0-1,5-6", 200, None, data),
        ("3000000-", 416, "*", None),
    ]:
        reply = await site.http.get(path, headers={"Range": f"bytes={asked}"})
        assert (reply.status_code, reply.headers.get("Content-Range")) == (status, part and f"bytes {part}/3000000")
        assert content in (None, reply.content)


def opened(data, where=None):
    data.mkdir(exist_ok=True)
    with closing(open_journal(data, None)) as journal:
        return open_blobs(data, where and str(where), journal)


def test_a_store_and_a_journal_belong_to_each_other(tmp_path):
    one, two, shared, empty = (tmp_path / name for name in ("one", "two", "shared", "empty"))
    opened(one, shared)
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "holiday.jpg").touch()
    opened(two).write(hashlib.sha256(b"").hexdigest(), b"")
    for data, where, words in [
        (tmp_path / "new", shared, "another memory"),
        (one, two / "blobs", "another memory"),
        (one, empty, f"blobs are in {shared}"),
        (one, None, f"blobs are in {shared}"),
        (two, empty, "activemem move"),
        (tmp_path / "new", tmp_path / "photos", "not empty"),
    ]:
        with pytest.raises(InputError, match=words):
            opened(data, where)
    assert not empty.exists()
    opened(one, shared.rename(tmp_path / "mounted elsewhere"))


def test_an_embedded_memory_starts_with_unmarked_blobs_or_none(tmp_path):
    opened(tmp_path).write(sha256 := hashlib.sha256(b"").hexdigest(), b"")
    (tmp_path / "blobs" / "memory.json").unlink()
    assert opened(tmp_path).size(sha256) == 0
    shutil.rmtree(tmp_path / "blobs")
    assert opened(tmp_path).is_empty()
