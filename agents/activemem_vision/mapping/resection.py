"""A camera's pose from known points and the rays on which it sees them."""

from dataclasses import dataclass, fields

import cv2
import numpy as np

from activemem_vision.geometry import Array, angle_deg, invert, mapped, projection_slopes, rays, rigid, transform
from activemem_vision.mapping.settings import MappingSettings
from activemem_vision.mapping.views import Control, Picture

NONE = -1
_SENIOR_VIEWS = 5
_CROSS = np.cross(np.eye(3)[:, None], np.eye(3)).reshape(3, 9)
"""Makes of a point p the matrix M for which v @ M is p x v. NumPy's `cross` takes ten times as long."""
_KERNEL_SIGMAS = (12, 4, 2, 2)
"""Cauchy's scale in each step. It starts wide, as the first pose may be many pixels off."""


@dataclass(frozen=True)
class Matches:
    """Points in a map, how well they are known, and where one picture shows them."""

    landmarks: Array
    """Ids, and `NONE` for control points."""
    features: Array
    """Rows of the picture's features, and `NONE` for what was found otherwise."""
    points: Array
    covariances: Array
    views: Array
    """How many keyframes have agreed on each."""
    pixels: Array
    rays: Array
    """At z = 1, without lens distortion."""
    noise_px: Array

    @classmethod
    def of_control(cls, control: Control, picture: Picture, settings: MappingSettings) -> "Matches":
        count, pixels = len(control.points), mapped(picture.from_image, control.pixels)
        none, noise = np.full(count, NONE), np.full(count, settings.control_noise_px)
        exact, views = np.zeros((count, 3, 3)), np.full(count, _SENIOR_VIEWS)
        return cls(none, none, control.points, exact, views, pixels, rays(picture.intrinsics, pixels), noise)

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, chosen: Array | slice) -> "Matches":
        return Matches(*(getattr(self, each.name)[chosen] for each in fields(self)))

    def __add__(self, other: "Matches") -> "Matches":
        return Matches(*(np.concatenate([getattr(self, f.name), getattr(other, f.name)]) for f in fields(self)))


@dataclass(frozen=True)
class Resection:
    world_from_camera: Array
    covariance: Array
    """6x6, of a small turn and shift in the camera's frame."""
    inliers: Matches

    @property
    def error(self) -> float:
        """The position's standard deviation."""
        return float(np.sqrt(np.trace(self.covariance[3:, 3:])))

    @property
    def depths(self) -> Array:
        return transform(invert(self.world_from_camera), self.inliers.points)[:, 2]

    @property
    def distance(self) -> float:
        """Of the scene."""
        return float(np.median(self.depths)) if len(self.inliers) else 1.0


def projected(camera_from_world: Array, points: Array, covariances: Array, focal_px: float) -> tuple[Array, ...]:
    """The points in the camera's frame; and in pixels, their derivatives by those and their own covariances."""
    seen = transform(camera_from_world, points)
    seen[:, 2] = np.maximum(seen[:, 2], 1e-6)
    by_point = projection_slopes(seen) * focal_px
    by_world = by_point @ camera_from_world[:3, :3]
    return seen, by_point, by_world @ covariances @ by_world.mT


def weights_of(spreads: Array, noise_px: Array | float) -> Array:
    """The inverse of each 2x2 covariance, with that noise added."""
    a, b, d = spreads[:, 0, 0] + noise_px**2, spreads[:, 0, 1], spreads[:, 1, 1] + noise_px**2
    determinants = np.maximum(a * d - b * b, 1e-9 * a * d)
    return np.asarray(np.stack([d, -b, -b, a], 1).reshape(-1, 2, 2) / determinants[:, None, None])


def _linearise(camera_from_world: Array, matches: Matches, focal_px: float) -> tuple[Array, Array, Array, Array]:
    """In pixels: each residual, its derivative by the pose, its weight, and its squared Mahalanobis length."""
    seen, by_point, spreads = projected(camera_from_world, matches.points, matches.covariances, focal_px)
    flat, weights = seen[:, :2] / seen[:, 2:], weights_of(spreads, matches.noise_px)
    residuals, is_ahead = (matches.rays[:, :2] - flat) * focal_px, abs(flat).max(1) < 10
    squared = np.where(is_ahead, np.einsum("ni,nij,nj->n", residuals, weights, residuals), np.inf)
    by_turn = by_point @ (seen @ _CROSS).reshape(-1, 3, 3)
    return residuals, np.concatenate([by_turn, by_point], axis=2), weights, squared


