"""One plane's mosaic, built up a view at a time.

Each part shows the best view of it so far, not an average, which small errors of pose would blur. All decisions are
made on a grid of cells; only the warp and the blend touch every pixel.
"""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from activemem_agents.mosaicing import comparison
from activemem_agents.mosaicing.comparison import despeckled, grown
from activemem_agents.mosaicing.settings import MosaicSettings
from activemem_vision.features import registration
from activemem_vision.geometry import Array, mapped, scaling, shift
from activemem_vision.media.pixels import resized, resized_mask, shrunk, warped

CELL_PX = 4
_COARSEST = 6
"""Parts of a view that are this many times coarser than its best are left out, as near the horizon."""
_SEAM_CELLS = 200
"""Replacing fewer leaves no seam that is worth closing."""
_TRACKING_PX = 560
_LONGEST_VIEW_GAP_S = 1.0

Cells = tuple[slice, slice]


@dataclass(frozen=True)
class PlaneView:
    """`mask`, of any size, says where `image` shows the plane. It is `certain` if depth vouches for that."""

    image: Array
    image_from_plane: Array
    mask: Array
    time_s: float
    certain: bool
    sharpness: float = 1.0
    aligned: bool = True
    """False if it could not be laid on the mosaic exactly. It then only fills gaps and shows changes."""


@dataclass(frozen=True)
class PackedCanvas:
    """A canvas as it is stored: a JPEG, and a PNG of its cells' quality."""

    image: bytes
    weights: bytes
    pixel_from_plane: Array
    width: int
    height: int


