"""A thumbnail of an object and its surroundings, to tell whether a place still looks as it did."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from activemem_vision.geometry import Array, Box, crop
from activemem_vision.media.pixels import resized, warped

# The box is 16 cells wide. Round it lie 4 cells of surroundings, and 2 more so that a comparison can slide.
_BOX, _RING, _SLACK = 16, 4, 2
_SIDE = _BOX + 2 * _RING
_FROM_CENTRE = np.maximum.outer(*[abs(np.arange(_SIDE) - (_SIDE - 1) / 2)] * 2)
_CORE, _AROUND = _FROM_CENTRE < _BOX * 3 / 8, _FROM_CENTRE > _BOX / 2 + 1
_SAME_COLOUR, _SAME_GROUND = 11.0, 7.5
"""Distances in CIELAB. The second is tighter, or cardboard and hands would pass for a wooden desk."""
_NEARLY_ALL = 0.85
_SHADOW = 1.25
_BIN_CENTRES = np.arange(5.0, 100, 15), np.arange(-72.0, 73, 12), np.arange(-72.0, 73, 12)


@dataclass(frozen=True, eq=False)
class PlaceAppearance:
    cells: Array
    """CIELAB."""
    brightness: float
    """Of the whole frame, to allow for a change of exposure."""

    @classmethod
    def of(cls, image: Array, box: Box) -> "PlaceAppearance":
        side, fine = _SIDE + 2 * _SLACK, 4
        step_x, step_y = box[2] / _BOX, box[3] / _BOX
        left, top = box[0] - (_RING + _SLACK) * step_x, box[1] - (_RING + _SLACK) * step_y
        image_from_patch = np.array([[step_x / fine, 0, left], [0, step_y / fine, top]])
        patch = warped(image, image_from_patch, (side * fine, side * fine))
        small = resized(patch, (side, side)).astype(np.float32) / 255
        return cls(cv2.cvtColor(small, cv2.COLOR_BGR2Lab), float(np.median(image[::16, ::16])) + 1)

    @property
    def _centred(self) -> Array:
        return self.cells[_SLACK:-_SLACK, _SLACK:-_SLACK]

    @cached_property
    def _unlike_ground(self) -> Array:
        ground = np.median(self._centred[_AROUND], axis=0)
        return np.asarray(np.linalg.norm(self._centred - ground, axis=-1) > _SAME_COLOUR)

    @cached_property
    def _own(self) -> Array:
        """The cells that show the object, and not what it lies on."""
        return np.asarray(_CORE & self._unlike_ground)

    @property
    def stands_out(self) -> bool:
        """Whether taking the object away would show."""
        return bool(self._own.sum() >= _CORE.sum() / 8)

    @cached_property
    def _colours(self) -> Array:
        return _histogram(self._centred[_CORE])

    @cached_property
    def _ground(self) -> Array:
        return _histogram(self._centred[_AROUND])

    def similarity(self, other: "PlaceAppearance") -> float:
        """Of the objects' colours, from 0 to 1, whatever the viewpoint."""
        return float(self._colours @ other._colours)

    def surroundings_alike(self, other: "PlaceAppearance") -> float:
        """The same, of what lies round them."""
        return float(self._ground @ other._ground)

    def colours_remain(self, now: "PlaceAppearance") -> bool:
        """Whether the box's colours are nearer to the object's than to its surroundings'."""
        ground = self._ground
        return self.similarity(now) > max(float(now._colours @ ground), (1 + float(self._colours @ ground)) / 2)

    def remains(self, now: "PlaceAppearance") -> float:
        """The share of the object's cells that are as they were."""
        # Where the surroundings repeat closely, so would the object: a dark bag differs little from dark ground.
        unrest = np.median(self._distances(now, _AROUND), axis=-1).min()
        return self._agreement(now, self._own, float(np.clip(3 * unrest, _SAME_COLOUR / 2, _SAME_COLOUR)))

    def is_covered(self, now: "PlaceAppearance") -> bool:
        """Whether something fills the object's outline. Only on plain ground can that be told from what lay behind."""
        plain = now._unlike_ground[_AROUND].mean() < 1 - _NEARLY_ALL
        return bool(plain and self.stands_out and now._unlike_ground[self._own].mean() > _NEARLY_ALL)

    def surroundings_remain(self, now: "PlaceAppearance") -> float:
        return self._agreement(now, _AROUND, _SAME_GROUND)

    def has_shifted(self, now: "PlaceAppearance") -> bool:
        """Whether the object fits far better a little to one side. Something that only covers a part of it does not."""
        margin = _RING + _SLACK
        own = np.pad(self._unlike_ground, _SLACK)[margin:-margin, margin:-margin]
        shifted = np.moveaxis(sliding_window_view(now.cells, (_BOX, _BOX), axis=(0, 1)), 2, -1)[:, :, own]
        then = self.cells[margin:-margin, margin:-margin][own]
        errors = np.linalg.norm(shifted - then, axis=-1).clip(max=3 * _SAME_COLOUR).mean(axis=-1)
        near = errors[margin - 1 : margin + 2, margin - 1 : margin + 2].min()
        errors[margin - _SLACK : margin + _SLACK + 1, margin - _SLACK : margin + _SLACK + 1] = np.inf
        return bool(errors.min() < min(0.6 * near, near - 1, _SAME_COLOUR))

    def has_changed_only_in(self, now: "PlaceAppearance", part: Box) -> bool:
        """Whether something has been put on the object. `part` is in units of the object's box."""
        margin = _RING + _SLACK
        change = np.linalg.norm(now.cells - self.cells, axis=-1)[margin:-margin, margin:-margin]
        inside, (x, y, width, height) = np.zeros_like(change, bool), (side * _BOX for side in part)
        crop(inside, (x, y, width, height), -0.15)[:] = True
        return bool(0 < inside.mean() < 1 and np.median(change[inside]) > _SAME_COLOUR + 2 * np.median(change[~inside]))

    def _agreement(self, now: "PlaceAppearance", mask: Array, tolerance: float) -> float:
        return float((self._distances(now, mask) < tolerance).mean(axis=-1).max())

    def _distances(self, now: "PlaceAppearance", mask: Array) -> Array:
        """For each gain and each small shift, those of the masked cells."""
        shifted = np.moveaxis(sliding_window_view(now.cells, (_SIDE, _SIDE), axis=(0, 1)), 2, -1)[:, :, mask]
        # The exposure may have changed, or an arm may throw its shadow.
        shade = (np.median(self._centred[_AROUND, 0]) + 1) / (np.median(now._centred[_AROUND, 0]) + 1)
        gains = [1, np.clip(self.brightness / now.brightness, 0.5, 2), np.clip(shade, 1 / _SHADOW, _SHADOW)]
        return np.asarray(np.linalg.norm(shifted * np.reshape(gains, (-1, 1, 1, 1, 1)) - self._centred[mask], axis=-1))


def _histogram(colours: Array) -> Array:
    """Square roots of a smooth histogram, so that a dot product is the Bhattacharyya coefficient."""
    squares = ((values[:, None] - centres) ** 2 for values, centres in zip(colours.T, _BIN_CENTRES, strict=True))
    light, a, b = (np.exp((each.min(axis=1, keepdims=True) - each) / (2 * 8.0**2)) for each in squares)
    weights = ((light[:, :, None] * a[:, None]).reshape(len(colours), -1).T @ b).ravel()  # a Gaussian is separable
    return np.asarray(np.sqrt(weights / weights.sum()), np.float32)
