"""An inertial sensor, through the real agent and its real tracker."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from activemem import Pose
from activemem_agents.camera.rectifier import Rectifier
from activemem_agents.camera.source import Source
from activemem_agents.pose.agent import PoseAgent
from activemem_schemas.kinds.maps import WorldMap
from activemem_vision.geometry import angle_between_deg, angle_deg, invert, matrix_of
from activemem_vision.sim.flight import CAMERA_FROM_IMU, Flight, swaying

pytest.importorskip("gtsam")


async def test_one_lens_gets_metres_and_up_and_is_carried_through_darkness_and_blur(memory, run_agent):
    await run_agent(PoseAgent)
    flight, poses = Flight(swaying(), size=(320, 240)), []
    dark, blurred = range(46, 51), range(56, 61)
    async with memory.subscribe("/pose[@camera='lens']") as heard:
        for number in range(64):
            time_s = number / 10
            shot = flight.shot(time_s, light=0 if number in dark else 1, exposure_s=0.3 * (number in blurred))
            samples = flight.samples(time_s - 0.1, time_s) + np.r_[1e9, [0] * 6]
            await memory.publish_imu(samples, camera="lens", camera_from_imu=CAMERA_FROM_IMU)
            await memory.publish_frame(shot.image, camera="lens", intrinsics=flight.intrinsics, time=1e9 + time_s)
            poses.append((await heard.next(timeout_s=180)).read(Pose))
    assert all(pose.placement is None for pose in poses[:25])
    assert all(pose.placement.world == poses[44].placement.world for pose in poses[44:])
    assert {poses[number].basis for number in (*dark, *blurred)} == {"inertial"} and poses[-1].basis == "landmarks"
    assert poses[dark[-1]].error_m > poses[dark[0]].error_m
    for first, last in ((45, 50), (55, 60)):
        found = invert(matrix_of(poses[first].placement)) @ matrix_of(poses[last].placement)
        true = invert(flight.pose(first / 10)) @ flight.pose(last / 10)
        assert np.linalg.norm((found - true)[:3, 3]) < 0.06 < np.linalg.norm(true[:3, 3]) / 3
    assert angle_between_deg(matrix_of(poses[-1].placement)[2, :3], flight.pose(6.3)[2, :3]) < 2
    assert [each.scale for each in await memory.find(WorldMap, f"@world='{poses[-1].placement.world}'")] == ["inertial"]


async def test_the_euroc_cut_stays_at_rest_with_z_up_also_in_the_dark(memory, run_agent, data, tmp_path):
    whole = data / "robot/euroc_V1_01_easy"
    last_two = sorted(each.name for each in (whole / "mav0/cam0/data").iterdir())[-2:]

    def copy(source, target):
        is_dark = Path(source).name in last_two
        return cv2.imwrite(target, np.zeros((480, 752), np.uint8)) if is_dark else shutil.copyfile(source, target)

    shutil.copytree(whole, tmp_path / "drone", ignore=shutil.ignore_patterns("state_*"), copy_function=copy)
    with Source(whole) as source:
        truth = Rectifier(source.calibration, is_pair=True).apply(list(source)[-1]).world_from_camera
    await run_agent(PoseAgent)
    async with memory.subscribe("/pose[@camera='drone']") as heard:
        await memory.play(tmp_path / "drone", lockstep=True)
        answers = [(await heard.next(timeout_s=180)).read(Pose) for _ in range(16)]
    assert [each.basis for each in answers] == ["landmarks"] * 14 + ["inertial"] * 2
    poses = [matrix_of(each.placement) for each in answers]
    assert np.ptp([pose[:3, 3] for pose in poses], axis=0).max() < 0.005
    assert angle_deg(poses[-3], poses[-1]) < 0.1
    assert angle_between_deg(poses[-1][2, :3], truth[2, :3]) < 1.5
