import numpy as np
import pytest

from activemem import Frame, Imu
from activemem_agents.camera.source import Source
from activemem_vision.geometry import angle_deg, matrix_of


async def test_euroc_samples_come_before_their_frame_and_sit_right_for_the_rectified_camera(memory, data):
    folder = data / "robot/euroc_V1_01_easy"
    with Source(folder) as source:
        captures, raw_from_imu = list(source), source.contents.imu.camera_from_imu
    async with memory.subscribe("/imu | /frame") as events:
        await memory.play(folder, start="2026-01-01 12:00", speed=100)
        heard = []
        async for event in events:
            heard.append(event.document)
            if isinstance(event.document, Frame) and event.document.last:
                break
    imu, frame = heard[-2:]
    assert sum(isinstance(each, Imu) for each in heard) == sum(len(each.imu) > 0 for each in captures) >= 15
    turns = np.array(imu.samples())[: len(captures[-1].imu), :4]
    assert turns - (frame.time_s, 0, 0, 0) == pytest.approx(
        captures[-1].imu[:, :4] - (captures[-1].time_s, 0, 0, 0), abs=1e-5
    )
    mount = np.reshape(imu.camera_from_imu, (4, 4))
    assert angle_deg(mount, raw_from_imu) > 0.1
    assert matrix_of(frame.placement) @ mount == pytest.approx(captures[-1].world_from_camera @ raw_from_imu, abs=1e-5)
    assert imu.noise.accelerometer_noise_density == 2e-3
