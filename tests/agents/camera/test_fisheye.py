"""A slanted wall, drawn through an equidistant lens from the model's definition."""

import cv2
import numpy as np
import pytest

from activemem import Intrinsics
from activemem_agents.camera.capture import Capture
from activemem_agents.camera.rig import Fisheye, Rig
from activemem_vision.geometry import rays, rigid
from activemem_vision.geometry.calibration import Calibration, Lens, pair

SIZE, FOCAL, CENTRE, COEFFICIENTS = (400, 400), 150, (203, 196), (0.02, -0.01, 0.002, 0)
LENS = Lens.alone(Intrinsics(fx=FOCAL, fy=FOCAL, cx=CENTRE[0], cy=CENTRE[1]), COEFFICIENTS)
PIXELS = np.dstack(np.meshgrid(*map(np.arange, SIZE)))
NORMAL = np.array([0.2, 0.1, 1])
"""The wall is where a point's product with this is 1."""
PAINT = cv2.normalize(cv2.GaussianBlur(np.random.default_rng(0).random((900, 900)), (0, 0), 2), None, 0, 255, 32)


def paint_at(points):
    return cv2.remap(PAINT, np.float32(points[..., :2] * 150 + 450), None, cv2.INTER_LINEAR)


def filmed(world_from_camera):
    flat = (PIXELS - CENTRE) / FOCAL
    radius, angles = np.linalg.norm(flat, axis=2) + 1e-9, np.linspace(0, 1.3, 999)
    angle = np.interp(radius, angles + sum(k * angles ** (3 + 2 * n) for n, k in enumerate(COEFFICIENTS)), angles)
    ways = np.dstack([flat * (np.tan(angle) / radius)[..., None], np.ones(SIZE)]) @ world_from_camera[:3, :3].T
    depth_m = (1 - world_from_camera[:3, 3] @ NORMAL) / np.maximum(ways @ NORMAL, 0.1)
    grey = paint_at(world_from_camera[:3, 3] + ways * depth_m[..., None]).astype(np.uint8)
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR), np.rint(depth_m * 1000).astype(np.uint16)


def test_each_pixel_of_a_fisheye_with_depth_lies_on_the_wall_at_its_own_paint():
    image, depth_mm = filmed(np.eye(4))
    fisheye = Fisheye(LENS, SIZE)
    capture = fisheye.rectify(Capture(0, image, depth_mm=depth_mm))
    points = rays(fisheye.intrinsics, PIXELS) * capture.depth_mm[..., None] / 1000
    assert abs(points @ NORMAL - 1).max() < 0.015
    assert np.corrcoef(paint_at(points).ravel(), capture.image[..., 0].ravel())[0, 1] > 0.9


def test_a_pair_of_fisheyes_finds_the_wall_out_to_the_corners():
    left_from_right, camera = rigid((0.02, -0.03, 0.01), (0.1, 0.003, 0.004)), Calibration(SIZE, LENS)
    both = pair(camera, camera, np.linalg.inv(left_from_right))
    rig = Rig(both.left, both.right, SIZE)
    capture = rig.rectify(Capture(0, filmed(np.eye(4))[0], filmed(left_from_right)[0], world_from_camera=np.eye(4)))
    points = (rays(rig.intrinsics, PIXELS) * capture.depth_mm[..., None] / 1000) @ capture.world_from_camera[:3, :3].T
    for part in (np.s_[:, :], np.s_[:80, :80], np.s_[-80:, -80:]):
        known = capture.depth_mm[part] > 0
        assert known.mean() > 0.5 and np.median((points[part] @ NORMAL)[known]) == pytest.approx(1, abs=0.02)
