from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

from activemem_agents.mosaicing.canvas import Canvas
from activemem_agents.mosaicing.plane_map import Keyframe, PlaneMap
from activemem_agents.mosaicing.settings import MosaicSettings
from activemem_vision.geometry import invert, mapped, project, transform
from activemem_vision.sim import INTRINSICS, SHELF_HEIGHT_M, Desk, Item, looking_at

SETTINGS = MosaicSettings(oversampling=0.7)
MUG = Item("mug", 0.3, 0.08)


@cache
def sweep():
    desk, poses = Desk(1), [looking_at(x, 0.2, turn_deg=40 * x - 10) for x in np.linspace(0.1, 0.6, 5)]
    renderings = [desk.render([MUG], pose) for pose in poses]
    return [
        Keyframe("eye", number, seen.image, INTRINSICS, "w", pose, seen.depth)
        for number, (pose, seen) in enumerate(zip(poses, renderings, strict=True))
    ]


def map_of(frames, settings=SETTINGS):
    plane_map = PlaneMap(settings)
    for frame in frames:
        plane_map.see(frame)
    return plane_map


def levels(plane_map):
    found = [s for s in plane_map.surfaces if plane_map.is_established(s) and s.extent.world_from_plane[2, 2] > 0.98]
    return sorted(found, key=lambda surface: surface.extent.world_from_plane[2, 3])


def heights(plane_map):
    return [surface.extent.world_from_plane[2, 3] for surface in levels(plane_map)]


def shown_at(surface, points):
    canvas = surface.canvas(SETTINGS)
    pixels = mapped(canvas.pixel_from_plane, transform(invert(surface.extent.world_from_plane), points)[..., :2])
    return cv2.remap(canvas.image, pixels.astype(np.float32), None, cv2.INTER_LINEAR)


def test_two_levels_are_told_apart_and_stay_the_same_planes_when_seen_again():
    plane_map = map_of(sweep())
    assert heights(plane_map) == pytest.approx([0, SHELF_HEIGHT_M], abs=0.01)
    before = levels(plane_map)
    for frame in sweep()[::-2]:
        plane_map.see(replace(frame, time_s=20 - frame.time_s))
    assert levels(plane_map) == before


@pytest.mark.parametrize("posed", [True, False])
def test_older_footage_leaves_a_mosaic_alone_unless_that_is_dated_in_the_future(posed):
    def play(start_s, published_s):
        for frame in sweep():
            frame = frame if posed else Keyframe("eye", frame.time_s, frame.image)
            plane_map.see(replace(frame, time_s=start_s + frame.time_s, published_s=published_s))
        return table.time_s // 1000

    plane_map = PlaneMap(SETTINGS)
    for frame in sweep():
        plane_map.see(replace(frame if posed else Keyframe("eye", 0, frame.image), time_s=5000 + frame.time_s))
    table = max(plane_map.surfaces, key=plane_map.area)
    assert play(1000, published_s=9000) == 5
    assert play(2000, published_s=2010) == 2


def test_the_mosaic_is_metric_and_leaves_out_what_stands_on_the_plane():
    table, first = levels(map_of(sweep()))[0], sweep()[0]
    board = np.dstack([*np.meshgrid(np.linspace(-0.1, 0.1, 50), np.linspace(-0.06, 0.06, 30)), np.zeros((30, 50))])
    pixels = project(INTRINSICS, transform(invert(first.world_from_camera), board)).astype(np.float32)
    expected = cv2.remap(first.image, pixels, None, cv2.INTER_LINEAR)
    assert np.corrcoef(shown_at(table, board).ravel(), expected.ravel())[0, 1] > 0.8
    assert not shown_at(table, np.array([[[MUG.x, MUG.y + 0.02, 0]]])).any()


@pytest.mark.parametrize("on_board", [True, False], ids=["by the board", "by its motion"])
def test_a_plain_posed_camera_finds_the_table(on_board):
    plane_map = map_of([replace(frame, depth=None, on_board=on_board) for frame in sweep()])
    assert heights(plane_map)[0] == pytest.approx(0, abs=0.03)


def test_a_plain_camera_that_moves_takes_back_what_is_off_the_table():
    frames = [replace(frame, depth=None, on_board=True) for frame in sweep()]
    still = [replace(frames[0], time_s=-number) for number in (2, 1)]
    under_the_shelf, bare = (np.array([[[x, y, 0] for x in np.linspace(0.36, 0.42, 9)]]) for y in (0.5, 0))
    assert shown_at(map_of(still).surfaces[0], under_the_shelf).all()
    (table,) = map_of([*still, *frames]).surfaces
    assert shown_at(table, bare).all() and not shown_at(table, under_the_shelf).any()


def test_a_plane_that_depth_shows_only_now_and_then_is_not_kept():
    frame = sweep()[0]
    false = frame.depth.copy()
    false[:200, :300] = 2
    flickering = [
        replace(frame, image=frame.image // (1 + n % 2), depth=frame.depth if n % 3 else false) for n in range(7)
    ]
    plane_map = map_of(flickering)
    facing = -frame.world_from_camera[:3, 2]
    assert not [
        s
        for s in plane_map.surfaces
        if plane_map.is_established(s) and s.extent.world_from_plane[:3, 2] @ facing > 0.99
    ]


def test_without_a_pose_a_plane_is_found_again_after_looking_away():
    frames = [Keyframe("eye", frame.time_s, frame.image) for frame in sweep()]
    plane_map = map_of([*frames, Keyframe("eye", 6, np.zeros((480, 640, 3), np.uint8)), replace(frames[0], time_s=7)])
    (surface,) = plane_map.surfaces
    assert surface.sightings == 6 and plane_map.area(surface) > 640 * 480 * 0.8


def test_pieces_that_prove_to_be_one_plane_are_joined():
    whole = sweep()[0]
    parted = whole.depth.copy()
    parted[:, 250:390] = 0
    plane_map = map_of([replace(whole, time_s=number, depth=parted) for number in range(3)])
    pieces = [surface for surface in plane_map.surfaces if abs(surface.extent.world_from_plane[2, 3]) < 0.01]
    assert len(pieces) == 2
    plane_map.see(sweep()[1])
    assert sum(piece in plane_map.surfaces for piece in pieces) == 1


def test_only_a_few_mosaics_are_held_decoded():
    plane_map = map_of(sweep(), replace(SETTINGS, most_open=1))
    assert len(levels(plane_map)) == 2
    assert sum(isinstance(surface.picture, Canvas) for surface in plane_map.surfaces) == 1
