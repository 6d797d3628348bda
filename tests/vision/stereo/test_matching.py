import cv2
import numpy as np
import pytest

from activemem import InputError
from activemem_vision.stereo.matching import match
from activemem_vision.stereo.settings import StereoSettings
from activemem_vision.stereo.surfaces import joined
from tests import harness

ROWS, COLUMNS = np.indices((96, 144), np.float32)
BOX = (abs(ROWS - 48) < 22) & (abs(COLUMNS - 85) < 25)
TRUTH = np.where(BOX, 12, 2 + 0.02 * COLUMNS + 0.03 * ROWS).astype(np.float32)


def pair():
    """A box before a slanted wall."""
    noise = np.random.default_rng(0).normal(size=(96, 144, 3))
    texture = cv2.GaussianBlur(noise, (0, 0), 1.2) + 4 * cv2.GaussianBlur(noise, (0, 0), 6)
    right = cv2.normalize(texture, None, 0, 255, cv2.NORM_MINMAX).astype(np.uint8)
    return cv2.remap(right, COLUMNS - TRUTH, ROWS, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT), right


def bad_share(disparity):
    return (abs(disparity - TRUTH) > 1)[:, 16:].mean()


@pytest.mark.parametrize(
    "camera",
    [
        lambda image: image,
        lambda image: 255 - image,
        lambda image: (abs(image.astype(int) - 120) * 1.8).astype(np.uint8),
        lambda image: np.ascontiguousarray(image[..., ::-1] // 2),
        lambda image: np.random.default_rng(1).permutation(256).astype(np.uint8)[image],
    ],
    ids=["same", "inverted", "folded", "dim with swapped colours", "shuffled"],
)
def test_any_consistent_mapping_between_the_cameras_is_learned(camera):
    left, right = pair()
    assert bad_share(match(left, camera(right), 16).disparity) < 0.1


def test_a_slanted_wall_becomes_a_plane_apart_from_the_box():
    found = match(*pair(), 16)
    wall = ~BOX & (COLUMNS > 16)
    assert np.median(abs(found.disparity - TRUTH)[wall]) < 0.2, "whole disparities would be off by 0.25"
    assert (found.planes[wall] == 0).mean() > 0.8 and (found.planes[BOX] == 1).mean() > 0.8


def test_facets_are_joined_into_their_surfaces_but_not_across_a_crease():
    facets = (ROWS // 8 * 18 + COLUMNS // 8).astype(int)
    roof = 0.3 * abs(COLUMNS - 87.5) + np.random.default_rng(0).normal(0, 0.1, facets.max() + 1)[facets]
    assert (joined(facets, roof, 0.5) == (COLUMNS > 87.5)).all()


def test_a_pair_past_the_limit_is_matched_smaller_but_answered_in_full():
    found = match(*pair(), 16, StereoSettings(most_cells=200_000))
    assert found.planes.shape == TRUTH.shape and bad_share(found.disparity) < 0.15


def test_blank_images_give_finite_disparities():
    blank = np.zeros((32, 32, 3), np.uint8)
    assert np.isfinite(match(blank, blank, 32).disparity).all()


def test_unusable_pairs_are_refused_with_the_reason():
    left, right = pair()
    with pytest.raises(InputError, match="of one size"):
        match(left, right[1:], 16)
    with pytest.raises(InputError, match="from 2 to"):
        match(left, right, 145)


def test_the_command_writes_floats(tmp_path):
    paths = [tmp_path / name for name in ("left.png", "right.png")]
    for path, image in zip(paths, pair(), strict=True):
        cv2.imwrite(str(path), image)
    harness.run("stereo", *paths, "--disparities", 16, "--out", tmp_path / "d.pfm", "--planes", tmp_path / "p.png")
    assert bad_share(cv2.imread(str(tmp_path / "d.pfm"), cv2.IMREAD_UNCHANGED)) < 0.1
    assert cv2.imread(str(tmp_path / "p.png")).shape[:2] == TRUTH.shape
