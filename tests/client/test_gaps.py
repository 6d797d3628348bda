"""What a subscriber or an agent misses, it is told of."""

import asyncio
import shutil
import subprocess

import pytest

from activemem import Agent, DeadLetter, InputError, Memory, on
from activemem_server.storage.backups import back_up, restore
from tests.client.relay import Relay
from tests.faults.processes import SmallServer
from tests.harness import COMMAND, PATIENCE_S, until

HISTORY = 20
BLINK = "<blink xmlns:m='urn:activemem' m:fleeting='true'/>"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with SmallServer(tmp_path_factory.mktemp("server"), env={"HISTORY_CHANGES": str(HISTORY)}) as running:
        yield running


@pytest.fixture(autouse=True)
def _time_to_stop_on_a_slow_machine(monkeypatch):
    monkeypatch.setattr("activemem._runner._GRACE_S", PATIENCE_S)


class Reader(Agent):
    def __init__(self, test):
        self.seen, self.broken = [], False

    @on("/page", actions=["insert"], resume=True)
    async def read(self, event):
        assert not self.broken
        self.seen.append(event.id)

    async def on_gap(self, gap):
        if gap.reason == "trimmed":
            self.seen.append("gap")


async def burst(memory, xml, count):
    """More than a subscriber's queue holds, at once."""
    async with memory.transaction() as transaction:
        for _ in range(count):
            transaction.insert(xml, layer="episodic")
    return transaction.results[-1]


async def page(memory):
    return (await memory.insert("<page/>", layer="episodic")).id


async def trim(server, memory):
    floor = (await burst(memory, "<filler/>", 2 * HISTORY)).revision - HISTORY
    await until(lambda: f"history_floor {floor}.0" in server.http.get("/metrics").text)


async def stop(task):
    task.cancel()
    await asyncio.wait([task])


async def test_a_gap_is_an_event_if_asked_for_and_otherwise_a_warning(memory, caplog):
    async with memory.subscribe("/blink") as plain, memory.subscribe("/blink", gaps=True) as told:
        last = await burst(memory, BLINK, 40)
        assert (await told.next()).gap.reason == "behind"
        while (event := await plain.next()).id != last.id:
            assert event.xml
    assert "the subscription to /blink has a gap" in caplog.text


async def test_a_reconnection_is_a_gap(server, memory):
    async with (
        Relay(server) as relay,
        Memory.connect(profile=relay.profile) as far,
        far.subscribe("/blink", gaps=True) as events,
    ):
        relay.cut()
        await memory.insert(BLINK, layer="episodic")
        assert (await events.next()).gap.reason == "away"


async def test_an_agent_is_told_of_a_gap_and_status_counts_it(memory, run_agent):
    heard = []

    class Blinking(Agent):
        @on("/blink")
        async def see(self, event):
            heard.append(event.action)

        async def on_gap(self, gap):
            heard.append(gap.reason)

    async def is_counted():
        return [agent.gaps for agent in (await memory.status()).agents if agent.name == "blinking"] == [1]

    await run_agent(Blinking)
    await burst(memory, BLINK, 40)
    await memory.settled()
    assert heard[0] == "behind" and set(heard[1:]) == {"insert"}
    await until(is_counted)


async def test_watch_tells_of_a_gap_beside_its_output(server, memory):
    command = [*COMMAND, "watch", "/blink", "--json", "--count", "1"]
    watch = await asyncio.create_subprocess_exec(
        *command, env=server.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    assert b"Watching" in await watch.stderr.readline()
    await burst(memory, BLINK, 40)
    output, remarks = await watch.communicate()
    assert b'"action": "insert"' in output and b"Gap: this subscriber fell behind" in remarks


async def test_an_agent_whose_history_was_trimmed_catches_up_and_shows_what_is_lost(server, memory, run_agent):
    reader = Reader("trimmed")
    running = await run_agent(reader)
    before = await page(memory)
    await memory.settled()
    await stop(running)
    first, removed, second = [await page(memory) for _ in range(3)]
    await memory.remove(removed)
    await trim(server, memory)
    last = await page(memory)
    await run_agent(reader)
    await memory.settled()
    assert reader.seen == [before, "gap", first, second, last]
    (letter,) = (await memory.status()).dead_letters
    assert letter.document is None and "has been trimmed" in letter.error


async def test_a_dead_letter_outlasts_its_document_and_the_history(server, memory, run_agent, monkeypatch):
    monkeypatch.setattr("activemem._lease_holder._RETRY_AFTER_S", ())
    reader = Reader("kept")
    reader.broken = True
    await run_agent(reader)
    id = await page(memory)
    await memory.settled()
    await memory.remove(id)
    await trim(server, memory)
    reader.broken = False
    (letter,) = await memory.find(DeadLetter)
    assert await memory.replay(letter.id) is None
    assert reader.seen == [id]


async def test_agents_go_on_in_a_restored_memory_and_show_it(server, memory, run_agent, tmp_path):
    older, younger = Reader("older"), Reader("younger")
    running = await run_agent(older)
    await stop(running)
    kept = await page(memory)
    back_up(server.data, tmp_path / "backup")
    await run_agent(older)
    await run_agent(younger)
    lost = await page(memory)
    await memory.settled()

    server.stop()
    shutil.rmtree(server.data)
    restore(tmp_path / "backup", server.data)
    server.start()  # the agents share this thread, so they are not back before the next write
    new = server.http.post("/v1/documents?layer=episodic", content="<page/>").json()["id"]
    await until(lambda: new in older.seen and new in younger.seen)
    assert (older.seen, younger.seen) == ([kept, lost, kept, new], [lost, new])
    assert ["was restored" in letter.error for letter in await memory.find(DeadLetter)] == [True, True]


@pytest.mark.parametrize("options", [{"after": 0, "snapshot": True}, {"after": 0, "latest": True}, {"memory_id": "m"}])
async def test_an_option_that_would_be_ignored_is_refused(memory, options):
    with pytest.raises(InputError):
        memory.subscribe("/page", **options)
