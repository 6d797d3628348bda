"""What goes with a view or a correction, and what comes back."""

import asyncio
import json
import os
import pty
import select
import subprocess

import pytest

from activemem import ObjectModel, View
from activemem.pictures import encode_image
from activemem_agents.learning.agent import Learning
from activemem_schemas.dependence import taught_by
from activemem_schemas.kinds.objects import Correction, Rename
from activemem_schemas.kinds.withheld import WithheldView
from activemem_vision.sim import Desk
from tests.harness import COMMAND, PATIENCE_S


@pytest.fixture(scope="module")
def can():
    return Desk(0).teaching_views("can", 1)[0]


def view(id, label, picture, *similar_views):
    origin = "track" if similar_views else "user"
    return View(
        id=id, label=label, image=encode_image(picture[0]), box=picture[1], origin=origin, derived_from=similar_views
    )


def correction(id, picture, actual=None):
    return Correction(id=id, label="mug", actual=actual, image=encode_image(picture[0]), box=picture[1])


async def store(memory, *documents):
    for document in documents:
        await memory.insert(document)
    await memory.settled()


async def learned(memory):
    """Each object's number of views, on which the documents and the models must agree."""
    await memory.settled()
    models = await memory.find(ObjectModel)
    assert {each.view for model in models for each in model.learned} == {each.id for each in await memory.find(View)}
    return {model.label: len(model.learned) for model in models}


async def test_a_self_taught_view_lasts_while_any_view_that_vouched_for_it_does(memory, run_agent, mug):
    await run_agent(Learning)
    await store(memory, *(view(id, "mug", mug) for id in "abc"), view("added", "mug", mug, "a", "b"))
    await memory.remove("a")
    assert await learned(memory) == {"mug": 3}
    await memory.remove("b")
    assert await learned(memory) == {"mug": 1}


async def test_removing_a_correction_undoes_it_even_while_the_agent_is_down(memory, run_agent, mug, can):
    agent = await run_agent(Learning)
    await store(memory, view("own", "mug", mug), view("gone", "mug", mug), view("astray", "mug", can, "own", "gone"))
    await memory.remove("gone")
    before = await memory.get("astray", View)
    await store(memory, correction("first", can, "can"), correction("second", can))
    assert await learned(memory) == {"mug": 1, "can": 1}

    await memory.remove("first")
    assert await learned(memory) == {"mug": 1}  # the second one withholds it in its turn
    await store(memory, Rename(old="mug", label="cup"))
    agent.cancel()
    await asyncio.gather(agent, return_exceptions=True)
    await memory.remove("second")
    await memory.insert(correction("regretted", can, "tin"))
    await memory.remove("regretted")
    await run_agent(Learning)

    assert await learned(memory) == {"cup": 2}
    (back,) = await memory.find(View, "@origin='track'")
    assert (back.image, back.box, back.time, back.derived_from) == (before.image, before.box, before.time, ("own",))
    assert not await memory.find(WithheldView)


@pytest.mark.parametrize(("old", "new"), [("mug", "can"), ("can", "mug")])
async def test_merging_the_two_names_of_a_correction_keeps_its_view(memory, run_agent, mug, can, old, new):
    await run_agent(Learning)
    await store(memory, view("own", "mug", mug), correction("merged", can, "can"))
    await store(memory, Rename(old=old, label=new))
    assert await learned(memory) == {new: 2}
    assert not await memory.find(Correction)


async def test_forgetting_the_mistaken_name_keeps_what_the_correction_taught(memory, run_agent, mug, can):
    await run_agent(Learning)
    await store(memory, view("own", "mug", mug), view("astray", "mug", can, "own"), correction("erased", can, "can"))
    await memory.request("DELETE", "/v1/objects/mug")
    assert await learned(memory) == {"can": 1}
    assert not await memory.find(WithheldView)


def at_a_terminal(server, answer, *arguments):
    ours, theirs = pty.openpty()
    with os.fdopen(ours, "r+b", buffering=0) as terminal, os.fdopen(theirs):
        terminal.write(answer)
        subprocess.run([*COMMAND, *arguments], env=server.env, stdin=theirs, stderr=theirs, timeout=PATIENCE_S)
        shown = b""
        while b"[y/N]" not in shown and select.select([terminal], [], [], PATIENCE_S)[0]:
            shown += terminal.read(4096)
        return shown.decode()


async def test_the_command_shows_what_goes_too_before_it_drops(server, memory, run_agent, cli, mug, can, tmp_path):
    await run_agent(Learning)
    await store(memory, view("own", "mug", mug), correction("wrong", can, "can"))
    await store(memory, view("added", "can", can, taught_by("wrong")))
    dropping, going = ("views", "mug", "--drop", "wrong"), ["wrong", taught_by("wrong"), "added"]

    await asyncio.to_thread(cli, *dropping, "--dry-run", "--save", tmp_path)
    assert {path.stem for path in tmp_path.iterdir()} == set(going)
    shown = await asyncio.to_thread(at_a_terminal, server, b"n\n", *dropping)
    assert shown.index("added of can") < shown.index("Drop all 3?")
    assert await learned(memory) == {"mug": 1, "can": 2}

    done = await asyncio.to_thread(cli, *dropping, "--json")
    answer = json.loads(done.stdout)
    assert [[each["id"] for each in answer[key]] for key in ("views", "dropped")] == [["own"], going]
    assert "2 other views" in done.stderr
    assert await learned(memory) == {"mug": 1}