class Canvas:
    def __init__(self, pixel_from_plane: Array, settings: MosaicSettings) -> None:
        self.pixel_from_plane = pixel_from_plane
        self.image: Array = np.zeros((0, 0, 3), np.uint8)
        self.quality: Array = np.zeros((0, 0), np.float32)
        """For each cell, the camera's pixels for each unit of the plane, times sharpness; 0 if it is unknown."""
        self.news = 0.0
        """The share that is new or sharper since this was last set to 0; 1 or more after a change in the scene."""
        self.undecided = False
        """Whether the last view showed something that waits to be confirmed."""
        self._settings = settings
        self._time_s = 0.0
        self._forget_rivals()

    def _forget_rivals(self) -> None:
        """A cell's rival is a colour that contradicts it, and for how long that has been seen."""
        self._rival = np.zeros((*self.quality.shape, 3), np.float32)
        self._rival_held_s = np.full(self.quality.shape, np.nan)

    def pack(self) -> PackedCanvas:
        x, y, w, h = cv2.boundingRect((self.quality > 0).astype(np.uint8))
        cells = np.s_[y : y + max(h, 1), x : x + max(w, 1)]
        quality, image = self.quality[cells], self.image[_pixels(cells)]
        weights = np.where(quality > 0, np.clip(np.ceil(128 + 8 * np.log2(quality + 1e-9)), 1, 255), 0)
        return PackedCanvas(
            cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes(),
            cv2.imencode(".png", weights.astype(np.uint8))[1].tobytes(),
            shift(-x * CELL_PX, -y * CELL_PX) @ self.pixel_from_plane,
            image.shape[1],
            image.shape[0],
        )

    @classmethod
    def unpack(cls, packed: PackedCanvas, settings: MosaicSettings) -> Self:
        canvas = cls(packed.pixel_from_plane, settings)
        image = cv2.imdecode(np.frombuffer(packed.image, np.uint8), cv2.IMREAD_COLOR)
        weights = cv2.imdecode(np.frombuffer(packed.weights, np.uint8), cv2.IMREAD_GRAYSCALE)
        if image is not None and weights is not None and image.shape[:2] == tuple(CELL_PX * n for n in weights.shape):
            canvas.image = image
            canvas.quality = np.where(weights > 0, 2 ** ((weights - 128.0) / 8), 0).astype(np.float32)
            canvas._forget_rivals()
        return canvas

    def track(self, view: PlaneView) -> Array | None:
        """`image_from_plane`, corrected so that the view falls on what is here; None if they share too little."""
        if (cells := self._reach(view, grow=False)) is None:
            return None
        fixed, small_from_window = shrunk(self.image[_pixels(cells)], _TRACKING_PX)
        size = fixed.shape[1], fixed.shape[0]
        small_from_plane = small_from_window @ self._window_from_plane(cells)
        moving = warped(view.image, view.image_from_plane @ np.linalg.inv(small_from_plane), size)
        shared = (self._rate(view, cells) > 0) & (self.quality[cells] > 0)
        shared = resized_mask(shared, size) > 0
        if (fixed_from_moving := registration.tighten(moving, fixed, shared)) is None:
            return None
        plane_from_fixed = np.linalg.inv(fixed_from_moving @ small_from_plane)
        return np.asarray(view.image_from_plane @ plane_from_fixed @ small_from_plane)

    def add(self, view: PlaneView) -> None:
        if (cells := self._reach(view, grow=True)) is None:
            return
        quality, stored, picture = self._rate(view, cells), self.quality[cells], self.image[_pixels(cells)]
        size, grid = (picture.shape[1], picture.shape[0]), (quality.shape[1], quality.shape[0])
        image_from_window = view.image_from_plane @ np.linalg.inv(self._window_from_plane(cells))
        laid = warped(view.image, image_from_window, size, cv2.INTER_CUBIC)
        new, old = (resized(each, grid).astype(np.float32) for each in (laid, picture))
        seen, known = quality > 0, stored > 0
        gain = comparison.gain(new, old, seen & known, self._settings.change_levels)
        if (excess := comparison.overexposure(new, gain, seen)) > 1.05:
            self.image[:] = cv2.convertScaleAbs(self.image, alpha=1 / excess)
            gain, old, self._rival = gain / excess, old / excess, self._rival / excess
        evened = cv2.multiply(laid, cv2.resize(gain, size), dtype=cv2.CV_8U)
        quality *= 1 - 0.4 * comparison.glare(new)
        taken, changed = self._choose(view, cells, new * gain, old, quality, evened)
        if not taken.any():
            return

        if view.certain and not changed and np.count_nonzero(taken & known) > _SEAM_CELLS:
            evened = registration.bent_onto(evened, picture, seen & known)
        feathered = np.maximum(cv2.blur(taken.astype(np.float32), (5, 5)) * 2 - 1, 0)
        share = np.where(known, feathered, taken).astype(np.float32)
        # Interpolating across the rim would draw in the black beyond it, so there a cell is taken whole or not at all.
        rim = resized_mask(grown(~known, 1), size) > 0
        alpha = np.where(rim, cv2.resize(share, size, interpolation=cv2.INTER_NEAREST), cv2.resize(share, size))
        picture[:] = cv2.blendLinear(evened, picture, alpha, 1 - alpha)
        stored[taken] = quality[taken]
        self._rival_held_s[cells][taken] = np.nan
        self.news += changed + taken.sum() / np.count_nonzero(self.quality)

    def erase(self, view: PlaneView) -> None:
        """Forget what lies in the view's mask."""
        if (cells := self._reach(view, grow=False)) is not None:
            gone = grown(self._rate(view, cells) > 0, 2)
            self.quality[cells][gone] = 0
            self.image[_pixels(cells)][gone.repeat(CELL_PX, 0).repeat(CELL_PX, 1)] = 0
            self.news += gone.mean()

    def _choose(
        self, view: PlaneView, cells: Cells, new: Array, old: Array, quality: Array, evened: Array
    ) -> tuple[Array, bool]:
        """The cells to take from the view, and whether the scene has changed."""
        settings, stored = self._settings, self.quality[cells]
        seen, known = quality > 0, stored > 0
        differs = despeckled(seen & known & comparison.differ(new, old, settings.change_levels))
        unproven = seen & ~known & (not view.certain)
        held_s = self._hold(cells, new, differs | unproven, seen, view.time_s)
        # A view from afar does not overrule a close one: gloss alone would differ that much.
        credible = differs & (quality > stored / 3)
        changed = grown(despeckled(credible & (held_s >= settings.change_s * (1 if view.aligned else 3))), 5) & seen

        # Where there is print, its measured detail counts too, since geometry knows nothing of blur or gloss.
        crispness = comparison.crispness(evened, self.image[_pixels(cells)], seen & known)
        better = (
            seen
            & (quality * crispness.clip(0.75, 1.4) > settings.sharper * stored)
            & ((crispness > 0.95) | (quality > 1.6 * stored))
        )
        better &= view.aligned | ~known

        waiting = despeckled((differs | (unproven & (held_s <= 0))) & ~changed & ~(better & view.certain))
        self.undecided = bool((waiting & (credible | unproven)).any())
        return changed | (seen & ~known & view.certain) | (better & ~grown(waiting, 2)), bool(changed.any())

    def _hold(self, cells: Cells, new: Array, contested: Array, seen: Array, time_s: float) -> Array:
        """For how long each contested cell has been seen to look as it does now. Time out of view does not count."""
        rival, held_s = self._rival[cells], self._rival_held_s[cells]
        steady = contested & ~comparison.differ(new, rival, self._settings.change_levels) & ~np.isnan(held_s)
        np.copyto(rival, new, where=(seen & ~steady)[..., None])
        held_s[steady] += min(abs(time_s - self._time_s), _LONGEST_VIEW_GAP_S)
        held_s[seen & ~steady] = np.nan
        held_s[contested & ~steady] = 0
        self._time_s = time_s
        return np.where(contested, held_s, 0)

    def _window_from_plane(self, cells: Cells) -> Array:
        return np.asarray(shift(-cells[1].start * CELL_PX, -cells[0].start * CELL_PX) @ self.pixel_from_plane)

    def _rate(self, view: PlaneView, cells: Cells) -> Array:
        """The view's quality at these cells."""
        height, width = view.mask.shape
        resolution = _resolution(view)[1]
        # Far below 0 outside the mask, so that no cell is half in.
        rated: Array = np.where(resolution > 0, resolution * view.sharpness, -1e9).astype(np.float32)
        mask_from_image = scaling(width / view.image.shape[1], height / view.image.shape[0])
        cell_from_plane = scaling(1 / CELL_PX) @ self._window_from_plane(cells)
        mask_from_cell = mask_from_image @ view.image_from_plane @ np.linalg.inv(cell_from_plane)
        rows, columns = self.quality[cells].shape
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        rated = cv2.warpPerspective(rated, mask_from_cell, (columns, rows), flags=flags, borderValue=(-1e9,))
        a, b, c = mask_from_cell[2]
        return np.where((a * np.arange(columns) + b * np.arange(rows)[:, None] + c > 0) & (rated > 0), rated, 0)

    def _reach(self, view: PlaneView, *, grow: bool) -> Cells | None:
        """The cells that the view covers. To `grow` is to make room for it, at a resolution that suits it."""
        points, resolution = _resolution(view)
        if not resolution.any():
            return None
        points = points[resolution > 0]
        if grow:
            self._suit(points, self._settings.oversampling * float(np.percentile(resolution[resolution > 0], 90)))
        left, top, right, bottom = self._bounds(points)
        rows, columns = self.quality.shape
        pads = (max(-top, 0), max(bottom - rows, 0)), (max(-left, 0), max(right - columns, 0))
        if grow and np.any(pads):
            self.image = np.pad(self.image, [*np.multiply(pads, CELL_PX), (0, 0)])
            self.quality = np.pad(self.quality, pads)
            self._rival = np.pad(self._rival, [*pads, (0, 0)])
            self._rival_held_s = np.pad(self._rival_held_s, pads, constant_values=np.nan)
            self.pixel_from_plane = shift(pads[1][0] * CELL_PX, pads[0][0] * CELL_PX) @ self.pixel_from_plane
            return self._reach(view, grow=False)
        top, bottom = max(top, 0), min(bottom, rows)
        left, right = max(left, 0), min(right, columns)
        return np.s_[top:bottom, left:right] if min(bottom - top, right - left) > 2 else None

    def _bounds(self, points: Array) -> tuple[int, int, int, int]:
        cells = np.ascontiguousarray(mapped(self.pixel_from_plane, points).T) / CELL_PX  # rows reduce much faster
        (left, top), (right, bottom) = np.floor(cells.min(axis=1)), np.ceil(cells.max(axis=1))
        return int(left), int(top), int(right), int(bottom)

    def _suit(self, points: Array, resolution: float) -> None:
        """Grow finer for a much closer view, and coarser to stay within the limit."""
        left, top, right, bottom = self._bounds(points)
        if not self.quality.size:
            self.pixel_from_plane = shift(-left * CELL_PX, -top * CELL_PX) @ self.pixel_from_plane
            left, top, right, bottom = self._bounds(points)
        rows, columns = self.quality.shape
        needed = (max(right, columns, 1) - min(left, 0)) * (max(bottom, rows, 1) - min(top, 0)) * CELL_PX**2
        room = np.sqrt(self._settings.most_pixels / needed)
        factor = 0.8 * room if room < 1 else min(resolution / abs(self.pixel_from_plane[0, 0]), 0.8 * room)
        if room >= 1 and factor < 1.3:
            return
        self.pixel_from_plane = scaling(factor) @ self.pixel_from_plane
        if self.quality.size:
            grid = max(int(columns * factor), 1), max(int(rows * factor), 1)
            whole = cv2.resize((self.quality > 0).astype(np.float32), None, fx=factor, fy=factor) > 0.99
            quality = cv2.resize(self.quality, None, fx=factor, fy=factor) * whole
            self.quality = np.minimum(quality[: grid[1], : grid[0]], abs(self.pixel_from_plane[0, 0]) / max(factor, 1))
            self.image = warped(self.image, scaling(1 / factor), (grid[0] * CELL_PX, grid[1] * CELL_PX))
            self._forget_rivals()


