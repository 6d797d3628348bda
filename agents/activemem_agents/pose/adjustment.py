"""Bundle adjustment of the last few keyframes and the points that they saw.

A point measured from a pose that was itself measured from such points repeats and compounds their errors. Fitting
both together does not.
"""

from dataclasses import dataclass

import numpy as np

from activemem_vision.geometry import Array, projection_slopes, rigid, transform

_STEPS = 3
_CAUCHY_SIGMAS = 2.0
_POSE_DAMPING = 1 / 0.05**2
_NEAREST_M = 0.05


@dataclass(frozen=True)
class Observations:
    """Points as one camera saw them."""

    rays: Array
    """At z = 1."""
    depths_m: Array
    """0 where unknown."""
    noise_rad: float

    def linearise(self, camera_from_world: Array, points: Array) -> tuple[Array, Array, Array]:
        """In standard deviations, and robustly weighted: the residuals, and their slopes by the pose and the point."""
        seen = transform(camera_from_world, points)
        depths = np.maximum(seen[:, 2], _NEAREST_M)
        flat = seen[:, :2] / depths[:, None]
        by_depth = (self.depths_m > 0) / depth_noise_m(self.depths_m)
        residuals = np.column_stack([(self.rays[:, :2] - flat) / self.noise_rad, (self.depths_m - depths) * by_depth])
        slopes = np.zeros((len(seen), 3, 3))
        slopes[:, :2] = projection_slopes(np.column_stack([seen[:, :2], depths])) / self.noise_rad
        slopes[:, 2, 2] = by_depth
        weights = (seen[:, 2] > _NEAREST_M) / np.sqrt(1 + (residuals**2).sum(1) / _CAUCHY_SIGMAS**2)
        slopes *= weights[:, None, None]
        by_pose = np.dstack([np.cross(seen[:, None], slopes), slopes])
        return residuals * weights[:, None], by_pose, slopes @ camera_from_world[:3, :3]


def depth_noise_m(distances_m: Array) -> Array:
    return np.asarray(0.004 + 0.015 * distances_m**2)


@dataclass
class WindowKeyframe:
    """A keyframe whose pose is still open to correction."""

    camera_from_world: Array
    serials: Array
    """Of the points that it saw."""
    observations: Observations
    board: tuple[Array, Observations] | None
    """The corners that it saw, whose places are certain."""


def adjust(
    keyframes: list[WindowKeyframe], rows: list[Array], positions: Array, settled: Array, information: Array
) -> tuple[Array, Array]:
    """Correct the keyframes' poses, and give the points' positions and covariances.

    `rows` has, for each keyframe, the place of each of its points in `positions`. What else is known of the points is
    a Gaussian round `settled`, whose inverse covariance is `information`.
    """
    count = len(keyframes)
    for _ in range(_STEPS):
        of_points, pull = information.copy(), np.einsum("nij,nj->ni", information, settled - positions)
        of_poses, pose_pull = _POSE_DAMPING * np.eye(6 * count), np.zeros(6 * count)
        coupling = np.zeros((len(positions), 3, 6 * count))
        for number, (keyframe, own) in enumerate(zip(keyframes, rows, strict=True)):
            block = np.s_[6 * number : 6 * number + 6]
            residuals, by_pose, by_point = keyframe.observations.linearise(keyframe.camera_from_world, positions[own])
            of_points[own] += by_point.mT @ by_point
            pull[own] += np.einsum("nij,ni->nj", by_point, residuals)
            coupling[own, :, block] = by_point.mT @ by_pose
            if keyframe.board:
                corners, observations = keyframe.board
                more, more_by_pose, _ = observations.linearise(keyframe.camera_from_world, corners)
                residuals, by_pose = np.vstack([residuals, more]), np.vstack([by_pose, more_by_pose])
            slopes = by_pose.reshape(-1, 6)
            of_poses[block, block] += slopes.T @ slopes
            pose_pull[block] += slopes.T @ residuals.ravel()
        # The Schur complement: the points are eliminated, which leaves a small system in the poses.
        covariances = np.linalg.inv(of_points)
        eliminated = (covariances @ coupling).reshape(-1, 6 * count)
        changes = np.linalg.solve(
            of_poses - coupling.reshape(-1, 6 * count).T @ eliminated, pose_pull - eliminated.T @ pull.ravel()
        )
        positions = positions + np.einsum("nij,nj->ni", covariances, pull - coupling @ changes)
        for keyframe, change in zip(keyframes, changes.reshape(-1, 6), strict=True):
            keyframe.camera_from_world = rigid(change[:3], change[3:]) @ keyframe.camera_from_world
    return positions, covariances
