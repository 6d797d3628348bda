import asyncio

import numpy as np
import pytest

from activemem import Agent, Document, LeaseLost, Refused, every, on
from activemem._writer import Writer
from activemem_schemas.wire import Problem
from tests.harness import PATIENCE_S, until


class Ping(Document, layer="episodic"):
    n: int


class Pong(Document, layer="episodic"):
    n: int


class Echo(Agent):
    @on("/ping", actions=["insert"], resume=True)
    async def answer(self, event):
        async with self.memory.transaction(completes=event) as transaction:
            transaction.insert(Pong(n=event.document.n))


@pytest.fixture(autouse=True)
def _time_to_stop_on_a_slow_machine(monkeypatch):
    monkeypatch.setattr("activemem._runner._GRACE_S", PATIENCE_S)


async def pongs(memory):
    await memory.settled()
    return [pong.n for pong in await memory.find(Pong)]


async def stop(task):
    task.cancel()
    await asyncio.wait([task])


async def test_an_agent_catches_up_on_what_it_missed_and_repeats_nothing(memory, run_agent):
    class Resuming(Echo):
        pass

    first = await run_agent(Resuming)
    await memory.insert(Ping(n=1))
    assert await pongs(memory) == [1]
    await stop(first)
    await memory.insert(Ping(n=2))
    await run_agent(Resuming)
    assert await pongs(memory) == [1, 2]
    assert {pong.source for pong in await memory.find(Pong)} == {"owner/resuming"}


async def test_a_handler_that_does_not_resume_skips_a_bad_document_and_reports_it(memory, run_agent):
    class Skipping(Agent):
        @on("/ping", actions=["insert"])
        async def answer(self, event):
            await self.memory.insert(Pong(n=event.document.n))

    await run_agent(Skipping)
    bad = await memory.insert("<ping n='many'/>", layer="episodic")
    await memory.insert(Ping(n=3))
    assert await pongs(memory) == [3]

    async def reported():
        return next(agent.last_error for agent in (await memory.status()).agents if agent.name == "skipping")

    assert bad.id in await until(reported)


async def test_a_standby_stays_quiet_then_takes_over_and_the_old_copy_cannot_write(memory, run_agent):
    leases = []

    class Twin(Echo):
        async def start(self):
            leases.append(self.memory.lease)

    first = await run_agent(Twin)
    await run_agent(Twin, state="standby")
    await memory.insert(Ping(n=1))
    assert await pongs(memory) == [1]
    await stop(first)
    await memory.insert(Ping(n=2))
    await until(lambda: memory.find(Pong, "@n=2"))
    assert await pongs(memory) == [1, 2]
    memory.lease = leases[0]
    with pytest.raises(LeaseLost):
        await memory.insert(Pong(n=3))


async def test_an_agent_goes_on_through_a_restart_of_the_server(server, memory, run_agent):
    class Lasting(Echo):
        pass

    await run_agent(Lasting)
    await memory.insert(Ping(n=1))
    server.kill()
    await asyncio.to_thread(server.start)
    await memory.insert(Ping(n=2))
    await until(lambda: memory.find(Pong, "@n=2"))
    assert await pongs(memory) == [1, 2]


async def test_the_snapshot_comes_before_any_other_handler(memory, run_agent):
    order = []

    class Loading(Agent):
        async def start(self):
            await self.memory.insert(Ping(n=0))

        @on("/ping")
        async def a_live(self, event):
            order.append("ping")

        @on("/pong", snapshot=True)
        async def b_stored(self, event):
            order.append(event.action)

    await memory.insert(Pong(n=1))
    await run_agent(Loading)
    await memory.settled()
    assert order == ["insert", "synced", "ping"]


async def test_background_work_counts_as_lag_while_the_handlers_go_on(memory, run_agent):
    release, handled = asyncio.Event(), []

    class Slow(Agent):
        @on("/ping")
        async def begin(self, event):
            handled.append(event.id)
            self.background(self.finish(event.document.n))

        async def finish(self, n):
            await release.wait()
            await self.memory.insert(Pong(n=n))

    await run_agent(Slow)
    await asyncio.gather(memory.insert(Ping(n=1)), memory.insert(Ping(n=2)))
    await until(lambda: len(handled) == 2)
    assert not (await memory.status()).settled
    release.set()
    assert sorted(await pongs(memory)) == [1, 2]


