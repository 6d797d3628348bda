import cv2
import numpy as np
import pytest

from activemem import InputError
from activemem_agents.camera.source import frames_from
from activemem_agents.teaching.from_video import views_in
from activemem_agents.teaching.segmentation import entropy, propose_box
from activemem_agents.teaching.views import ViewFinder
from activemem_vision.geometry import centre, overlap
from activemem_vision.sim import Desk, Item, looking_at
from tests.agents.tracking.stage import OTHER, THING, scene, write_video


def test_entropy_is_low_on_a_shaded_table_and_high_on_a_thing():
    image = np.broadcast_to(np.linspace(90, 170, 200, dtype=np.uint8)[None, :, None], (100, 200, 3)).copy()
    image[20:84, 20:84] = THING
    bits = entropy(image)
    assert bits[:, 100:].max() < 0.1 and bits[30:70, 30:70].mean() > 1


def test_proposes_the_box_of_the_object_that_is_pointed_at():
    items = [Item("mug", 0.3, 0.05), Item("tea box", 0.5, 0.1), Item("ball", 0.7, 0.05)]
    seen = Desk(1).render(items, looking_at(0.5, 0.1))
    for box in seen.boxes.values():
        assert overlap(propose_box(seen.image, centre(box)), box) > 0.6
    assert overlap(propose_box(seen.image), seen.boxes["tea box"]) > 0.6


def test_a_noisy_empty_table_is_not_an_object():
    with pytest.raises(InputError, match="no object stands out"):
        propose_box(np.random.default_rng(0).normal(130, 3, (240, 320, 3)).astype(np.uint8))


def test_a_side_with_less_detail_than_the_first_is_not_taken_for_blur():
    grain = np.random.default_rng(0).normal(0, 25, (32, 32, 1)).repeat(2, axis=0).repeat(2, axis=1)
    box, printed = (100, 90, 64, 64), (THING + grain).clip(0, 255).astype(np.uint8)
    turned = np.hstack([OTHER[:, :28], THING[:, 28:]])
    finder = ViewFinder(scene((printed, box)), box, 0)
    sides = [cv2.addWeighted(printed, 1 - share, turned, share, 0) for share in np.linspace(0, 1, 12)] + [turned] * 12
    found = [finder.update(scene((side, box)), (n + 1) / 4, wanted=n > 11) for n, side in enumerate(sides)]
    assert any(found)


def test_a_turning_object_gives_several_views(tmp_path):
    desk = Desk(1)
    seen = [desk.render([Item("tea box", 0.5, 0.1, turn_deg=4 * n)], looking_at(0.5, 0.1)) for n in range(45)]
    with frames_from(write_video(tmp_path / "turn.avi", [each.image for each in seen]), 1) as frames:
        views = views_in(frames)
    assert views[0].number == 1 and 3 <= len(views) <= 6
    assert all(overlap(view.box, seen[view.number].boxes["tea box"]) > 0.5 for view in views)
