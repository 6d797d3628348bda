from itertools import islice

import numpy as np
import pytest

from activemem import Intrinsics
from activemem_agents.camera.source import Source
from activemem_vision.geometry import angle_between_deg, look_at, normalised, rays, rigid, transform
from activemem_vision.mapping.level import levelling, up_from_depth, up_from_landmarks

LENS = Intrinsics(fx=130, fy=130, cx=80, cy=60)
UP = np.array([0.0, 0, 1])
FLOOR = ((0, 0, 0), UP, np.inf)
WALL = ((0, 3, 0), (0, -1, 0), np.inf)
SIDE_WALL = ((1.2, 0, 0), (-1, 0, 0), np.inf)


def held(down_deg, roll_deg=0):
    """1.2 m over the floor, facing along y."""
    down = np.radians(down_deg)
    pose = look_at((0, 0, 1.2), (0, np.cos(down), 1.2 - np.sin(down)))
    return pose @ rigid((0, 0, np.radians(roll_deg)), np.zeros(3))


def leaning(centre, slope_deg, radius_m):
    return centre, (0, -np.sin(np.radians(slope_deg)), np.cos(np.radians(slope_deg))), radius_m


def depth_of(pose, *discs):
    """Of discs with a centre, a normal and a radius, with 0.3% of noise."""
    directions = rays(LENS, np.indices((160, 120)).T + 0.1) @ pose[:3, :3].T
    depth = np.full((120, 160), np.inf)
    for centre, normal, radius in discs:
        reach = (centre - pose[:3, 3]) @ normal / (directions @ normal)
        inside = np.linalg.norm(pose[:3, 3] + reach[..., None] * directions - centre, axis=2) < radius
        depth = np.where(inside & (reach > 0), np.minimum(depth, reach), depth)
    return depth * np.random.default_rng(0).normal(1, 0.003, depth.shape)


@pytest.mark.parametrize(
    ("pose", "discs"),
    [
        pytest.param(held(50), [FLOOR], id="only the floor"),
        pytest.param(held(8), [FLOOR, WALL], id="mostly wall"),
        pytest.param(held(30, roll_deg=20), [FLOOR, WALL, SIDE_WALL], id="askew in a corner"),
        pytest.param(held(35), [FLOOR, WALL, leaning((0, 0.8, 0.7), 75, 0.35)], id="a monitor fills half the view"),
        pytest.param(held(35), [FLOOR, WALL, leaning((0, 1.4, 0.2), 20, 0.4)], id="a board lies tilted"),
    ],
)
def test_up_is_found_in_a_depth_picture(pose, discs):
    assert angle_between_deg(pose[:3, :3] @ up_from_depth(depth_of(pose, *discs), LENS), UP) < 0.5


@pytest.mark.parametrize(
    ("pose", "discs"),
    [
        pytest.param(held(0), [WALL], id="only a wall"),
        pytest.param(held(-15), [WALL], id="looking up at a wall"),
        pytest.param(held(0), [WALL, SIDE_WALL], id="only walls"),
        pytest.param(held(5), [leaning((0, 0.6, 1.1), 75, 1)], id="only a monitor"),
        pytest.param(held(35), [FLOOR, leaning((0, 1, 0.5), 20, 0.5)], id="as much ramp as floor"),
        pytest.param(held(0), [WALL, leaning((0, 1.5, 0.8), 30, 0.6)], id="a board that the wall shows to be tilted"),
        pytest.param(held(89), [FLOOR], id="straight down"),
    ],
)
def test_a_view_that_leaves_doubt_gets_no_answer(pose, discs):
    assert up_from_depth(depth_of(pose, *discs), LENS) is None


@pytest.mark.parametrize("value", [0, np.nan, np.inf, -1])
def test_unknown_depth_is_passed_over(value):
    depth = depth_of(held(50), FLOOR)
    depth[:, 30:] = value
    assert angle_between_deg(held(50)[:3, :3] @ up_from_depth(depth, LENS), UP) < 1
    assert up_from_depth(np.full((120, 160), float(value)), LENS) is None


@pytest.mark.parametrize("scale", [0.01, 1, 50])
def test_up_is_found_among_landmarks_in_any_frame_and_unit(scale):
    random, map_from_world = np.random.default_rng(0), rigid((1, -2, 0.5), (3, 1, -2))
    table = random.uniform((-0.6, 0.6, 0.7), (0.6, 1.4, 0.705), (100, 3))
    wall = random.uniform((-1.5, 2, 0), (1.5, 2.01, 2), (250, 3))
    clutter = random.uniform((-0.6, 0.6, 0.7), (0.6, 1.4, 1.1), (150, 3))
    cameras = np.array([map_from_world @ look_at((x, 0, 1.3), (0, 1, 0.7)) for x in (-0.3, 0, 0.3)])
    cameras[:, :3, 3] *= scale
    up = up_from_landmarks(scale * transform(map_from_world, np.r_[table, wall, clutter]), cameras)
    assert angle_between_deg(up, map_from_world[:3, 2]) < 1


@pytest.mark.parametrize("count", [0, 10, 100, 3000])
@pytest.mark.parametrize("extent", [(1, 1, 1), (1, 0.02, 0.002), (0, 0, 0)], ids=["cloud", "strip", "one spot"])
def test_landmarks_that_form_no_surface_get_no_answer(count, extent):
    points = np.random.default_rng(count).uniform(-0.5, 0.5, (count, 3)) * extent + (0, 1.5, 0.3)
    assert up_from_landmarks(points, [held(35)]) is None


@pytest.mark.parametrize("up", [(0, -0.8, -0.6), (0, 0, 1), (0, 0, -1), (1, 0, 0)])
def test_levelling_turns_up_to_z(up):
    turn = levelling(np.array(up, float))
    assert transform(turn, up) == pytest.approx(UP) and np.linalg.det(turn) == pytest.approx(1)
    assert turn[0, 0] == pytest.approx(1 - up[0])


def test_the_real_kitchen_has_one_up(data):
    with Source(data / "recordings/kitchen") as source:
        ups = [
            each.world_from_camera[:3, :3] @ up
            for each in islice(source, 0, 200, 10)
            if (up := up_from_depth(each.depth_mm / 1000, source.calibration.left.intrinsics)) is not None
        ]
    assert len(ups) >= 10
    assert max(angle_between_deg(normalised(up), normalised(np.mean(ups, axis=0))) for up in ups) < 5
