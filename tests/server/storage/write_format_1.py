"""Writes `format_1.tar.xz`: a backup of a memory of format 1, and what its server said of it.

Run it with the packages and tests of the commit 23ab8ed, which wrote that format:

    mkdir /tmp/old && git archive 23ab8ed | tar -xC /tmp/old
    PYTHONPATH=/tmp/old:/tmp/old/agents:/tmp/old/clients:/tmp/old/memory_server:/tmp/old/schemas python THIS_FILE
"""

import asyncio
import json
import tarfile
import tempfile
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from activemem import Blob, Hypothesis, Observation, View, run_agent
from activemem.pictures import encode_image
from activemem_agents.anchoring.agent import Anchoring
from activemem_agents.learning.agent import Learning
from activemem_schemas.kinds.objects import Correction, Rename
from tests.agents.anchoring.stage import BLUE, GREEN, Ball, photograph
from tests.harness import Server, run, until

START = datetime(2025, 3, 1, 9, tzinfo=UTC)
CUP, CAN = Ball("cup", -0.3), Ball("can", 0.3, BLUE)
PEN, SECRET = Ball("pen", 0.45, GREEN), Ball("secret", -0.45, (0, 200, 200))


async def crash(agent):
    agent.cancel()
    await asyncio.gather(agent, return_exceptions=True)


async def live(server, memory):
    async def show(seconds, *balls):
        image, _, found = photograph(balls)
        for second in seconds:
            frame = await memory.publish_frame(image, time=START + timedelta(seconds=second))
            async with memory.transaction() as transaction:
                for each in found:
                    transaction.insert(Hypothesis.of(frame, label=each.label, box=each.box, score=each.score))
                transaction.insert(Observation.of(frame, ["cup", "can", "pen", "secret"]))
            await memory.settled()

    async def rename(old, new):
        await memory.insert(Rename(old=old, label=new))
        await memory.settled()

    async def agents_running():
        return sum(agent.state == "running" for agent in (await memory.status()).agents) == 2

    anchoring, learning = (
        asyncio.create_task(run_agent(each, profile=server.profile)) for each in (Anchoring, Learning)
    )
    await until(agents_running)
    for ball in (CUP, CAN, PEN, SECRET):
        image, _, (found,) = photograph([ball])
        await memory.insert(View(label=ball.label, image=encode_image(image), box=found.box))
    await show(range(5), replace(CUP, x=-0.1))
    (stay,) = (await memory.where("cup")).anchors
    shown = {"image": Blob(sha256=stay.picture.sha256), "box": stay.picture.box}
    await memory.insert(Correction(label="cup", actual="ball", anchor=stay.id, **shown))
    await memory.settled()
    await show(range(5, 10), CUP, CAN, PEN, SECRET)
    await show(range(10, 16), replace(CUP, x=0.1), CAN, PEN, SECRET)
    await rename("secret", "hidden")
    await memory.request("DELETE", "/v1/objects/hidden")
    for old, new in (("cup", "spare"), ("can", "cup"), ("spare", "can")):  # the two swap their names
        await rename(old, new)
    await memory.insert("<note label='pen'>a kind of the user's own</note>", layer="episodic")
    await crash(anchoring)
    await memory.insert(Rename(old="pen", label="biro"))  # which only the learning agent carries out
    await until(lambda: '"biro"' in server.http.get("/v1/documents?xpath=/object-model").text.replace("\\", ""))
    await crash(learning)
    await memory.insert(Rename(old="ball", label="marble"))  # which no agent carries out


async def main(folder):
    with Server(folder) as server:
        async with server.connect() as memory:
            await live(server, memory)
        said = {path: server.http.get(f"/v1/{path}").json() for path in ("objects", "episodes")}
    run("backup", folder / "backup", "--data", server.data)
    (folder / "said.json").write_text(json.dumps(said))
    with tarfile.open(Path(__file__).with_name("format_1.tar.xz"), "w:xz") as archive:
        for name in ("backup", "said.json"):
            archive.add(
                folder / name, name, filter=lambda each: each.replace(uid=0, gid=0, uname="", gname="", deep=False)
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))
