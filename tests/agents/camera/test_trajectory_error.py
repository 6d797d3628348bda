import numpy as np
import pytest

from activemem_agents.camera.trajectory import distances_m, error_m
from activemem_vision.geometry import rigid, transform


def walk(mirrored=False):
    """A true path, and a noisy estimate of it in another frame and at 0.7 of its size."""
    random = np.random.RandomState(0)  # its numbers are frozen across NumPy's versions
    true = np.cumsum(random.normal(0, 0.1, (60, 3)), axis=0)
    estimated = transform(rigid((0.4, -1.1, 2), (3, -2, 1)), 0.7 * true + random.normal(0, 0.02, true.shape))
    estimated[:, 0] *= -1 if mirrored else 1
    return [{n / 10: rigid(np.eye(3), place) for n, place in enumerate(path)} for path in (estimated, true)]


@pytest.mark.parametrize(
    ("mirrored", "fit_scale", "rmse_m", "max_m"),
    [
        (False, False, 0.194530, 0.330954),
        (False, True, 0.047333, 0.099658),
        (True, False, 0.373913, 0.679838),
        (True, True, 0.365974, 0.717446),
    ],
)
def test_the_error_is_the_one_that_evo_gives(mirrored, fit_scale, rmse_m, max_m):
    """The figures are from evo 1.38.1: `evo_ape tum TRUE FOUND --align`, with and without `--correct_scale`."""
    found, truth = walk(mirrored)
    assert error_m(found, truth, fit_scale=fit_scale) == pytest.approx(rmse_m, abs=2e-6)
    assert distances_m(found, truth, fit_scale=fit_scale).max() == pytest.approx(max_m, abs=2e-6)


def test_a_camera_that_is_said_to_stand_still_is_off_by_the_whole_path():
    _, truth = walk()
    spread_m = np.linalg.norm(np.std([pose[:3, 3] for pose in truth.values()], axis=0))
    assert error_m(dict.fromkeys(truth, np.eye(4)), truth, fit_scale=True) == pytest.approx(spread_m)


def test_two_poses_with_a_truth_are_too_few():
    found, truth = walk()
    assert error_m(found, {0.0: truth[0.0], 0.1: truth[0.1], 0.2: None}) is None
