"""A laptop with a default invitation takes over the owner's agent, and carries out a rename."""

import asyncio

import pytest

import activemem
from activemem import Agent, Document, Memory, ObjectModel, Unauthorized, View, on
from activemem.pictures import encode_image
from activemem_agents.learning import learner
from activemem_agents.learning.agent import Learning
from activemem_agents.vision.desk import Desk
from activemem_schemas.kinds.objects import Rename
from tests.harness import Server, until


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


async def test_a_standby_on_a_default_laptop_goes_on_with_the_owners_documents(server, memory, run_agent, monkeypatch):
    monkeypatch.setattr(learner, "SETTINGS", learner.LearningSettings(variations=4, searched_views=0))
    profile, _ = await activemem.join(server.cli("invite", "laptop").stdout)
    owners = await run_agent(Learning)
    image, box = Desk(0).teaching_views("mug", 1)[0]
    taught = await memory.insert(View(label="cup", image=encode_image(image), box=box))
    await memory.settled()
    agents = [asyncio.create_task(activemem.run_agent(kind, profile=profile)) for kind in (Learning, Reminders)]
    try:
        owners.cancel()
        await asyncio.wait([owners])

        async def both_run():
            return [agent.state for agent in (await memory.status()).agents] == ["running", "running"]

        await until(both_run)
        async with Memory.connect(profile=profile) as laptop:
            await laptop.insert(Rename(old="cup", label="mug"))
            await memory.settled()
            with pytest.raises(Unauthorized):
                await laptop.remove(taught.id)
        for kind in (View, ObjectModel, Reminder):
            assert [(each.label, each.source.split("/")[0]) for each in await memory.find(kind)] == [("mug", "laptop")]
        assert not any(agent.last_error for agent in (await memory.status()).agents)
    finally:
        for agent in agents:
            agent.cancel()
        await asyncio.gather(*agents, return_exceptions=True)
