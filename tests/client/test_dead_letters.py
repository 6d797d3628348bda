import asyncio
import json

import pytest

from activemem import Agent, DeadLetter, Refused, on
from activemem_schemas.document import parse_xml
from activemem_schemas.kinds.objects import Rename
from tests.harness import PATIENCE_S, until


@pytest.fixture(autouse=True)
def _quick_retries_and_slow_stops(monkeypatch):
    monkeypatch.setattr("activemem._lease_holder._RETRY_AFTER_S", (0, 0, 0))
    monkeypatch.setattr("activemem._runner._GRACE_S", PATIENCE_S)


class Worker(Agent):
    """Fails on a job for as long as `failures` holds a count for it."""

    def __init__(self, test):
        self.failures, self.calls = {}, []

    @on("/job | /rename", actions=["insert"], resume=True)
    async def work(self, event):
        self.calls.append(event.id)
        await self.before(event)
        if self.failures.get(event.id):
            self.failures[event.id] -= 1
            raise ValueError(f"cannot do\0 it, {self.failures[event.id]} to go")
        async with self.memory.transaction(completes=event) as transaction:
            transaction.insert(f"<done job='{event.id}' size='{len(event.xml)}'/>", layer="episodic")
        await self.after(event)

    async def before(self, event):
        pass

    after = before


@pytest.fixture
def worker(request):
    return Worker(request.node.name)


async def put(memory, id, xml="<job/>"):
    insert = {"action": "insert", "id": id, "layer": "episodic", "xml": xml.replace("@M", "xmlns:m='urn:activemem'")}
    await memory.request("POST", "/v1/transactions", json={"operations": [insert]})


async def done(memory):
    await memory.settled()
    return [parse_xml(each.xml).get("job") async for each in memory.find_xml("/done")]


async def stop(task):
    task.cancel()
    await asyncio.wait([task])


async def test_a_handler_that_fails_for_a_while_is_tried_again_in_its_place(memory, run_agent, worker):
    worker.failures["a"] = 3
    await run_agent(worker)
    await put(memory, "a")
    await put(memory, "b")
    assert await done(memory) == ["a", "b"]
    assert (await memory.status()).dead_letters == []


async def test_an_event_that_keeps_failing_is_kept_through_restarts_until_a_replay_succeeds(
    server, memory, run_agent, worker
):
    worker.failures["a"] = 5
    running = await run_agent(worker)
    await put(memory, "a", f"<job>{'&amp;' * 800_000}</job>")
    await put(memory, "b")
    assert await done(memory) == ["b"]
    await memory.remove("a")
    await stop(running)
    server.kill()
    await asyncio.to_thread(server.start)

    (letter,) = (await memory.status()).dead_letters
    assert (letter.document, letter.attempts, letter.error) == ("a", 4, "ValueError: cannot do  it, 1 to go")
    with pytest.raises(Refused, match="not running"):
        await memory.replay(letter.id)
    await run_agent(worker)
    assert (await memory.replay(letter.id)).error == "ValueError: cannot do  it, 0 to go"
    assert await memory.replay(letter.id) is None
    assert await done(memory) == ["b", "a"]
    assert [each async for each in memory.find_xml("/done[@job='a' and @size > 4000000]")]
    assert worker.calls == [*"aaaabaa"]
    assert (await memory.status()).dead_letter_count == 0


async def test_the_letter_and_the_cursor_are_one_transaction(memory, run_agent, worker, monkeypatch):
    worker.failures["a"] = 9
    await run_agent(worker)
    sent, write = [], worker.memory._writer.write
    monkeypatch.setattr(worker.memory._writer, "write", lambda message: sent.append(message) or write(message))
    await put(memory, "a")
    await memory.settled()
    (letter,), (message,) = await memory.find(DeadLetter), sent
    assert (message["operations"][0]["id"], message["fence"]["cursor"]) == (letter.id, letter.event.revision)


