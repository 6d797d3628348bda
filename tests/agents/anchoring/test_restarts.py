"""A robot's odometry restarts under the same name. These run without a server, as the agent would run them."""

from dataclasses import replace

import numpy as np
import pytest

from activemem import Placement
from activemem_agents.anchoring.restarts import Restarts
from activemem_agents.anchoring.searches import Search
from activemem_agents.anchoring.settings import AnchoringSettings
from activemem_agents.anchoring.world import World
from activemem_schemas.kinds.worlds import Adjustment, Move
from activemem_schemas.warps import Warp
from activemem_vision.geometry import rigid, transform
from activemem_vision.places.camera_motion import Background
from activemem_vision.places.measurements import SearchedFrame, Viewpoint
from tests.agents.anchoring.stage import BLUE, GREEN, LENS, Ball, photograph

SAME, SMALL, LARGE = np.eye(4), rigid((0, 0, 0), (0.2, 0, 0)), rigid((0, 0, 1.2), (3, -2, 0))
CUP, CAN, BOX = Ball("cup", -0.3), Ball("can", 0, BLUE, z=1.2), Ball("box", 0.25, GREEN, z=0.9)


class Robot:
    """With `plain` it has a detector of its own, which measures positions in frames that show nothing."""

    def __init__(self, plain=False, noise=0, settings=None):
        self.world, self.plain, self.noise, self.time_s = World(settings), plain, noise, 1000
        self.restarts, self.episodes, self.adjustments = Restarts(self.world), [], []

    def show(self, times, *balls, odometry=SAME, camera_x=0.0, camera="a", past=(), ranged=True):
        image, depth, found = photograph(balls, camera_x)
        if self.plain:
            image, depth, at = np.full_like(image, 128), None, {each.label: (each.x, 0, each.z) for each in balls}
            found = [
                replace(each, position=tuple(transform(odometry, at[each.label]))) if ranged else each for each in found
            ]
        placement = Placement(world="odom", world_from_camera=odometry @ rigid(np.eye(3), (camera_x, 0, 0)))
        background = Background(image, [each.box for each in found])
        for _ in range(times):
            if self.noise:
                background = Background(np.random.default_rng(self.time_s).normal(image, self.noise).astype(np.uint8))
            self.time_s += 1
            viewpoint = Viewpoint(camera, self.time_s, 320, 240, LENS, placement, None, background)
            search = Search(SearchedFrame(viewpoint, image, depth), found, ("cup", "can", "box"), past=past)
            self.take(self.restarts.see(search, live=not past))

    def take(self, released):
        for each in released:
            if isinstance(each, Adjustment):
                self.adjustments.append(each)
                self.world.move(Warp.of(each))
                self.restarts.follow(Warp.of(each))
            else:
                changes = self.world.see(each.frame, each.detections, each.sought)
                self.episodes += [(c.type, c.belief.label) for c in changes if c.type != "appeared"]

    def pause(self):
        self.time_s += 60

    def assert_at(self, odometry, *balls):
        positions = {each.label: each.place.fix.position for each in self.world.anchors}
        assert len(self.world.anchors) == len(balls)
        for ball in balls:
            assert positions[ball.label] == pytest.approx(transform(odometry, (ball.x, 0, ball.z)), abs=0.03)


@pytest.mark.parametrize(("odometry", "plain"), [(SMALL, False), (SMALL, True), (LARGE, True)])
def test_a_leap_of_the_pose_while_the_picture_stays_moves_the_world_and_no_object(odometry, plain):
    robot = Robot(plain)
    robot.show(3, CUP)
    robot.show(6, CUP, odometry=odometry)
    assert (robot.episodes, len(robot.adjustments)) == ([], 1)
    robot.assert_at(odometry, CUP)


@pytest.mark.parametrize("odometry", [SMALL, LARGE])
def test_one_object_in_its_old_surroundings_shows_a_restart_from_another_viewpoint(odometry):
    robot = Robot()
    robot.show(3, CUP)
    robot.pause()
    robot.show(5, CUP, odometry=odometry, camera_x=-0.3)
    assert robot.episodes == []
    robot.assert_at(odometry, CUP)


