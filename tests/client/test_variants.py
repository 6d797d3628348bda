"""Agents that are made with arguments."""

import argparse
import asyncio
import os
import re
import subprocess
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from pydantic import SecretStr

from activemem import Agent, on
from tests.harness import PATIENCE_S, until


@pytest.fixture(autouse=True)
def _time_to_stop_on_a_slow_machine(monkeypatch):
    monkeypatch.setattr("activemem._runner._GRACE_S", PATIENCE_S)


class Finder(Agent):
    def __init__(self, label="anything", tool=None, **options):
        self.label, self.seen, self.starts = label, [], 0

    async def start(self):
        self.starts += 1

    @on("/note", actions=["insert"], resume=True)
    async def see(self, event):
        self.seen.append(event.id)


class Port:
    def __init__(self, device):
        self._device, self.opened_as = device, os.urandom(4)


@dataclass(slots=True)
class Area:
    size_m: float


def variant(*positional, **named):
    return Finder(*positional, **named)._constructed_with.variant("finder")


async def note(memory):
    id = (await memory.insert("<note/>", layer="episodic")).id
    await memory.settled()
    return id


async def finders(memory):
    return [agent for agent in (await memory.status()).agents if agent.name == "finder"]


async def test_copies_with_other_arguments_work_side_by_side_each_with_its_cursor(memory, run_agent):
    cup, keys, keys_again = Finder("cup"), Finder("keys"), Finder(label="keys")
    await run_agent(cup)
    running = await run_agent(keys)
    await run_agent(Finder("cup"), state="standby")
    first = await note(memory)
    running.cancel()
    await asyncio.wait([running])
    second = await note(memory)
    await run_agent(keys_again)
    await memory.settled()
    assert (cup.seen, keys.seen, keys_again.seen) == ([first, second], [first], [second])
    assert len({agent.variant for agent in await finders(memory)}) == 2


async def test_the_same_instance_works_again_after_it_has_lost_its_lease(memory, run_agent):
    mug = Finder("mug")
    await run_agent(mug)
    (status,) = await finders(memory)
    await memory.request("DELETE", f"/v1/agents/{status.instance}")
    await until(lambda: mug.starts == 2)
    assert [await note(memory)] == mug.seen


async def test_status_shows_a_variant_that_is_given_and_never_an_argument(memory, run_agent):
    named = Finder("pen", password="hunter2")
    named.variant = "the pen / left"
    await run_agent(named)
    await run_agent(Finder("pen", password="hunter2"))
    assert "the pen / left" in [agent.variant for agent in await finders(memory)]
    assert "hunter2" not in (await memory.request("GET", "/v1/status")).text


class Detector:
    def __init__(self, weights, threshold=0.5):
        self.network, self.threshold = weights.upper(), threshold


@pytest.mark.parametrize("tool", [lambda _: threading.Lock(), Detector], ids=["not at all", "in part"])
async def test_a_copy_says_so_if_it_stands_by_for_arguments_that_cannot_be_compared(memory, run_agent, tool):
    await run_agent(Finder("bag", tool("cups.onnx")))
    await run_agent(Finder("bag", tool("keys.onnx")), state="standby")

    async def errors():
        return [agent.last_error for agent in await finders(memory) if agent.last_error]

    assert "tool could not be compared in full" in (await until(errors))[0]


SCRIPT = """
from activemem import Agent
class Saying(Agent):
    def __init__(self, words=()):
        self.words = words
    async def start(self):
        (me,) = [a for a in (await self.memory.status()).agents if a.name == "saying" and a.state == "starting"]
        print(sorted(self.words), repr(me.variant), flush=True)
"""


def test_run_takes_a_class_or_an_instance_whose_variant_is_the_same_in_every_process(server):
    def first_line(call, seed):
        env = server.env | {"PYTHONHASHSEED": seed}
        with subprocess.Popen([sys.executable, "-c", SCRIPT + call], env=env, stdout=subprocess.PIPE) as process:
            line = process.stdout.readline().decode().strip()
            process.terminate()
        return line

    assert first_line("Saying.run()", "1") == "[] ''"
    one, other = (first_line("Saying({'a', 'b', 'c'}).run()", seed) for seed in "12")
    assert one == other and one.startswith("['a', 'b', 'c'] '") and not one.endswith("''")


def test_arguments_count_by_value(monkeypatch):
    def values():
        return [
            *("1", 1, 1.5, True, b"1", [1], {"a": 1}, {"a": 2}, {1}, Path("a"), Port, len, max, lambda: 0),
            *(Port("a"), Port("b"), Area(1), Area(2), SecretStr("a"), SecretStr("b"), threading.Lock()),
            *(re.compile("a").search, re.compile("b").search),
            *(argparse.Namespace(a=1), argparse.Namespace(a=2), np.zeros(5000), np.eye(1, 5000, 2500)[0]),
        ]

    monkeypatch.setattr("activemem._arguments._ROUNDS", 1)
    variants = [variant(tool=value) for value in values()]
    assert variants == [variant("anything", value) for value in values()]
    assert len(set(variants)) == len(variants)
    assert variant(a=1, b=2) == variant(b=2, a=1) != variant() == variant("anything") == ""
    loop = []
    loop.append(loop)
    assert variant(loop)


def test_arguments_that_nothing_would_take_are_refused():
    class Plain(Agent):
        pass

    with pytest.raises(TypeError, match="takes no arguments"):
        Plain("cup")
