"""Two servers with TLS, on PostgreSQL and S3, meet each fault in turn while random clients and an agent work.

All that the clients saw must fit one history. Two writers, or a stale, lost or doubled write, would break that.
"""

import asyncio
import signal
import sys
import threading
from contextlib import AsyncExitStack
from types import SimpleNamespace

import pytest
from lxml import etree

import activemem
from activemem import Memory, Profile
from activemem_schemas.invitation import Invitation, IssuedInvitation
from activemem_schemas.names import M
from tests.client.relay import Relay
from tests.failover.servers import TOKEN, Peer, roles
from tests.faults.clients import Clients, version_in
from tests.faults.model import Model
from tests.faults.processes import EchoProcess
from tests.faults.test_histories import all_views_agree, progress
from tests.harness import PATIENCE_S, until
from tests.server.memory.test_s3 import Relay as S3Relay
from tests.services import PostgreSQL

pytestmark = [pytest.mark.skipif(sys.platform == "win32", reason="freezes processes"), pytest.mark.timeout(900)]


class Faults:
    """Each gets the active server and the standby, and leaves both able to recover."""

    def __init__(self, database, s3, paths_to_database):
        self._database, self._s3, self._paths = database, s3, paths_to_database

    async def kill(self, active, standby):
        await active.end(signal.SIGKILL)
        await until(standby.is_active)
        active.launch()

    async def freeze(self, active, standby):
        """Calls reach it while it is frozen, so it finds them waiting before it can have noticed anything."""
        fleeting = {"params": {"layer": "feature"}, "content": "<glimpse xmlns:m='urn:activemem' m:fleeting='true'/>"}
        calls = [("GET", "/health", {}), ("POST", "/v1/query", {"json": {"xquery": "1"}}), ("GET", "/v1/documents", {})]
        calls.append(("POST", "/v1/documents", fleeting))
        async with active.http.stream("GET", "/v1/events") as stream:
            await asyncio.gather(*(active.http.get("/health") for _ in calls))  # opens their connections
            await active.freeze()
            waiting = asyncio.gather(*(active.http.request(*call[:2], **call[2]) for call in calls))
            await until(standby.is_active)
            active.wake()
            assert [(reply.status_code, "standby" in reply.text) for reply in await waiting] == [(503, True)] * 4
            assert b"glimpse" not in await stream.aread()

    async def cut_off(self, active, standby):
        """PostgreSQL still hears it, so it does not learn what became of its last commit."""
        self._paths[active].deaf = True
        await until(standby.is_active)
        self._paths[active].cut()
        assert not await active.is_active()

    async def crash_postgresql(self, active, standby):
        await asyncio.to_thread(self._database.stop, signal.SIGQUIT)

        async def none_is_active():
            return not (await active.is_active() or await standby.is_active())

        await until(none_is_active)
        await asyncio.to_thread(self._database.start)

    async def fail_s3(self, active, standby):
        """It breaks off an erasure, and the server that began that is then stopped."""
        blob = (await active.http.post("/v1/blobs", content=b"a portrait")).json()["sha256"]
        await active.insert(f"<portrait xmlns:m='urn:activemem' label='uncle' m:blob='{blob}'/>")
        self._s3.fault = "500"
        assert (await active.http.post("/v1/blobs", content=b"refused")).json()["code"] == "unavailable"
        assert "the erasure has begun" in (await active.http.delete("/v1/objects/uncle")).text
        await active.end(signal.SIGTERM)
        assert active.process.returncode == 0
        await until(standby.is_active)
        await standby.insert("<without-a-blob/>")
        self._s3.fault = None
        active.launch()

        async def is_erased():
            return (await standby.http.get(f"/v1/blobs/{blob}")).status_code == 404

        await until(is_erased)


async def invited(server, name):
    issued = IssuedInvitation(**(await server.http.post("/v1/invitations", json={"name": name, "manage": True})).json())
    invitation = Invitation(tuple(issued.addresses), issued.port, issued.code, issued.fingerprint)
    return (await activemem.join(str(invitation)))[0]


