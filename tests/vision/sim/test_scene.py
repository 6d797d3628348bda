import numpy as np
import pytest

from activemem_vision.geometry import centre, invert, project, rays, transform
from activemem_vision.sim import INTRINSICS, OBJECTS, OCCLUDER, SHELF_HEIGHT_M, Desk, Item, looking_at

POSE = looking_at(0.3, 0.2)


@pytest.fixture(scope="module")
def desk():
    return Desk()


@pytest.mark.parametrize("point", [(0.1, 0.1, 0), (0.5, 0.42, SHELF_HEIGHT_M)])
def test_depth_puts_each_level_at_its_height(desk, point):
    x, y = np.rint(project(INTRINSICS, transform(invert(POSE), point))).astype(int)
    seen = transform(POSE, rays(INTRINSICS, (x, y)) * desk.render([], POSE).depth[y, x])
    assert seen == pytest.approx(point, abs=0.003)


@pytest.mark.parametrize("shape", OBJECTS)
def test_an_object_is_boxed_where_it_stands(desk, shape):
    item = Item(shape, 0.25, 0.15, 20)
    seen = desk.render([item], POSE)
    assert centre(seen.boxes[shape]) == pytest.approx(project(INTRINSICS, transform(invert(POSE), item.centre)), abs=15)
    assert seen.visible[shape] == pytest.approx(1)


def test_the_occluder_hides_one_twin(desk):
    seen = desk.render([Item("mug", 0.3, 0.2), Item("mug", 0.02, 0.2, name="twin"), Item(OCCLUDER, 0.3, 0.08)], POSE)
    assert set(seen.boxes) == {"twin", OCCLUDER}
    assert seen.visible["mug"] == 0


def test_a_seed_gives_the_same_picture_again():
    first, again, other = (Desk(seed).render([], POSE).image for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
