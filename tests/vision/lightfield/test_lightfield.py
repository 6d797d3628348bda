import json

import cv2
import numpy as np
import pytest

from activemem import BlockingMemory, InputError, Placement, View
from activemem.pictures import encode_image
from activemem_cli.light_fields import find_field, store_taught
from activemem_schemas.kinds.light_fields import LightField
from activemem_vision.geometry import crop, overlap
from activemem_vision.lightfield.grid import grid_files, neighbours, render_grid
from activemem_vision.lightfield.posed import PosedField, PosedView
from activemem_vision.lightfield.statistical import PoseModel
from activemem_vision.lightfield.training import ObjectLocator
from activemem_vision.sim import INTRINSICS, Desk, Item, looking_at
from tests import harness
from tests.agents.tracking.stage import THING, WALL

CORNERS = [(0, 0), (0, 4), (4, 0), (4, 4)]


def grid_view(row, column, up=1):
    """A wall, and a card before it that moves the other way."""
    image = WALL[20 + up * row : 140 + up * row, 20 + column : 180 + column].copy()
    y, x = 30 + 2 * up * row, 40 + 2 * column
    image[y : y + 64, x : x + 64] = THING
    return image


@pytest.fixture
def folder(tmp_path):
    for row, column in CORNERS:
        cv2.imwrite(str(tmp_path / f"r{row}_c{column}.png"), grid_view(row, column))
    return tmp_path


@pytest.fixture(scope="module")
def orbit():
    desk, views = Desk(1), {}
    for turn in (-24, -12, 0, 12, 24):
        pose = looking_at(0.5, 0.1, turn_deg=turn)
        seen = desk.render([Item("tea box", 0.5, 0.1)], pose)
        views[turn] = PosedView(seen.image, INTRINSICS, pose, seen.boxes["tea box"])
    return views


@pytest.mark.parametrize("up", [1, -1])
def test_depth_beats_two_planes_whichever_way_the_rows_run(up):
    images = {cell: grid_view(*cell, up) for cell in CORNERS}
    flat, deep = (render_grid(images, neighbours(images, 1, 2), depth=depth) for depth in (False, True))
    assert cv2.PSNR(deep, grid_view(1, 2, up)) > cv2.PSNR(flat, grid_view(1, 2, up)) + 5


def test_a_recorded_view_is_given_back_and_a_blank_field_is_no_trouble():
    images = {cell: grid_view(*cell) for cell in CORNERS}
    assert (render_grid(images, neighbours(images, 4, 0)) == images[4, 0]).all()
    blank = dict.fromkeys(CORNERS, np.full((40, 40, 3), 7, np.uint8))
    assert (render_grid(blank, neighbours(blank, 0, 1)) == 7).all()


def test_says_what_is_wrong_with_a_grid(folder):
    with pytest.raises(InputError, match="rows go from 0 to 4"):
        neighbours(CORNERS, 5, 0)
    with pytest.raises(InputError, match="r4_c4"):
        neighbours(CORNERS[:3], 1, 1)
    (folder / "r00_c0.JPG").touch()
    with pytest.raises(InputError, match="same row and column"):
        grid_files(folder)


def test_depth_beats_two_planes_between_posed_views(orbit):
    field, truth = PosedField([orbit[-12], orbit[12]]), orbit[0]
    flat, deep = (
        cv2.PSNR(crop(field.render(truth.world_from_camera, depth=depth), truth.box), crop(truth.image, truth.box))
        for depth in (False, True)
    )
    assert deep > flat + 3
    with pytest.raises(InputError, match="one direction"):
        PosedField([truth, truth])


def test_the_recogniser_finds_turn_and_shift():
    def turned(degrees):
        return cv2.warpAffine(THING, cv2.getRotationMatrix2D((31.5, 31.5), degrees, 0.7), (64, 64))

    model = PoseModel([turned(turn) for turn in range(0, 360, 10)], range(0, 360, 10), closed=True)
    for turn in (125, 355):
        found = model.locate(np.pad(turned(turn), ((7, 30), (26, 11), (0, 0))))
        assert (found.turn_deg, found.x, found.y) == pytest.approx((turn, 26, 7), abs=5)


def test_locates_the_object_in_a_photograph_with_more_pixels_than_the_views(orbit):
    found = ObjectLocator(PosedField([orbit[-24], orbit[0], orbit[24]])).locate(
        cv2.resize(orbit[12].image, None, fx=3, fy=3)
    )
    assert found.position == pytest.approx(1.5, abs=0.4)
    assert overlap(found.box, tuple(3 * value for value in orbit[12].box)) > 0.5


async def test_a_stored_grid_renders_as_its_folder_does(folder, memory, cli):
    harness.run("lightfield", "render", folder, "--at", "2,2", "--out", folder / "direct.png")
    cli("lightfield", "build", "card", folder)
    (folder / "card").mkdir()
    cli("lightfield", "render", "card", "--at", "2,2", "--out", folder / "stored.png", cwd=folder)
    assert (folder / "stored.png").read_bytes() == (folder / "direct.png").read_bytes()


async def test_taught_views_become_a_light_field_that_locates_the_object(orbit, memory, cli, tmp_path):
    ids = {}
    for turn in (0, 24, -24):
        view = orbit[turn]
        placement = Placement(world="desk", world_from_camera=view.world_from_camera)
        taught = View(
            label="tea", image=encode_image(view.image), box=view.box, intrinsics=INTRINSICS, placement=placement
        )
        ids[turn] = (await memory.insert(taught)).id
    cli("lightfield", "build", "tea")
    (field,) = await memory.find(LightField)
    assert field.derived_from == (ids[-24], ids[0], ids[24])
    cv2.imwrite(str(tmp_path / "new.png"), np.roll(orbit[12].image, 90, axis=1))
    found = json.loads(cli("lightfield", "locate", "tea", tmp_path / "new.png", "--json").stdout)
    x, y, width, height = orbit[12].box
    assert found["position"] == pytest.approx(1.5, abs=0.4)
    assert overlap(found["box"], (x + 90, y, width, height)) > 0.5


async def test_turntable_views_keep_their_order_and_need_no_calibration(server, memory, request):
    blocking = BlockingMemory.connect(profile=server.profile)
    request.addfinalizer(blocking.close)
    with pytest.raises(InputError, match="0 views with a pose"):
        store_taught(blocking, "card")
    views = [View(label="card", image=encode_image(THING), viewpoint=(turn, 20)) for turn in range(0, 360, 60)]
    ids = tuple([(await memory.insert(view)).id for view in views])
    assert store_taught(blocking, "card").derived_from == ids
    await memory.replace((await memory.get(ids[0])).changed(label="other"))
    with pytest.raises(InputError, match="build"):
        find_field(blocking, "card")