def refine(
    world_from_camera: Array,
    matches: Matches,
    focal_px: float,
    settings: MappingSettings,
    *,
    held: bool = False,
    is_close: bool = False,
    prior: Array | None = None,
) -> Resection:
    """Robust Gauss-Newton, in which a point counts for less the more its own uncertainty shows from here.

    So a point whose distance is a guess holds the pose only to its epipolar line. If `held`, the pose stays. `prior` is
    the information that another sensor has of the pose that is given.
    """
    pose, travelled = invert(world_from_camera), np.zeros(6)
    prior = 1e-3 * np.eye(6) + (0 if prior is None else prior)
    kernels = _KERNEL_SIGMAS[-1:] if held else _KERNEL_SIGMAS[-2:] if is_close else _KERNEL_SIGMAS
    for kernel in kernels:
        residuals, slopes, weights, squared = _linearise(pose, matches, focal_px)
        weighted = (weights / (1 + squared / kernel**2)[:, None, None] @ slopes).reshape(-1, 6).T
        information = weighted @ slopes.reshape(-1, 6) + prior
        covariance = np.linalg.inv(information + 1e-12 * information.trace() * np.eye(6))
        if not held:
            change = covariance @ (weighted @ residuals.ravel() - prior @ travelled)
            pose, travelled = rigid(change[:3], change[3:]) @ pose, travelled + change
    # Each step rounds a little, and `invert` would compound what is no longer a rotation.
    pose = rigid(cv2.Rodrigues(pose[:3, :3])[0], pose[:3, 3])
    return Resection(invert(pose), covariance, matches[squared < settings.agreement_sigmas**2])


def misfits(found: Resection, matches: Matches, focal_px: float) -> Array:
    """How far each is from where the pose puts it, in standard deviations that allow for the pose's own."""
    residuals, slopes, weights, _ = _linearise(invert(found.world_from_camera), matches, focal_px)
    weights = weights_of(weights_of(weights, 0) + slopes @ found.covariance @ slopes.mT, 0)
    return np.asarray(np.sqrt(abs(np.einsum("ni,nij,nj->n", residuals, weights, residuals))))


def by_seniority(guess: Array, matches: Matches, focal_px: float, settings: MappingSettings) -> Resection:
    """The landmarks that have held still for longest decide, and the others count only where they agree.

    Those on a moving thing keep being dropped and made anew, so they are always the youngest, however many they are.
    """
    enough = min(max(settings.least_points, len(matches) // 5), len(matches))
    seniors = matches[matches.views >= min(np.sort(matches.views)[-enough], _SENIOR_VIEWS)] if enough else matches
    found = refine(guess, seniors, focal_px, settings)
    if len(found.inliers) < 0.75 * len(seniors):
        other = by_consensus(seniors, focal_px, settings, settings.least_points)
        found = other if other and len(other.inliers) > 1.1 * len(found.inliers) else found
    if len(seniors) == len(matches):
        return found
    agreeing = matches[misfits(found, matches, focal_px) < settings.agreement_sigmas]
    return refine(found.world_from_camera, agreeing, focal_px, settings, is_close=True)


def by_consensus(matches: Matches, focal_px: float, settings: MappingSettings, least: int) -> Resection | None:
    """From matches of which many may be wrong. OpenCV seeds its RANSAC alike in each call, so results repeat."""
    if len(matches) < least:
        return None
    found, _, _, chosen = cv2.solvePnPRansac(
        matches.points,
        matches.rays[:, :2] * focal_px,
        np.diag([focal_px, focal_px, 1]),
        np.zeros(5),
        iterationsCount=200,
        reprojectionError=2 * settings.agreement_sigmas * settings.noise_px,
        flags=cv2.SOLVEPNP_AP3P,
    )
    if not found or len(chosen) < least:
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
    return result if len(result.inliers) >= least else None


def from_plane(matches: Matches, focal_px: float, settings: MappingSettings) -> Resection | None:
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
    residuals = _linearise(invert(result.world_from_camera), matches, focal_px)[0]
    # A lens that is calibrated less well than the corners are found must not lose the board.
    fitting = np.linalg.norm(residuals, axis=1) < settings.agreement_sigmas * settings.noise_px
    return Resection(result.world_from_camera, result.covariance, matches[fitting]) if fitting.mean() > 0.8 else None


def contradicts(result: Resection, matches: Matches, focal_px: float, settings: MappingSettings) -> bool:
    """Whether most of these points are further from where the pose puts them than its uncertainty explains."""
    residuals, slopes, _, _ = _linearise(invert(result.world_from_camera), matches, focal_px)
    spread_px = np.sqrt(np.trace(slopes @ result.covariance @ slopes.mT, axis1=1, axis2=2))
    distances_m = np.linalg.norm(matches.points - result.world_from_camera[:3, 3], axis=1)
    unexplained_m = (np.linalg.norm(residuals, axis=1) - 3 * spread_px) * distances_m / focal_px
    return bool(np.median(unexplained_m) > settings.control_shift_m)
