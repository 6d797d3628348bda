import cv2
import numpy as np
import pytest

from activemem import InputError
from activemem_agents.pose.boards import BoardFinder
from activemem_agents.pose.offline import OfflinePlacer
from activemem_agents.pose.settings import PoseSettings
from activemem_agents.pose.sightings import BoardSighting
from activemem_agents.pose.surroundings import DeskVerdict
from activemem_schemas.kinds.landmarks import Board, Chessboard
from activemem_vision.geometry import angle_deg, invert, marker, project, rigid, transform
from activemem_vision.mapping.keyframes import scaling_by
from activemem_vision.mapping.views import View
from activemem_vision.sim import INTRINSICS, Desk, Item, looking_at
from benchmarks import pose as benchmark

BOARD = Board(camera="test")
ITEMS = [Item("book", 0.55, 0.14, -15), Item("tea box", 0.2, 0.25)]
HOME = looking_at(0.1, 0.1)


def error_m(pose, truth):
    return np.linalg.norm(pose[:3, 3] - truth[:3, 3])


def poses_of(fixes):
    return [fix.refined().world_from_camera for fix in fixes]


def stare(placer, image, start_s, count=3):
    return [placer.add(View(start_s + 3 * number, image, INTRINSICS)) for number in range(count)]


@pytest.fixture(scope="module")
def walk():
    """The pictures and truths of one plain camera that goes from the board to the far end of the desk."""
    desk, truths = Desk(), [looking_at(x, 0.14, turn_deg=8 * np.sin(9 * x)) for x in np.linspace(0.05, 0.72, 16)]
    return [(desk.render(ITEMS, truth).image, truth) for truth in truths]


def follow(steps):
    placer = OfflinePlacer(BOARD)
    return placer, [placer.add(View(number / 5, image, INTRINSICS)) for number, (image, _) in enumerate(steps)]


def test_the_pose_holds_while_the_board_is_out_of_view(walk):
    _, fixes = follow(walk)
    assert (fixes[0].basis, fixes[-1].basis) == ("board", "landmarks")
    assert max(error_m(fix.world_from_camera, truth) for fix, (_, truth) in zip(fixes, walk, strict=True)) < 0.03


def test_a_board_that_comes_into_view_later_gives_the_whole_path_its_metres_and_origin(walk):
    placer, fixes = follow(steps := walk[::-1])
    assert not fixes[3].map.is_metric
    path = placer.refined()
    assert (path.on_board, path.is_metric, path.elsewhere) == (True, True, 0)
    assert max(error_m(pose, truth) for pose, (_, truth) in zip(path.poses.values(), steps, strict=True)) < 0.04
    assert len(placer.live().poses) < len(steps)


def test_the_board_corrects_a_length_that_was_given_wrongly(walk):
    placer, fixes = follow(walk[:-7:-1])
    (map := fixes[-1].map).move(scaling_by(1.2 * error_m(walk[-1][1], walk[-6][1]) / error_m(*poses_of(fixes[::5]))))
    map.is_metric = True
    for number, (image, _) in enumerate(walk[-7::-1], 6):
        placer.add(View(number / 5, image, INTRINSICS))
    assert error_m(*poses_of(fixes[:1]), walk[-1][1]) < 0.04


def test_a_fixed_camera_keeps_its_pose_when_the_board_is_taken_away():
    placer = OfflinePlacer(BOARD)
    stare(placer, Desk().render(ITEMS, HOME).image, 0)
    fixes = stare(placer, Desk(board=False).render(ITEMS, HOME).image, 20, 2)
    assert all(fix.basis == "landmarks" and error_m(fix.world_from_camera, HOME) < 0.01 for fix in fixes)


def test_the_world_stays_when_the_board_is_pushed_aside():
    placer, seen = OfflinePlacer(BOARD), Desk(noise=0).render(ITEMS, HOME).image
    stare(placer, seen, 0)
    outline = np.array([(-0.13, -0.09, 0), (0.13, -0.09, 0), (0.13, 0.09, 0), (-0.13, 0.09, 0)])
    before, after = (project(INTRINSICS, transform(invert(HOME), outline + shift)) for shift in (0, (0.05, 0.03, 0)))
    sheet = cv2.warpPerspective(seen, cv2.findHomography(before, after)[0], (640, 480))
    covered = cv2.fillConvexPoly(np.zeros((480, 640), np.uint8), after.astype(np.int32), 1)
    fixes = stare(placer, np.where(covered[..., None], sheet, Desk(board=False).render(ITEMS, HOME).image), 20, 2)
    assert placer.locator.tracker.control_has_moved
    assert max(error_m(fix.world_from_camera, HOME) for fix in fixes) < 0.01


