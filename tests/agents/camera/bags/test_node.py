"""What the example node does with ROS's messages. Its wiring needs rclpy, which is not installed for the tests."""

import asyncio
import runpy
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

from activemem import BlockingMemory, Frame, Imu
from activemem.pictures import decode_depth, decode_image
from activemem_vision.geometry import matrix_of, rigid
from tests.agents.camera.bags import writing as ros

NODE = runpy.run_path(Path(__file__).parents[4] / "examples/09_a_ros2_node.py")
POSE = rigid((0.3, -1, 2), (1, 2, 3))
TAKEN = datetime(2026, 3, 1, tzinfo=UTC)


@pytest.mark.parametrize("is_calibrated", [True, False])
async def test_messages_become_a_frame(server, memory, is_calibrated):
    padded_rgb = np.full((48, 70, 3), (200, 100, 20), np.uint8)
    metres = np.where(np.arange(64) < 32, np.full((48, 64), 1.5), np.inf).astype(">f4")
    entries = [ros.image(0, padded_rgb, "rgb8", width=64), ros.image(0, metres, "32FC1", is_bigendian=1)]
    entries += [ros.info(k=ros.K * is_calibrated), ros.tf(0, "map", ros.OPTICAL, POSE)]
    *messages, tf = (ros.built(ros.ROS2, entry.kind, entry.fields) for entry in entries)

    def publish():
        with BlockingMemory.connect(profile=server.profile) as robot:
            NODE["publish"](robot, *messages, tf.transforms[0].transform, camera="head", world="map", taken=TAKEN)

    async with memory.subscribe(Frame.xpath()) as frames:
        await asyncio.to_thread(publish)
        frame = (await anext(aiter(frames))).document
    assert frame.camera == "head" and frame.time == TAKEN
    assert abs(decode_image(await memory.read(frame.image)) - np.array((20, 100, 200))).max() <= 3
    assert decode_depth(await memory.read(frame.depth))[0, 0] == 1.5
    if is_calibrated:
        assert (frame.intrinsics.fx, frame.placement.world) == (60, "map")
        assert matrix_of(frame.placement) == pytest.approx(POSE, abs=1e-5)
    else:
        assert frame.intrinsics is None and frame.placement is None


async def test_inertial_messages_keep_their_times_before_the_picture(server, memory):
    entries = [ros.image(1.01, np.zeros((48, 64, 3), np.uint8), "rgb8"), ros.tf(0, ros.OPTICAL, "imu_link", POSE)]
    entries += [ros.imu(0.99), ros.imu(1.0, angular_velocity_covariance=[-1] + [0] * 8)]
    image, tf, *samples = (ros.built(ros.ROS2, entry.kind, entry.fields) for entry in entries)

    def publish():
        with BlockingMemory.connect(profile=server.profile) as robot:
            NODE["publish_imu"](robot, samples, tf.transforms[0].transform, image, camera="head", taken=TAKEN)

    async with memory.subscribe(Imu.xpath()) as batches:
        await asyncio.to_thread(publish)
        imu = (await anext(aiter(batches))).document
    assert imu.time == TAKEN and imu.gyroscope == pytest.approx((-0.02, 1, 2, 3), abs=1e-5)
    assert imu.accelerometer == pytest.approx((-0.02, 0, 0, 9.8, -0.01, 0, 0, 9.8), abs=1e-5)
    assert imu.camera_from_imu == pytest.approx(POSE.ravel(), abs=1e-5)
