"""Upright rectangles in an image."""

import numpy as np

from activemem_vision.arrays import Array

Box = tuple[float, float, float, float]
"""`x, y, w, h` in pixels."""
Size = tuple[int, int]
"""Width and height."""


def full_box(image: Array) -> Box:
    return 0.0, 0.0, float(image.shape[1]), float(image.shape[0])


def centred(x: float, y: float, width: float, height: float) -> Box:
    return x - width / 2, y - height / 2, width, height


def padded(box: Box, margin_px: float) -> Box:
    return box[0] - margin_px, box[1] - margin_px, box[2] + 2 * margin_px, box[3] + 2 * margin_px


def corners(box: Box) -> Array:
    """Clockwise from the top left."""
    return np.asarray(np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * box[2:] + box[:2])


def centre(box: Box) -> tuple[float, float]:
    return box[0] + box[2] / 2, box[1] + box[3] / 2


def area(box: Box) -> float:
    return box[2] * box[3]


def intersection(a: Box, b: Box) -> Box:
    """Its width or height is 0 if the boxes are apart."""
    x, y = max(a[0], b[0]), max(a[1], b[1])
    return x, y, max(0.0, min(a[0] + a[2], b[0] + b[2]) - x), max(0.0, min(a[1] + a[3], b[1] + b[3]) - y)


def shared_area(first: Box, second: Box) -> float:
    return area(intersection(first, second))


def overlap(first: Box, second: Box) -> float:
    """Intersection over union."""
    shared = shared_area(first, second)
    return shared / (area(first) + area(second) - shared) if shared else 0.0


def relative(box: Box, to: Box) -> Box:
    return (box[0] - to[0]) / to[2], (box[1] - to[1]) / to[3], box[2] / to[2], box[3] / to[3]


def crop(image: Array, box: Box, margin: float = 0) -> Array:
    """The part of `box` that lies in the image, grown on each side by `margin` times its size. It may be empty."""
    x, y, width, height = box
    left, right = (max(round(edge), 0) for edge in (x - margin * width, x + (1 + margin) * width))
    top, bottom = (max(round(edge), 0) for edge in (y - margin * height, y + (1 + margin) * height))
    return image[top:bottom, left:right]