def test_an_object_that_was_moved_during_the_restart_has_moved_from_where_it_now_would_be():
    robot = Robot()
    robot.show(3, CUP, CAN)
    robot.pause()
    robot.show(5, replace(CUP, x=0.3), CAN, odometry=LARGE, camera_x=0.1)
    assert robot.episodes == [("moved", "cup")]
    robot.assert_at(LARGE, replace(CUP, x=0.3), CAN)


@pytest.mark.parametrize("count", [2, 3])
def test_objects_that_come_into_view_one_at_a_time_and_keep_their_distances_show_a_restart(count):
    robot, balls = Robot(plain=True), [replace(CUP, x=-2), CAN, replace(BOX, x=2)][:count]
    for ball in balls:
        robot.show(3, *balls, camera_x=ball.x)
    robot.pause()
    for ball in balls:
        robot.show(4, *balls, odometry=LARGE, camera_x=ball.x + 0.2)
    assert robot.episodes == []
    robot.assert_at(LARGE, *balls)


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("paused", [False, True])
def test_a_tray_has_moved_if_the_background_or_another_object_or_the_pose_stays(plain, paused):
    robot, tray = Robot(plain), [CUP, replace(CAN, x=-0.15), replace(BOX, x=0)]
    stayer = [Ball("can", 0.45, GREEN, z=1.3)] if plain and paused else []
    robot.show(3, *tray[::2], *(stayer or tray[1:2]))
    robot.time_s += 60 * paused
    carried = [replace(each, x=each.x + 0.25) for each in tray]
    robot.show(5, *carried[::2], *(stayer or carried[1:2]), camera_x=0.1 * paused)
    assert not robot.adjustments
    assert sorted(robot.episodes) == [
        ("moved", label) for label in ("box", "can", "cup") if not stayer or label != "can"
    ]


def test_no_restart_is_declared_if_the_user_has_ruled_them_out():
    robot = Robot(settings=AnchoringSettings(restarts=False))
    robot.show(3, CUP)
    robot.show(6, CUP, odometry=SMALL)
    assert (robot.episodes, robot.adjustments) == ([("moved", "cup")], [])


def test_the_noise_of_a_bare_wall_does_not_hide_a_leap():
    robot = Robot(plain=True, noise=4)
    robot.show(2, CUP)
    robot.show(4, CUP, odometry=LARGE)
    assert (robot.episodes, len(robot.adjustments)) == ([], 1)


def test_what_a_robot_carries_has_moved():
    robot = Robot(plain=True)
    for times, x in ((3, 0), (1, 0.13), (1, 0.26), (4, 0.39)):
        robot.show(times, replace(CUP, x=x), camera_x=x)
    robot.take(robot.restarts.conclude("a"))
    assert (robot.episodes, robot.adjustments) == ([("moved", "cup")], [])


def test_a_move_that_nothing_can_tell_from_a_restart_is_reported_late_with_its_own_time():
    robot = Robot(plain=True)
    robot.show(3, CUP)
    robot.pause()
    began_s = robot.time_s + 1
    robot.show(15, replace(CUP, x=0.3), camera_x=0.2)
    assert robot.episodes == []
    robot.show(10, replace(CUP, x=0.3), camera_x=0.2)
    assert (robot.episodes, robot.world.anchors[0].since_s) == ([("moved", "cup")], began_s)
    robot.show(5, CUP, camera_x=0.2)
    assert len(robot.episodes) == 2


@pytest.mark.parametrize("plain", [False, True])
def test_a_second_camera_that_did_not_restart_keeps_the_world_in_its_frame(plain):
    robot = Robot(plain)
    for odometry in [SAME] * 3 + [LARGE] * 6:
        robot.show(1, CUP, odometry=odometry)
        robot.show(1, CUP, camera="b", camera_x=-0.1)
    assert (robot.episodes, robot.adjustments) == ([], [])
    robot.assert_at(SAME, CUP)


@pytest.mark.parametrize("plain", [False, True])
def test_cameras_that_take_turns_do_not_pull_the_world_to_and_fro(plain):
    robot = Robot(plain)
    for odometry in (SAME, LARGE, LARGE):
        robot.show(4, CUP, odometry=odometry)
        robot.pause()
        robot.show(4, CUP, camera="b", camera_x=-0.1)
        robot.pause()
    assert (robot.episodes, len(robot.adjustments)) == ([], 1)
    robot.assert_at(LARGE, CUP)


