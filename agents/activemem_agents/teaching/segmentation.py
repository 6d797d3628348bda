"""Proposes a box for the object at a point.

Local entropy is low on a table and high on things and along their outlines. That gives a first guess, which a graph
cut on colour then parts from its neighbours and its shadow.
"""

import math

import cv2
import numpy as np
from scipy import ndimage

from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array, Box, area, overlap
from activemem_vision.media.pixels import resized, scaled
from activemem_vision.tracker.picture import Pyramid, RotatedBox

_WORK_PX = 320
_LEVELS = 12
_WINDOW_PX = 7
_FLAT_BITS = 0.5
"""Below this, entropy is only noise across the boundary between two levels."""
_REACH = 0.08
"""How far, in image sides, the point may miss the object."""
_RADII = (0.12, 0.2, 0.32, 0.5)
"""Of the windows that are tried round the point, in image sides."""
_CUT_PX = 128
_WAIST = 0.6


def entropy(image: Array) -> Array:
    """In bits, for a small window round each pixel: the most that any channel of the BGR image has."""
    most = np.zeros(image.shape[:2], np.float32)
    for channel in cv2.split(cv2.GaussianBlur(image, (3, 3), 0)):
        bits = []
        for shift in (0, 128 // _LEVELS):  # a smooth shade crosses a boundary in only one of two staggered scales
            levels = (channel.astype(np.uint16) + shift) * _LEVELS >> 8
            shares = [cv2.blur((levels == n).astype(np.float32), (_WINDOW_PX,) * 2) for n in range(_LEVELS + 1)]
            bits.append(-sum(share * np.log2(np.maximum(share, 1e-6)) for share in shares))
        most = np.maximum(most, np.min(bits, axis=0))
    return most


def propose_box(image: Array, point: tuple[float, float] | None = None) -> Box:
    """Without a point, for the object in the middle. Raises `InputError` if nothing stands out there."""
    height, width = image.shape[:2]
    x, y = point or (width / 2, height / 2)
    if not (0 <= x < width and 0 <= y < height):
        raise InputError(f"the point {x:g},{y:g} is outside the {width}x{height} image")
    scale = _WORK_PX / max(width, height)
    small = resized(image, (math.ceil(width * scale), math.ceil(height * scale)))
    foreground = _foreground(entropy(small))
    seed = _nearest(foreground, int(x * scale), int(y * scale))
    cuts = [cut for radius in _RADII if seed and (cut := _cut(small, foreground, seed, round(radius * _WORK_PX)))]
    if not cuts:
        raise InputError(f"no object stands out at {x:.0f},{y:.0f}: put it on a plain surface, or give its box")
    left, top, across, down = (value / scale for value in max(cuts)[1])
    return left, top, min(across, width - left), min(down, height - top)


def refit_box(picture: Pyramid, box: Box) -> Box:
    """A tracker keeps to the face that it knows as the object turns away. This takes in the whole object again."""
    region, side = RotatedBox.of(box).grown(2.2, 2.2), 96
    down, across = np.ogrid[:side, :side]
    distance = np.hypot(across - side / 2, down - side / 2) / (side / 4.4)
    labels = np.select([distance < 0.4, distance < 1], [cv2.GC_FGD, cv2.GC_PR_FGD], cv2.GC_PR_BGD).astype(np.uint8)
    x, y, width, height = cv2.boundingRect(_graph_cut(picture.cut(region, side, side), labels, side // 2, side // 2))
    middle = region.shifted((x + width / 2) / side - 0.5, (y + height / 2) / side - 0.5)
    found = middle.grown(width / side, height / side).box
    ran_away = min(x, y, side - x - width, side - y - height) <= 3
    only_a_part = area(found) < 0.6 * area(box)
    return box if ran_away or only_a_part or overlap(found, box) < 0.4 else found


def _foreground(bits: Array) -> Array:
    """What has high entropy, or is enclosed by it."""
    threshold = cv2.threshold((bits * 64).astype(np.uint8), 0, 1, cv2.THRESH_OTSU)[0] / 64
    busy = cv2.morphologyEx((bits > max(threshold, _FLAT_BITS)).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((5, 5)))
    return np.asarray(ndimage.binary_fill_holes(busy), np.uint8)


def _nearest(foreground: Array, x: int, y: int) -> tuple[int, int] | None:
    """The point itself, unless it has just missed a thing."""
    rows, columns = np.nonzero(cv2.erode(foreground, np.ones((_WINDOW_PX + 2,) * 2)))
    distances = np.hypot(columns - x, rows - y)
    if not len(rows) or distances.min() > _REACH * _WORK_PX:
        return x, y
    return int(columns[distances.argmin()]), int(rows[distances.argmin()])


def _cut(image: Array, foreground: Array, seed: tuple[int, int], radius: int) -> tuple[float, Box] | None:
    """The object at `seed`, supposing that it ends within `radius`, and how much it looks like a whole thing."""
    left, top = max(seed[0] - radius, 0), max(seed[1] - radius, 0)
    window = np.s_[top : seed[1] + radius, left : seed[0] + radius]
    zoom = _CUT_PX / max(2 * radius, _CUT_PX)
    pixels, guess = (scaled(each[window], zoom) for each in (image, foreground))
    if min(guess.shape) < 12:
        return None
    x, y = min(int((seed[0] - left) * zoom), guess.shape[1] - 1), min(int((seed[1] - top) * zoom), guess.shape[0] - 1)
    down, across = np.ogrid[: guess.shape[0], : guess.shape[1]]
    distance = np.hypot(across - x, down - y) / (radius * zoom)
    likely = ((guess > 0) & (distance < 0.75)) | (distance < 0.2)
    labels = np.where(likely, cv2.GC_PR_FGD, cv2.GC_PR_BGD).astype(np.uint8)
    labels[distance < 0.06] = cv2.GC_FGD
    mask = _graph_cut(pixels, labels, x, y)
    if mask.sum() < 4 * (distance < 0.06).sum() or not guess[mask > 0].any():
        return None
    box = cv2.boundingRect(mask)
    off_centre = math.hypot((x - box[0]) / box[2] - 0.5, (y - box[1]) / box[3] - 0.5)
    found = left + box[0] / zoom, top + box[1] / zoom, box[2] / zoom, box[3] / zoom
    return _wholeness(pixels, mask, guess) * (1 - off_centre), found


def _graph_cut(pixels: Array, labels: Array, x: int, y: int) -> Array:
    """The solid thing at x, y, from GrabCut's labels. The window's rim is background."""
    labels[:2] = labels[-2:] = labels[:, :2] = labels[:, -2:] = cv2.GC_BGD
    cv2.setRNGSeed(0)  # GrabCut starts from random clusters
    cv2.grabCut(pixels, labels, (0, 0, 0, 0), np.zeros((1, 65)), np.zeros((1, 65)), 2, cv2.GC_INIT_WITH_MASK)
    filled = np.asarray(ndimage.binary_fill_holes(labels & 1), np.uint8)
    solid = cv2.morphologyEx(filled, cv2.MORPH_OPEN, np.ones((3, 3)))
    parts = cv2.connectedComponents(solid)[1]
    return _lobe((parts == parts[y, x]).astype(np.uint8), x, y) if solid[y, x] else np.zeros_like(solid)


def _lobe(mask: Array, x: int, y: int) -> Array:
    """Things that touch meet at a waist. This is the part of the mask on the point's side of every waist."""
    depth = cv2.distanceTransform(mask, cv2.DIST_L2, 3)
    reach = max(int(depth[y, x]), 2)
    thickness = depth[max(y - reach, 0) : y + reach + 1, max(x - reach, 0) : x + reach + 1].max()
    count, cores = cv2.connectedComponents((depth > _WAIST * thickness).astype(np.uint8))
    if count <= 2:
        return mask
    nearest = cores[tuple(ndimage.distance_transform_edt(cores == 0, return_distances=False, return_indices=True))]
    return np.asarray(mask & (nearest == nearest[y, x]))


def _wholeness(pixels: Array, mask: Array, foreground: Array) -> float:
    """A whole thing is compact, has an edge all round, and has the table beside it rather than more of itself."""
    outline = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, np.ones((3, 3))) > 0
    contrast = cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, np.ones((3, 3))).max(axis=2)
    edged = np.minimum(contrast[outline] / 40, 1).mean()
    compact = mask.sum() / max(cv2.contourArea(cv2.convexHull(cv2.findNonZero(mask))), mask.sum())
    beside = (cv2.dilate(mask, np.ones((15, 15))) > 0) & (cv2.dilate(mask, np.ones((7, 7))) == 0)
    free = 1 - foreground[beside].mean() if beside.any() else 0.0
    cramped = outline[:3].any() + 0 + outline[-3:].any() + outline[:, :3].any() + outline[:, -3:].any()
    return float(edged * compact**2 * (1 + free) * 0.7**cramped)
