"""Grey copies, resizing and warping."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from activemem_vision.arrays import Array, Image
from activemem_vision.geometry import Size, scaling


def grey_of(image: Array) -> Array:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def is_grey(image: Image) -> bool:
    """Whether it was taken or saved without colour. A colour photo of grey things is never this even."""
    return bool(np.ptp(image[::8, ::8], axis=2).max() <= 1)


def greyed(image: Image) -> Image:
    return np.asarray(cv2.cvtColor(grey_of(image), cv2.COLOR_GRAY2BGR), np.uint8)


def resized(image: Array, size: Sequence[int], enlarging: int = cv2.INTER_AREA) -> Array:
    """At that width and height. It shrinks by averaging."""
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if size[0] < image.shape[1] else enlarging)


def resized_mask(mask: Array, size: Sequence[int]) -> Image:
    return np.asarray(cv2.resize(mask.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST), np.uint8)


def scaled(image: Array, factor: float) -> Array:
    return cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)


def shrunk(image: Array, longest_px: float) -> tuple[Array, Array]:
    """The image, no larger than that, and the homography onto it."""
    factor = min(longest_px / max(image.shape[:2]), 1)
    if min(image.shape[:2]) * factor < 1:
        factor = 1
    return scaled(image, factor), scaling(factor)


def warped(image: Array, image_from_result: Array, size: Size, method: int = cv2.INTER_LINEAR) -> Array:
    """Through a homography, or an affine map of two rows. The image's edge is repeated beyond it."""
    warp = cv2.warpAffine if len(image_from_result) == 2 else cv2.warpPerspective
    return warp(image, image_from_result, size, flags=method | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REPLICATE)


def tiles(grey: Array, side_px: int) -> Array:
    """A row of pixels for each square of a grid."""
    return grey.reshape(len(grey) // side_px, side_px, -1, side_px).swapaxes(1, 2).reshape(-1, side_px**2)


def grid_shape(cells: float, aspect: float, most_aspect: float = 6) -> Size:
    """The columns and rows of a grid of about so many cells, and about that ratio of width to height."""
    stretch = math.sqrt(min(max(aspect, 1 / most_aspect), most_aspect))
    return max(2, round(math.sqrt(cells) * stretch)), max(2, round(math.sqrt(cells) / stretch))