async def test_every_guarantee_holds_across_takeovers(tmp_path, s3):
    clients, bucket, paths = Clients(seed=1), s3.new_bucket(), {}
    async with AsyncExitStack() as stack:
        database = stack.enter_context(PostgreSQL())
        journal = database.new_database()
        path_to_s3 = stack.enter_context(S3Relay(s3.port))
        threading.Thread(target=path_to_s3.serve_forever, daemon=True).start()
        stack.callback(path_to_s3.shutdown)

        async def start(name):
            path = await stack.enter_async_context(Relay(SimpleNamespace(port=database.port, token="")))
            url = journal.replace(f"127.0.0.1:{database.port}", path.profile.url.removeprefix("http://"))
            env = s3.env | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{path_to_s3.server_address[1]}"}
            server = await stack.enter_async_context(Peer(tmp_path / name, url, bucket, tls=True, env=env))
            paths[server] = path
            return server

        def connect(profile):
            return stack.enter_async_context(Memory.connect(profile=profile, patience_s=PATIENCE_S, wait_s=PATIENCE_S))

        first = await start("first")
        await until(first.is_active)
        guest, revoked, demoted = [await invited(first, name) for name in ("guest", "revoked", "demoted")]
        second = await start("second")
        await roles(first, second)
        (await first.http.delete("/v1/clients/revoked")).raise_for_status()
        (await first.http.put("/v1/clients/demoted/rights", json={"read_only": True})).raise_for_status()

        async def names_the_standby():
            return second.url in (await first.http.get("/health")).json()["servers"]

        await until(names_the_standby)
        owner = Profile(url=f"{second.url},{first.url}", token=TOKEN, certificate=second.certificate.read_text())
        assert (guest.urls, guest.certificate) == ((first.url,), owner.certificate)
        writer, reader = await connect(guest), await connect(owner)
        memory_id = (await reader.status()).memory

        first.env |= {"ACTIVEMEM_URL": first.url, "ACTIVEMEM_CERTIFICATE": str(first.certificate)}
        agent = EchoProcess(first)
        agent.start()
        stack.callback(agent.kill)

        async def working_copies():
            return [each.instance for each in (await reader.status()).agents if each.cursor is not None]

        copies = await until(working_copies)
        faults = Faults(database, path_to_s3, paths)
        async with asyncio.TaskGroup() as tasks:
            work = [clients.write(writer, pipelined=True), clients.write(reader, pipelined=False), clients.get(reader)]
            work += [clients.give_jobs(writer), clients.have_things_forgotten(reader), clients.query(writer)]
            workers = [*map(tasks.create_task, work)]
            watchers = [tasks.create_task(clients.watch(*each)) for each in ((writer, ""), (reader, "a"))]
            for fault in (faults.kill, faults.freeze, faults.cut_off, faults.crash_postgresql, faults.fail_s3):
                active, standby = await roles(first, second)
                await progress(clients.history, answers=1)
                print(fault.__name__)
                await fault(active, standby)
            await progress(clients.history, answers=1)
            clients.writing = False
            await asyncio.wait(workers)
            await until(lambda: all_views_agree(reader, clients))
            for watcher in watchers:
                watcher.cancel()

        model = Model(clients.history)
        model.check()
        assert clients.lost_cursors == clients.full_disks == 0
        items = [each async for each in reader.find_xml("/item")]
        assert {each.id: version_in(each.xml) for each in items} == model.states[-1]
        with_blobs = [root for root in (etree.fromstring(each.xml) for each in items) if root.get(M + "blob")]
        assert [await reader.read(root.get(M + "blob")) for root in with_blobs] == [
            root.get("value").encode() for root in with_blobs
        ]
        await until(lambda: reader.query("$memory/echo[@job = $last]", last=clients.jobs[-1]))
        assert sorted(await reader.query("$memory/echo/string(@job)")) == sorted(clients.jobs)
        assert (await working_copies(), (await reader.status()).memory) == (copies, memory_id)

        active, standby = await roles(first, second)
        assert (await connect(guest.model_copy(update={"url": standby.url, "learned": ()}))).url == active.url
        for client, status in ((revoked, 401), (demoted, 403)):
            headers = {"Authorization": f"Bearer {client.token}"}
            assert (await active.http.post("/v1/blobs", content=b"x", headers=headers)).status_code == status
        for log in (first.log.read_text(), second.log.read_text()):
            assert "Traceback" not in log and database.password not in log
