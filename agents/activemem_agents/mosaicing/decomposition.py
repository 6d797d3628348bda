"""The first stage: the planar patches in one posed view, from its depth, the board, or the camera's motion."""

from dataclasses import dataclass

import cv2
import numpy as np

from activemem_agents.mosaicing.settings import MosaicSettings
from activemem_vision.features import registration
from activemem_vision.features.registration import Features
from activemem_vision.geometry import Array, fit_plane, invert, transform

_GRID_COLUMNS = 160
_NEIGHBOURS = np.ones((3, 3), np.uint8)
_FACING = np.cos(np.radians(35))
"""A pixel's own normal is noisy; this only keeps out surfaces that cut through the plane."""
_GRAZING = np.sin(np.radians(14))


@dataclass(frozen=True)
class PosedCamera:
    """A pinhole camera without distortion, and where it is."""

    matrix: Array
    size: tuple[int, int]
    world_from_camera: Array

    @property
    def position(self) -> Array:
        return self.world_from_camera[:3, 3]

    @property
    def projection(self) -> Array:
        return np.asarray(self.matrix @ invert(self.world_from_camera)[:3])

    @property
    def grid(self) -> tuple[int, int]:
        """The size of a patch's mask."""
        return _GRID_COLUMNS, max(round(_GRID_COLUMNS * self.size[1] / self.size[0]), 1)

    def rays(self) -> Array:
        """For each element of the grid, the step in the world for each metre of depth."""
        x, y = ((np.arange(n) + 0.5) * full / n - 0.5 for n, full in zip(self.grid, self.size, strict=True))
        pixels = np.dstack([*np.meshgrid(x, y), np.ones(self.grid[::-1])])
        return np.asarray(pixels @ (self.world_from_camera[:3, :3] @ np.linalg.inv(self.matrix)).T, np.float32)


@dataclass(frozen=True)
class Patch:
    """A connected piece of a plane: `points` on it in the world, its `normal` toward the camera, and where it shows."""

    points: Array
    normal: Array
    mask: Array
    certain: bool
    """Whether all that is in the mask was measured to lie on the plane."""


