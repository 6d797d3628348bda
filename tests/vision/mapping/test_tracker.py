from dataclasses import replace
from functools import cache
from itertools import islice

import numpy as np
import pytest

from activemem import InputError
from activemem_agents.camera.source import Source
from activemem_vision.geometry import align, angle_deg, invert, rigid, transform
from activemem_vision.mapping import bundle, loops
from activemem_vision.mapping.places import recognise
from activemem_vision.mapping.settings import MappingSettings
from activemem_vision.mapping.storage import from_bytes, to_bytes
from activemem_vision.mapping.tracker import Tracker
from activemem_vision.mapping.views import View
from activemem_vision.sim.flight import Flight, swaying, walking

SETTINGS = MappingSettings(tracks=150)
SIZE = (320, 240)
SWAY, WALK = Flight(swaying(pace=0.5), size=SIZE), Flight(walking(lap_s=30, sway=0.1), size=SIZE)


@cache
def view(flight, time_s, *, depth=True, light=1):
    shot = flight.shot(time_s, light=light)
    return View(time_s, shot.image, flight.intrinsics, shot.depth_m if depth else None)


def tenths(first, last, step=1):
    return [number / 10 for number in range(first, last, step)]


def follow(views, atlas=None, settings=SETTINGS):
    tracker = Tracker([] if atlas is None else atlas, settings)
    return [tracker.update(each) for each in views], tracker


def gaps_m(fixes, flight, start_s=0):
    """From the truth, where the first frame is the origin."""
    truths = [invert(flight.pose(start_s)) @ flight.pose(fix.time_s) for fix in fixes]
    return np.array([np.linalg.norm((f.world_from_camera - t)[:3, 3]) for f, t in zip(fixes, truths, strict=True)])


def fitted_error_m(fixes, truths):
    found, true = (np.array(poses)[:, :3, 3] for poses in ([fix.refined().world_from_camera for fix in fixes], truths))
    return np.linalg.norm(transform(align(found, true, fit_scale=True), found) - true, axis=1).max()


@pytest.fixture(scope="module")
def swayed():
    fixes, tracker = follow(view(SWAY, time_s) for time_s in tenths(0, 20))
    return fixes, to_bytes(tracker.map)


def test_depth_gives_metres_from_the_first_frame(swayed):
    fixes, _ = swayed
    assert fixes[0].map.is_metric
    assert gaps_m(fixes, SWAY).max() < 0.02


def test_one_lens_finds_the_paths_shape_and_claims_no_metres():
    fixes, tracker = follow(view(SWAY, time_s, depth=False) for time_s in tenths(0, 30))
    assert not tracker.map.is_metric
    assert fitted_error_m(fixes[10:], [SWAY.pose(fix.time_s) for fix in fixes[10:]]) < 0.03


def test_the_last_adjustment_makes_up_for_a_lens_that_is_slightly_off():
    lens = WALK.intrinsics.changed(distortion=(0.06, 0, 0, 0))
    fixes, tracker = follow(replace(view(WALK, time_s), intrinsics=lens, depth_m=None) for time_s in tenths(0, 100, 4))
    truths = [WALK.pose(fix.time_s) for fix in fixes]
    before_m = fitted_error_m(fixes, truths)
    tracker.finish()
    assert fitted_error_m(fixes, truths) < before_m / 2


def test_a_map_takes_its_scale_from_the_first_depth_that_comes():
    fixes, tracker = follow(view(SWAY, time_s, depth=time_s >= 1) for time_s in tenths(0, 20))
    assert tracker.map.is_metric
    assert gaps_m([fix.refined() for fix in fixes[10:]], SWAY).max() < 0.05


def test_a_stored_map_gives_one_lens_its_place_at_once_and_again_after_darkness(swayed):
    views = [
        view(SWAY, time_s, depth=False, light=light) for time_s, light in ((1.05, 1), (1.1, 0), (1.2, 0), (1.9, 1))
    ]
    (first, *dark, again), _ = follow(views, atlas := [from_bytes(swayed[1])])
    assert dark == [None, None] and len(atlas) == 1
    assert gaps_m([first, again], SWAY).max() < 0.03


