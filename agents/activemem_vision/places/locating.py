"""Fuses rays and distances into a Gaussian on an object's position."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from activemem_schemas.warps import scale_of
from activemem_vision.geometry import Array, transform
from activemem_vision.places.measurements import Bearing
from activemem_vision.places.settings import PlaceSettings

_RANGES_M = np.geomspace(0.2, 10, 200)
_SIZE_NOISE = 0.3
"""The deviation of the logarithm of an object's apparent size, from one side to another."""
_OUTLIER = 5.0
"""The most that a wrong distance, or a wrong size, adds to a squared distance. Either alone stays within the gate."""
_UNSTATED_M = 0.05
"""The size and uncertainty of a position that was written without them."""
_INDEPENDENT = 3
"""Errors of calibration and of boxes repeat, so any number of views is as certain as this many."""


@dataclass(frozen=True, eq=False)
class PositionFix:
    position: Array
    covariance: Array
    size_m: float

    @classmethod
    def stated(
        cls, position: Sequence[float] | None, uncertainty_m: float | None, size_m: float | None
    ) -> "PositionFix | None":
        """From what a document says."""
        covariance = np.eye(3) * (uncertainty_m or _UNSTATED_M) ** 2
        return None if position is None else cls(np.array(position), covariance, size_m or _UNSTATED_M)

    def moved(self, new_from_old: Array) -> "PositionFix":
        linear, size_m = new_from_old[:3, :3], self.size_m * float(scale_of(new_from_old))
        return PositionFix(transform(new_from_old, self.position), linear @ self.covariance @ linear.T, size_m)

    @property
    def uncertainty_m(self) -> float:
        return float(np.sqrt(np.linalg.eigvalsh(self.covariance)[-1]))


def locate(bearings: Sequence[Bearing], settings: PlaceSettings) -> PositionFix | None:
    """Robust least squares; None while there is neither a distance nor enough parallax."""
    origins = np.array([bearing.origin for bearing in bearings])
    directions = np.array([bearing.direction for bearing in bearings])
    measured = np.array([bearing.range_m or np.nan for bearing in bearings])
    along = directions[:, :, None] * directions[:, None, :]
    across = np.eye(3) - along
    if np.isfinite(measured).any():
        position = np.nanmedian(origins + measured[:, None] * directions, axis=0)
    else:
        if np.arccos(min((directions @ directions.T).min(), 1)) < settings.parallax_rad:
            return None
        position = np.linalg.solve(across.sum(axis=0), np.einsum("nij,nj->i", across, origins))
        ranges = ((position - origins) * directions).sum(axis=1)
        # Rays from one spot meet at the camera, whatever the angle between them.
        baseline_m = np.linalg.norm(np.ptp(origins, axis=0))
        if ranges.min() < _RANGES_M[0] or baseline_m < settings.parallax_rad * ranges.mean() / 2:
            return None

    cut_off = np.array([bearing.cut_off for bearing in bearings])
    sizes_rad = np.array([bearing.size_rad for bearing in bearings])
    range_sigmas = np.array([bearing.range_sigma_m for bearing in bearings])
    origin_variances = np.array([bearing.origin_sigma_m**2 for bearing in bearings])
    points = origins + np.nan_to_num(measured)[:, None] * directions
    for _ in range(4):
        ranges = np.linalg.norm(position - origins, axis=1)
        size_m = float(np.median((sizes_rad * ranges)[cut_off == cut_off.all()]))
        sideways = _sideways_variance(size_m, ranges, cut_off, settings) + origin_variances
        information = across / sideways[:, None, None] + along / range_sigmas[:, None, None] ** 2
        errors = np.einsum("ni,nij,nj->n", position - points, information, position - points)
        information /= 1 + errors[:, None, None] / 4
        total = information.sum(axis=0) + 1e-6 * np.eye(3)
        position = position + np.linalg.solve(total, np.einsum("nij,nj->i", information, points - position))
    return PositionFix(position, np.linalg.inv(total) * max(1, len(bearings) / _INDEPENDENT), size_m)


def distance_to_fix(fix: PositionFix, bearing: Bearing, settings: PlaceSettings) -> float:
    """The squared Mahalanobis distance."""
    return _least_distance(fix.position[None], np.array([fix.size_m]), fix.covariance, bearing, settings)


def distance_to_ray(ray: Bearing, bearing: Bearing, settings: PlaceSettings) -> float:
    """The same, for an object that may be anywhere along `ray`."""
    # Close to the camera any two rays nearly meet, so one that has hardly moved is judged by the angle alone.
    nearest_m = 1 if np.linalg.norm(ray.origin - bearing.origin) < 3 * settings.pose_noise_m else 0
    ranges_m = _RANGES_M[nearest_m < _RANGES_M]
    points = ray.origin + ranges_m[:, None] * ray.direction
    return _least_distance(points, ranges_m * ray.size_rad, np.zeros((3, 3)), bearing, settings)


def _least_distance(
    points: Array, sizes_m: Array, covariance: Array, bearing: Bearing, settings: PlaceSettings
) -> float:
    offsets = points - bearing.origin
    ranges = np.maximum(offsets @ bearing.direction, 1e-3)
    aside = offsets - ranges[:, None] * bearing.direction
    spread = _sideways_variance(sizes_m, ranges, np.array(bearing.cut_off), settings) + bearing.origin_sigma_m**2
    solved = np.linalg.solve(covariance + spread[:, None, None] * np.eye(3), aside[:, :, None])[:, :, 0]
    distances = (aside * solved).sum(axis=1)
    if not bearing.cut_off:
        distances += np.minimum((np.log(bearing.size_rad * ranges / sizes_m) / _SIZE_NOISE) ** 2, _OUTLIER)
    if bearing.range_m is not None:
        variance = bearing.range_sigma_m**2 + bearing.direction @ covariance @ bearing.direction
        distances += np.minimum((ranges - bearing.range_m) ** 2 / variance, _OUTLIER)
    return float(distances.min())


def _sideways_variance(size_m: Array | float, ranges_m: Array, cut_off: Array, settings: PlaceSettings) -> Array:
    box_m = settings.centre_noise * size_m * np.where(cut_off, 2.5, 1)
    return np.asarray(box_m**2 + settings.pose_noise_m**2 + (settings.pose_noise_rad * ranges_m) ** 2)