async def test_copies_for_different_cameras_run_side_by_side_and_see_only_their_own(memory, run_agent):
    seen = []

    class Looking(Agent):
        @on("/frame", latest=True)
        async def look(self, event):
            seen.append((self.cameras, event.document.camera))

    for camera in ("left", "right"):
        await run_agent(Looking, cameras=[camera])
    for camera in ("left", "right"):
        await memory.publish_frame(np.zeros((8, 8, 3), np.uint8), camera=camera)
        await memory.settled()
    assert seen == [(("left",), "left"), (("right",), "right")]


async def test_timers_run_and_a_stopping_agent_can_still_write(memory, run_agent):
    ticks = []

    class Ticking(Agent):
        @every(0.01)
        async def tick(self):
            ticks.append(1)

        async def stop(self):
            await self.memory.insert(Pong(n=7))

    task = await run_agent(Ticking)
    await until(lambda: len(ticks) > 1)
    await stop(task)
    assert await pongs(memory) == [7]
    assert "ticking" not in [agent.name for agent in (await memory.status()).agents]


async def test_an_event_whose_background_work_was_cut_short_comes_again(memory, run_agent):
    release, handled = asyncio.Event(), []

    class Deferring(Agent):
        @on("/ping", actions=["insert"], resume=True)
        async def begin(self, event):
            handled.append(event.document.n)
            if event.document.n == 1:
                self.background(self.finish())

        async def finish(self):
            await release.wait()
            await self.memory.insert(Pong(n=1))

    first = await run_agent(Deferring)
    for n in range(3):
        await memory.insert(Ping(n=n))
    await until(lambda: len(handled) == 3)
    await stop(first)
    release.set()
    await run_agent(Deferring)
    assert await pongs(memory) == [1]
    assert handled == [0, 1, 2, 1, 2]


async def test_only_the_resuming_handler_moves_the_cursor(memory, run_agent):
    cursors = []

    class Mixed(Echo):
        @on("/pong", actions=["insert"])
        async def other(self, event):
            cursors.append(self.memory.transaction(completes=event).cursor)

    await run_agent(Mixed)
    await memory.insert(Ping(n=1))
    await memory.settled()
    assert cursors == [None]


async def test_a_handler_that_awaits_a_cancelled_task_is_skipped_and_the_next_event_still_comes(memory, run_agent):
    class Careless(Agent):
        @on("/ping")
        async def answer(self, event):
            if event.document.n == 1:
                task = asyncio.create_task(asyncio.sleep(1))
                task.cancel()
                await task
            await self.memory.insert(Pong(n=event.document.n))

    await run_agent(Careless)
    await memory.insert(Ping(n=1))
    await memory.insert(Ping(n=2))
    assert await pongs(memory) == [2]


async def test_an_agent_waits_for_room_on_a_full_disk(memory, run_agent, monkeypatch):
    refusals = [Refused(Problem(title="Full", status=507, detail="no room", code="disk-full"))]
    write = Writer.write

    async def full_once(writer, transaction):
        if "fence" in transaction and refusals:
            raise refusals.pop()
        return await write(writer, transaction)

    class Patient(Echo):
        pass

    monkeypatch.setattr(Writer, "write", full_once)
    await run_agent(Patient)
    await memory.insert(Ping(n=1))
    assert await pongs(memory) == [1]
    assert not refusals


def test_a_handler_that_could_not_work_is_refused_where_it_is_written():
    async def handler(self, event):
        pass

    with pytest.raises(TypeError, match="async def"):
        on("/ping")(lambda self, event: None)
    with pytest.raises(TypeError, match="marked twice"):
        on("/ping")(on("/pong")(handler))
    with pytest.raises(TypeError, match="takes an XPath"):
        on(Ping)


async def test_status_tells_who_provides_a_kind_for_which_camera(memory, run_agent, cli):
    class Providing(Agent):
        provides = [Ping, "pong"]

        async def start(self):
            self.provide_only_for("pong", ["left"])

    await run_agent(Providing, cameras=["left", "right"])
    status = await memory.status()
    asked = [("ping", None), ("ping", "right"), ("ping", "rear"), ("pong", "left"), ("pong", "right"), ("pose", None)]
    assert [len(status.providers(*each)) for each in asked] == [1, 1, 0, 1, 0, 0]
    assert "ping,pong" in (await asyncio.to_thread(cli, "status")).stdout
    with pytest.raises(TypeError, match="lists kinds"):
        type("Mistaken", (Agent,), {"provides": "pong"})
