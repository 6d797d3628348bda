import numpy as np

from activemem_agents.pose.adjustment import Observations, WindowKeyframe, adjust
from activemem_vision.geometry import invert, rigid, transform
from activemem_vision.sim import looking_at


def test_poses_and_points_that_are_both_off_are_put_right_by_two_views_of_the_board():
    random = np.random.default_rng(0)
    points, corners = random.uniform(-0.25, 0.25, (80, 3)), random.uniform(-0.1, 0.1, (15, 3)) * (1, 1, 0)
    truths = [invert(looking_at(x, 0)) for x in np.linspace(0, 0.4, 5)]

    def observations(pose, targets, noise_rad):
        seen = transform(pose, targets)
        return Observations(seen / seen[:, 2:], np.zeros(len(seen)), noise_rad)

    keyframes = [
        WindowKeyframe(
            rigid(*random.normal(0, 0.005, (2, 3))) @ truth if number > 1 else truth,
            np.arange(80),
            observations(truth, points, 0.003),
            None if number > 1 else (corners, observations(truth, corners, 0.0005)),
        )
        for number, truth in enumerate(truths)
    ]
    found = guessed = points + random.normal(0, 0.005, points.shape)
    for _ in range(3):
        found, _ = adjust(keyframes, [np.arange(80)] * 5, found, guessed, np.tile(np.eye(3), (80, 1, 1)))
    assert abs(found - points).max() < 0.001
    assert max(abs(each.camera_from_world - truth).max() for each, truth in zip(keyframes, truths, strict=True)) < 0.001
