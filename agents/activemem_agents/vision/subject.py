"""Finds the object in a photo that came without a box."""

import cv2
import numpy as np

from activemem_agents.vision.appearance import patch_features
from activemem_agents.vision.crops import Image, area, cut, foreground, full_box, intersection, resized
from activemem_agents.vision.embedding import Embedding, unit
from activemem_agents.vision.geometry import Box

_PLAIN_RIM = 25.0
"""CIELAB units (of 255) within which the rim counts as one colour."""
_FILLS_PHOTO = 0.62
"""If even the most distinct patches are this like the rim, the rim is part of the object."""
_LEAST_SHARE = 0.01


def subject_box(embedding: Embedding, image: Image) -> Box:
    """What stands out from the photo's rim, or else the whole photo."""
    whole = full_box(image)
    box = _on_plain_backdrop(image) or _in_clutter(embedding, image)
    return intersection(box, whole) if box and area(box) > _LEAST_SHARE * area(whole) else whole


def _on_plain_backdrop(image: Image) -> Box | None:
    crop = cut(image, full_box(image), 49)
    prior = np.pad(np.full(np.subtract(crop.pixels.shape[:2], 4), 0.3, np.float32), 2)
    rim = cv2.cvtColor(crop.pixels, cv2.COLOR_BGR2Lab)[prior == 0] * (0.4, 1, 1)
    if np.quantile(np.linalg.norm(rim - np.median(rim, axis=0), axis=1), 0.9) > _PLAIN_RIM:
        return None
    count, pieces, stats, _ = cv2.connectedComponentsWithStats((foreground(crop.pixels, prior) > 0.7).astype(np.uint8))
    if count == 1:
        return None
    sizes = stats[1:, cv2.CC_STAT_AREA]
    return crop.bounds(np.isin(pieces, 1 + np.flatnonzero(sizes > 0.1 * sizes.max())))


def _in_clutter(embedding: Embedding, image: Image) -> Box | None:
    """Grows the region round the central patches that are least like any on the rim."""
    crop = cut(image, full_box(image), 256)
    patches = patch_features(embedding, crop)
    rim = np.concatenate([patches[0], patches[-1], patches[:, 0], patches[:, -1]])
    like_rim = np.sort(patches @ rim.T, axis=2)[..., -3:].mean(axis=2)
    down, across = (np.linspace(-1, 1, side) ** 2 for side in crop.grid)
    salience = cv2.blur((1 - like_rim) * np.exp(-np.add.outer(down, across)), (3, 3))
    seeds = salience >= 0.85 * salience.max()
    if like_rim[seeds].mean() > _FILLS_PHOTO:
        return None
    margin = resized(patches @ unit(patches[seeds].mean(axis=0)) - like_rim, (4 * len(down), 4 * len(across)))
    count, pieces = cv2.connectedComponents((margin > 0).astype(np.uint8), connectivity=4)
    if count == 1:
        return None
    return crop.bounds(pieces == 1 + np.bincount(pieces.ravel(), margin.ravel())[1:].argmax())