def test_another_room_is_not_taken_for_a_known_one_even_with_a_picture_of_that_in_it(swayed):
    known, other = view(SWAY, 1.0), view(Flight(swaying(pace=0.5), seed=1, size=SIZE), 1.0)
    image = other.image.copy()
    image[70:170, 90:230] = known.image[70:170, 90:230]
    maps = [from_bytes(swayed[1])]
    assert recognise(maps, known, SETTINGS)
    assert not recognise(maps, other, SETTINGS) and not recognise(maps, replace(other, image=image), SETTINGS)


def test_a_screen_that_shows_a_known_place_is_not_that_place_to_a_depth_camera(swayed):
    known = view(SWAY, 1.0)
    assert not recognise([from_bytes(swayed[1])], replace(known, depth_m=np.full_like(known.depth_m, 0.6)), SETTINGS)


def test_too_little_depth_for_a_scale_gives_no_wrong_one():
    views = [view(SWAY, time_s) for time_s in tenths(0, 12)]
    patch = np.pad(np.ones((50, 50), np.float32), ((95, 95), (135, 135)))
    fixes, _ = follow([*(replace(each, depth_m=each.depth_m * patch) for each in views[:8]), *views[8:]])
    assert not fixes[7].keyframe.has_depth and fixes[-1].map.is_metric
    assert gaps_m(fixes[-1:], SWAY) < 0.05


def test_a_camera_at_rest_keeps_its_pose_and_leaves_the_map_alone():
    still = Flight(swaying(amount=0), size=SIZE)
    fixes, tracker = follow(view(still, time_s) for time_s in tenths(0, 100, 10))
    assert gaps_m(fixes, still).max() < 0.002
    assert (len(tracker.map.keyframes), tracker.map.changes) == (1, 1)


@pytest.mark.parametrize("depth", [True, False])
def test_a_panel_that_slides_over_half_the_view_does_not_drag_the_pose(depth):
    pattern, views = view(WALK, 12.0).image[:, 80:240], []
    for number, time_s in enumerate(tenths(0, 36)):
        plain, right = view(SWAY, time_s, depth=depth), max(10 * (number - 12), 0)
        image, columns = plain.image.copy(), slice(max(right - 160, 0), right)
        image[:, columns] = pattern[:, max(160 - right, 0) :]
        depth_m = plain.depth_m.copy() if depth else None
        if depth:
            depth_m[:, columns] = 0.6
        views.append(replace(plain, image=image, depth_m=depth_m))
    fixes = follow(views)[0][10:]
    assert fitted_error_m(fixes, [SWAY.pose(fix.time_s) for fix in fixes]) < 0.05


@pytest.mark.parametrize("depth", [True, False])
def test_a_panel_that_creeps_before_a_fixed_camera_does_not_drag_it(depth):
    pattern, plain, views = view(WALK, 12.0).image[40:200, 80:240], view(SWAY, 0.0), []
    for number in range(12):
        image, depth_m, area = (
            plain.image.copy(),
            plain.depth_m.copy(),
            np.s_[40:200, 60 + 2 * number : 220 + 2 * number],
        )
        image[area], depth_m[area] = pattern, 0.8
        views.append(View(0.6 * number, image, plain.intrinsics, depth_m if depth else None))
    poses = [fix.world_from_camera for fix in follow(views)[0]]
    assert max(angle_deg(pose, np.eye(4)) for pose in poses) < 0.3
    assert np.abs(np.array(poses)[:, :3, 3]).max() < 0.01


def test_depth_holds_the_pose_where_the_walls_turn_bare():
    views = [view(SWAY, time_s) for time_s in tenths(0, 12)]
    fixes, _ = follow([*views[:2], *(replace(each, image=np.full_like(each.image, 128)) for each in views[2:])])
    assert gaps_m(fixes, SWAY).max() < 0.03


def test_one_lens_that_has_only_turned_gives_no_metres_once_it_walks(swayed):
    def turn_then_step(times_s):
        turns, steps = np.interp(times_s, (0, 2), (0, 1.9)), np.interp(times_s, (2, 3), (0, 0.8))
        return np.array(
            [
                SWAY.pose(0) @ rigid((0, t, 0), 0) @ rigid((0, 0, 0), (s, 0, 0))
                for t, s in zip(turns, steps, strict=True)
            ]
        )

    flight = Flight(turn_then_step, size=SIZE)
    fixes, _ = follow((view(flight, time_s, depth=False) for time_s in tenths(0, 30)), [from_bytes(swayed[1])])
    assert all(fixes[:20]) and not fixes[-1]
    assert gaps_m([fix for fix in fixes if fix], flight).max() < 0.1


