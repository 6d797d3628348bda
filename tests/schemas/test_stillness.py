"""What `publish_frame` says of a camera that stands."""

from datetime import UTC, datetime

import cv2
import numpy as np
import pytest

from activemem import Blob, Frame, Placement
from activemem_schemas.stillness import Stillness, cells_of
from tests.agents.tracking.stage import texture

ROOM = np.hstack([texture(1, 160, 243, 24), np.full((243, 163, 3), 215, np.uint8)])
"""Half of it is a white table. Its sides are no multiples of 8."""


def marks(images, fps=30, fields=lambda number: {}):
    stillness, random, frames = Stillness(), np.random.default_rng(0), []
    for number, image in enumerate(images):
        noisy = (image * (1 + 0.015 * (-1) ** number) + random.normal(0, 3, image.shape)).clip(0, 255)
        jpeg = cv2.imencode(".jpg", noisy.astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 70])[1]
        size = {"width": image.shape[1], "height": image.shape[0]}
        time = datetime.fromtimestamp(number / fps, UTC)
        frame = Frame(camera="a", time=time, image=Blob.of(jpeg.tobytes()), **size | fields(number))
        frames.append(stillness.marked(frame, cells_of(cv2.imdecode(jpeg, cv2.IMREAD_UNCHANGED))))
    return frames


def painted(x, y, side, levels, on=ROOM):
    image = on.astype(int)
    image[y : y + side, x : x + side] += levels
    return image


@pytest.mark.parametrize("scene", [ROOM, ROOM[..., 0], ROOM[:5, :3]], ids=["colour", "grey", "tiny"])
def test_noise_and_flicker_are_no_news_and_two_frames_a_second_stand_for_the_rest(scene):
    frames = marks([scene] * 33, fps=10, fields=lambda number: {"last": number == 32})
    assert {each.original for each in frames} == {frames[0].image.sha256}
    assert [number for number, each in enumerate(frames) if not each.redundant] == [*range(10), 10, 15, 20, 25, 30, 32]


@pytest.mark.parametrize(
    "changed",
    [painted(204, 100, 8, -70), painted(315, 235, 8, -70), painted(200, 100, 64, 9), ROOM[:240]],
    ids=["small, across four cells", "in the last corner", "white on white", "another size"],
)
def test_a_slight_change_is_news(changed):
    assert [bool(each.same_as) for each in marks([ROOM, ROOM, changed, changed])] == [False, True, False, True]


@pytest.mark.parametrize(
    "step",
    [lambda n: ROOM * (1 - n / 300), lambda n: painted(200 + n // 10, 100, 24, -100)],
    ids=["dusk", "creeping"],
)
def test_slow_changes_add_up(step):
    assert 2 <= len({each.original for each in marks(map(step, range(45)))}) < 8


def test_rare_frames_with_depth_are_not_redundant():
    frames = marks([ROOM] * 30, fps=10, fields=lambda n: {"depth": Blob.of(b"depth")} if n % 7 == 0 else {})
    assert not any(each.redundant for each in frames if each.depth)


def test_a_new_pose_is_news_before_a_blank_wall():
    def placed(number):
        pose = np.eye(4)
        pose[0, 3] = 0.004 * number
        return {"placement": Placement(world="w", world_from_camera=tuple(pose.ravel()))}

    assert [bool(each.same_as) for each in marks([ROOM[:, 200:]] * 4, fields=placed)] == [False, True, True, False]