@pytest.mark.parametrize("plain", [False, True])
def test_two_cameras_of_one_robot_restart_together(plain):
    robot = Robot(plain)
    for odometry in [SAME] * 3 + [LARGE] * 6:
        robot.show(1, CUP, odometry=odometry)
        robot.show(1, CUP, odometry=odometry, camera="b", camera_x=-0.1)
    assert (robot.episodes, len(robot.adjustments)) == ([], 1)
    robot.assert_at(LARGE, CUP)


def test_a_camera_keeps_its_frame_when_someone_else_has_moved_the_world_to_a_new_one():
    robot = Robot()
    robot.show(3, CUP)
    robot.take([Adjustment(world="odom", cause="restart", moves=[Move(new_from_old=LARGE)])])
    robot.show(5, CUP)
    assert (robot.episodes, len(robot.adjustments)) == ([], 1)
    robot.assert_at(LARGE, CUP)


def test_no_pictures_are_compared_while_an_object_vouches_for_the_poses(monkeypatch):
    robot = Robot()
    robot.show(3, CUP, CAN)
    monkeypatch.setattr(Background, "_features", None)
    for number, camera_x in enumerate((0.1, -0.2, 0, 0.15, 0.15, 0.15, 0.15)):
        robot.show(1, CAN, replace(CUP, x=0.3) if number > 2 else CUP, camera_x=camera_x)
    assert robot.episodes == [("moved", "cup")]


TABLE = [replace(CUP, x=-0.45, z=1.25), replace(CAN, x=-0.05), replace(BOX, x=0.3, z=1.25)]
"""With the wall for its top, it is pushed by moving the camera one way and its odometry the other."""
PUSHED = [replace(each, x=each.x + 0.3) for each in TABLE]


def assert_the_table_has_moved(robot, labels=("box", "can", "cup")):
    robot.take(robot.restarts.conclude("a"))
    assert not robot.adjustments
    assert {label for type, label in robot.episodes if type == "moved"} == set(labels)


@pytest.mark.parametrize("is_room", [False, True])
def test_what_fills_the_picture_while_unsteady_poses_run_on_has_moved_unless_it_is_wider_than_a_table(is_room):
    robot = Robot(settings=AnchoringSettings(table_m=1) if is_room else None)
    for number in range(10):
        x, by_m = 0.1 * (number % 2), 0.2 * (number > 5)
        robot.show(1, *TABLE, camera_x=x - by_m, odometry=rigid(np.eye(3), (by_m, 0, 0)))
    if is_room:
        assert (robot.episodes, len(robot.adjustments)) == ([], 1)
    else:
        assert_the_table_has_moved(robot)


@pytest.mark.parametrize("plain", [False, True])
def test_a_table_has_moved_if_the_camera_has_the_same_pose_after_a_pause(plain):
    robot = Robot(plain)
    robot.show(3, *TABLE)
    robot.pause()
    robot.show(4, *TABLE, camera_x=-0.2, odometry=SMALL)
    assert_the_table_has_moved(robot)


@pytest.mark.parametrize("plain", [False, True])
def test_a_table_that_the_robot_pushes_before_it_has_moved(plain):
    robot = Robot(plain)
    for times, x in ((3, 0), (1, 0.13), (1, 0.26), (4, 0.39)):
        robot.show(times, *TABLE, odometry=rigid(np.eye(3), (x, 0, 0)))
    assert_the_table_has_moved(robot, ("box", "can"))  # the cup's old place is out of view


@pytest.mark.parametrize("ranged", [False, True])
def test_a_table_has_moved_if_something_that_stayed_comes_into_view_later(ranged):
    robot, stayer = Robot(plain=True), Ball("jar", 2)
    robot.show(3, stayer, camera_x=2)
    robot.show(3, *TABLE)
    robot.pause()
    robot.show(5, *PUSHED, camera_x=0.15)
    robot.show(2, stayer, camera_x=2, ranged=ranged)
    robot.show(4, *PUSHED, camera_x=0.15)
    assert_the_table_has_moved(robot)


def test_a_pause_does_not_explain_the_move_of_a_table_that_has_been_seen_in_its_place_since():
    robot = Robot(plain=True)
    robot.show(3, *TABLE)
    robot.pause()
    robot.show(25, *TABLE, camera_x=0.1, ranged=False)
    robot.show(4, *PUSHED, camera_x=0.1)
    assert_the_table_has_moved(robot)
