"""A frame's time is its header's stamp, wherever that can be right."""

import numpy as np
import pytest

from activemem_vision.geometry import rigid
from tests.agents.camera.bags import writing as ros

COUNT = 12
TIMES_S = np.arange(COUNT) / 10


def sensors():
    poses = [ros.tf(n / 10, "map", ros.OPTICAL, rigid((0, 0, 0), (n, 0, 0))).late(0.03) for n in range(COUNT)]
    return ros.pictures(COUNT), [ros.depth(n / 10, 1000 + n).late(0.06) for n in range(COUNT)], poses


def assert_together(result, start_s=ros.START_S):
    contents, captures = result
    assert contents.start_s == pytest.approx(start_s, abs=1e-5)
    assert [each.time_s - start_s for each in captures] == pytest.approx(TIMES_S, abs=1e-5)
    assert ros.numbers(captures) == [each.depth_mm[0, 0] - 1000 for each in captures] == list(range(COUNT))
    assert [each.world_from_camera[0, 3] for each in captures] == pytest.approx(range(COUNT), abs=1e-3)


def test_messages_that_arrive_out_of_order_or_twice(played):
    delays = np.random.default_rng(1)
    assert_together(played(*(e.late(delays.uniform(0, 0.4)) for each in sensors() for e in (*each, each[3]))))


def test_simulated_time_that_begins_at_zero_and_runs_slowly(played):
    entries = [each.stamped(n / 10).late(n * 0.3) for sensor in sensors() for n, each in enumerate(sensor)]
    assert_together(played(*entries), 0)


def test_a_simulation_that_restarts_plays_on(played, caplog):
    entries = [each.stamped((50 if n < 8 else 0) + n / 10) for sensor in sensors() for n, each in enumerate(sensor)]
    assert_together(played(*entries), 50)
    assert "jump by -50.0 s" in caplog.text


@pytest.mark.parametrize("stamp_s", [0, 5, ros.START_S + 1e6])
@pytest.mark.parametrize("number", [0, 5])
def test_one_wild_stamp_is_replaced(played, stamp_s, number):
    pictures, depths, poses = sensors()
    pictures[number].stamped(stamp_s)
    assert_together(played(*pictures, *depths, *poses))


@pytest.mark.parametrize("stamp_s", [0, 77])
def test_pictures_without_stamps_get_the_recorders_times(played, stamp_s):
    contents, captures = played(*(each.stamped(stamp_s) for each in ros.pictures(COUNT)))
    assert [each.time_s - ros.START_S for each in captures] == pytest.approx(TIMES_S + 0.02, abs=1e-5)
    assert "the recorder's times are used" in contents.warnings[0]


def test_a_camera_on_its_own_clock_is_aligned_by_arrival_or_by_the_users_offset(played, caplog):
    pictures, depths, poses = sensors()
    entries = [*(each.stamped(300 + n / 10) for sensor in (pictures, depths) for n, each in enumerate(sensor)), *poses]
    _, captures = played(*entries)
    assert [each.world_from_camera[0, 3] for each in captures[1:]] == pytest.approx(np.arange(1, COUNT) - 0.3, abs=1e-3)
    assert "the stamps of /tf are" in caplog.text
    assert_together(played(*entries, time_offset=300 - ros.START_S), 300)


def test_the_users_offset_moves_poses_and_depth(played):
    pictures, depths, poses = sensors()
    behind = [each.stamped(ros.START_S + n / 10 - 3) for sensor in (depths, poses) for n, each in enumerate(sensor)]
    assert_together(played(*pictures, *behind, time_offset=3))


def test_depth_and_poses_that_match_no_picture_are_reported(played, caplog):
    pictures, depths, poses = sensors()
    behind = [each.stamped(ros.START_S + n / 10 - 3) for sensor in (depths, poses) for n, each in enumerate(sensor)]
    _, captures = played(*pictures, *behind)
    assert all(each.depth_mm is None and each.world_from_camera is None for each in captures)
    assert "no depth on /camera/depth/image_raw had the time" in caplog.text and "only 0 of 12" in caplog.text
