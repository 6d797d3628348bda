"""What the cut sees: matching costs filtered along each candidate plane, in units of the price of a step."""

import cv2
import numpy as np
from numba import njit

from activemem_vision.geometry import Array
from activemem_vision.stereo.expansion import Window
from activemem_vision.stereo.settings import StereoSettings
from activemem_vision.stereo.visibility import seen

_COLOUR_NOISE = 6.5
"""The guided filter's epsilon, in squared grey levels."""
_UNTRUSTED_WEIGHT = 0.4
_SEARCH_PIXELS, _SEARCH_STEPS = 200, 1500
_OUT_OF_RANGE = 100.0


class Costs:
    """`measured` is each pixel's cheapest disparity, and `trusted` is where the right image agrees with it."""

    def __init__(self, image: Array, volume: Array, settings: StereoSettings, opposite: Array | None) -> None:
        self._image, self._own, self._settings = image, volume, settings
        self._guide = cv2.ximgproc.createGuidedFilter(image, settings.window_px, _COLOUR_NOISE)
        self._filtered = np.empty_like(volume)
        for level, layer in enumerate(volume):
            self._filtered[level] = self._guide.filter(layer)
        self.measured, self.trusted = winners(self._filtered)
        if opposite is not None:
            self.trusted &= seen(opposite)
        contrast = float((self._filtered.mean(axis=0) - self._filtered.min(axis=0)).mean())
        self._weights = np.where(self.trusted, 1, _UNTRUSTED_WEIGHT) / max(settings.smoothness * contrast, 1e-3)
        self._behind = np.where(self.trusted, np.inf, _background(self.measured, self.trusted))

    def of_levels(self, levels: Array) -> Array:
        """For a whole disparity at each pixel."""
        own, filtered = (np.take_along_axis(each, levels[None], axis=0)[0] for each in (self._own, self._filtered))
        return self._weigh(own, filtered, levels, np.s_[:, :])

    def of_plane(self, plane: Array, window: Window) -> Array:
        top, bottom, left, right = window
        radius, (height, width) = self._settings.window_px, self.trusted.shape
        y0, y1 = max(top - radius, 0), min(bottom + radius, height)
        x0, x1 = max(left - radius, 0), min(right + radius, width)
        disparity = plane[0] * np.arange(x0, x1) + plane[1] * np.arange(y0, y1)[:, None] + plane[2]
        own = _sample(self._own, disparity, y0, x0)
        if own.shape == (height, width):
            filtered = self._guide.filter(own)
        else:
            filtered = cv2.ximgproc.guidedFilter(self._image[y0:y1, x0:x1], own, radius, _COLOUR_NOISE)
        inner = np.s_[top - y0 : bottom - y0, left - x0 : right - x0]
        return self._weigh(own[inner], filtered[inner], disparity[inner], np.s_[top:bottom, left:right])

    def search(self, plane: Array, rows: Array, columns: Array, random: np.random.Generator) -> Array:
        """A plane near `plane` that costs these pixels less. It finds slants too steep for `measured` to show."""
        some = random.permutation(len(rows))[:_SEARCH_PIXELS]
        reach = np.geomspace(1, 0.02, _SEARCH_STEPS)[:, None] * (0.3, 1.0, 3.0)
        return _descend(self._own, plane, rows[some], columns[some], random.uniform(-1, 1, reach.shape) * reach)

    def _weigh(self, own: Array, filtered: Array, disparity: Array, area: tuple[slice, slice]) -> Array:
        share, count = self._settings.unfiltered_share, len(self._own)
        costs = (share * own + (1 - share) * filtered) * self._weights[area]
        costs += self._settings.occlusion_pull * np.clip(disparity - self._behind[area] - 1, 0, 1)
        return np.where((disparity < -0.5) | (disparity > count - 0.5), costs + _OUT_OF_RANGE, costs)


@njit(cache=True, nogil=True)
def _sample(volume: Array, disparity: Array, top: int, left: int) -> Array:
    """The nearest level's cost. Interpolating would make whole disparities cheapest, and favour stairs to slants."""
    costs = np.empty(disparity.shape, np.float32)
    for y in range(disparity.shape[0]):
        for x in range(disparity.shape[1]):
            costs[y, x] = volume[min(max(int(disparity[y, x] + 0.5), 0), len(volume) - 1), top + y, left + x]
    return costs


@njit(cache=True, nogil=True)
def _descend(volume: Array, plane: Array, rows: Array, columns: Array, steps: Array) -> Array:
    """Try each step, a tilt about one of the pixels and a shift, and keep those that lower the cost."""
    a, b, c, least = plane[0], plane[1], plane[2], np.inf
    for step in range(len(steps)):
        da, db, dc = (steps[step, 0], steps[step, 1], steps[step, 2]) if step else (0.0, 0.0, 0.0)
        dc -= da * columns[step % len(rows)] + db * rows[step % len(rows)]
        total = 0.0
        for i in range(len(rows)):
            level = int((a + da) * columns[i] + (b + db) * rows[i] + c + dc + 0.5)
            total += volume[min(max(level, 0), len(volume) - 1), rows[i], columns[i]]
        if total < least:
            a, b, c, least = a + da, b + db, c + dc, total
    return np.array([a, b, c])


def winners(volume: Array) -> tuple[Array, Array]:
    """The cheapest disparities, to a fraction of a pixel, and where the right image's cheapest agree with them."""
    count, height, width = volume.shape
    best, back = np.zeros((2, height, width), np.intp)
    least, least_back = np.full((2, height, width), np.inf, np.float32)
    for d, layer in enumerate(volume):
        np.putmask(best, layer < least, d)
        np.minimum(least, layer, out=least)
        back[:, : width - d][layer[:, d:] < least_back[:, : width - d]] = d
        np.minimum(least_back[:, : width - d], layer[:, d:], out=least_back[:, : width - d])
    rows, columns = np.indices((height, width))
    agreed = (columns >= best) & (abs(back[rows, np.maximum(columns - best, 0)] - best) <= 1)
    before, after = (volume[np.clip(best + step, 0, count - 1), rows, columns] - least for step in (-1, 1))
    offset = (before - after) / (2 * np.maximum(before + after, 1e-6))
    return best + np.where((best > 0) & (best < count - 1), offset, 0), agreed


def _background(disparity: Array, trusted: Array) -> Array:
    """The farther of the nearest trusted disparities to the left and the right: what is hidden lies behind."""
    sides = []
    for step in (1, -1):
        nearest = np.maximum.accumulate(np.where(trusted[:, ::step], np.arange(disparity.shape[1]), 0), axis=1)
        sides.append(np.take_along_axis(np.where(trusted, disparity, np.inf)[:, ::step], nearest, axis=1)[:, ::step])
    return np.asarray(np.minimum(*sides), np.float32)
