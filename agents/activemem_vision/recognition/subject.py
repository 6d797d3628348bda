"""Finds the object in a photo that came without a box."""

import math

import cv2
import numpy as np

from activemem_vision.arrays import Image
from activemem_vision.features.crops import cut, foreground
from activemem_vision.features.networks.proposals import Proposal, Proposer
from activemem_vision.geometry import Box, area, centre, full_box, intersection

_PLAIN_RIM = 25.0
"""CIELAB units (of 255) within which the rim counts as one colour."""
_LEAST_SHARE = 0.01
_LEAST_OBJECTNESS = -4.0
"""If no proposal reaches it, the photo is taken to be filled by the object."""


def subject_box(proposer: Proposer, image: Image) -> Box:
    """What stands out from a plain backdrop, or else the most prominent thing, or else the whole photo."""
    whole = full_box(image)
    box = _on_plain_backdrop(image) or _in_clutter(proposer, image)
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


def _in_clutter(proposer: Proposer, image: Image) -> Box | None:
    whole = full_box(image)

    def prominence(proposal: Proposal) -> float:
        """A photographer puts the subject in the middle, large, and with room round it."""
        aside = math.dist(np.divide(centre(proposal.box), whole[2:]), (0.5, 0.5))
        share = area(proposal.box) / area(whole)
        return proposal.objectness - 6 * aside + 0.5 * math.log(min(share, 0.25)) - 2 * (share > 0.85)

    proposals = [each for each in proposer.propose(image) if each.objectness > _LEAST_OBJECTNESS]
    return max(proposals, key=prominence).box if proposals else None
