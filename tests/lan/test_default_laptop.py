"""A laptop with a default invitation takes over the owner's agent, and drops what it has taught."""

import asyncio

import pytest

import activemem
from activemem import Agent, Document, Memory, ObjectModel, Unauthorized, View, on
from activemem.pictures import encode_image
from activemem_agents.learning.agent import Learning
from activemem_agents.teaching.agent import Teaching
from activemem_schemas.kinds.lessons import ViewProposal, ViewVerdict
from activemem_schemas.kinds.objects import Correction, Rename
from activemem_vision.sim import Desk
from tests.harness import PATIENCE_S, Server, run, until


class Reminder(Document, layer="episodic", xmlns="urn:my-lab"):
    label: str


class Reminders(Agent):
    @on("/rename", actions=["insert"])
    async def remind(self, event):
        await self.memory.insert(Reminder(label=event.document.label), derived_from=[event.id])


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("lan"), tls=True) as running:
        yield running


@pytest.fixture(scope="module")
def invited(server):
    return asyncio.run(activemem.join(server.cli("invite", "laptop").stdout))[0]


@pytest.fixture
def shown(quick_learning):
    image, box = Desk(0).teaching_views("mug", 1)[0]
    return {"image": encode_image(image), "box": box}


async def test_a_standby_on_a_default_laptop_goes_on_with_the_owners_documents(memory, run_agent, invited, shown):
    owners = await run_agent(Learning)
    taught = await memory.insert(View(label="cup", **shown))
    await memory.settled()
    agents = [asyncio.create_task(activemem.run_agent(kind, profile=invited)) for kind in (Learning, Reminders)]
    try:
        owners.cancel()
        await asyncio.wait([owners])

        async def both_run():
            return [agent.state for agent in (await memory.status()).agents] == ["running", "running"]

        await until(both_run)
        async with Memory.connect(profile=invited) as laptop:
            await laptop.insert(Rename(old="cup", label="mug"))
            await memory.settled()
            with pytest.raises(Unauthorized):
                await laptop.remove(taught.id)
        for kind, writer in ((View, "owner"), (Reminder, "laptop")):
            assert [(each.label, each.source.split("/")[0]) for each in await memory.find(kind)] == [("mug", writer)]

        await memory.insert(Correction(label="mug", actual="beaker", **shown))
        await memory.settled()
        await memory.insert(Rename(old="beaker", label="mug"))
        await memory.settled()
        assert [view.label for view in await memory.find(View)] == ["mug", "mug"]
        assert [(model.label, model.source) for model in await memory.find(ObjectModel)] == [("mug", "laptop/learning")]
        assert not await memory.find(Correction)
        assert not any(agent.last_error for agent in (await memory.status()).agents)
    finally:
        for agent in agents:
            agent.cancel()
        await asyncio.gather(*agents, return_exceptions=True)


async def test_a_default_laptop_drops_what_it_taught_through_the_owners_agents(
    server, memory, run_agent, invited, shown
):
    await run_agent(Learning)
    await run_agent(Teaching)
    proposal = await memory.insert(ViewProposal(label="cup", lesson="over", **shown))
    async with Memory.connect(profile=invited, patience_s=PATIENCE_S) as laptop:
        await laptop.insert(ViewVerdict(proposal=proposal.id, accept=True))
        await memory.settled()
        (taught,) = await memory.find(View)
        await memory.insert(View(label="cup", origin="track", **shown), derived_from=[taught.id])
        wrong = await laptop.insert(Correction(label="pen", actual="tin", **shown))
        await memory.settled()
    assert [view.label for view in await memory.find(View)] == ["cup", "cup", "tin"]

    there = server.env | {"ACTIVEMEM_TOKEN": invited.token}
    for label, id in (("cup", taught.id), ("pen", wrong.id)):
        await asyncio.to_thread(run, "views", label, "--drop", id, env=there)
    await memory.settled()
    assert not await memory.find(View)
