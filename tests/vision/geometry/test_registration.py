"""Registered depth against the depth that the other camera would have measured itself."""

import cv2
import numpy as np
import pytest

from activemem import Intrinsics
from activemem_vision.geometry import camera_matrix, invert, rays, rigid
from activemem_vision.geometry.calibration import Calibration, Lens
from activemem_vision.geometry.registration import Registration

COLOUR = Intrinsics(fx=300, fy=305, cx=162, cy=118)
DEPTH = Calibration((212, 160), Lens.alone(Intrinsics(fx=130, fy=130, cx=105, cy=80, distortion=(0.05, 0, 0, 0, 0))))
COLOUR_FROM_DEPTH = rigid((0.02, -0.03, 0.1), (0.1, 0.01, -0.05))


def scene(camera, world_from_camera):
    """Millimetres to a card 1 m away, before a slanted wall."""
    lens, pixels = camera.left, np.dstack(np.meshgrid(*map(np.arange, camera.size))).astype(float)
    directions = rays(lens.intrinsics, pixels)
    if lens.fisheye:
        flat = cv2.fisheye.undistortPoints(
            pixels.reshape(-1, 1, 2), camera_matrix(lens.intrinsics), np.array(lens.fisheye)
        )
        directions[..., :2] = flat.reshape(pixels.shape)
    directions, eye = directions @ world_from_camera[:3, :3].T, world_from_camera[:3, 3]
    card, wall = (1 - eye[2]) / directions[..., 2], (3 - eye @ (0.4, 0, 1)) / (directions @ (0.4, 0, 1))
    is_card = (abs(eye + card[..., None] * directions)[..., :2] < 0.2).all(axis=-1)
    return np.rint(1000 * np.where(is_card, card, wall)).astype(np.uint16)


@pytest.mark.parametrize(
    "lens",
    [
        Lens.alone(COLOUR),
        Lens.alone(COLOUR.changed(distortion=(-0.2, 0.05, 0, 0, 0))),
        Lens.alone(COLOUR, (0.2, 0, 0, 0)),
    ],
    ids=["pinhole", "distorted", "fisheye"],
)
def test_surfaces_are_whole_and_hide_what_is_behind_and_shadows_stay_unknown(lens):
    colour = Calibration((320, 240), lens)
    truth = scene(colour, np.eye(4))
    found = Registration(DEPTH, colour).apply(scene(DEPTH, COLOUR_FROM_DEPTH), COLOUR_FROM_DEPTH)
    is_edge = cv2.morphologyEx(truth, cv2.MORPH_GRADIENT, np.ones((7, 7), np.uint8)) > 500
    known = (found > 0) & ~is_edge
    assert abs(found[known] / truth[known] - 1).max() < 0.01
    assert found[(truth == 1000) & ~is_edge].all()
    assert (found > 0).mean() > 0.93
    card_starts = np.flatnonzero(truth[118] == 1000)[0]
    assert not found[118, card_starts - 14 : card_starts - 4].any()  # the card hides this from the depth camera


def test_a_camera_that_faces_away_gives_nothing():
    turned = rigid((0, np.pi, 0), (0, 0, 0))
    depth = np.full((160, 212), 2000, np.uint16)
    assert not Registration(DEPTH, Calibration((320, 240), Lens.alone(COLOUR))).apply(depth, invert(turned)).any()