async def test_a_handler_that_fails_after_completing_its_event_is_not_run_again(memory, run_agent, worker):
    async def fail(event):
        raise ValueError

    worker.after = fail
    await run_agent(worker)
    await put(memory, "a")
    assert await done(memory) == ["a"]
    assert await memory.find(DeadLetter) == []


async def test_an_event_whose_background_work_fails_is_kept(memory, run_agent):
    class Deferring(Agent):
        @on("/job", actions=["insert"], resume=True)
        async def begin(self, event):
            self.background(self.memory.get("nothing"))

    await run_agent(Deferring)
    await put(memory, "a")
    await memory.settled()
    assert [letter.event.id for letter in await memory.find(DeadLetter)] == ["a"]


async def test_a_handler_that_fails_on_everything_keeps_no_letter_about_a_letter(memory, run_agent):
    class Hopeless(Agent):
        @on("/*", actions=["insert"], resume=True)
        async def fail(self, event):
            raise ValueError

    await run_agent(Hopeless)
    await put(memory, "a")
    await memory.settled()
    assert len(await memory.find(DeadLetter)) == 1


async def test_the_command_shows_replays_and_discards(cli, memory, run_agent, worker):
    async def command(*arguments, **options):
        return await asyncio.to_thread(cli, *arguments, **options)

    worker.failures = {"a": 4, "b": 9}
    await run_agent(worker)
    await put(memory, "a")
    await put(memory, "b")
    await memory.settled()
    shown = (await command("status")).stdout
    assert "Dead letters: 2" in shown and "insert job b" in shown and "5 to go" in shown
    replayed = await command("dead-letters", "replay", "--all", check=False)
    assert replayed.returncode == 1 and "1 of 2 could not be replayed" in replayed.stderr
    (left,) = json.loads((await command("dead-letters", "--json")).stdout)
    await command("dead-letters", "discard", left["id"])
    assert (await done(memory), await memory.find(DeadLetter)) == (["a"], [])


def is_on_the_disk(server, word):
    return any(word in path.read_bytes() for path in server.data.glob("blobs/*/*"))


async def test_forgetting_an_object_erases_the_events_that_were_kept_about_it(server, memory, run_agent, worker):
    worker.failures = dict.fromkeys(("labelled", "derived", "removed", "renamed", "renaming", "other"), 9)
    await stop(await run_agent(worker))
    await put(memory, "source", "<note label='zebra'/>")
    await put(memory, "labelled", "<job label='Zebra'>secret</job>")
    await put(memory, "derived", "<job @M m:from='source'>secret</job>")
    await put(memory, "removed", "<job @M m:from='source'>secret</job>")
    await put(memory, "renamed", "<job label='foal'>secret</job>")
    await put(memory, "other", "<job label='pen'/>")
    await memory.remove("removed")
    await memory.remove("renamed")
    await put(memory, "kept", "<note label='foal'/>")
    await memory.insert(Rename(id="renaming", old="foal", label="zebra"))
    await run_agent(worker)
    await memory.settled()
    assert len(await memory.find(DeadLetter)) == 6 and is_on_the_disk(server, b"secret")
    await memory.request("DELETE", "/v1/objects/zebra")
    assert [letter.event.id for letter in await memory.find(DeadLetter)] == ["other"]
    assert not is_on_the_disk(server, b"secret")


async def test_an_event_that_is_erased_while_it_is_tried_is_not_kept(server, memory, run_agent, worker):
    erased = asyncio.Event()
    worker.failures["a"], worker.before = 9, lambda event: erased.wait()
    await run_agent(worker)
    await put(memory, "source", "<note label='okapi'/>")
    await put(memory, "a", "<job @M m:from='source'>private</job>")
    await until(lambda: worker.calls)
    await memory.request("DELETE", "/v1/objects/okapi")
    erased.set()
    await memory.settled()
    assert await memory.find(DeadLetter) == [] and not is_on_the_disk(server, b"private")
