"""What the stored anchors and episodes say, for stories that are shown to a world and its write cache."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest

from activemem_schemas.nearness import next_to
from activemem_vision.geometry import centre
from tests.agents.anchoring.stage import BLUE, GREEN, Ball, Mode, RecordedStage

CUP, CAN = Ball("cup", -0.2), Ball("can", 0.2, BLUE)
RIGS = ["depth", "pose", "webcam", "unposed"]
NOISE = 0.6
"""In units of the object's size: what may be taken for no move at all."""


def assert_same_place(first, second, *, fixed_camera):
    if fixed_camera:
        assert math.dist(centre(first.box), centre(second.box)) <= NOISE * first.box[2]
    if first.position or second.position:
        assert math.dist(first.position, second.position) <= max(0.015, first.uncertainty_m)


def assert_unbroken(stage, *, fixed_camera=True):
    for anchor in stage.anchors:
        episodes = stage.episodes_of(anchor)
        for earlier, later in itertools.pairwise(episodes):
            assert_same_place(earlier.destination or earlier.origin, later.origin, fixed_camera=fixed_camera)
        if episodes:
            assert (anchor.state == "removed") == (episodes[-1].type == "removed")
            assert_same_place(episodes[-1].destination or episodes[-1].origin, anchor, fixed_camera=fixed_camera)


def random_story(random, radius_m):
    """The balls of each frame: one jumps, slides, is hidden, missed and taken away, also at the frame's edge."""
    edge = 160 / 280 - radius_m
    cup = Ball("cup", random.choice([-edge, 0.0]), radius_m=radius_m)
    yield from [[cup]] * 3
    for plot in random.choice(["jump", "nudge", "edge", "slide", "slide", "remove", "miss", "hide"], 6):
        if plot == "slide":
            step_m = random.uniform(0.05, 0.5) * radius_m * (1 if cup.x < 0 else -1)
            for _ in range(random.integers(4, 16)):
                cup = replace(cup, x=float(np.clip(cup.x + step_m, -edge, edge)))
                yield [cup]
        elif plot in ("remove", "miss", "hide"):
            screen = Ball(None, cup.x * 0.7, GREEN, z=0.7, radius_m=radius_m * 1.5)
            yield from [{"remove": [], "miss": [replace(cup, label=None)], "hide": [screen]}[plot]] * 5
        else:
            nudged = cup.x + random.uniform(-2.5, 2.5) * radius_m
            x = {"jump": random.uniform(-edge, edge), "nudge": nudged, "edge": -edge}[plot]
            cup = replace(cup, x=float(np.clip(x, -edge, edge)))
        for _ in range(random.integers(1, 6)):
            yield [replace(cup, score=random.uniform(0.7, 1))]
    yield from [[cup]] * 5


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("rig", ["depth", "pose", "webcam", "walking"])
def test_each_episode_begins_where_the_last_ended_and_the_anchor_is_where_they_end(rig, seed):
    random, walking = np.random.default_rng(seed), rig == "walking"
    stage = RecordedStage("depth" if walking else rig)
    for balls in random_story(random, radius_m=0.05 + 0.03 * (seed % 2)):
        stage.show(1, *balls, camera_x=random.uniform(-0.15, 0.15) if walking else 0)
        assert_unbroken(stage, fixed_camera=not walking)
    if not walking:
        (anchor,), (cup,) = stage.anchors, balls
        assert centre(anchor.box)[0] == pytest.approx(160 + 280 * cup.x, abs=NOISE * anchor.box[2])


@pytest.mark.parametrize("rig", RIGS)
def test_a_jump_from_the_edge_of_the_frame_by_its_own_width_is_a_move(rig):
    stage, bag = RecordedStage(rig), Ball("cup", -132 / 280, radius_m=0.1)
    stage.show(4, bag)
    stage.show(4, replace(bag, x=-72 / 280))
    appeared, moved = stage.episodes_of(*stage.anchors)
    assert (moved.type, moved.origin.box, moved.destination.box) == ("moved", (0, 92, 56, 56), (60, 92, 56, 56))
    assert (appeared.destination.box, stage.anchors[0].box) == (moved.origin.box, moved.destination.box)