@pytest.fixture(scope="module")
def lap():
    """Once round a block, with a drift of about 4 degrees put in half way. Gives the moves of its loop, too."""
    fixes, tracker = [], Tracker([], replace(SETTINGS, most_keyframes=45))
    for time_s in tenths(0, 310, 4):
        fixes.append(tracker.update(view(WALK, time_s)))
        if time_s == 18:
            tracker.map.bend({id: rigid((0, each.time_s / 250, 0), 0) for id, each in tracker.map.keyframes.items()})
            tracker.map.take_moves()
        if moves := tracker.map.take_moves():
            return fixes, moves
    raise AssertionError("no loop was closed")


def test_a_loop_is_closed_and_its_moves_carry_the_earlier_poses_along(lap):
    (*_, before, _), moves = lap
    assert gaps_m([before], WALK) > 2 * gaps_m([before.refined()], WALK)
    (move,) = (each for each in moves if each.time_s == before.keyframe.time_s)
    assert move.new_from_old @ before.world_from_camera == pytest.approx(before.refined().world_from_camera, abs=0.01)


def test_a_map_stays_within_its_bound_and_still_knows_the_whole_way(lap):
    map = from_bytes(to_bytes(lap[0][-1].map))
    assert len(map.keyframes) == 45
    assert all(recognise([map], view(WALK, time_s), SETTINGS) for time_s in tenths(0, 300, 60))


def test_a_camera_that_starts_elsewhere_joins_the_known_map_when_it_gets_there():
    _, first = follow((view(WALK, time_s) for time_s in tenths(120, 140, 4)), atlas := [])
    fixes, second = follow((view(WALK, time_s) for time_s in tenths(40, 128, 4)), atlas)
    assert fixes[0].map.merged_into is first.map is second.map
    assert gaps_m([fix.refined() for fix in fixes], WALK, start_s=12).max() < 0.1
    assert angle_deg(fixes[0].map.take_moves()[0].new_from_old, invert(WALK.pose(12)) @ WALK.pose(4)) < 2


def test_copies_of_a_map_that_have_grown_apart_are_united(swayed):
    ours, theirs = from_bytes(swayed[1]), from_bytes(swayed[1])
    for map, times_s in ((ours, tenths(20, 50, 3)), (theirs, tenths(0, -30, -3))):
        follow((view(SWAY, time_s + 0.01, depth=False) for time_s in times_s), [map])
    expected = {*ours.keyframes, *theirs.keyframes}
    assert len(expected) > max(len(ours.keyframes), len(theirs.keyframes))
    ours.absorb(theirs)
    united = from_bytes(to_bytes(ours))
    assert set(united.keyframes) == expected
    assert gaps_m([recognise([united], view(SWAY, time_s), SETTINGS) for time_s in (-2.6, 4.6)], SWAY).max() < 0.05


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-99], lambda data: data[:999] + data[1000:]])
def test_a_damaged_map_is_refused(swayed, damage):
    with pytest.raises(InputError, match="stored map"):
        from_bytes(damage(swayed[1]))


def test_it_follows_a_depth_camera_where_there_is_no_gtsam(monkeypatch):
    for module in (bundle, loops):
        monkeypatch.setattr(module, "HAS_GTSAM", False)
        monkeypatch.delattr(module, "solver")
    assert gaps_m(follow(view(SWAY, time_s) for time_s in tenths(0, 12))[0], SWAY).max() < 0.03


def test_one_lens_over_a_real_table_takes_the_right_one_of_the_planes_two_motions(data):
    with Source(data / "recordings/kitchen") as source:
        lens, captures = source.calibration.left.intrinsics, list(islice(source, 0, 120, 3))
    fixes, _ = follow((View(each.time_s, each.image, lens) for each in captures), settings=MappingSettings())
    turned = invert(captures[0].world_from_camera) @ captures[-1].world_from_camera
    assert angle_deg(fixes[-1].world_from_camera, turned) < 8
