import cv2
import numpy as np
import pytest

from activemem_vision.features.keypoints import Keypoints, grey_crop, match, root_sift, sift
from activemem_vision.media.pixels import grey_of, scaled
from tests.agents.tracking.stage import texture


def test_keypoints_tell_the_object_from_a_part_of_it_and_from_another():
    poster, whole = texture(1, 300, 300, 14), (50, 50, 200, 200)
    taught = Keypoints.of(grey_crop(poster, whole))
    turned = Keypoints.of(grey_crop(cv2.rotate(poster, cv2.ROTATE_90_CLOCKWISE), whole)).align(taught)
    part = Keypoints.of(grey_crop(poster, (50, 50, 200, 80))).align(taught)

    assert turned.inliers > 20 and turned.overlap > 0.9
    assert part.inliers > 5 and part.overlap == pytest.approx(0.4, abs=0.05)
    assert Keypoints.of(grey_crop(texture(2, 300, 300, 14), whole)).align(taught).inliers <= 1


def test_matching_agrees_with_opencvs_matcher():
    poster = grey_of(texture(1, 300, 300, 14))
    first, second = (sift(each, 300)[1] for each in (poster, scaled(poster, 0.7)))
    pairs = cv2.BFMatcher().knnMatch(first, second, k=2)
    expected = [(best.queryIdx, best.trainIdx) for best, other in pairs if best.distance < 0.8 * other.distance]
    assert len(expected) > 20
    assert list(zip(*match(first, second, 0.8, mutual=False)[:2], strict=True)) == expected


def test_a_mutual_match_gives_each_descriptor_one_partner():
    first, second = np.array([[0.0], [1]]), np.array([[0.1], [9]])
    assert [match(first, second, mutual=mutual)[0].tolist() for mutual in (False, True)] == [[0, 1], [0]]


def test_a_blank_picture_matches_nothing():
    blank, poster = (
        root_sift(sift(grey_of(each), 300)[1]) for each in (np.zeros((99, 99), np.uint8), texture(1, 99, 99))
    )
    assert len(poster) and not len(match(blank, poster)[0]) and not len(match(poster, blank)[0])