def _pixels(cells: Cells) -> Cells:
    rows, columns = cells
    return np.s_[rows.start * CELL_PX : rows.stop * CELL_PX, columns.start * CELL_PX : columns.stop * CELL_PX]


def _resolution(view: PlaneView) -> tuple[Array, Array]:
    """For each element of the mask, its place on the plane, and pixels for each unit in the worst direction, or 0."""
    height, width = view.mask.shape
    x = (np.arange(width) + 0.5) * view.image.shape[1] / width - 0.5
    y = (np.arange(height)[:, None] + 0.5) * view.image.shape[0] / height - 0.5
    h = np.linalg.inv(view.image_from_plane)
    w = h[2, 0] * x + h[2, 1] * y + h[2, 2]
    ahead = view.mask & (w > 1e-12)
    w = np.where(ahead, w, 1)
    u, v = ((row[0] * x + row[1] * y + row[2]) / w for row in h[:2])
    a, b, c, d = h[0, 0] - u * h[2, 0], h[0, 1] - u * h[2, 1], h[1, 0] - v * h[2, 0], h[1, 1] - v * h[2, 1]
    stretch = (np.hypot(a + d, b - c) + np.hypot(a - d, b + c)) / (2 * w)  # the Jacobian's larger singular value
    resolution = np.where(ahead, 1 / np.maximum(stretch, 1e-12), 0)
    return np.dstack([u, v]), np.where(resolution > resolution.max() / _COARSEST, resolution, 0)
