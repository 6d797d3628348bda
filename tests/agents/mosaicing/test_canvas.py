import json

import cv2
import numpy as np
import pytest

from activemem_agents.mosaicing.canvas import Canvas, PlaneView
from activemem_agents.mosaicing.settings import MosaicSettings
from activemem_vision.geometry import mapped, shift
from tests import harness


def poster(seed=0):
    noise = np.random.default_rng(seed).normal(size=(300, 900, 3))
    texture = cv2.GaussianBlur(noise, (0, 0), 2) + 2 * cv2.GaussianBlur(noise, (0, 0), 8)
    return cv2.normalize(texture, None, 30, 220, cv2.NORM_MINMAX).astype(np.uint8)


POSTER = poster()
SETTINGS = MosaicSettings(oversampling=1)


def view(time_s, left=0, scene=POSTER, certain=False):
    return PlaneView(scene[:240, left : left + 320].copy(), shift(-left, 0), np.ones((60, 80), bool), time_s, certain)


def error(canvas, scene, left=20, right=300):
    shown = cv2.warpPerspective(canvas.image, np.linalg.inv(canvas.pixel_from_plane), (900, 300))
    return cv2.absdiff(shown, scene)[20:220, left:right].mean()


def with_card(x):
    return cv2.rectangle(POSTER.copy(), (x, 80), (x + 60, 160), (0, 0, 230), -1)


def test_what_passes_by_is_left_out_even_of_the_first_view():
    canvas = Canvas(np.eye(3), SETTINGS)
    for step, x in enumerate([30, 130, 230, 600, 600, 130, 30]):
        canvas.add(view(step * 0.5, scene=with_card(x)))
    assert error(canvas, POSTER) < 1


def test_what_stays_replaces_what_was_there():
    canvas = Canvas(np.eye(3), SETTINGS)
    canvas.add(view(0, certain=True))
    canvas.news = 0
    for step in range(1, 8):
        canvas.add(view(step * 0.5, scene=with_card(130)))
    assert error(canvas, with_card(130)) < 1 and canvas.news >= 1


def test_a_still_scene_is_no_news_even_after_being_stored():
    canvas = Canvas(np.eye(3), SETTINGS)
    canvas.add(view(0, certain=True))
    canvas = Canvas.unpack(canvas.pack(), SETTINGS)
    for step in range(1, 8):
        canvas.add(view(step, scene=cv2.convertScaleAbs(POSTER, alpha=1 - step / 20)))
    assert canvas.news < SETTINGS.write_share and error(canvas, POSTER) < 3


def test_exposure_is_evened_out():
    canvas = Canvas(np.eye(3), SETTINGS)
    canvas.add(view(0, certain=True))
    canvas.add(view(1, left=200, scene=POSTER // 2, certain=True))
    assert error(canvas, POSTER, 330, 500) < 5


def test_tracking_corrects_a_wrong_pose():
    canvas = Canvas(np.eye(3), SETTINGS)
    canvas.add(view(0, certain=True))
    askew = PlaneView(view(1, left=60).image, shift(-49, 7), np.ones((60, 80), bool), 1, True)
    assert mapped(canvas.track(askew), np.array([200.0, 100])) == pytest.approx([140, 100], abs=0.5)


def test_a_growing_mosaic_gets_coarser_instead_of_larger():
    canvas = Canvas(np.eye(3), MosaicSettings(most_pixels=100_000, oversampling=1))
    for left in range(0, 580, 80):
        canvas.add(view(left, left, certain=True))
        assert canvas.image[..., 0].size <= 100_000
    assert error(canvas, POSTER, 20, 850) < 6


def test_the_command_joins_a_chain_in_any_order_and_leaves_out_a_stranger(tmp_path):
    images = [POSTER[:, :400], POSTER[:, 500:], poster(1)[:, :200], POSTER[:, 250:650]]
    paths = [tmp_path / f"{number}.png" for number in range(4)]
    for path, image in zip(paths, images, strict=True):
        cv2.imwrite(str(path), image)
    done = harness.run("mosaic", *paths, "--out", tmp_path / "all.png", "--json")
    _, far, stranger, _ = json.loads(done.stdout)["homographies"]
    assert mapped(np.array(far), np.array([200.0, 150])) == pytest.approx([700, 150], abs=3)
    assert stranger is None and "2.png is left out" in done.stderr
    assert cv2.imread(str(tmp_path / "all.png")).shape[1] == pytest.approx(900, abs=20)
