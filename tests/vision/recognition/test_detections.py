"""From a picture's scored proposals to one detection for each object."""

import numpy as np
import pytest

from activemem_vision.features.keypoints import Alignment
from activemem_vision.features.networks.proposals import Proposal
from activemem_vision.recognition.detections import ScoredProposal, detections_among
from activemem_vision.recognition.gallery import LabelMatch
from activemem_vision.recognition.verification import Comparison

WHOLE, PART, BESIDE, PAIR = (100, 100, 80, 80), (100, 100, 50, 50), (180, 100, 80, 80), (100, 100, 160, 80)


def scored(box, score, objectness=-2, label="mug", corrected=False):
    match = LabelMatch(label, score, score, Comparison(*[0.7] * 7, Alignment()), corrected)
    return ScoredProposal(Proposal(box, objectness, -9, np.zeros(1)), [match])


def boxes(*proposals):
    return sorted(detection.box for detection in detections_among(proposals))


def test_a_likely_part_vouches_for_the_whole():
    (found,) = detections_among([scored(PART, 0.6), scored(WHOLE, 0.45)])

    assert found.box == WHOLE
    assert 0.6 < found.score < 0.8
    assert not boxes(scored(WHOLE, 0.45))


@pytest.mark.parametrize("side", [130, 300])
def test_an_unlikely_box_does_not_swallow_a_sure_one(side):
    assert boxes(scored(WHOLE, 0.99), scored((70, 70, side, side), 0.3)) == [WHOLE]


def test_an_unlikely_box_round_twins_does_not_merge_them():
    assert boxes(scored(WHOLE, 0.7), scored(BESIDE, 0.7), scored(PAIR, 0.49, objectness=0)) == [WHOLE, BESIDE]


def test_an_unlikely_box_under_another_name_changes_nothing():
    mug = scored(WHOLE, 0.7, objectness=-3), scored(PART, 0.65, objectness=-4)
    assert detections_among([scored((95, 95, 90, 90), 0.48, label="can"), *mug]) == detections_among(mug)


def test_the_parts_of_a_corrected_thing_are_refused_with_it_but_the_object_before_it_is_not():
    corrected = scored(WHOLE, 1e-6, corrected=True)

    assert not boxes(corrected, scored(PART, 0.7), scored((110, 110, 50, 50), 0.45))
    assert boxes(corrected, scored(PART, 0.98)) == [PART]


def test_a_patch_that_hardly_stands_out_is_found_only_if_it_is_sure():
    assert [boxes(scored(WHOLE, score, objectness=-5.8)) for score in (0.6, 0.95)] == [[], [WHOLE]]
