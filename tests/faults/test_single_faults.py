"""Faults whose effect a history of answers cannot show."""

import asyncio
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from websockets.asyncio.client import connect

from activemem import NotFound, Refused
from activemem_server.storage.files import blob_path
from activemem_server.storage.integrity import check
from tests.faults.processes import SmallServer, is_alive
from tests.faults.small_server import SEGMENT_DOCUMENTS
from tests.harness import until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's tools and namespaces")

CALLS = "fsync,fdatasync,pwrite64,write,writev,sendto,sendmsg,?rename,?renameat,renameat2"
STRACE = ("strace", "-D", "-f", "--seccomp-bpf", "-y", "-s", "5000", "-e", f"trace={CALLS}")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with SmallServer(tmp_path_factory.mktemp("server")) as running:
        yield running


def works(*command):
    return shutil.which(command[0]) and subprocess.run(command, capture_output=True).returncode == 0


def with_blob(server, content, **parameters):
    sha256 = server.http.post("/v1/blobs", content=content, params=parameters).raise_for_status().json()["sha256"]
    return sha256, f"<photo xmlns:m='urn:activemem' m:blob='{sha256}'/>"


def finished_calls(trace):
    """strace's lines, each at the moment when its call returned."""
    begun = {}
    for line in trace.splitlines():
        thread, _, call = line.partition(" ")
        call = call.lstrip()
        if call.endswith("<unfinished ...>"):
            begun[thread] = call
        else:
            yield begun.pop(thread, "") + call


async def test_the_sync_comes_before_the_acknowledgement(tmp_path):
    if not works(*STRACE, "-o", os.devnull, "true"):
        pytest.skip("strace is not installed, or may not trace here")
    server, trace = SmallServer(tmp_path, env={"UV_USE_IO_URING": "0"}), tmp_path / "trace"
    server.command = (*STRACE, "-o", trace, *server.command)
    with server:
        async with server.connect() as memory, memory.subscribe("/photo") as events:
            sha256, xml = with_blob(server, b"pixels", fleeting=True)
            by_http = server.http.post("/v1/documents?layer=episodic", content=xml).raise_for_status().json()["id"]
            by_socket = (await memory.insert(xml, layer="episodic")).id
            assert [(await events.next()).id for _ in range(2)] == [by_http, by_socket]
    await until(lambda: re.search(rf"^{server.process.pid} +\+\+\+", trace.read_text(), re.MULTILINE))
    calls = list(finished_calls(trace.read_text()))

    def first(pattern, after=-1):
        return next(number for number, call in enumerate(calls) if number > after and re.search(pattern, call))

    for id in (by_http, by_socket):
        written = first(rf"^pwrite64\(\d+<[^>]*-wal>.*{id}")
        synced = first(r"^f(data)?sync\(\d+<[^>]*-wal>.* = 0", after=written)
        assert synced < first(rf"^(write|send)\w*\(\d+<(socket|TCP).*{id}"), "an answer or event came before the sync"
    file_synced = first(r"^fsync\(\d+<[^>]*/blobs/incoming/.* = 0")
    named = first(rf"^rename.*{sha256}", after=file_synced)
    assert first(rf"^fsync\(\d+<[^>]*/blobs/{sha256[:2]}>", after=named) < first(rf"^pwrite64.*-wal>.*{by_http}")


async def test_a_disk_that_is_really_full_loses_nothing_and_recovers(tmp_path):
    if not works("unshare", "-rm", "mount", "-t", "tmpfs", "tmpfs", str(tmp_path)):
        pytest.skip("this user may not make a mount namespace")
    server = SmallServer(tmp_path)
    server.data.mkdir()
    mount = 'mount -t tmpfs -o size=12m tmpfs "$0" && exec "$@"'
    server.command = ("unshare", "-rm", "sh", "-c", mount, server.data, *server.command)
    with server:
        ballast = Path(f"/proc/{server.process.pid}/root{server.data}/ballast")
        async with server.connect() as memory:
            stored = [(await memory.insert("<note/>", layer="episodic")).id]
            assert await memory.query("count($memory)") == ["1"]
            with pytest.raises(OSError, match="No space"):
                ballast.write_bytes(bytes(12 << 20))
            with pytest.raises(Refused, match="free some space"):
                while True:
                    stored.append((await memory.insert(f"<note>{'x' * 50_000}</note>", layer="episodic")).id)
            assert server.http.post("/v1/blobs", content=bytes(4 << 20)).status_code == 507
            assert [each.id async for each in memory.find_xml()] == stored
            ballast.unlink()
            stored.append((await memory.insert("<note/>", layer="episodic")).id)
            assert sorted(await memory.query("$memory/note/string(@m:id)")) == sorted(stored)


