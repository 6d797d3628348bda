import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from activemem import Placement
from activemem_agents.anchoring.write_cache import WriteCache
from activemem_schemas.kinds.scenes import rerated
from activemem_vision.geometry import rigid
from activemem_vision.places.measurements import Detection, SearchedFrame, Viewpoint, measure
from activemem_vision.places.surfaces import SupportPlane
from tests.agents.anchoring.stage import BLUE, GREEN, LENS, Ball, Stage, photograph

CUP, CAN = Ball("cup", -0.3), Ball("can", 0.3, BLUE)
UNRECOGNISED = replace(CUP, label=None)
SCREEN = Ball(None, -0.21, GREEN, z=0.7, radius_m=0.09)


@pytest.fixture(params=["depth", "pose", "webcam"])
def stage(request):
    """One that has seen the cup."""
    stage = Stage(request.param)
    stage.show(4, CUP)
    return stage


@pytest.fixture
def ranged():
    stage = Stage()
    stage.show(4, CUP)
    return stage


def test_a_still_object_appears_once(stage):
    stage.show(20, CUP)
    assert stage.episodes == ["appeared"]
    assert stage.world.anchors[0].reliability > 0.9


@pytest.mark.parametrize(("later_s", "episodes"), [(0.2, 2), (0.7, 1)])
def test_a_twin_in_another_world_need_not_rest_while_the_first_is_seen_at_its_place(ranged, later_s, episodes):
    ranged.show(1, replace(CUP, score=0.97), camera="b", world="hall", at_s=ranged.time_s + later_s)
    assert ranged.episodes == ["appeared"] * episodes


def test_a_stray_detection_makes_no_anchor(stage):
    stage.show(1, CUP, CAN)
    stage.show(8, CUP)
    assert [belief.label for belief in stage.world.beliefs] == ["cup"]


def test_an_empty_place_means_removed_and_the_object_can_return(stage):
    stage.show(2)
    assert stage.episodes == ["appeared"]
    stage.show(4)
    stage.show(3, CUP)
    assert stage.episodes == ["appeared", "removed", "returned"]
    assert [change.time_s for change in stage.changes] == [1, 5, 11]
    assert len(stage.world.anchors) == 1


@pytest.mark.parametrize(
    ("balls", "options"),
    [
        pytest.param([], {"camera_x": 2}, id="looking away"),
        pytest.param([], {"sought": ["can"]}, id="not sought"),
        pytest.param([], {"pixels": False}, id="frames expired"),
        pytest.param([UNRECOGNISED], {}, id="recogniser fails"),
        pytest.param([UNRECOGNISED], {"gain": 0.7}, id="light dims"),
        pytest.param([UNRECOGNISED], {"gain": 0.02}, id="light off"),
        pytest.param([UNRECOGNISED, SCREEN], {}, id="hidden"),
        pytest.param([replace(UNRECOGNISED, colour=GREEN, radius_m=0.055)], {}, id="under a tight cover"),
    ],
)
def test_not_seeing_is_not_absence(stage, balls, options):
    stage.show(10, *balls, **options)
    stage.show(3, CUP)
    assert stage.episodes == ["appeared"]


def test_an_object_found_elsewhere_keeps_its_anchor(stage):
    (anchor,) = stage.world.anchors
    stage.show(8, replace(CUP, x=0.2))
    assert stage.episodes == ["appeared", "moved"]
    assert stage.world.anchors == [anchor]


def test_a_long_carry_is_one_move_that_ends_where_the_object_rests(ranged):
    for step in range(1, 14):
        ranged.show(1, replace(CUP, x=-0.3 + 0.06 * step))
    ranged.show(5, replace(CUP, x=0.5))
    assert ranged.episodes == ["appeared", "moved"]
    assert ranged.places == [0.5]


def test_two_moves_with_a_rest_between_are_two_episodes(stage):
    stage.show(8, replace(CUP, x=0))
    stage.show(8, replace(CUP, x=0.3))
    assert stage.episodes == ["appeared", "moved", "moved"]


def test_swapped_objects_each_move(stage):
    stage.show(3, CUP, CAN)
    stage.show(6, replace(CUP, x=CAN.x), replace(CAN, x=CUP.x))
    assert stage.episodes == ["appeared", "appeared", "moved", "moved"]


