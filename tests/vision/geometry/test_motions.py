import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from activemem_vision.geometry import align, angle_deg, invert, rigid, transform

vectors = st.tuples(*[st.floats(-3, 3)] * 3)
motions = st.builds(rigid, vectors, vectors)


@given(motions, motions, vectors)
def test_motions_compose_and_invert(first, second, point):
    assert np.allclose(transform(first @ second, point), transform(first, transform(second, point)))
    assert np.allclose(invert(first) @ first, np.eye(4))


def test_the_angle_between_two_rotations():
    assert np.isclose(angle_deg(rigid((0, 0, 0.2), (1, 2, 3)), rigid((0, 0, 0.7), (0, 0, 0))), np.degrees(0.5))


@given(motions)
def test_aligning_points_with_their_moved_copies_gives_the_motion(motion):
    points = np.random.default_rng(0).normal(size=(5, 3))
    assert np.allclose(align(points, transform(motion, points)), motion)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_aligning_never_mirrors(dimensions):
    points = np.random.default_rng(0).normal(size=(5, dimensions))
    assert np.isclose(np.linalg.det(align(points, points[:, ::-1])), 1)
