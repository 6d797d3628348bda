import asyncio
import os
from functools import partial
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import activemem
from tests import harness, services

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

DATA = Path(__file__).parents[2] / "shared" / "data"

LENGTHY = ("test_demo.py", "test_five_hosts.py", "test_faults.py", "test_installing.py", "test_views.py")


def pytest_xdist_auto_num_workers():
    """One more than there are cores, as many tests wait out a time limit."""
    return os.cpu_count() + 1


def pytest_collection_modifyitems(items):
    """A lengthy file that began last would leave the other workers idle."""
    items.sort(key=lambda item: item.path.name not in LENGTHY)


@pytest.fixture(scope="session", autouse=True)
def _away_from_the_users_memory(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ACTIVEMEM_PROFILE", str(tmp_path_factory.mktemp("config") / "profile.json"))
        for name in ("ACTIVEMEM_URL", "ACTIVEMEM_TOKEN", "ACTIVEMEM_CERTIFICATE", "ACTIVEMEM_CONFIG"):
            patch.delenv(name, raising=False)
        for name in ("ACTIVEMEM_JOURNAL", "ACTIVEMEM_BLOBS"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    folder = Path(os.environ.get("ACTIVEMEM_TEST_DATA", DATA))
    if not folder.is_dir():
        pytest.skip(f"the public data sets are not in {folder}; name their folder in ACTIVEMEM_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def postgresql():
    with services.PostgreSQL() as running:
        yield running


@pytest.fixture(scope="session")
def s3():
    with services.SeaweedFS() as running:
        yield running


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A real server with its BaseX, shared by one module's tests."""
    with harness.Server(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture
async def memory(server):
    """A client of `server`, which holds no lasting document. Fleeting ones and agents' cursors may be left."""
    server.empty()
    async with server.connect() as connected:
        yield connected


@pytest.fixture
def cli(server):
    """`cli("where", "cup", check=False)` runs the command against `server`. `harness.run` needs no server."""
    return server.cli


@pytest.fixture
async def run_agent(server, memory):
    """`task = await run_agent(Anchoring)` returns once it runs, in this process. Cancel the task to stop it."""
    tasks = []

    async def start(kind, *, cameras=(), state="running"):
        before = {agent.instance for agent in (await memory.status()).agents}
        task = asyncio.create_task(activemem.run_agent(kind, cameras=cameras, profile=server.profile))
        tasks.append(task)

        async def is_there():
            if task.done():
                task.result()
            agents = (await memory.status()).agents
            return any(a.name == kind.name and a.state == state and a.instance not in before for a in agents)

        await harness.until(is_there)
        return task

    yield start
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


@pytest.fixture
def quick_learning(monkeypatch):
    """The learning agent in this process makes few variations, and looks for no negatives."""
    from activemem_agents.learning import agent

    monkeypatch.setattr(agent, "LearningSettings", partial(agent.LearningSettings, variations=4, searched_views=0))
