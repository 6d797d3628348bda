"""Inertial fusion on true poses with noise, so that each failure is its own."""

import re

import numpy as np
import pytest

from activemem_vision.geometry import rigid
from activemem_vision.mapping.inertial import Inertial, InertialSettings
from activemem_vision.mapping.inertial.alignment import Alignment
from activemem_vision.mapping.keyframes import scaling_by
from activemem_vision.mapping.views import View
from activemem_vision.sim.flight import CAMERA_FROM_IMU, Flight, swaying
from tests.vision.mapping.flying import PATTERN, TruePoses, fly, scale_of

pytest.importorskip("gtsam")
FLIGHT, NONE = Flight(swaying()), [np.nan] * 3


def tenths(start_s, end_s):
    return np.arange(round(start_s * 10), round(end_s * 10) + 1) / 10


def bridged(units_per_m=0.4, **options):
    """Four and a half seconds of light, and half a second of darkness."""
    tracker = TruePoses(FLIGHT, units_per_m)
    return fly(FLIGHT, tenths(0, 5), tracker, is_dark=lambda time_s: time_s > 4.5, **options)


def assert_all_is_found(steps):
    assert steps[-1].is_level and steps[-1].tilt_deg < 1.5
    assert steps[-1].is_metric and scale_of(steps) == pytest.approx(1, abs=0.04)
    assert steps[-1].fix.basis == "inertial" and steps[-1].drift_m(steps[-6]) < 0.03
    assert steps[-1].problem is None


@pytest.mark.parametrize("units_per_m", [0.03, 20])
def test_one_lens_gets_gravity_and_metres_whatever_its_unit(units_per_m):
    assert_all_is_found(bridged(units_per_m))


@pytest.mark.parametrize("velocity_m_s", [(0, 0, 0), (0.5, 0.2, 0)])
def test_without_acceleration_there_is_gravity_but_no_scale(velocity_m_s):
    flight = Flight(swaying(0, velocity_m_s=velocity_m_s))
    steps = fly(flight, tenths(0, 5), TruePoses(flight, 0.4), is_dark=lambda time_s: time_s > 4.9)
    assert steps[-2].is_level and steps[-2].tilt_deg < 1.5
    assert not steps[-2].is_metric and steps[-1].fix is None


def test_in_the_dark_the_error_grows_and_covers_the_truth_until_the_camera_is_lost():
    tracker = TruePoses(FLIGHT)
    steps = fly(FLIGHT, tenths(0, 7), tracker, has_depth=True, is_dark=lambda time_s: time_s > 3)
    dark = [each for each in steps[31:] if each.fix]
    assert 10 <= len(dark) <= 15 and all(each.fix is None for each in steps[31 + len(dark) :])
    assert (np.diff([each.fix.error for each in dark]) > 0).all()
    assert all(each.drift_m(steps[30]) < 2 * each.fix.error for each in dark)
    assert tracker.predictions[5.5] and not tracker.predictions[7]


