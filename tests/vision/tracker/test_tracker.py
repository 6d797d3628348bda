import csv
from pathlib import Path

import cv2
import numpy as np
import pytest

from activemem import InputError
from activemem_vision.geometry import overlap
from activemem_vision.tracker import TrackerSettings, follow
from tests import harness
from tests.agents.tracking.stage import OTHER, THING, scene, write_video

BOX = (100, 90, 48, 48)


@pytest.mark.parametrize("skipped_frames", [0, 3])
def test_follows_position_scale_and_aspect(skipped_frames):
    boxes = [(60 + 3 * n, 90 - n // 2, 40 + n, 40 + n // 5) for n in range(40)]
    estimates = list(
        follow((scene((THING, box)) for box in boxes), boxes[0], TrackerSettings(skipped_frames=skipped_frames))
    )
    assert {estimate.state for estimate in estimates} == {"visible"}
    assert overlap(estimates[-1].box, boxes[-1]) > 0.8


def test_knows_that_it_is_lost_and_finds_the_object_elsewhere():
    elsewhere = (250, 170, 48, 48)
    images = [scene((THING, BOX))] * 8 + [scene((OTHER, BOX))] * 20 + [scene((OTHER, BOX), (THING, elsewhere))] * 6
    estimates = list(follow(images, BOX, TrackerSettings(inferred_frames=10)))
    assert [estimates[n].state for n in (7, 10, 27, -1)] == ["visible", "inferred", "lost", "visible"]
    assert overlap(estimates[-1].box, elsewhere) > 0.7


@pytest.mark.parametrize(("supporters", "state"), [(True, "inferred"), (False, "lost")])
def test_supporters_place_an_object_that_has_left_the_image(supporters, state):
    images = (scene((THING, BOX), pan=5 * n) for n in range(40))
    last = list(follow(images, BOX, TrackerSettings(use_supporters=supporters)))[-1]
    assert last.state == state
    assert (overlap(last.box, (BOX[0] - 195, *BOX[1:])) > 0.6) == supporters


@pytest.mark.parametrize("prior", [True, False])
def test_the_prior_keeps_it_from_learning_a_slow_impostor(prior):
    shares = np.minimum(np.arange(130) / 100, 1)
    images = (scene((cv2.addWeighted(THING, 1 - share, OTHER, share, 0), BOX)) for share in shares)
    last = list(follow(images, BOX, TrackerSettings(use_prior=prior)))[-1]
    assert (last.state == "visible") != prior


def test_colour_carries_a_plain_thing_that_tumbles():
    red = np.full((8, 8, 3), (20, 20, 230), np.uint8)
    boxes = [(60, 90, 60, 24), *((110 + 9 * n, 140, 24, 60) for n in range(6))]
    assert overlap(list(follow((scene((red, box)) for box in boxes), boxes[0]))[-1].box, boxes[-1]) > 0.6


@pytest.mark.parametrize("box", [(0, 0, 320, 240), (310, 230, 50, 50), (5, 5, 4, 4), (0, 100, 320, 4)])
@pytest.mark.parametrize("blank", [True, False])
def test_awkward_boxes_give_finite_estimates(box, blank):
    image = scene() * (not blank)
    for estimate in follow([image] * 4 + [image * 0] * 2, box):
        assert np.isfinite(estimate.box).all() and 0 <= estimate.confidence <= 1


def test_a_box_outside_the_image_is_refused():
    with pytest.raises(InputError, match="320x240"):
        next(follow([scene()], (400, 10, 20, 20)))


def test_the_command_writes_a_row_for_each_frame_from_the_start(tmp_path):
    video = write_video(tmp_path / "v.avi", [scene((THING, (94 + 3 * n, 90, 48, 48))) for n in range(10)])
    arguments = ["track", video, "--box", "100,90,48,48", "--out", tmp_path / "boxes.csv", "--start"]
    harness.run(*arguments, 2)
    assert "has 10 frames" in harness.run(*arguments, 10, check=False).stderr
    rows = list(csv.DictReader((tmp_path / "boxes.csv").read_text().splitlines()))
    assert [int(row["frame"]) for row in rows] == list(range(2, 10))
    assert float(rows[-1]["x"]) == pytest.approx(121, abs=4)


def test_the_command_stops_where_the_video_changes_its_shape(tmp_path):
    video, out = Path(__file__).parents[1] / "media/clips/reshaped.webm", tmp_path / "boxes.csv"
    said = harness.run("track", video, "--box", "8,44,16,16", "--out", out, "--start", 6, check=False).stderr
    assert "--start 12" in said and len(out.read_text().splitlines()) == 7