async def test_a_subscriber_that_never_reads_holds_up_nobody_and_later_misses_nothing(server, memory):
    url, headers = f"ws://127.0.0.1:{server.port}/v1/events?xpath=/bulk", {"Authorization": f"Bearer {server.token}"}
    options = {"proxy": None, "max_queue": 1, "max_size": None, "ping_interval": None, "open_timeout": 120}
    bulk = f"<bulk xmlns:m='urn:activemem' m:fleeting='true' m:ttl='0.01'>{'x' * 200_000}</bulk>"
    async with connect(url, additional_headers=headers, **options) as deaf, memory.subscribe("/bulk[@kept]") as events:
        await deaf.recv()
        kept = []
        for _ in range(10):  # 20 MB, which is more than the sockets' buffers hold
            await asyncio.gather(*(memory.insert(bulk, layer="episodic") for _ in range(10)))
            kept.append((await memory.insert("<bulk kept='yes'/>", layer="episodic")).id)
            assert (await events.next()).id == kept[-1]
        heard = []
        while not heard or heard[-1].get("id") != kept[-1]:
            heard.append(json.loads(await deaf.recv()))
    assert [event["id"] for event in heard if event.get("id") and event["revision"]] == kept
    assert sum(event["revision"] is None for event in heard) < 100, "the server queued all that was not read"


async def test_a_damaged_or_deleted_blob_is_never_served_and_can_be_mended(server, memory):
    sha256, xml = with_blob(server, b"a picture")
    id = (await memory.insert(xml, layer="episodic")).id
    path = blob_path(server.data, sha256)
    for fault, hurt in [("damaged", lambda: path.write_bytes(b"a pictura")), ("missing", path.unlink)]:
        hurt()
        with pytest.raises(NotFound):
            await memory.request("GET", f"/v1/blobs/{sha256}")
        assert check(server.data).faults == [f"the blob {sha256} of {id} is {fault}"]
        with_blob(server, b"a picture")
        assert server.http.get(f"/v1/blobs/{sha256}").content == b"a picture"


async def test_an_erasure_may_be_repeated_while_it_is_under_way(memory):
    await memory.insert("<secret label='diary'/>", layer="episodic")
    replies = await asyncio.gather(*(memory.request("DELETE", "/v1/objects/diary") for _ in range(4)))
    assert sum(reply.json()["documents"].get("secret", 0) for reply in replies) <= 1
    assert [each async for each in memory.find_xml("/secret")] == []


async def test_equal_sized_segments_give_the_journals_answers(server, memory):
    await memory.query("1")
    for colour in ("red", "tan", "red", "red", "tan", "tan"):
        async with memory.transaction() as transaction:
            for _ in range(SEGMENT_DOCUMENTS):
                transaction.insert(f"<ball colour='{colour}'/>", layer="episodic")
        for path in ("/ball[@colour='red']", "/ball[@colour='tan']", "/ball"):
            listed = sorted([each.id async for each in memory.find_xml(path)])
            assert sorted(await memory.query(f"$memory{path}/string(@m:id)")) == listed
            assert await memory.query(f"count($memory{path})") == [str(len(listed))]


async def test_a_frozen_basex_costs_a_restart_of_it_and_nothing_else(server, memory):
    await memory.query("1")
    frozen = server.basex()
    frozen.suspend()
    query = asyncio.create_task(asyncio.to_thread(server.http.post, "/v1/query", json={"xquery": "1"}))
    written = await memory.insert("<note/>", layer="episodic")
    assert b"<note" in await memory.get_xml(written.id)
    reply = await query  # if the insert reached BaseX first, the query may outwait the restart
    assert reply.status_code in (422, 503) or reply.json()["items"] == ["1"]
    await until(lambda: not is_alive(frozen))
    assert await memory.query("count($memory/note)") == ["1"]


async def test_revisions_go_on_when_the_clock_steps_back(server, memory):
    async def stored_at():
        id = (await memory.insert("<tick/>", layer="episodic")).id
        ids.append(id)
        return re.search(r'm:stored="([^"]+)"', (await memory.get_xml(id)).decode())[1]

    async def stepped():
        return await stored_at() < before

    ids = []
    async with memory.subscribe("/tick | /brief") as events:
        before = await stored_at()
        server.process.send_signal(signal.SIGUSR1)
        await until(stepped)
        brief = (await memory.insert("<brief/>", layer="episodic", ttl_s=0.1)).id
        seen = [await events.next() for _ in range(len(ids) + 2)]
    assert [(each.action, each.id) for each in seen] == [*(("insert", id) for id in [*ids, brief]), ("remove", brief)]
    assert [each.id async for each in memory.find_xml("/tick")] == ids


@pytest.mark.parametrize("victim", ["server", "keeper"])
async def test_basex_does_not_outlive_what_started_it(server, memory, victim):
    await memory.query("1")
    basex = await until(server.basex)
    if victim == "server":
        await server.restart(kill=True)
    else:
        psutil.Process(basex.ppid()).kill()
    await until(lambda: not is_alive(basex))
    assert await memory.query("1") == ["1"]
