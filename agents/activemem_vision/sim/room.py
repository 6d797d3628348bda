"""A painted room with a block in its middle, round which a camera can walk. z is up, and the floor's centre is 0."""

from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from activemem_schemas.kinds.cameras import Intrinsics
from activemem_vision.geometry import Array, Size, camera_matrix, invert, transform

_TEXELS_PER_M, _ATLAS_WIDTH, _LEVELS = 128, 4096, 5
_PATCHES_PER_M2 = 70
_NEAREST_M = 0.02


@dataclass(frozen=True)
class _Face:
    """A rectangle, which can be seen from the side to which `normal` points."""

    corner: Array
    sides: Array
    """(2, 3)."""
    normal: Array
    texel: tuple[int, int]
    """Of its corner, in the atlas."""


class Room:
    """No two parts of it look alike. A larger one has a longer loop; the way round is 3 m wide in any."""

    def __init__(
        self, seed: int = 0, size_m: tuple[float, float, float] = (9, 7, 3), *, has_block: bool = True
    ) -> None:
        if min(size_m[:2]) <= 6 or max(size_m) > 30:
            raise ValueError(f"a room is over 6 m long and wide, and at most 30 m, not {size_m}")
        random, self.size_m = np.random.default_rng(seed), size_m
        half, height_m = np.array(size_m[:2]) / 2, size_m[2]
        boxes = [((*-half, 0), (*half, height_m), -1)]
        if has_block:
            boxes.append(((*(3 - half), 0), (*(half - 3), height_m), 1))
        for axis, side in product((0, 1), (-1, 1)):
            for along_m in np.arange(0.8 - half[axis], half[axis] - 0.7, 1.7):
                centre = np.roll((along_m, side * (half[1 - axis] - 0.3)), axis)
                reach = random.uniform(0.2, 0.45, 2)
                boxes.append(((*(centre - reach), 0), (*(centre + reach), random.uniform(0.5, 1.8)), 1))
        self._faces, rows = _faces_of(boxes)
        self._atlas, self._level_tops = _with_smaller_copies(_painted(random, rows))

    def render(self, world_from_camera: Array, intrinsics: Intrinsics, size: Size) -> tuple[Array, Array]:
        """The BGR picture of a pinhole camera, without noise, and the depth in metres."""
        camera_from_world, lens = invert(world_from_camera), camera_matrix(intrinsics)
        directions = world_from_camera[:3, :3] @ np.linalg.inv(lens)
        nearness, x, y, away_m = np.full((4, size[1], size[0]), 1e-3, np.float32)
        for face in self._faces:
            offset = world_from_camera[:3, 3] - face.corner
            if (distance_m := offset @ face.normal) <= 0:
                continue
            outline = face.corner + np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) @ face.sides
            if not (window := _window(transform(camera_from_world, outline) @ lens.T, size)):
                continue
            lengths_m = np.linalg.norm(face.sides, axis=1)
            axes, inverse_depth = face.sides / lengths_m[:, None], -face.normal @ directions / distance_m
            rows, columns = (np.arange(each.start, each.stop, dtype=np.float32) for each in window)
            forms = np.vstack([axes @ directions + np.outer(axes @ offset, inverse_depth), inverse_depth])
            u, v, near = (a * columns + (b * rows + c)[:, None] for a, b, c in forms.tolist())
            width_m, height_m = (lengths_m + 1e-4).tolist()
            seen = (near > nearness[window]) & (u >= 0) & (v >= 0) & (u <= width_m * near) & (v <= height_m * near)
            for whole, part in ((nearness, near), (away_m, distance_m)):
                np.copyto(whole[window], part, where=seen, casting="same_kind")
            for whole, part, start in ((x, u, face.texel[0]), (y, v, face.texel[1])):
                np.divide(part * _TEXELS_PER_M + start * near, near, out=whole[window], where=seen)
        depth_m = np.where(nearness > 1e-3, 1 / nearness, 0)
        texels_per_px = depth_m * np.sqrt(depth_m / away_m) * (_TEXELS_PER_M / intrinsics.fx)
        return self._sample(x, y, texels_per_px), depth_m

    def _sample(self, x: Array, y: Array, texels_per_px: Array) -> Array:
        """Trilinear, so that far walls do not flicker."""
        level = np.log2(np.clip(texels_per_px, 1, 2 ** (_LEVELS - 1) - 0.01))
        finer, pictures = level.astype(np.uint8), []
        for step in (0, 1):
            levels = np.minimum(np.arange(256) + step, _LEVELS - 1)
            shrink, top = (cv2.LUT(finer, each.astype(np.float32)) for each in (0.5**levels, self._level_tops[levels]))
            pictures.append(cv2.remap(self._atlas, x * shrink, y * shrink + top, cv2.INTER_LINEAR))
        share = level - finer
        return np.asarray(cv2.blendLinear(pictures[0], pictures[1], 1 - share, share))


