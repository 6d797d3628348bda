"""A camera's pose from known points and the rays on which it sees them."""

from dataclasses import dataclass, fields

import cv2
import numpy as np

from activemem_agents.pose.settings import PoseSettings
from activemem_vision.geometry import Array, angle_deg, invert, projection_slopes, rigid, transform

_STEPS = 5
_CAUCHY_SIGMAS = 2.0


@dataclass(frozen=True)
class Matches:
    """Points in the world, how well they are known, and where one picture shows them."""

    points: Array
    covariances: Array
    pixels: Array
    rays: Array
    """At z = 1, without lens distortion."""
    noise_px: Array

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, chosen: Array) -> "Matches":
        return Matches(*(getattr(self, each.name)[chosen] for each in fields(self)))

    def __add__(self, other: "Matches") -> "Matches":
        return Matches(*(np.concatenate([getattr(self, f.name), getattr(other, f.name)]) for f in fields(self)))


@dataclass(frozen=True)
class Resection:
    world_from_camera: Array
    covariance: Array
    """6x6, of a small turn and shift in the camera's frame."""
    agreeing: Array
    """For each of the matches."""

    @property
    def error_m(self) -> float:
        return float(np.sqrt(np.trace(self.covariance[3:, 3:])))


def _linearise(camera_from_world: Array, matches: Matches, focal_px: float) -> tuple[Array, Array, Array]:
    """In pixels: each residual, its derivative by the pose, and its covariance due to the point."""
    seen = transform(camera_from_world, matches.points)
    depth = np.maximum(seen[:, 2:], 1e-3)
    flat = seen[:, :2] / depth
    residuals = np.where(seen[:, 2:] > 1e-3, (matches.rays[:, :2] - flat) * focal_px, 1e6)
    by_point = projection_slopes(np.hstack([seen[:, :2], depth])) * focal_px
    by_world = by_point @ camera_from_world[:3, :3]
    by_pose = np.dstack([np.cross(seen[:, None], by_point), by_point])
    return residuals, by_pose, by_world @ matches.covariances @ by_world.mT


def refine(world_from_camera: Array, matches: Matches, focal_px: float, settings: PoseSettings) -> Resection:
    """Robust Gauss-Newton, in which a point counts for less the more its own uncertainty shows from here.

    So a point that was only ever seen from one place, whose distance is a guess, serves near that place alone.
    """
    pose = invert(world_from_camera)
    for step in range(_STEPS + 1):
        residuals, slopes, spreads = _linearise(pose, matches, focal_px)
        usable = np.trace(spreads, axis1=1, axis2=2) < settings.agreement_px**2
        usable &= np.linalg.norm(residuals, axis=1) < 4 * settings.agreement_px
        residuals, slopes = residuals[usable], slopes[usable]
        weights = np.linalg.inv(spreads[usable] + matches.noise_px[usable, None, None] ** 2 * np.eye(2))
        squared = np.einsum("ni,nij,nj->n", residuals, weights, residuals)
        weighted = slopes.mT @ (weights / (1 + squared / _CAUCHY_SIGMAS**2)[:, None, None])
        covariance = np.linalg.inv((weighted @ slopes).sum(0) + 1e-3 * np.eye(6))
        if step < _STEPS:
            change = covariance @ np.einsum("nij,nj->i", weighted, residuals)
            pose = rigid(change[:3], change[3:]) @ pose
    usable[usable] = np.linalg.norm(residuals, axis=1) < settings.agreement_px
    return Resection(invert(pose), covariance, usable)


def by_consensus(matches: Matches, focal_px: float, settings: PoseSettings) -> Resection | None:
    """From matches of which many may be wrong. OpenCV seeds its RANSAC alike in each call, so results repeat."""
    if len(matches) < settings.least_points:
        return None
    found, turn, shift, chosen = cv2.solvePnPRansac(
        matches.points,
        matches.rays[:, :2] * focal_px,
        np.diag([focal_px, focal_px, 1]),
        np.zeros(5),
        iterationsCount=300,
        reprojectionError=settings.agreement_px,
        flags=cv2.SOLVEPNP_AP3P,
    )
    if not found or len(chosen) < settings.least_points:
        return None
    # OpenCV fits its inliers by EPnP, which fails for points on one plane, as a desk's often are.
    inliers = matches[chosen.ravel()]
    try:
        found, turn, shift = cv2.solvePnP(
            inliers.points, inliers.rays[:, :2].copy(), np.eye(3), np.zeros(5), flags=cv2.SOLVEPNP_SQPNP
        )
    except cv2.error:  # they are in one spot, or on one line
        return None
    if not found:
        return None
    result = refine(invert(rigid(turn, shift)), matches, focal_px, settings)
    return result if result.agreeing.sum() >= settings.least_points else None


def from_plane(matches: Matches, focal_px: float, settings: PoseSettings) -> Resection | None:
    """From a board's corners. From afar a plane fits two poses, and then neither is given."""
    count, turns, shifts, _ = cv2.solvePnPGeneric(
        matches.points, matches.rays[:, :2].copy(), np.eye(3), np.zeros(5), flags=cv2.SOLVEPNP_IPPE
    )
    poses = [rigid(turn, shift) for turn, shift in zip(turns, shifts, strict=True)]
    if count < 2 or not np.isfinite(poses).all():
        return None
    best, other = (float(np.mean(_linearise(pose, matches, focal_px)[0] ** 2)) for pose in poses)
    if other < 2 * best and angle_deg(*poses) > 5:
        return None
    result = refine(invert(poses[0]), matches, focal_px, settings)
    return result if result.agreeing.mean() > 0.8 else None


def contradicts(result: Resection, matches: Matches, focal_px: float, settings: PoseSettings) -> bool:
    """Whether most of these points are further from where the pose puts them than its uncertainty explains."""
    residuals, slopes, _ = _linearise(invert(result.world_from_camera), matches, focal_px)
    spread_px = np.sqrt(np.trace(slopes @ result.covariance @ slopes.mT, axis1=1, axis2=2))
    distances_m = np.linalg.norm(matches.points - result.world_from_camera[:3, 3], axis=1)
    unexplained_m = (np.linalg.norm(residuals, axis=1) - 3 * spread_px) * distances_m / focal_px
    return bool(np.median(unexplained_m) > settings.board_shift_m)
