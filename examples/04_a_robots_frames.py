"""Publish a robot's own images, depth and poses, from code that has no event loop."""

import time

import numpy as np

from activemem import BlockingMemory, Intrinsics

LENS = Intrinsics(fx=500, fy=500, cx=320, cy=240)


def read_sensors(step: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Put your robot's driver here. This one slides along a wall, 1 m away, with a red card on it."""
    image = np.full((480, 640, 3), 180, np.uint8)
    image[215:265, 295 - 5 * step : 345 - 5 * step] = (30, 30, 220)  # BGR
    world_from_camera = np.eye(4)  # the camera looks along its z, with x to the right and y down
    world_from_camera[0, 3] = 0.01 * step
    return image, np.ones((480, 640), np.float32), world_from_camera


with BlockingMemory.connect() as memory:
    for step in range(30):
        image, depth_m, pose = read_sensors(step)
        memory.publish_frame(image, camera="head", depth=depth_m, intrinsics=LENS, world_from_camera=pose, world="map")
        time.sleep(0.1)
