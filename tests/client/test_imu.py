"""Inertial samples on their way into the memory."""

import numpy as np
import pytest

from activemem import Imu, InputError
from activemem_vision.geometry import rigid

START_S = 1_700_000_000.0
AT_REST = np.array([[START_S + n / 200, 0.1, 0.2, 0.3, 0, 0, 9.8] for n in range(3)])


async def test_samples_arrive_with_their_times_and_each_sensor_may_have_its_own(memory):
    sent, mount = AT_REST.copy(), rigid((0, 1, 0), (0.1, 0, 0))
    sent[0, 4:] = sent[1, 1:4] = np.nan
    async with memory.subscribe(Imu.xpath()) as batches:
        await memory.publish_imu(sent, camera="head", camera_from_imu=mount, noise={"gyroscope_random_walk": 2e-5})
        imu = (await anext(aiter(batches))).document
    rows = np.array(imu.samples()) - (START_S, 0, 0, 0, 0, 0, 0)
    assert rows[:2, :4] == pytest.approx(np.array([[0, 0.1, 0.2, 0.3], [0.01, 0.1, 0.2, 0.3]]), abs=1e-5)
    assert rows[2:, [0, 6]] == pytest.approx(np.array([[0.005, 9.8], [0.01, 9.8]]), abs=1e-5)
    assert (imu.camera, imu.noise.gyroscope_random_walk) == ("head", 2e-5)
    assert imu.camera_from_imu == pytest.approx(mount.ravel())


async def test_what_is_easy_to_get_wrong_is_refused_with_its_cause(memory):
    for samples, options, cause in [
        (AT_REST[:, 1:], {}, r"shape \(3, 6\)"),
        ([[1, 2], [3]], {}, "rows of seven numbers"),
        (AT_REST * (1e9, 1, 1, 1, 1, 1, 1), {}, "nanoseconds"),
        (AT_REST, {"time": memory.now()}, "seconds after `time=`"),
        (AT_REST * (1, 900, 1, 1, 1, 1, 1), {}, "in degrees"),
        (AT_REST / (1, 1, 1, 1, 1, 1, 9.8), {}, "about 1, and gravity"),
        (AT_REST * (1, np.nan, 1, 1, np.nan, 1, 1), {}, "all three values"),
        (AT_REST, {"camera_from_imu": np.diag([1, 1, -1, 1])}, "`camera_from_imu` is not a rotation"),
        (AT_REST, {"noise": {"gyro": 1}}, "gyro"),
    ]:
        with pytest.raises(InputError, match=cause):
            await memory.publish_imu(samples, **options)


async def test_a_sensor_that_has_felt_gravity_may_fall(memory):
    await memory.publish_imu(AT_REST)
    assert (await memory.publish_imu(AT_REST * (1, 1, 1, 1, 1, 1, 0))).accelerometer[1:4] == (0, 0, 0)
