import asyncio
import json

import cv2
import numpy as np
import pytest

from activemem import Hypothesis, Intrinsics, Observation, View
from activemem.pictures import encode_image
from activemem_agents.fusion.agent import Fusion
from activemem_agents.fusion.belief import ViewLikelihood
from activemem_agents.fusion.inspector import Inspector
from activemem_agents.fusion.sphere import Viewpoint, hint
from activemem_agents.learning.agent import Learning
from activemem_schemas.kinds.fusion import Inspection, NextView
from activemem_schemas.kinds.objects import Rename
from activemem_vision.arrays import unit
from activemem_vision.geometry import look_at
from tests.harness import until

SIDES = (0, 90, 180, 270)


def look(label, side_deg):
    """Two objects that differ only from 180 degrees."""
    side = SIDES.index(round(side_deg / 90) % 4 * 90)
    return unit(0.5 + np.eye(6)[4 + (label == "b") if side == 2 else side] * 3)


def twins(policy="planned"):
    return Inspector(
        ViewLikelihood({x: [(look(x, side), Viewpoint(side, 20)) for side in SIDES] for x in "ab"}), policy
    )


@pytest.mark.parametrize("policy", ["planned", "learned"])
@pytest.mark.parametrize("turn_deg", [0, 90, 270])
def test_it_asks_for_the_side_that_tells_twins_apart(policy, turn_deg):
    inspector, here = twins(policy), Viewpoint(turn_deg, 20)

    first = inspector.see(look("b", 0), here)
    second = inspector.see(look("b", first.next.azimuth_deg - turn_deg), first.next)

    assert (first.state, first.entropy_bits) == ("looking", pytest.approx(1, abs=0.01))
    assert (second.state, second.candidates[0][0]) == ("decided", "b")
    assert abs((second.turn_deg - turn_deg + 180) % 360 - 180) <= 45


def test_the_same_view_again_is_no_new_evidence():
    posed, unposed = twins(), twins()
    assert posed.see(look("a", 0), Viewpoint(0, 20)) and unposed.see(look("a", 0), None)

    assert posed.see(look("a", 0), Viewpoint(5, 20)) is None
    assert unposed.see(look("a", 0), None) is None
    assert unposed.see(look("a", 180), None).candidates[0][0] == "a"


def test_objects_that_never_differ_end_undecided():
    same = [(look("a", side), Viewpoint(side, 20)) for side in SIDES]
    inspector = Inspector(ViewLikelihood({"a": same, "b": same}))
    result = inspector.see(look("a", 0), Viewpoint(0, 20))
    while result.next:
        result = inspector.see(look("a", result.next.azimuth_deg), result.next)
    assert result.state == "undecided"


@pytest.mark.parametrize("up", [(0, 0, 1), (0, -1, 0), (1, 2, 3)])
def test_right_is_the_right_of_an_upright_camera_whichever_way_is_up(up):
    here = Viewpoint(40, 20)
    eye = here.direction(up)
    moved = Viewpoint.towards(eye + 0.6 * look_at(eye, (0, 0, 0), up)[:3, 0], up)

    assert Viewpoint.towards(eye, up) == pytest.approx(here)
    assert hint(here, moved).startswith("look from the right")
    assert hint(moved, here).startswith("look from the left")


BOX = (60, 60, 120, 120)


def tin(label, side_deg):
    """A drawing of a tin with a pattern on each side; only the back differs between the two."""
    side = round(side_deg / 90) % 4
    image = np.full((240, 240, 3), 128, np.uint8)
    back = (0, 0, 220) if label == "red" else (220, 60, 0)
    cv2.rectangle(image, BOX, [(0, 220, 220), (0, 160, 0), back, (20, 20, 20)][side], -1)
    text = label[0].upper() if side == 2 else str(side)
    return cv2.putText(image, text, (90, 150), cv2.FONT_HERSHEY_SIMPLEX, 3, (255, 255, 255), 8)


async def test_identify_steers_a_robot_to_the_answer_even_across_a_rename(memory, run_agent, cli, quick_learning):
    await run_agent(Learning)
    await run_agent(Fusion)
    async with memory.transaction() as transaction:
        for label in ("red", "blue"):
            for side in SIDES:
                transaction.insert(
                    View(label=label, image=encode_image(tin(label, side)), box=BOX, viewpoint=(side, 20))
                )

    async def show(viewpoint):
        frame = await memory.publish_frame(
            tin("blue", viewpoint.azimuth_deg - 90),
            intrinsics=Intrinsics(fx=300, fy=300, cx=120, cy=120),
            world_from_camera=look_at(viewpoint.direction(), (0, 0, 0)),
        )
        async with memory.transaction() as transaction:
            transaction.insert(Hypothesis.of(frame, label="red", box=BOX, score=0.6))
            transaction.insert(Observation.of(frame, ["red", "blue"]))
        await memory.settled()

    await memory.settled()
    await show(Viewpoint(90, 20))
    command = asyncio.create_task(asyncio.to_thread(cli, "identify", "--json"))
    await until(lambda: command.done() or memory.find(NextView))
    await show(Viewpoint(90, 20))
    (step,) = await memory.find(NextView)
    assert (step.state, step.views) == ("looking", 1)
    await memory.insert(Rename(old="blue", label="navy"))
    await memory.settled()
    await show(Viewpoint(90, 20))
    (step,) = await memory.find(NextView)
    assert (step.views, sorted(each.label for each in step.candidate)) == (1, ["navy", "red"])
    await show(Viewpoint.towards(step.direction))

    last = json.loads((await command).stdout.splitlines()[-1])
    assert (last["state"], last["label"], last["views"]) == ("decided", "navy", 2)
    await memory.settled()
    assert not await memory.find(Inspection) and not await memory.find(NextView)