@pytest.mark.parametrize("rig", RIGS)
def test_a_slide_of_a_pixel_a_second_is_reported(rig):
    stage = RecordedStage(rig)
    stage.show(3, CUP)
    for pixels in range(60):
        stage.show(1, replace(CUP, x=CUP.x + pixels / 280))
    last = stage.episodes_of(*stage.anchors)[-1]
    assert last.type == "moved"
    assert last.destination.box[0] == pytest.approx(149, abs=NOISE * 28)
    assert_unbroken(stage)


MODES = {
    "doubled": (Mode(), Mode((640, 480))),
    "halved": (Mode((640, 480)), Mode()),
    "stretched": (Mode(), Mode((640, 360))),
    "top and bottom cropped": (Mode(), Mode((640, 360), (320, 180))),
    "top and bottom regained": (Mode((640, 360), (320, 180)), Mode()),
    "sides cropped": (Mode((640, 360), (320, 180)), Mode((320, 240), (240, 180))),
    "sides regained": (Mode((320, 240), (240, 180)), Mode((1280, 720), (320, 180))),
    "cropped and not scaled": (Mode(), Mode((240, 160), (240, 160))),
}


@pytest.mark.parametrize("rig", ["depth", "pose", "webcam"])
@pytest.mark.parametrize("change", MODES)
def test_a_change_of_resolution_hides_no_removal_and_moves_nothing(rig, change):
    stage = RecordedStage(rig)
    stage.mode, later = MODES[change]
    stage.show(4, CUP, CAN)
    stage.mode = later
    stage.show(5, CAN)
    assert [(each.type, each.belief.label, each.time_s) for each in stage.changes[2:]] == [("removed", "cup", 5)]


def test_an_object_that_a_new_resolution_crops_away_is_not_removed():
    stage, outer = RecordedStage("webcam"), replace(CUP, x=-0.5)
    stage.show(4, outer)
    stage.mode = Mode((480, 480), (240, 240))
    stage.show(6, replace(outer, label=None))
    assert stage.episodes == ["appeared"]


def test_without_frames_a_change_of_resolution_hides_no_removal_either():
    stage = RecordedStage("webcam")
    stage.mode = Mode((640, 480))
    stage.show(4, CUP, CAN, pixels=False)
    stage.mode = Mode()
    stage.show(5, CUP, pixels=False)
    assert [(each.type, each.belief.label) for each in stage.changes[2:]] == [("removed", "can")]


def neighbours(stage):
    return {anchor.label: [other.label for other, _ in next_to(anchor, stage.anchors)] for anchor in stage.anchors}


def test_objects_at_the_same_pixels_of_different_views_are_not_next_to_each_other():
    stage = RecordedStage("webcam")
    stage.show(3, CUP)
    stage.show(3, replace(CAN, x=1.2), camera_x=1.3)
    assert neighbours(stage) == {"cup": [], "can": []}


def test_objects_stay_next_to_each_other_when_their_camera_is_nudged():
    stage, cup, can = RecordedStage("webcam"), replace(CUP, z=1.36), replace(CAN, x=-0.06, z=1.36)
    stage.show(3, cup, can)
    stage.show(3, replace(cup, score=0.95), can, camera_x=0.2)
    assert neighbours(stage) == {"cup": ["can"], "can": ["cup"]}


def test_depth_without_a_pose_gives_positions_relative_to_the_camera_and_none_in_a_world():
    stage = RecordedStage("unposed")
    stage.show(4, CUP)
    stage.show(4, replace(CUP, x=0.2, z=0.8))
    (anchor,) = stage.anchors
    _, moved = stage.episodes_of(anchor)
    assert moved.origin.position_in_camera == pytest.approx((-0.2, 0, 1), abs=0.01)
    assert moved.destination.position_in_camera == anchor.position_in_camera == pytest.approx((0.2, 0, 0.8), abs=0.01)
    assert {(each.world, each.position) for each in (anchor, moved.origin, moved.destination)} == {(None, None)}


def test_depth_that_comes_with_only_some_frames_is_taken_up_and_kept():
    stage = RecordedStage("webcam")
    for rig, score in (("webcam", 0.8), ("unposed", 0.8), ("webcam", 0.99)):
        stage.rig = rig
        stage.show(3, replace(CUP, score=score))
    (anchor,) = stage.anchors
    (appeared,) = stage.episodes_of(anchor)
    assert appeared.destination.position_in_camera == anchor.position_in_camera == pytest.approx((-0.2, 0, 1), abs=0.01)
