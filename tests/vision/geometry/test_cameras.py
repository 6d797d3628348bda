import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from activemem import Intrinsics
from activemem_vision.geometry import intrinsics_of, invert, look_at, project, projection_slopes, rays, transform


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


def test_the_slopes_of_projection_predict_a_small_move():
    lens, points, move = (
        intrinsics_of(np.eye(3)),
        np.array([[0.3, -0.2, 2.0], [-1, 1, 0.5]]),
        np.array([1, 2, -3]) * 1e-6,
    )
    assert np.allclose(
        projection_slopes(points) @ move, project(lens, points + move) - project(lens, points), atol=1e-9
    )