def _thinned(points: Array, most: int = 600) -> Array:
    return points[:: max(len(points) // most, 1)].astype(float)


def from_depth(
    camera: PosedCamera, depth: Array, settings: MosaicSettings, baseline_m: float | None = None
) -> list[Patch]:
    """The largest patches, by RANSAC from single points and their normals."""
    z = cv2.resize(depth.astype(np.float32), camera.grid, interpolation=cv2.INTER_NEAREST_EXACT)
    valid = (z > 0) & (z < settings.farthest_m)
    points = camera.rays() * np.where(valid, z, 0)[..., None]
    noise = settings.disparity_noise_px / (camera.matrix[0, 0] * baseline_m) if baseline_m else settings.depth_noise
    tolerance = np.minimum(settings.thickness_m + noise * z**2, settings.flat_m)
    smooth = cv2.blur(points, (5, 5)) / (cv2.blur(valid.astype(np.float32), (5, 5))[..., None] + 1e-6)
    normals = np.cross(cv2.Sobel(smooth, -1, 0, 1), cv2.Sobel(smooth, -1, 1, 0))
    normals /= np.linalg.norm(normals, axis=2, keepdims=True) + 1e-12

    random, origin = np.random.default_rng(0), np.zeros(3)
    free, least = valid.copy(), settings.least_view_share * z.size
    patches: list[Patch] = []
    for _ in range(settings.planes_per_view + 2):
        if free.sum() < least:
            break
        some = random.choice(np.flatnonzero(free), 1200)
        p, n, t = points.reshape(-1, 3)[some], normals.reshape(-1, 3)[some], tolerance.ravel()[some]
        votes = (abs(n[:60] @ p.T - (n[:60] * p[:60]).sum(axis=1)[:, None]) < t) & (n[:60] @ n.T > _FACING)
        chosen = votes[votes.sum(axis=1).argmax()]
        for _ in range(3):
            if chosen.sum() < 10:
                return patches
            centre, normal = fit_plane(p[chosen], origin)
            chosen = (abs((p - centre) @ normal) < t) & (n @ normal > _FACING)
        near = valid & (abs(points @ normal - centre @ normal) < settings.flat_m)
        level = free & near & (normals @ normal > _FACING)
        free &= ~level
        count, pieces, stats, _ = cv2.connectedComponentsWithStats(
            cv2.morphologyEx(level.astype(np.uint8), cv2.MORPH_OPEN, _NEIGHBOURS), connectivity=4
        )
        for piece in (pieces == number for number in range(1, count) if stats[number, cv2.CC_STAT_AREA] >= least):
            own = _thinned(points[piece])
            for _ in range(2):  # what lies flat on it, such as a book, must not tilt it
                centre, normal = fit_plane(own, origin)
                heights = abs((own - centre) @ normal)
                own = own[heights <= max(3 * np.median(heights), 0.003)]
            if -normal @ centre > _GRAZING * np.linalg.norm(centre):
                patches.append(Patch(own + camera.position, normal, _shown(piece, near, valid), certain=True))
    return sorted(patches, key=lambda patch: -patch.mask.sum())[: settings.planes_per_view]


def _shown(piece: Array, near: Array, valid: Array) -> Array:
    """The piece with its gaps in depth filled, and a margin round what is off the plane, as depth is a little askew."""
    grown = (cv2.dilate(piece.astype(np.uint8), _NEIGHBOURS, iterations=2) > 0) & near
    _, gaps = cv2.connectedComponents((~valid).astype(np.uint8), connectivity=4)
    beside = cv2.dilate(gaps.astype(np.float32), _NEIGHBOURS).astype(int)
    on, off = (np.bincount(beside[valid & side], minlength=gaps.max() + 1) for side in (grown, ~grown))
    surrounded = (on > 6 * off) & (np.bincount(gaps.ravel()) < piece.sum() / 4)
    return np.asarray(cv2.erode((grown | (surrounded[gaps] & ~valid)).astype(np.uint8), _NEIGHBOURS, iterations=2) > 0)


def _seen_part(
    camera: PosedCamera, centre: Array, normal: Array, allowed: Array | bool, settings: MosaicSettings
) -> list[Patch]:
    """Where the camera's rays meet a plane that is not too far or too oblique."""
    rays, height = camera.rays(), normal @ (camera.position - centre)
    descent, lengths = -rays @ normal, np.linalg.norm(rays, axis=2)
    mask = allowed & (descent > 1.5 * _GRAZING * lengths) & (height * lengths < settings.farthest_m * descent)
    if height <= 0 or mask.mean() < settings.least_view_share:
        return []
    points = camera.position + rays[mask] * (height / descent[mask])[:, None]
    return [Patch(_thinned(points), normal, mask, certain=False)]


def from_board(camera: PosedCamera, settings: MosaicSettings) -> list[Patch]:
    """The board lies on the table, so that is z = 0."""
    return _seen_part(camera, np.zeros(3), np.array([0, 0, 1.0]), True, settings)


def from_motion(
    camera: PosedCamera, features: Features, before: PosedCamera, earlier: Features, settings: MosaicSettings
) -> list[Patch]:
    """The plane of the dominant homography between two posed views, which the poses make metric."""
    here, there = registration.correspond(features, earlier)
    if len(here) < 30:
        return []
    lifted = cv2.triangulatePoints(camera.projection, before.projection, here.T, there.T)
    points = (lifted[:3] / np.where(abs(lifted[3]) > 1e-12, lifted[3], 1e-12)).T
    depths = transform(invert(camera.world_from_camera), points)[:, 2]
    _, inliers = cv2.findHomography(here, there, cv2.USAC_MAGSAC, 1.0)
    if inliers is None:
        return []
    chosen = (inliers.ravel() > 0) & (depths > 0) & (depths < settings.farthest_m)
    for _ in range(3):
        if chosen.sum() < 20:
            return []
        centre, normal = fit_plane(points[chosen], camera.position)
        heights = abs((points - centre) @ normal)
        chosen &= heights < max(2.5 * np.median(heights[chosen]), settings.thickness_m / 2)
    if np.median(heights[chosen]) > settings.thickness_m:
        return []
    hull = np.zeros(camera.grid[::-1], np.uint8)
    cv2.fillConvexPoly(hull, cv2.convexHull((here[chosen] * camera.grid[0] / camera.size[0]).astype(np.int32)), (1,))
    return _seen_part(camera, centre, normal, hull > 0, settings)
