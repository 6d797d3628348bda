"""Each example runs as its reader would run it, against a server with TLS."""

import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from activemem import Anchor, Episode
from activemem_cli import builtin_agents
from tests.harness import Server, until

EXAMPLES = Path(__file__).parents[1] / "examples"
REMINDER = "/*[local-name()='reminder']"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("examples"), tls=True) as running:
        yield running


@contextmanager
def running(server, name, *flags, interpreter=(sys.executable,)):
    env = server.env | {"NODE_EXTRA_CA_CERTS": server.env["ACTIVEMEM_CERTIFICATE"]}
    with subprocess.Popen(
        [*interpreter, EXAMPLES / name, *flags], env=env, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


async def agent_runs(memory, name):
    async def runs():
        return any(agent.name == name and agent.caught_up for agent in (await memory.status()).agents)

    await until(runs)


def removal(label):
    return Episode(type="removed", label=label, anchor="a1")


async def test_subscribe_and_react(server, memory):
    with running(server, "01_subscribe_and_react.py") as example:
        assert example.stdout.readline() == "Listening.\n"
        await memory.insert(removal("cup"))
        assert example.stdout.readline() == "The cup is gone.\n"


async def test_an_agent_with_settings(server, memory):
    with running(server, "08_an_agent_with_settings.py", "--label", "keys", "--message", "are missing") as example:
        await agent_runs(memory, "watchdog")
        for label in ("cup", "keys"):
            await memory.insert(removal(label))
        assert example.stdout.readline() == "The keys are missing.\n"


async def test_a_kind_of_your_own(server, memory):
    with running(server, "02_a_kind_of_your_own.py"):
        await agent_runs(memory, "reminders")
        episode = await memory.insert(removal("keys"))
        await memory.settled()
    (reminder,) = [listed.xml async for listed in memory.find_xml(REMINDER)]
    assert 'label="keys"' in reminder
    assert episode.id in reminder
    assert server.http.post("/v1/documents", content="<reminder xmlns='urn:example:reminders'/>").status_code == 422


async def test_your_own_detector_finds_what_the_robot_sees_and_anchoring_places_it(server, memory, run_agent):
    await run_agent(builtin_agents.load("anchoring"))
    with running(server, "03_your_own_detector.py"):
        await agent_runs(memory, "reddetector")

        async def look():  # frames are dropped on a busy machine, so the robot may need a second pass
            with running(server, "04_a_robots_frames.py") as robot:
                await until(lambda: robot.poll() is not None)
            assert robot.returncode == 0
            await memory.settled()
            return await memory.find(Anchor)

        (anchor,) = await until(look)
    assert (anchor.label, anchor.world) == ("red thing", "map")
    assert anchor.position == pytest.approx((0, 0, 1), abs=0.1)


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
async def test_curl(server, memory):
    await memory.query("1")  # the index is ready
    with running(server, "05_curl.sh", interpreter=["sh"]) as example:
        written, page, answer = map(json.loads, example.stdout)
    assert [listed["id"] for listed in page["documents"]] == [written["id"]]
    assert answer["items"] == ["1"]


def node_has_websockets():
    probe = ["node", "--experimental-websocket", "--eval", "WebSocket"]
    return shutil.which("node") and subprocess.run(probe, capture_output=True).returncode == 0


async def test_javascript(server, memory):
    if not node_has_websockets():
        pytest.skip("Node.js 20.10 or later is not installed")
    with running(server, "06_websocket.mjs", interpreter=["node", "--experimental-websocket"]) as example:
        assert example.stdout.readline() == "Listening.\n"
        await memory.insert(removal("pen"))
        assert 'label="pen"' in example.stdout.readline()
