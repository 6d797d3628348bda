"""`BlockingMemory` offers all that `Memory` does, to a program, to `help` and to a type checker."""

import inspect
import os
import subprocess
import sys
from pathlib import Path

import pytest

from activemem import (
    BlockingMemory,
    BlockingSubscription,
    BlockingTransaction,
    InputError,
    Memory,
    Subscription,
    Transaction,
)
from tests.harness import PATIENCE_S

ROOT = Path(__file__).parents[2]
USERS_PROGRAM = """
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import numpy as np
from typing_extensions import assert_type

from activemem import Anchor, Blob, BlockingMemory, Event, Frame, Memory, View, Written
from activemem_schemas.wire import Listed

with BlockingMemory.connect(wait_s=5) as memory:
    assert_type(memory.now(), datetime)
    assert_type(memory.publish_frame(np.zeros((4, 4, 3), np.uint8), camera="head"), Frame)
    assert_type(memory.get("id", View), View)
    assert_type(memory.get("id"), Any)
    assert_type(memory.find(Anchor, limit=1), list[Anchor])
    assert_type(memory.find_xml("/view"), Iterator[Listed])
    if picture := memory.where("cup").anchors[0].picture:
        image = memory.read_image(picture)
    with memory.transaction() as transaction:
        assert_type(transaction.insert(View(label="cup", image=Blob.of(image))), str)
    assert_type(transaction.results, list[Written])
    with memory.subscribe("/episode", snapshot=True) as events:
        for event in events:
            assert_type(event, Event)

    # Strict mypy reports each of these comments that it does not need.
    memory.wehre("cup")  # type: ignore[attr-defined]
    memory.where(5)  # type: ignore[arg-type]
    memory.subscribe(snapshop=True)  # type: ignore[call-arg]
    transaction.remove()  # type: ignore[call-arg]
    BlockingMemory.connect(wait=5)  # type: ignore[call-arg]

async def without_a_kind(memory: Memory) -> None:
    assert_type(await memory.get("id"), Any)
"""


@pytest.mark.parametrize(
    ("original", "blocking"),
    [(Memory, BlockingMemory), (Subscription, BlockingSubscription), (Transaction, BlockingTransaction)],
)
def test_every_method_is_there_with_its_signature_and_docstring(original, blocking):
    methods = {name: method for name, method in inspect.getmembers(original, callable) if name[0] != "_"}
    assert [name for name in methods if not hasattr(blocking, name)] == []
    for name, method in methods.items():
        assert inspect.signature(getattr(blocking, name)).parameters == inspect.signature(method).parameters
        assert getattr(blocking, name).__doc__ == method.__doc__


def test_a_connection_is_kept_until_it_is_closed(server):
    memory = BlockingMemory.connect(profile=server.profile)
    assert memory.status().settled
    memory.close()
    with pytest.raises(InputError, match="closed"):
        memory.status()


def test_a_program_ends_though_it_has_not_closed_and_a_thread_waits_for_events(server):
    program = """
import threading, activemem
memory = activemem.BlockingMemory.connect()
threading.Thread(target=memory.subscribe("/note").next, daemon=True).start()
print(memory.status().settled)
"""
    done = subprocess.run([sys.executable, "-c", program], env=server.env, capture_output=True, timeout=PATIENCE_S)
    assert (done.returncode, done.stdout.strip()) == (0, b"True")


def test_a_program_may_break_out_of_a_subscription(server):
    program = """
import asyncio, time, activemem

def look():
    for event in memory.subscribe("/note", snapshot=True):
        break
    while "activemem_subscriptions 0" not in memory.request("GET", "/metrics").text:
        time.sleep(0.05)

async def in_a_notebook():
    look()

with activemem.BlockingMemory.connect() as memory:
    look()
    asyncio.run(in_a_notebook())
"""
    done = subprocess.run([sys.executable, "-c", program], env=server.env, capture_output=True, timeout=PATIENCE_S)
    assert (done.returncode, done.stderr) == (0, b"")


def test_mypy_knows_the_types_and_finds_the_mistakes_in_a_users_program(tmp_path):
    (tmp_path / "robot.py").write_text(USERS_PROGRAM)
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "robot.py"],
        cwd=tmp_path,
        env=os.environ | {"MYPYPATH": os.pathsep.join([str(ROOT / "clients"), str(ROOT / "schemas")])},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
