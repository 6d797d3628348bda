import numpy as np
import pytest
from scipy.spatial.distance import cdist

from activemem import InputError
from activemem_agents.outside_in.blobs import find_blobs
from activemem_agents.outside_in.constellations import as_cloud, find_matches
from activemem_agents.outside_in.defining import check_distinct, define
from activemem_agents.outside_in.mounting import solve_mounting
from activemem_agents.outside_in.settings import OutsideInSettings
from activemem_agents.outside_in.tracker import DeviceTracker
from activemem_vision.geometry import angle_deg, rigid, transform
from benchmarks.marker_scene import CENTRE, PAIR, MarkerScene, Wander, random_device
from benchmarks.outside_in import Score, learned_models

MODEL = random_device(np.random.default_rng(5), 7)
NOTHING = np.zeros((0, 2))


def gliding(time_s):
    return rigid((0.3, time_s, 0), CENTRE + np.array([0.5 * time_s, 0, 0]))


def follow(tracker, frames, hide=lambda left, right: (left, right)):
    for frame in frames:
        blobs = PAIR.project(transform(gliding(frame / 60), MODEL))
        estimates = tracker.update_blobs(frame / 60, *hide(*blobs))
    return estimates.get("pen")


def test_four_devices_keep_their_identity_among_strays_and_occlusions():
    scene, score = MarkerScene(1), Score()
    tracker = DeviceTracker(PAIR, scene.models)
    for time_s in np.arange(0, 2, 1 / 60):
        score.add(tracker.update(time_s, *scene.render(time_s)), {n: p.pose(time_s) for n, p in scene.paths.items()})
    assert len(score.errors_m) > 0.7 * score.chances
    assert np.median(score.errors_m) < 0.001
    assert score.wrong == 0


def test_a_short_occlusion_is_bridged_and_a_long_one_loses_the_device():
    tracker = DeviceTracker(PAIR, {"pen": MODEL})
    follow(tracker, range(10))
    hidden = follow(tracker, range(10, 20), lambda *_: (NOTHING, NOTHING))
    assert hidden.state == "predicted"
    assert np.allclose(hidden.camera_from_device, gliding(19 / 60), atol=0.003)
    assert follow(tracker, range(20, 40), lambda *_: (NOTHING, NOTHING)) is None
    assert follow(tracker, [40]).state == "tracked"


def test_one_camera_is_enough_to_go_on():
    tracker = DeviceTracker(PAIR, {"pen": MODEL})
    follow(tracker, range(10))
    estimate = follow(tracker, range(10, 50), lambda left, _: (left, NOTHING))
    assert estimate.state == "tracked"
    assert np.allclose(estimate.camera_from_device, gliding(49 / 60), atol=0.005)


def test_three_markers_are_enough_to_go_on_at_15_frames_a_second():
    tracker = DeviceTracker(PAIR, {"pen": MODEL})
    follow(tracker, range(0, 20, 4))
    assert follow(tracker, range(20, 40, 4), lambda left, right: (left[:3], right[:3])).state == "tracked"


def test_a_more_complete_look_alike_elsewhere_does_not_take_the_track():
    tracker = DeviceTracker(PAIR, {"pen": MODEL})
    follow(tracker, range(10))
    twin = PAIR.project(transform(rigid((2, 0, 0), CENTRE + np.array([0, 0.4, 0])), MODEL))
    estimate = follow(
        tracker, range(10, 20), lambda *own: [np.vstack([o[:4], t]) for o, t in zip(own, twin, strict=True)]
    )
    assert angle_deg(estimate.camera_from_device, gliding(19 / 60)) < 1


def test_a_mirror_image_is_not_the_device():
    assert not find_matches(MODEL, as_cloud(MODEL * (1, 1, -1)), 6, 0.004)


@pytest.mark.parametrize("grey", [0, 255])
def test_a_blank_image_has_no_blobs(grey):
    assert find_blobs(np.full((90, 120), grey, np.uint8), OutsideInSettings()).shape == (0, 2)


def test_showing_a_device_defines_its_markers_and_no_stray():
    for name, learned in learned_models(2).items():
        true = MarkerScene(2).models[name]
        assert len(true) - 1 <= len(learned) <= len(true)  # the body may hide one from a camera throughout
        assert cdist(learned, true).min(axis=1).max() < 0.002


def test_a_device_that_lies_still_is_not_learned():
    with pytest.raises(InputError, match="move and turn"):
        define([as_cloud(MODEL + CENTRE)] * 20)


@pytest.mark.parametrize(
    ("markers", "words"),
    [
        ([[0, 0, 0], [0.1, 0, 0], [0.1, 0.06, 0], [0, 0.06, 0]], "symmetric"),
        ([[0, 0, 0], [0.03, 0, 0], [0.1, 0, 0], [0.22, 0, 0]], "one line"),
        (MODEL[:5] + 1, "like those of pen"),
    ],
)
def test_a_layout_that_could_be_mistaken_is_refused(markers, words):
    with pytest.raises(InputError, match=words):
        check_distinct(np.array(markers, float), {"pen": MODEL})


def test_a_mounting_is_found_from_poses_taken_at_different_times():
    path = Wander.random(np.random.default_rng(0))
    rig, camera = rigid((0.4, -2, 1), (1, 2, 3)), rigid((1, 0.2, 0), (0.05, 0, -0.1))
    tracked = [(t, path.pose(t)) for t in np.arange(0, 4, 1 / 60)]
    found = solve_mounting(tracked, [(t, rig @ path.pose(t) @ camera) for t in np.arange(0.007, 4, 1 / 25)])
    assert np.allclose(found.world_from_rig, rig, atol=0.002)
    assert np.allclose(found.device_from_camera, camera, atol=0.002)
    about_one_axis = [(t, rigid((0, t, 0), (t, 0, 2))) for t in np.arange(0, 2, 0.05)]
    with pytest.raises(InputError, match="two different axes"):
        solve_mounting(about_one_axis, [(t, rig @ pose @ camera) for t, pose in about_one_axis])
