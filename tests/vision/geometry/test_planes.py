import numpy as np
import pytest

from activemem_vision.geometry import corners, fit_plane, inside_by, invert, plane_frame, rigid, transform


@pytest.mark.parametrize("side", [1, -1])
def test_a_fitted_plane_faces_the_eye_and_its_frame_holds_the_points(side):
    truth = rigid((0.4, -0.7, 0.2), (1, 2, 3))
    points = transform(truth, np.random.default_rng(0).uniform(-1, 1, (50, 3)) * (1, 1, 0))
    middle, normal = fit_plane(points, eye=transform(truth, (0, 0, side)))
    frame = plane_frame(middle, normal, towards=truth[:3, 0] + truth[:3, 2])

    assert np.allclose(normal, side * truth[:3, 2])
    assert np.allclose(frame[:3, 0], truth[:3, 0]) and np.isclose(np.linalg.det(frame), 1)
    assert np.allclose(transform(invert(frame), points)[:, 2], 0)


def test_a_point_beyond_an_outline_is_inside_by_less_than_nothing():
    assert inside_by(corners((0, 0, 2, 2)), np.array([[1, 0.5, 9], [5, 1, 0]])).tolist() == [0.5, -3]
