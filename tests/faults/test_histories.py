"""Random clients under faults, with all that they saw checked against a model.

ACTIVEMEM_FAULT_ROUNDS=20 runs each fault that many times, and ACTIVEMEM_FAULT_SEED=N chooses other orders.
"""

import asyncio
import os
import random
import sys
from contextlib import AsyncExitStack, asynccontextmanager

import pytest
from lxml import etree

from activemem import Memory
from activemem_schemas.names import M
from activemem_server.storage.integrity import check
from tests.client.relay import Relay
from tests.faults.clients import HISTORY_CHANGES, KEYS, Clients, version_in
from tests.faults.model import Model
from tests.faults.nemesis import Nemesis
from tests.faults.processes import EchoProcess, SmallServer
from tests.harness import PATIENCE_S, until

ROUNDS = int(os.environ.get("ACTIVEMEM_FAULT_ROUNDS", 1))
SEED = int(os.environ.get("ACTIVEMEM_FAULT_SEED", 1))

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="limits another process's files"),
    pytest.mark.timeout(900 * ROUNDS),
]


@asynccontextmanager
async def busy(server, relay, clients, *, absence_s=0):
    """Clients run inside the block. After it they finish, and every view of the memory must agree."""
    async with AsyncExitStack() as stack:

        def connect():
            return stack.enter_async_context(Memory.connect(profile=relay.profile, patience_s=PATIENCE_S, wait_s=60))

        first, second, reader = await connect(), await connect(), await connect()
        async with asyncio.TaskGroup() as tasks:
            workers = [
                tasks.create_task(work)
                for work in (
                    clients.write(first, pipelined=True),
                    clients.write(first, pipelined=True),
                    clients.write(second, pipelined=False),
                    clients.give_jobs(second),
                    clients.have_things_forgotten(second),
                    clients.get(reader),
                    clients.query(reader),
                )
            ]
            watchers = [
                tasks.create_task(clients.watch(reader, prefix, longest_absence_s=absence_s)) for prefix in ("", "a")
            ]
            yield reader
            clients.writing = False
            await asyncio.wait(workers)
            await clients.query_once(reader)
            await until(lambda: all_views_agree(reader, clients))
            for watcher in watchers:
                watcher.cancel()
        model = Model(clients.history)
        model.check()
        items = [each async for each in reader.find_xml("/item")]
        assert {each.id: version_in(each.xml) for each in items} == model.states[-1]
        for root in (etree.fromstring(each.xml) for each in items):
            if root.get(M + "blob"):
                assert await reader.read(root.get(M + "blob")) == root.get("value").encode()
    assert check(server.data).faults == []


async def all_views_agree(memory, clients):
    """The journal, XQuery and the subscribers' mirrors, on the documents that the server forgets too."""
    stored = {each.id: version_in(each.xml) async for each in memory.find_xml()}
    return sorted(await memory.query("$memory/*/string(@m:id)")) == sorted(stored) and all(
        mirror == {id: each for id, each in stored.items() if id not in KEYS or each.value.startswith(prefix)}
        for prefix, mirror in clients.mirrors
    )


async def progress(history, answers=2):
    """Waits until writes are acknowledged and queries answered again."""
    writes, snapshots = len(history.writes), len(history.snapshots)
    await until(lambda: len(history.writes) > writes + 30 and len(history.snapshots) >= snapshots + answers)


async def test_every_guarantee_holds_under_every_fault(tmp_path):
    chance, clients = random.Random(SEED), Clients(SEED)
    with SmallServer(tmp_path) as server:
        agent = EchoProcess(server)
        agent.start()
        try:
            await until(lambda: any(a["cursor"] is not None for a in server.http.get("/v1/status").json()["agents"]))
            async with Relay(server) as relay, busy(server, relay, clients):
                faults = Nemesis(server, agent, relay, clients, chance).faults() * ROUNDS
                for fault in chance.sample(faults, len(faults)):
                    await progress(clients.history)
                    print(fault.__name__)
                    await fault()
                await progress(clients.history)
            async with server.connect() as memory:
                await until(lambda: memory.query("$memory/echo[@job = $last]", last=clients.jobs[-1]))
                assert sorted(await memory.query("$memory/echo/string(@job)")) == sorted(clients.jobs)
        finally:
            agent.kill()


async def test_resuming_races_with_forgetting_and_trimming(tmp_path):
    """So little history is kept that the index too keeps losing its place, and may answer only once writes stop."""
    clients = Clients(SEED)
    with SmallServer(tmp_path, env={"HISTORY_CHANGES": str(HISTORY_CHANGES)}) as server:
        async with Relay(server) as relay, busy(server, relay, clients, absence_s=1.5):
            for _ in range(3 * ROUNDS):
                await progress(clients.history, answers=0)
                relay.cut()
            await server.restart(kill=True)
            await progress(clients.history, answers=0)
            await until(lambda: clients.lost_cursors)
