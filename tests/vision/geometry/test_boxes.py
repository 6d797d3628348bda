import numpy as np

from activemem_vision.geometry import centre, centred, corners, crop, intersection, overlap, padded


def test_boxes_overlap_and_crop():
    assert overlap((0, 0, 2, 2), (1, 0, 2, 2)) == 1 / 3
    assert overlap((0, 0, 2, 2), (5, 5, 2, 2)) == 0
    assert crop(np.zeros((10, 20)), (-5, 8, 10, 10)).shape == (2, 5)
    assert crop(np.zeros((10, 20)), (-9, 0, 4, 4)).size == 0


def test_a_padded_box_keeps_its_centre_and_holds_the_box():
    box = 10, 20, 4, 6
    assert centre(padded(box, 3)) == centre(box) == tuple(corners(box).mean(axis=0))
    assert intersection(padded(box, 3), box) == box == centred(*centre(box), 4, 6)
