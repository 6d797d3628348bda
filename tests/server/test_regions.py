import numpy as np
import pytest

from activemem import Intrinsics
from activemem_server.objects.space.regions import Frustum
from activemem_vision.geometry.calibration import Lens

PINHOLE = Intrinsics(fx=500, fy=500, cx=319.5, cy=239.5)


def columns(lens, *degrees):
    angles = np.radians(degrees)
    points = np.column_stack([np.sin(angles), 0 * angles, np.cos(angles)])
    return Frustum(np.eye(4), lens, (640, 480)).pixels(points)[:, 0]


def test_the_view_ends_at_the_pictures_edge_and_holds_nothing_behind_the_camera():
    assert np.isnan(columns(Lens.alone(PINHOLE), 0, -32.6, 32.6, 32.7, 90, 180)).tolist() == [False] * 3 + [True] * 3


def test_distortion_widens_the_view_but_folds_nothing_back_into_it():
    barrel = Lens.alone(PINHOLE.changed(distortion=(-0.2, 0)))
    assert 0 < barrel.project(np.array([2.1, 0, 1]))[0] < 640  # 64.5 degrees off the axis
    inside, folded = columns(barrel, 35, 64.5)
    assert inside == pytest.approx(319.5 + 500 * 0.7002 * (1 - 0.2 * 0.7002**2), abs=0.1) and np.isnan(folded)


def test_a_fisheye_sees_far_to_the_side():
    fisheye = Lens.alone(PINHOLE.changed(fx=200, fy=200), (0.0, 0.0, 0.0, 0.0))
    assert columns(fisheye, 80)[0] == pytest.approx(319.5 + 200 * np.radians(80))
