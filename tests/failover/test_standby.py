"""What a standby does and refuses, and what happens when PostgreSQL comes back older than it was."""

import asyncio
import gc
import os
import shutil
import signal
import sys
import weakref
from contextlib import suppress

import httpx
import pytest

from activemem import CursorLost, Memory, Profile
from activemem_cli import hosting
from activemem_server.roles import Roles
from activemem_server.settings import Settings
from activemem_server.standby.roster import Roster
from activemem_server.standby.terms import Credentials, Term, Terms
from activemem_server.storage.fleeting import FleetingBuffer
from tests.failover.servers import TOKEN, Peer, roles
from tests.harness import PATIENCE_S, run, until
from tests.services import PostgreSQL

pytestmark = [pytest.mark.skipif(sys.platform == "win32", reason="freezes processes"), pytest.mark.timeout(900)]

NOTES = "$memory/note/string()"


async def first_event_id(server):
    async with server.http.stream("GET", "/v1/events") as stream:
        return await anext(line.removeprefix("id: ") async for line in stream.aiter_lines() if line.startswith("id: "))


async def test_a_standby_from_its_start_through_a_restored_database_to_its_takeover(tmp_path):
    """One story, as starting a pair of servers costs more than any of its parts."""
    with PostgreSQL() as database:
        storage = database.new_database(), tmp_path / "blobs"
        database.stop()
        async with Peer(tmp_path / "first", *storage) as first, Peer(tmp_path / "second", *storage) as second:

            async def says_that_it_waits():
                with suppress(httpx.TransportError):
                    return "standby: it cannot reach" in (await first.http.get("/health")).text

            await until(says_that_it_waits)
            database.start()
            active, standby = await roles(first, second)
            async with Peer(tmp_path / "stranger", *storage, token="another token") as stranger:
                await follows_erasures_and_serves_nothing(active, standby)
                assert await asyncio.to_thread(stranger.process.wait, PATIENCE_S) == 1
                assert "give every server the same ACTIVEMEM_TOKEN" in stranger.log.read_text()
                assert not (stranger.data / "index" / "manifest").exists()

            both = Profile(url=f"{first.url},{second.url}", token=TOKEN)
            async with Memory.connect(profile=both, patience_s=PATIENCE_S, wait_s=PATIENCE_S) as memory:
                active, standby = await loses_a_note_to_a_restore(database, memory, first, second)
                await carries_on_with_all_that_was_set_up(active, standby)
                assert await memory.query(NOTES) == ["kept", "new", "newer"]
                await until(lambda: not standby.index_holds("soon-lost"))


async def follows_erasures_and_serves_nothing(active, standby):
    await active.insert("<secret label='diary'><under-the-mattress/></secret>")
    await until(lambda: standby.index_holds("under-the-mattress"))
    (await active.http.delete("/v1/objects/diary")).raise_for_status()
    await until(lambda: not standby.index_holds("under-the-mattress"))

    refusal = await standby.http.get("/v1/documents")
    assert (refusal.status_code, refusal.json()["code"]) == (503, "unavailable")
    assert f"standby: the active one is at {active.url}" in refusal.text
    assert standby.log.read_text().count(f"This server is a standby: the active one is at {active.url}") == 1
    assert (await standby.http.get("/metrics", headers={"Authorization": "Bearer x"})).status_code == 401
    assert "activemem_active 1.0" in (await active.http.get("/metrics")).text


async def loses_a_note_to_a_restore(database, memory, *servers):
    """Gives the active server and the standby, which was frozen throughout the restore."""
    earlier = database.folder / "earlier"
    await memory.insert("<note>kept</note>", layer="episodic")
    database.stop()
    shutil.copytree(database.data, earlier)
    database.start()

    async with memory.subscribe("/note") as events:
        await memory.insert("<note><soon-lost/></note>", layer="episodic")
        assert "soon-lost" in (await events.next()).xml
        active, standby = await roles(*servers)
        event_id = await first_event_id(active)
        await until(lambda: active.index_holds("soon-lost") and standby.index_holds("soon-lost"))

        await standby.freeze()  # until the lost revision has been given to another change
        database.stop()
        shutil.copytree(earlier, database.data, dirs_exist_ok=True)
        database.start()
        for text in ("new", "newer"):
            await memory.insert(f"<note>{text}</note>", layer="episodic")
        standby.wake()

        assert await memory.query(NOTES) == ["kept", "new", "newer"]
        with pytest.raises(CursorLost):
            await events.next()
    assert (await active.http.get("/v1/events", headers={"Last-Event-ID": event_id})).status_code == 410
    return active, standby