@pytest.mark.parametrize("x", [-0.19, 0.3])
def test_twins_seen_together_get_an_anchor_each(stage, x):
    first = stage.world.anchors[0]
    stage.show(4, CUP, replace(CUP, x=x))
    stage.show(6, replace(CUP, x=x))
    assert stage.episodes == ["appeared", "appeared", "removed"]
    assert stage.changes[-1].belief is first


def test_a_weaker_look_alike_is_explained_away_even_after_the_object_has_gone(stage):
    look_alike = Ball("cup", 0.3, GREEN, score=0.6)
    stage.show(6, CUP, look_alike)
    stage.show(8, look_alike)
    assert stage.episodes == ["appeared", "removed"]
    assert len(stage.world.anchors) == 1


def test_a_look_alike_that_was_seen_first_gives_way_to_the_real_object():
    stage, look_alike = Stage(), Ball("cup", 0.3, GREEN, score=0.55)
    stage.show(4, look_alike)
    stage.show(6, look_alike, CUP)
    assert stage.places == [-0.3]


def test_one_found_while_the_old_place_is_out_of_view_is_told_but_has_not_yet_moved(ranged):
    far = replace(CUP, x=2)
    ranged.show(6, far, camera_x=2)
    old, new = ranged.world.anchors
    assert (new.maybe, ranged.episodes) == (old, ["appeared"])
    ranged.show(3)
    assert (ranged.world.anchors, ranged.episodes, ranged.places) == ([old], ["appeared", "moved"], [2])


def test_it_is_a_twin_if_both_are_found_again(ranged):
    for _ in range(2):
        ranged.show(5, replace(CUP, x=2), camera_x=2)
        ranged.show(2, CUP)
    assert (ranged.episodes, ranged.places) == (["appeared", "appeared"], [-0.3, 2])


def test_a_track_shows_a_move_without_a_look_at_the_old_place(ranged):
    ranged.show(1, replace(CUP, track="7"))
    ranged.show(3, replace(CUP, x=2, track="7"), camera_x=2)
    assert (ranged.episodes, ranged.places) == (["appeared", "moved"], [2])


def test_late_hypotheses_and_late_searches_undo_nothing(ranged):
    ranged.show(4, replace(CUP, x=0.2))
    for time_s in (2.5, 3.5, 4.5):
        ranged.show(1, CUP, at_s=time_s, camera="slow")
    ranged.show(6)
    for time_s in (6.5, 7.5, 8.5):
        ranged.show(1, replace(CUP, x=0.2), at_s=time_s, camera="slow")
    assert ranged.episodes == ["appeared", "moved", "removed"]
    assert len(ranged.world.beliefs) == 1


def test_rays_from_two_cameras_give_a_position_and_one_alone_gives_none():
    stage = Stage("pose")
    stage.show(4, CUP)
    (anchor,) = stage.world.anchors
    assert anchor.place.fix is None
    stage.show(2, CUP, camera="b", camera_x=-0.6)
    assert stage.world.anchors == [anchor]
    assert np.linalg.norm(anchor.place.fix.position - (-0.3, 0, 1)) < min(0.02, anchor.place.fix.uncertainty_m)


def test_a_camera_that_cannot_see_it_does_not_overrule_one_that_can(ranged):
    for _ in range(6):
        ranged.show(1, CUP)
        ranged.show(1, camera="b", camera_x=-0.1)
    assert ranged.episodes == ["appeared"]


def test_without_depth_an_object_rests_on_the_nearest_plane_that_reaches_it():
    def facing_the_camera(name, z, outline):
        return SupportPlane(name, "a", "room", rigid((np.pi, 0, 0), (0, 0, z)), np.reshape(outline, (-1, 2)))

    stage = Stage("pose")
    shelf = facing_the_camera("shelf", 1.04, [-0.6, -0.2, -0.1, -0.2, -0.1, 0.2, -0.6, 0.2])
    stage.world.surfaces = [facing_the_camera("wall", 1.4, []), shelf]
    stage.show(3, CUP, replace(CAN, z=1.36))
    found = {belief.place.surface(stage.world.surfaces): belief.place.fix.position for belief in stage.world.anchors}
    assert found["shelf"] == pytest.approx((-0.3, 0, 1), abs=0.03)
    assert found["wall"] == pytest.approx((0.3, 0, 1.36), abs=0.03)


