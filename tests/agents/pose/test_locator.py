from dataclasses import replace

import cv2
import numpy as np
import pytest

from activemem import InputError
from activemem_agents.pose.boards import BoardFinder
from activemem_agents.pose.locator import Locator
from activemem_agents.pose.surroundings import DeskVerdict
from activemem_schemas.kinds.landmarks import Board, Chessboard
from activemem_vision.geometry import angle_deg, invert, marker, project, rigid, transform
from activemem_vision.sim import INTRINSICS, Desk, Item, looking_at
from benchmarks import pose as benchmark

BOARD = Board(camera="test")
ITEMS = [Item("book", 0.55, 0.14, -15), Item("tea box", 0.2, 0.25)]
HOME, AWAY = looking_at(0.1, 0.1), looking_at(0.7, 0.14)


def error_m(fix, truth):
    return np.linalg.norm(fix.world_from_camera[:3, 3] - truth[:3, 3])


def stare(locator, image, start_s, count=6):
    return [locator.update(image, INTRINSICS, start_s + 3 * number) for number in range(count)]


@pytest.fixture(scope="module")
def walk():
    """The fixes and truths of one plain camera that leaves the board for 5 s, and the landmarks that it found."""
    desk, locator, steps = Desk(), Locator(BOARD), []
    for time_s in np.arange(0, 8, 0.2):
        x = np.interp(time_s, (0.6, 3.6), (0.05, 0.72))
        truth = looking_at(x, 0.14, turn_deg=8 * np.sin(1.5 * time_s))
        steps.append((locator.update(desk.render(ITEMS, truth).image, INTRINSICS, time_s), truth))
    return steps, locator.landmarks


def test_the_pose_holds_while_the_board_is_out_of_view(walk):
    steps, _ = walk
    assert steps[0][0].basis == "board"
    assert {fix.basis for fix, _ in steps[-25:]} == {"landmarks"}
    assert max(error_m(fix, truth) for fix, truth in steps) < 0.03


def test_stored_landmarks_give_the_pose_at_once_and_again_after_a_loss(walk):
    locator, image = Locator(BOARD, walk[1].to_bytes()), Desk().render(ITEMS, AWAY).image
    first, covered, again = (locator.update(each, INTRINSICS, n) for n, each in enumerate((image, image * 0, image)))
    assert covered is None
    assert max(error_m(first, AWAY), error_m(again, AWAY)) < 0.03


def test_a_picture_of_another_place_gets_no_pose(walk):
    other = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 255, (480, 640, 3), np.uint8), (0, 0), 2)
    other = cv2.normalize(other, None, 0, 255, cv2.NORM_MINMAX)
    assert Locator(BOARD, walk[1].to_bytes()).update(other, INTRINSICS, 0) is None


def test_a_fixed_camera_keeps_its_pose_when_the_board_is_taken_away():
    locator = Locator(BOARD)
    stare(locator, Desk().render(ITEMS, HOME).image, 0)
    fixes = stare(Locator(BOARD, locator.landmarks.to_bytes()), Desk(board=False).render(ITEMS, HOME).image, 20, 2)
    assert all(fix.basis == "landmarks" and error_m(fix, HOME) < 0.01 for fix in fixes)


def test_the_world_stays_when_the_board_is_pushed_aside():
    locator, seen = Locator(BOARD), Desk(noise=0).render(ITEMS, HOME).image
    stare(locator, seen, 0)
    outline = np.array([(-0.13, -0.09, 0), (0.13, -0.09, 0), (0.13, 0.09, 0), (-0.13, 0.09, 0)])
    before, after = (project(INTRINSICS, transform(invert(HOME), outline + shift)) for shift in (0, (0.05, 0.03, 0)))
    sheet = cv2.warpPerspective(seen, cv2.findHomography(before, after)[0], (640, 480))
    covered = cv2.fillConvexPoly(np.zeros((480, 640), np.uint8), after.astype(np.int32), 1)
    (fix,) = stare(locator, np.where(covered[..., None], sheet, Desk(board=False).render(ITEMS, HOME).image), 20, 1)
    assert locator.board_has_moved
    assert error_m(fix, HOME) < 0.01


def test_what_keeps_moving_does_not_become_a_landmark():
    def landmarks_on_the_puzzle(places):
        desk, locator = Desk(), Locator(BOARD)
        for number, x in enumerate(places):
            seen = desk.render([Item("puzzle", x, 0.2)], HOME)
            locator.update(seen.image, INTRINSICS, 3 * number, seen.depth)
        x, y, z = locator.landmarks.positions.T
        return ((abs(x) < 0.25) & (abs(y - 0.2) < 0.06) & (z > 0.02)).sum()

    assert landmarks_on_the_puzzle([0] * 6) > 5
    assert landmarks_on_the_puzzle(np.linspace(-0.15, 0.15, 6)) == 0


def test_a_camera_that_sees_no_board_is_searched_only_now_and_then():
    locator, searched = Locator(BOARD), 0
    for time_s in np.arange(0, 3, 1 / 30):
        if locator.wants(time_s):
            assert locator.update(np.zeros((48, 64, 3), np.uint8), INTRINSICS, time_s) is None
            searched += 1
    assert searched == 6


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
    locator = Locator(board)
    fixes = [(locator.update(image, intrinsics, time_s), truth) for time_s, image, _, truth in samples]
    assert np.median([error_m(fix, truth) for fix, truth in fixes]) < 0.01
    assert np.median([angle_deg(fix.world_from_camera, truth) for fix, truth in fixes]) < 1


def test_a_real_desk_is_known_from_other_places_and_not_with_other_surroundings(data):
    board, intrinsics, samples = benchmark.chessboard(data / "camera/rpg_chessboard")
    views = []
    for _, image, _, _ in list(samples)[::14]:
        locator = Locator(board)
        fix = locator.update(image, intrinsics, 0)
        turned = replace(fix, world_from_camera=rigid((0, 0, np.pi), (0, 0, 0)) @ fix.world_from_camera)
        views.append([locator.top_view(image, intrinsics, each) for each in (fix, turned)])
    known = [views[0][0].fingerprint]
    assert {(same.compared_with(known), other.compared_with(known)) for same, other in views} == {
        (DeskVerdict.SAME, DeskVerdict.OTHER)
    }
