"""Fits a device's pose to the blobs of both images, so that a marker that only one camera sees still counts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from activemem_agents.outside_in.blobs import StereoPair
from activemem_vision.geometry import Array, projection_slopes, stepped, transform

_DAMPING = np.diag([1.0] * 3 + [100.0] * 3)  # px² for each rad² and m²: holds still what the blobs leave open
_ROBUST_PX = 0.3


@dataclass(frozen=True)
class Fit:
    pose: Array
    pairings: Array
    """Rows of image (0 is left), marker and blob."""

    @property
    def markers(self) -> int:
        return len(set(self.pairings[:, 1].tolist()))


def fit_to_blobs(model: Array, pose: Array, blobs: Sequence[Array], pair: StereoPair, gates_px: Sequence[float]) -> Fit:
    """One step of Gauss-Newton for each gate, on the blobs within that gate of where the markers should show."""
    for step, gate_px in enumerate(gates_px):
        points = transform(pose, model)
        pixels = pair.project(points)
        pairings, errors = _pair_up(pixels, blobs, gate_px)
        if not len(pairings):
            break
        arms = points[pairings[:, 1]] - pose[:3, 3]
        jacobian = _jacobian(points[pairings[:, 1]] - np.outer(pairings[:, 0], (pair.baseline_m, 0, 0)), arms, pair)
        # A half-hidden marker's centre is off. At first, though, all share the error of the prediction.
        scale_px = max(_ROBUST_PX, gate_px / 2 if step == 0 else 0)
        weighted = jacobian.T / (1 + (errors**2).sum(axis=1) / scale_px**2).repeat(2)
        change = np.linalg.solve(weighted @ jacobian + _DAMPING, weighted @ errors.ravel())
        pose = stepped(pose, change)
    return Fit(pose, pairings)


def _pair_up(pixels: Array, blobs: Sequence[Array], gate_px: float) -> tuple[Array, Array]:
    """Markers and blobs that are each other's nearest."""
    pairings, errors = [np.zeros((0, 3), int)], [np.zeros((0, 2))]
    for image, (expected, seen) in enumerate(zip(pixels, blobs, strict=True)):
        if len(seen):
            apart = cdist(expected, seen)
            nearest, each = apart.argmin(axis=1), np.arange(len(expected))
            kept = (apart[each, nearest] < gate_px) & (apart.argmin(axis=0)[nearest] == each)
            pairings.append(np.column_stack([np.full(len(each), image), each, nearest])[kept])
            errors.append((seen[nearest] - expected)[kept])
    return np.concatenate(pairings), np.concatenate(errors)


def _jacobian(points: Array, arms: Array, pair: StereoPair) -> Array:
    """Of the pixels, by a turn about the device's origin and a shift."""
    by_point = projection_slopes(points) * [[pair.intrinsics.fx], [pair.intrinsics.fy]]
    return np.concatenate([np.cross(arms[:, None], by_point), by_point], axis=2).reshape(-1, 6)