@pytest.mark.parametrize(("ground_m", "centre_m"), [(1.0, 1.0), (1.04, 1.02), (3.0, 1.05)])
def test_an_objects_centre_lies_behind_its_surface_but_never_under_what_it_rests_on(ground_m, centre_m):
    depth = np.full((240, 320), ground_m, np.float32)
    depth[92:148, 132:188] = 1
    viewpoint = Viewpoint("a", 0, 320, 240, LENS, Placement(world="room", world_from_camera=np.eye(4)))
    measurement = measure(SearchedFrame(viewpoint, None, depth), Detection("book", (132, 92, 56, 56), 1))
    assert measurement.bearing.range_m == pytest.approx(centre_m, abs=0.002)


def test_a_nudged_webcam_moves_nothing_and_still_notices_a_removal():
    stage = Stage("webcam")
    on_the_wall = replace(CUP, z=1.36, radius_m=0.07)
    stage.show(4, on_the_wall)
    stage.show(6, on_the_wall, camera_x=0.25)
    stage.show(6, on_the_wall, camera_x=-0.2)
    assert stage.episodes == ["appeared"]
    stage.show(6, camera_x=0.1)
    assert stage.episodes == ["appeared", "removed"]


def test_the_label_is_the_one_given_most(stage):
    stage.show(1, replace(CUP, label="can"))
    assert [belief.label for belief in stage.world.beliefs] == ["cup"]
    stage.show(8, replace(CUP, label="can"))
    assert [belief.label for belief in stage.world.beliefs] == ["can"]
    assert stage.episodes == ["appeared"]


@pytest.mark.parametrize(("score", "odds", "believed"), [(0.28, 1, 0), (0.28, 4, 1), (0.45, 1, 1), (0.45, 0.2, 0)])
def test_context_decides_a_doubtful_object_but_adds_nothing_to_its_reliability(score, odds, believed):
    with_context, without = Stage(), Stage()
    with_context.world.contexts = {"a": lambda _, score: rerated(score, odds)}
    for stage in (with_context, without):
        stage.show(8, replace(CUP, score=score))
    assert len(with_context.world.anchors) == believed
    assert with_context.world.beliefs[0].reliability == without.world.beliefs[0].reliability


def test_the_order_of_a_frames_detections_does_not_matter():
    stories = set()
    for balls in itertools.permutations([CUP, CAN, replace(CUP, x=0)]):
        stage = Stage()
        stage.show(4, *balls)
        stories.add(tuple((change.type, change.after.detection.box) for change in stage.changes))
    assert len(stories) == 1
    assert len(stories.pop()) == 3


def test_an_object_slid_half_off_its_place_has_moved(stage):
    stage.show(6, replace(CUP, x=CUP.x + 0.07))
    assert stage.episodes == ["appeared", "moved"]


def test_a_brief_sight_elsewhere_becomes_a_move_once_the_old_place_is_seen_empty(ranged):
    ranged.show(2, replace(CUP, x=2), camera_x=2)
    ranged.show(6)
    assert (ranged.episodes, ranged.places) == (["appeared", "moved"], [2])


NUMBERS = st.sampled_from([0, 1e-9, 1, 50, -50, 300, 1e7, 1e300, -1e300])
SIDES = st.sampled_from([1e-9, 1, 30, 1e300])
ODD_DETECTIONS = st.builds(
    Detection,
    st.just("can"),
    st.tuples(NUMBERS, NUMBERS, SIDES, SIDES),
    st.sampled_from([0, 0.7, 1]),
    position=st.none() | st.tuples(NUMBERS, NUMBERS, NUMBERS),
)
ODD_POSES = (
    st.just(np.eye(4)) | NUMBERS.map(lambda n: np.full((4, 4), n)) | NUMBERS.map(lambda n: rigid((0, 0, 0), [n] * 3))
)


@settings(max_examples=60)
@given(st.lists(st.tuples(ODD_POSES, st.lists(ODD_DETECTIONS, max_size=2), st.booleans()), min_size=1, max_size=3))
def test_nonsense_about_one_object_does_not_stop_the_anchoring_of_another(frames):
    stage, (image, depth, _) = Stage(), photograph([CAN])
    cache = WriteCache(stage.world)
    for time_s, (pose, detections, ranged) in enumerate(frames * 2, -10):
        viewpoint = Viewpoint("a", time_s, 320, 240, LENS, Placement(world="room", world_from_camera=pose))
        cache.update(stage.world.see(SearchedFrame(viewpoint, image, depth if ranged else None), detections, ["can"]))
    stage.show(2, CUP, CAN)
    assert "cup" in [each.label for each in cache.update(stage.changes).inserts]