async def carries_on_with_all_that_was_set_up(active, standby):
    xsd = "<schema xmlns='http://www.w3.org/2001/XMLSchema'><element name='count' type='int'/></schema>"
    (await active.http.put("/v1/schemas", params={"layer": "episodic"}, content=xsd)).raise_for_status()
    policy = {"params": {"layer": "feature"}, "content": "<policy match='/litter' keep-newest='1'/>"}
    (await active.http.post("/v1/documents", **policy)).raise_for_status()
    event_id = await first_event_id(active)
    await active.end(signal.SIGTERM)
    await until(standby.is_active)
    assert f"This server is now the active one, at revision {event_id.partition(':')[2]}" in standby.log.read_text()

    assert (await standby.http.post("/v1/documents", content="<count>many</count>")).json()["code"] == "invalid"
    await standby.insert("<litter/>")
    await standby.insert("<litter/>")

    async def one_is_left():
        return len((await standby.http.get("/v1/documents", params={"xpath": "/litter"})).json()["documents"]) == 1

    await until(one_is_left)
    async with standby.http.stream("GET", "/v1/events", headers={"Last-Event-ID": event_id}) as stream:
        assert stream.status_code == 200


async def test_a_lone_server_drops_its_fleeting_pictures_with_the_lock_and_takes_that_again(tmp_path, postgresql):
    settings = Settings(tmp_path, TOKEN, 7420, journal=postgresql.new_database())
    server, earlier = Roles(settings, Roster(settings), None), weakref.WeakSet(fleeting_buffers())
    running = asyncio.create_task(server.run(None))
    transport, headers = httpx.ASGITransport(server.door), {"Authorization": f"Bearer {TOKEN}"}
    async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1", headers=headers) as http:

        async def status_of(path):
            return (await asyncio.create_task(http.get(path))).status_code  # a task, which the server may cancel

        async def is_active():
            return await status_of("/health") == 200

        try:
            await until(is_active)
            blob = (await http.post("/v1/blobs", params={"fleeting": True}, content=b"a frame")).json()["sha256"]
            assert await status_of(f"/v1/blobs/{blob}") == 200
            [buffer] = [weakref.ref(each) for each in fleeting_buffers() if each not in earlier]
            others = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
            postgresql.sql(f"SELECT pg_terminate_backend(pid) FROM {others}", settings.journal)
            await until(lambda: getattr(buffer(), "size", 0) == 0)
            await until(is_active)
            await until(lambda: gc.collect() >= 0 and buffer() is None)
            assert await status_of(f"/v1/blobs/{blob}") == 404
        finally:
            server.stopping.set()
            await running


def fleeting_buffers():
    return [each for each in gc.get_objects() if type(each) is FleetingBuffer]


def test_a_server_that_is_given_its_token_says_what_its_machines_commands_need(monkeypatch):
    monkeypatch.setenv("ACTIVEMEM_TOKEN", TOKEN)
    advice = hosting.how_to_invite("https://a,https://b", "my data/certificate.pem")
    assert advice.endswith("export ACTIVEMEM_URL=https://a,https://b ACTIVEMEM_CERTIFICATE='my data/certificate.pem'")
    assert TOKEN not in advice


def test_a_position_counts_only_up_to_the_end_of_its_term():
    terms = Terms(history=[Term("a", 0), Term("b", 10)])
    assert terms.include("a", 10, head=20) and terms.include("b", 20, head=20) and terms.include("b", 3, head=20)
    assert not any(terms.include(*position, head=20) for position in [("a", 11), ("b", 21), ("lost", 1)])


@pytest.mark.parametrize(("certificate", "advice"), [(None, "with --lan"), ("other", "the same --certificate")])
def test_a_standby_needs_the_active_servers_certificate(certificate, advice):
    active = Credentials(token="t", certificate="pinned")
    assert active.mismatch(active) is None
    assert advice in Credentials(token="t", certificate=certificate).mismatch(active)


@pytest.mark.parametrize(
    ("variable", "value", "advice"),
    [
        ("ACTIVEMEM_JOURNAL", "mysql://me:hunter2@127.0.0.1/lab", "take a PostgreSQL URL"),
        ("ACTIVEMEM_JOURNAL", "postgresql://me:hunter2/x@127.0.0.1/lab", "percent-encode"),
        ("ACTIVEMEM_BLOBS", "s3://me:hunter2@bucket", "AWS_SECRET_ACCESS_KEY"),
    ],
)
def test_a_wrong_url_is_refused_without_being_quoted(variable, value, advice, tmp_path):
    said = run("serve", "--data", tmp_path, env=os.environ | {variable: value}, check=False).stderr
    assert advice in said and "hunter2" not in said
