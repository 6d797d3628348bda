from datetime import UTC, datetime

import pytest

from activemem import Anchor
from activemem_schemas.nearness import next_to


def anchor(id, box=(100, 100, 40, 40), **place):
    seen = datetime(2025, 3, 1, tzinfo=UTC)
    return Anchor(id=id, label=id, state="present", reliability=1, last_seen=seen, camera="a", box=box, **place)


def at(x, size_m=0.1, **more):
    return {"world": "w", "position": (x, 0, 0), "size_m": size_m} | more


@pytest.mark.parametrize(
    ("first", "second", "distances_m"),
    [
        pytest.param(at(0), at(0.2), [0.2], id="two cups"),
        pytest.param(at(0, 0.35), at(0.45), [0.45], id="a laptop and a cup"),
        pytest.param(at(0, 0.05), at(0.34, 0.05), [], id="small things far apart for their size"),
        pytest.param(at(0, 1.1), at(1.3, 1.1), [], id="large boxes"),
        pytest.param(at(0, plane="desk"), at(0.2, plane="shelf"), [], id="on different surfaces"),
        pytest.param(at(0, uncertainty_m=0.6), at(0.2), [], id="a vague position"),
        pytest.param(at(0), at(0.2, world="other"), [], id="in different worlds"),
        pytest.param(at(0), {"position_in_camera": (0.1, 0, 0)}, [], id="in a world and relative to a camera"),
        pytest.param({"position_in_camera": (0, 0, 1)}, {"position_in_camera": (0.2, 0, 1)}, [0.2], id="by depth"),
        pytest.param({"position_in_camera": (0, 0, 1)}, {"position_in_camera": (0, 0, 2.3)}, [], id="far behind"),
        pytest.param(
            {"position_in_camera": (0, 0, 1), "framing": "1"},
            {"position_in_camera": (0, 0, 1), "framing": "2"},
            [],
            id="the camera moved in between",
        ),
        pytest.param({}, {"box": (160, 90, 30, 55)}, [None], id="side by side in an image"),
        pytest.param({"box": (2, 159, 119, 176)}, {"box": (157, 265, 127, 67)}, [None], id="a bag and a plate"),
        pytest.param({}, {"box": (190, 100, 40, 40)}, [], id="with room for another between"),
        pytest.param({}, {"box": (110, 40, 30, 30)}, [], id="farther back in an image"),
        pytest.param({}, {"box": (150, 50, 300, 300)}, [], id="far behind something close to the camera"),
    ],
)
def test_next_to_is_said_only_where_a_person_would_say_it(first, second, distances_m):
    both = [anchor("first", **first), anchor("second", **second)]
    for each in both:
        assert [distance_m for _, distance_m in next_to(each, both)] == distances_m
