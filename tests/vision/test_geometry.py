import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from activemem import Intrinsics
from activemem_vision.geometry import angle_deg, crop, invert, look_at, overlap, project, rays, rigid, transform

vectors = st.tuples(*[st.floats(-3, 3)] * 3)
motions = st.builds(rigid, vectors, vectors)


@given(motions, motions, vectors)
def test_motions_compose_and_invert(first, second, point):
    assert np.allclose(transform(first @ second, point), transform(first, transform(second, point)))
    assert np.allclose(invert(first) @ first, np.eye(4))


def test_the_angle_between_two_rotations():
    assert np.isclose(angle_deg(rigid((0, 0, 0.2), (1, 2, 3)), rigid((0, 0, 0.7), (0, 0, 0))), np.degrees(0.5))


@given(st.floats(0, 640), st.floats(0, 480), st.floats(0.1, 10), st.sampled_from([(), (-0.1, 0.02)]))
def test_a_point_on_a_pixels_ray_projects_onto_that_pixel(x, y, depth, distortion):
    lens = Intrinsics(fx=520, fy=515, cx=318, cy=243, distortion=distortion)
    assert np.allclose(project(lens, rays(lens, (x, y)) * depth), (x, y), atol=0.05)
    assert np.isnan(project(lens, rays(lens, (x, y)) * -depth)).all()


def test_a_camera_sees_its_target_in_the_middle_and_the_sky_above():
    lens, camera_from_world = Intrinsics(fx=500, fy=500, cx=320, cy=240), invert(look_at((1, -1, 1), (0, 0, 0)))
    target, above = project(lens, transform(camera_from_world, [(0, 0, 0), (0, 0, 0.1)]))
    assert np.allclose(target, (320, 240))
    assert above[1] < 240
    assert np.isclose(np.linalg.det(look_at((0, 0, 1), (0, 0, 0))), 1)


def test_boxes_overlap_and_crop():
    assert overlap((0, 0, 2, 2), (1, 0, 2, 2)) == 1 / 3
    assert overlap((0, 0, 2, 2), (5, 5, 2, 2)) == 0
    assert crop(np.zeros((10, 20)), (-5, 8, 10, 10)).shape == (2, 5)
    assert crop(np.zeros((10, 20)), (-9, 0, 4, 4)).size == 0
