"""Holds two poses against their pictures: if the background says that the camera stood elsewhere, a pose is wrong."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from scipy.spatial.distance import pdist

from activemem_vision.geometry import Array, invert, project, rays, rigid, transform
from activemem_vision.places.measurements import SearchedFrame, Viewpoint

Basis = Literal["still", "depth", "parallax"]
"""From the most exact to the least."""

FEWEST_MATCHES = 15
_FIT_RAD = 0.008
"""How near to its feature a point must project."""
_POSED_RAD = 0.025
"""The same, where the poses' errors come on top."""
_STILL_RAD = 0.003
_LEAST_PARALLAX_RAD = 0.04
_SOME_DEPTH_M = 1.5
"""For a camera that has stood, any depth will do."""
_CELLS, _LEAST_COVERAGE = 6, 0.3
"""Features that agree in fewer of the cells that both views share show one thing, which may have been carried."""


@dataclass(frozen=True, eq=False)
class ViewShift:
    """Where the background of an earlier view lies by the present pose. It is the identity if both poses are right."""

    new_from_old: Array
    points: Array
    """Those of the background that agree on it, by the present pose."""
    basis: Basis
    is_background: bool = True
    """The points are spread over the view."""
    span_m: float = 0
    """Of those whose distance was measured, without the outermost."""

    @property
    def size_m(self) -> float:
        return self.distance_m(np.eye(4))

    def distance_m(self, other: Array) -> float:
        """How far the background lies from where another motion would have put it."""
        there = transform(other @ invert(self.new_from_old), self.points)
        return float(np.median(np.linalg.norm(there - self.points, axis=1)))


def count_matches(earlier: Viewpoint, now: Viewpoint) -> int:
    return len(now.background.pairs(earlier.background)[0]) if now.background and earlier.background else 0


def find_shift(earlier: Viewpoint, searched: SearchedFrame, previous: Viewpoint | None) -> ViewShift | None:
    """None if the views share too little, or if neither depth nor a `previous` frame gives distances."""
    now = searched.viewpoint
    old_from_earlier = earlier.pose_in(now.world)
    if not (now.background and now.intrinsics and earlier.background and earlier.intrinsics):
        return None
    there, here = now.background.pairs(earlier.background)
    if len(here) < FEWEST_MATCHES or old_from_earlier is None:
        return None
    pixels = now.background.features()[here]
    ahead, behind = rays(now.intrinsics, pixels), rays(earlier.intrinsics, earlier.background.features()[there])

    depths_m = _triangulated(now, previous)[here] if searched.depth is None else _sampled(searched.depth, pixels)
    basis: Basis
    agree = np.linalg.norm(ahead - behind, axis=1) < _STILL_RAD
    if agree.sum() >= max(FEWEST_MATCHES, len(here) / 2):
        basis, points, earlier_from_now = "still", ahead * _SOME_DEPTH_M, np.eye(4)
    else:
        basis = "parallax" if searched.depth is None else "depth"
        points, behind = (ahead * depths_m[:, None])[depths_m > 0], behind[depths_m > 0]
        if (found := _resect(points, behind)) is None:
            return None
        earlier_from_now, agree = found, _misses_rad(found, points, behind) < _FIT_RAD
    if agree.sum() < FEWEST_MATCHES:
        return None

    # Most of the view may be a tray that was carried. Then the rest still lies where the poses say.
    as_posed = _misses_rad(invert(old_from_earlier) @ now.world_from_camera, points, behind) < _POSED_RAD
    stayed = as_posed & (_misses_rad(earlier_from_now, points, behind) > 2 * _POSED_RAD)
    if stayed.sum() >= FEWEST_MATCHES:
        return ViewShift(np.eye(4), transform(now.world_from_camera, points[stayed]), basis)
    new_from_old = now.world_from_camera @ invert(old_from_earlier @ earlier_from_now)
    coverage = _coverage(earlier, now, earlier_from_now, points[agree])
    measured = (ahead * depths_m[:, None])[agree & (depths_m > 0)] if basis == "still" else points[agree]
    span_m = float(np.percentile(pdist(measured), 99)) if len(measured) >= FEWEST_MATCHES else 0
    in_world = transform(now.world_from_camera, points[agree])
    return ViewShift(new_from_old, in_world, basis, coverage >= _LEAST_COVERAGE, span_m)


def _coverage(earlier: Viewpoint, now: Viewpoint, earlier_from_now: Array, points: Array) -> float:
    """Of the frame's cells with features that the earlier view should show too, the share that has these points."""
    assert now.background and now.intrinsics and earlier.intrinsics
    features = now.background.features()
    ahead = rays(now.intrinsics, features) * np.median(points[:, 2])
    there = project(earlier.intrinsics, transform(earlier_from_now, ahead))
    shared = features[((there >= 0) & (there < earlier.size)).all(axis=1)]
    found, expected = (
        len(np.unique(pixels * _CELLS // now.size, axis=0)) for pixels in (project(now.intrinsics, points), shared)
    )
    return found / max(expected, 1)


def _sampled(depth_m: Array, pixels: Array) -> Array:
    columns, rows = np.rint(pixels).astype(int).T
    return np.asarray(depth_m[rows.clip(0, depth_m.shape[0] - 1), columns.clip(0, depth_m.shape[1] - 1)])


def _triangulated(now: Viewpoint, previous: Viewpoint | None) -> Array:
    """The depth of each of a frame's features, and 0 where the previous frame does not give it."""
    assert now.background and now.intrinsics
    depths_m = np.zeros(now.background.feature_count)
    if not (previous and previous.background and previous.intrinsics):
        return depths_m
    there, here = now.background.pairs(previous.background)
    previous_from_now = invert(previous.world_from_camera) @ now.world_from_camera
    ahead = rays(now.intrinsics, now.background.features()[here])
    behind = rays(previous.intrinsics, previous.background.features()[there])
    spread, offset = np.cross(behind, ahead @ previous_from_now[:3, :3].T), np.cross(behind, previous_from_now[:3, 3])
    parallax = np.linalg.norm(spread, axis=1)
    found_m = -(spread * offset).sum(axis=1) / np.maximum(parallax, _LEAST_PARALLAX_RAD) ** 2
    meet = _misses_rad(previous_from_now, ahead * found_m[:, None], behind) < _POSED_RAD
    depths_m[here] = np.where(meet & (parallax > _LEAST_PARALLAX_RAD), found_m, 0)
    return depths_m


def _resect(points: Array, seen: Array) -> Array | None:
    """From the points' frame to that of the camera whose rays are `seen`."""
    if len(points) < FEWEST_MATCHES:
        return None
    flat, lens = seen[:, :2].copy(), (np.eye(3), np.zeros(5))
    found, turn, shift, chosen = cv2.solvePnPRansac(
        points, flat, *lens, iterationsCount=300, reprojectionError=_FIT_RAD, flags=cv2.SOLVEPNP_AP3P
    )
    if not found or len(chosen) < FEWEST_MATCHES:
        return None
    # OpenCV's own last step is EPnP, which fails on points that lie in a plane.
    rows = chosen.ravel().astype(int)
    found, turn, shift = cv2.solvePnP(points[rows], flat[rows], *lens, flags=cv2.SOLVEPNP_SQPNP)
    return rigid(turn, shift) if found else None


def _misses_rad(camera_from_points: Array, points: Array, seen: Array) -> Array:
    ahead = transform(camera_from_points, points)
    return np.asarray(np.linalg.norm(ahead[:, :2] / np.maximum(ahead[:, 2:], 1e-6) - seen[:, :2], axis=1))