def _faces_of(boxes: list[tuple[tuple[float, ...], tuple[float, ...], int]]) -> tuple[list[_Face], int]:
    """Of boxes that are seen from outside (1) or inside (-1), and how many rows of the atlas they take."""
    faces, left, top, bottom = [], 0, 0, 0
    for (low, high, outwards), axis, is_high in product(boxes, range(3), (False, True)):
        spans = np.diag(np.subtract(high, low))
        sides = np.delete(spans, axis, axis=0)
        width, height = (np.linalg.norm(sides, axis=1) * _TEXELS_PER_M).astype(int) + 2
        if left + width > _ATLAS_WIDTH:
            left, top = 0, bottom
        normal = np.eye(3)[axis] * outwards * (1 if is_high else -1)
        faces.append(_Face(low + is_high * spans[axis], sides, normal, (int(left), int(top))))
        left, bottom = left + width, max(bottom, top + height)
    return faces, int(bottom)


def _painted(random: np.random.Generator, rows: int) -> Array:
    """Patches of all sizes that overlap, which have corners from near and far, as real scenes do."""
    atlas = cv2.resize(random.integers(70, 190, (rows // 64, 64, 3), np.uint8), (_ATLAS_WIDTH, rows))
    count = _PATCHES_PER_M2 * rows * _ATLAS_WIDTH // _TEXELS_PER_M**2
    radii = np.sort(_TEXELS_PER_M * 0.03 / np.sqrt(random.uniform(0.004, 1, count)))[::-1]
    angles = random.uniform(0, 7, (count, 1)) + np.arange(4) * np.pi / 2 + random.uniform(-0.6, 0.6, (count, 4))
    reach = np.dstack([np.cos(angles), np.sin(angles)]) * radii[:, None, None] * random.uniform(0.5, 1.3, (count, 4, 1))
    outlines = (random.uniform(0, (_ATLAS_WIDTH, rows), (count, 1, 2)) + reach).astype(np.int32)
    colours = random.uniform(30, 225, (count, 1)) + random.uniform(-30, 30, (count, 3))
    for outline, colour in zip(outlines, colours.tolist(), strict=True):
        cv2.fillConvexPoly(atlas, outline, colour)
    return np.asarray(cv2.GaussianBlur(atlas, (3, 3), 0.6))


def _with_smaller_copies(atlas: Array) -> tuple[Array, Array]:
    """One below the other, and the row at which each begins."""
    copies = [atlas]
    while len(copies) < _LEVELS:
        copies.append(cv2.pyrDown(copies[-1]))
    padded = [np.pad(each, ((0, 0), (0, _ATLAS_WIDTH - each.shape[1]), (0, 0))) for each in copies]
    return np.vstack(padded), np.cumsum([0] + [len(each) for each in copies[:-1]])


def _window(outline: Array, size: Size) -> tuple[slice, slice] | None:
    """The rows and columns that a polygon may cover, from its corners in homogeneous pixels."""
    before = []
    for first, second in zip(outline, np.roll(outline, 1, axis=0), strict=True):
        if first[2] > _NEAREST_M:
            before.append(first)
        if (first[2] > _NEAREST_M) != (second[2] > _NEAREST_M):
            before.append(first + (second - first) * (_NEAREST_M - first[2]) / (second[2] - first[2]))
    if not before:
        return None
    pixels = np.array(before)[:, :2] / np.array(before)[:, 2:]
    (left, top), (right, bottom) = np.clip([pixels.min(axis=0), pixels.max(axis=0) + 2], 0, size).astype(int)
    return (slice(top, bottom), slice(left, right)) if left < right and top < bottom else None
