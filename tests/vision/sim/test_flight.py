import cv2
import numpy as np
import pytest

from activemem_vision.geometry import angle_deg, invert, project, rays, rigid, transform
from activemem_vision.sim.flight import CAMERA_FROM_IMU, Flight, swaying, walking


def test_two_shots_agree_with_their_depth_and_poses():
    flight = Flight(walking(), size=(320, 240))
    first, second = flight.shot(3), flight.shot(3.4)
    points = rays(flight.intrinsics, np.dstack(np.meshgrid(range(320), range(240)))) * second.depth_m[..., None]
    pixels = project(flight.intrinsics, transform(invert(first.world_from_camera) @ second.world_from_camera, points))
    carried = cv2.remap(first.image, pixels.astype(np.float32), None, cv2.INTER_LINEAR)
    assert np.median(cv2.absdiff(carried, second.image)[carried.any(axis=2)]) <= 3
    assert np.median(cv2.absdiff(first.image, second.image)) > 15


def test_the_samples_add_up_to_the_path():
    flight, resting = Flight(swaying()), Flight(swaying(0))
    up = (resting.pose(0) @ CAMERA_FROM_IMU)[2, :3]
    felt = flight.samples(1, 2)[:, 1:] - resting.samples(1, 2)[:, 1:] + np.r_[0, 0, 0, 9.81 * up]  # less its errors
    pose, later = (flight.pose(time_s) @ CAMERA_FROM_IMU for time_s in (1.0025, 1.0026))
    velocity = (later - pose)[:3, 3] / 1e-4
    for turn, force in felt.reshape(-1, 2, 3):
        half = rigid(turn / 400, (0, 0, 0))
        change = ((pose @ half)[:3, :3] @ force - (0, 0, 9.81)) / 200
        pose = pose @ half @ half
        pose[:3, 3] += (velocity + change / 2) / 200
        velocity += change
    true = flight.pose(2.0025) @ CAMERA_FROM_IMU
    assert angle_deg(pose, true) < 0.01 and pose[:3, 3] == pytest.approx(true[:3, 3], abs=1e-3)
