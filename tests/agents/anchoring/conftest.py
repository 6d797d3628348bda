import pytest

from activemem_agents.anchoring.agent import Anchoring
from tests.agents.anchoring.footage import Footage


@pytest.fixture
async def agent(run_agent):
    return await run_agent(Anchoring)


@pytest.fixture
def show(memory):
    return Footage(memory)