def test_a_camera_at_rest_is_tracked_only_now_and_then_but_at_once_when_it_moves():
    placer, desk = OfflinePlacer(BOARD), Desk()
    placer.add(View(0, desk.render(ITEMS, HOME).image, INTRINSICS))
    still, turned = (desk.render(ITEMS, HOME @ rigid((0, turn, 0), (0, 0, 0))).image for turn in (0, np.radians(0.2)))

    def rests(time_s, image, has_depth=False):
        return placer.locator.at_rest(View(time_s, image, INTRINSICS), has_depth=has_depth) is not None

    assert rests(0.1, still)
    assert not (rests(0.1, turned) or rests(1, still) or rests(0.1, still, has_depth=True))


def test_a_depth_cameras_first_pose_is_level_and_in_metres():
    truth = looking_at(0.3, 0.2, tilt_deg=40)
    seen = Desk(board=False).render(ITEMS, truth)
    fix = OfflinePlacer(BOARD).add(View(0, seen.image, INTRINSICS, seen.depth))
    assert fix.map.is_metric and fix.map.is_level
    assert fix.world_from_camera[2, :3] == pytest.approx(truth[2, :3], abs=0.02)
    assert truth[2, 3] + np.median(fix.map.positions[:, 2]) == pytest.approx(0, abs=0.02)


def test_a_chessboard_is_numbered_alike_whichever_way_up_it_lies():
    squares = np.pad(np.indices((5, 6)).sum(0) % 2 * 255, 1, constant_values=255)
    image = cv2.GaussianBlur(np.kron(squares, np.ones((30, 30))).astype(np.uint8), (0, 0), 1)
    finder = BoardFinder(BOARD.changed(chessboard=Chessboard(columns=5, rows=4)))
    upright, turned = finder.find(image), finder.find(image[::-1, ::-1].copy())
    assert upright.pixels[0] == pytest.approx((59.5, 59.5), abs=0.3)
    assert (239, 209) - turned.pixels == pytest.approx(upright.pixels, abs=0.3)
    with pytest.raises(InputError, match="half a turn"):
        BOARD.changed(chessboard=Chessboard(columns=8, rows=6)).check_for_poses()


def test_the_marker_boards_frame_is_at_its_centre_with_y_up_the_page():
    image = np.kron(np.pad(marker.marker_cells(), 8, constant_values=255), np.ones((5, 5), np.uint8))
    corners = BoardFinder(BOARD).find(image)
    assert corners.points[:, :2] * (1000, -1000) + (159.5, 119.5) == pytest.approx(corners.pixels, abs=0.3)


def test_real_poses_through_a_distorting_lens_match_the_published_ones(data):
    board, intrinsics, samples = benchmark.chessboard(data / "camera/rpg_chessboard")
    placer = OfflinePlacer(board)
    poses = [
        (placer.add(View(time_s, image, intrinsics)).world_from_camera, truth) for time_s, image, _, truth in samples
    ]
    assert np.median([error_m(*pair) for pair in poses]) < 0.01
    assert np.median([angle_deg(*pair) for pair in poses]) < 1


def test_a_real_desk_is_known_from_other_places_and_not_with_other_surroundings(data):
    board, intrinsics, samples = benchmark.chessboard(data / "camera/rpg_chessboard")
    views, settings, half_turn = [], PoseSettings(), rigid((0, 0, np.pi), (0, 0, 0))
    for _, image, _, _ in list(samples)[::14]:
        seen = BoardSighting.find(BoardFinder(board), View(0, image, intrinsics), settings)
        views.append([seen.top_view(turn @ seen.board_from_camera, settings) for turn in (np.eye(4), half_turn)])
    known = [views[0][0].fingerprint]
    assert {(same.compared_with(known), other.compared_with(known)) for same, other in views} == {
        (DeskVerdict.SAME, DeskVerdict.OTHER)
    }