def test_a_faint_picture_yields_to_the_sensor_only_while_that_is_surer():
    tracker, inertial = TruePoses(FLIGHT), Inertial()
    fly(FLIGHT, tenths(0, 3), tracker, inertial=inertial, has_depth=True)
    inertial.add(FLIGHT.samples(3, 5), CAMERA_FROM_IMU)
    fixes = [inertial.track(tracker, View(time_s, PATTERN // 4, FLIGHT.intrinsics)) for time_s in tenths(3.1, 5)]
    assert [fix.basis for fix in fixes[:4] + fixes[10:]] == ["inertial"] * 4 + ["landmarks"] * 10


def test_lost_samples_in_disorder_and_a_late_clock_are_borne():
    random = np.random.default_rng(1)

    def sensed(samples):
        is_lost = 1 < samples[0, 0] < 1.3
        return random.permutation(np.repeat(samples, 2, axis=0))[: 0 if is_lost else 25] + np.r_[0.025, [0] * 6]

    assert_all_is_found(bridged(sensed=sensed))


def test_no_pose_is_carried_across_a_gap():
    steps = bridged(sensed=lambda samples: samples[abs(samples[:, 0] - 4.8) > 0.09])
    assert [bool(each.fix) for each in steps[-5:]] == [True, True, False, False, False]


def test_a_mount_that_is_not_given_is_found():
    steps = bridged(camera_from_imu=None)
    assert "no camera_from_imu" in steps[12].problem
    assert_all_is_found(steps)


def test_a_map_that_others_move_takes_the_dark_poses_along():
    tracker, inertial = TruePoses(FLIGHT, 0.4), Inertial()
    steps = fly(FLIGHT, tenths(0, 2), tracker, inertial=inertial)
    tracker.map.move(rigid((0, 0, 2), (5, 0, 1)) @ scaling_by(2.5))
    tracker.map.is_metric = True
    steps += fly(FLIGHT, tenths(2.1, 3), tracker, inertial=inertial, is_dark=lambda time_s: time_s > 2.5)
    assert steps[-1].drift_m(steps[-6]) < 0.03 and steps[-1].problem is None


@pytest.mark.parametrize("by_user", [1, 1.2])
def test_a_surer_scale_corrects_the_sensors_own_but_not_a_users(by_user):
    alignment = Alignment(map := TruePoses(FLIGHT, 0.4).map, InertialSettings())
    assert alignment.scale(2.5, 0.04)
    map.move(scaling_by(by_user))
    assert alignment.scale(0.9, 0.01) == (by_user == 1)


def test_a_frame_from_outside_is_not_moved():
    tracker = TruePoses(FLIGHT)
    tracker.map.is_fixed = True
    steps = fly(FLIGHT, tenths(0, 3), tracker, has_depth=True, is_dark=lambda time_s: time_s > 2.5)
    assert tracker.map.changes == 0 and steps[-1].drift_m(steps[-6]) < 0.03


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"camera_from_imu": rigid((0, np.pi / 2, 0), (0, 0, 0)) @ CAMERA_FROM_IMU}, "axes are (8|9)[0-9]°"),
        ({"sensed": lambda rows: rows * (1, 57.3, 57.3, 57.3, 1, 1, 1)}, "rad/s"),
        ({"sensed": lambda rows: rows / (1, 1, 1, 1, 9.81, 9.81, 9.81)}, "accelerometer reads 1"),
        ({"sensed": lambda rows: rows * (1, 1, 1, 1, 0, 0, 0)}, "accelerometer reads 0"),
        ({"sensed": lambda rows: rows * (1, 1, 1, 1, 1, -1, 1)}, "accelerometer does not move"),
        ({"sensed": lambda rows: rows + np.r_[37, [0] * 6]}, "another clock"),
        ({"sensed": lambda rows: rows * (1, *NONE, 1, 1, 1), "camera_from_imu": None}, "is not used"),
    ],
)
def test_a_sensor_that_cannot_be_right_is_named_and_the_pictures_go_on(options, cause):
    steps = fly(FLIGHT, tenths(0, 7), TruePoses(FLIGHT, 0.4), is_dark=lambda time_s: time_s > 6.9, **options)
    assert re.search(cause, steps[-1].problem)
    assert all(each.fix and not each.is_metric for each in steps[:-1])
    assert not steps[-2].is_level and steps[-1].fix is None


def test_an_accelerometer_alone_gives_up():
    steps = bridged(sensed=lambda rows: rows * (1, *NONE, 1, 1, 1))
    assert steps[-6].is_level and steps[-6].tilt_deg < 3 and "without a gyroscope" in steps[-6].problem
    assert not steps[-6].is_metric and steps[-1].fix is None


def test_a_gyroscope_alone_tells_the_tracker_how_it_has_turned():
    tracker = TruePoses(FLIGHT)
    steps = fly(FLIGHT, tenths(0, 3), tracker, sensed=lambda rows: rows * (1, 1, 1, 1, *NONE))
    found = steps[-1].fix.world_from_camera[:3, :3]
    assert tracker.predictions[3].world_from_camera[:3, :3] == pytest.approx(found, abs=0.006)


def test_without_samples_it_only_passes_through():
    tracker = TruePoses(FLIGHT)
    assert Inertial().track(tracker, View(0, PATTERN, FLIGHT.intrinsics)).basis == "landmarks"
    assert tracker.predictions == {0: None} and not tracker.map.is_level
