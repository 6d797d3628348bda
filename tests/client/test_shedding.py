"""A handler with `busy_share`, on a machine with no CPU to spare."""

import asyncio

import pytest

from activemem import Agent, Document, on
from activemem._load import Load
from activemem_cli.commands import status
from tests.harness import until


class Tick(Document, layer="episodic", fleeting=True):
    n: int


async def test_it_pauses_only_when_events_wait_and_status_says_so(memory, run_agent, monkeypatch, capsys):
    seen, go_on, pauses = [], asyncio.Event(), asyncio.Queue()
    monkeypatch.setattr(Load, "is_full", lambda _: True)
    monkeypatch.setattr(Load, "give_way", lambda _, most_s: pauses.put(most_s))
    monkeypatch.setattr("activemem._lease_holder._SHOWN_SHED_S", 600)

    class Modest(Agent):
        @on("/tick", latest=True, busy_share=0.1)
        async def tick(self, event):
            seen.append(event.document.n)
            await go_on.wait()

    await run_agent(Modest)
    go_on.set()
    for n in (1, 2):
        await memory.insert(Tick(n=n))
        await memory.settled()
    assert pauses.empty()

    go_on.clear()
    for n in (3, 4, 5):
        await memory.insert(Tick(n=n))
    go_on.set()
    assert await pauses.get() > 0 and seen[-1] == 5

    async def shedding():
        found = await memory.status()
        return found if [each.shedding for each in found.agents if each.name == "modest"] == [["tick"]] else None

    status._show(await until(shedding), memory.url)
    assert "shedding work: modest (tick)" in capsys.readouterr().out


async def test_a_pause_ends_once_there_is_cpu_to_spare(monkeypatch):
    idle_s = iter([0, 0, 0, 1e6])
    monkeypatch.setattr("activemem._load._idle_s", lambda: next(idle_s))
    monkeypatch.setattr("activemem._load._SAMPLE_S", 1e-9)
    monkeypatch.setattr("activemem._load._STALE_S", 600)
    load = Load()
    load.is_full()
    assert load.is_full()
    await load.give_way(600)
    assert next(idle_s, None) is None


def test_only_a_handler_that_may_skip_events_can_give_way():
    with pytest.raises(TypeError, match="latest"):
        on("/tick", busy_share=0.5)
