"""Homographies between pictures of one plane: found from features, then tightened by tracking."""

from dataclasses import dataclass

import cv2
import numpy as np

from activemem_vision.features.flow import follow_both_ways
from activemem_vision.features.keypoints import match, root_sift, sift
from activemem_vision.geometry import Array, align, mapped
from activemem_vision.media.pixels import grey_of, resized, resized_mask, shrunk

_RATIO = 0.8
_FEWEST_MATCHES = 15
_LARGEST_BEND_PX = 24


@dataclass(frozen=True)
class Features:
    points: Array
    descriptors: Array


def describe(image: Array, *, longest_px: int, most: int, mask: Array | None = None) -> Features:
    """RootSIFT, in the coordinates of `image`."""
    small, small_from_image = shrunk(grey_of(image), longest_px)
    if mask is not None:
        mask = resized_mask(mask, small.shape[::-1])
    points, descriptors, _ = sift(small, most, mask)
    return Features(mapped(np.linalg.inv(small_from_image), points), root_sift(descriptors))


def correspond(source: Features, target: Features) -> tuple[Array, Array]:
    """The points that are each other's clear best match."""
    if min(len(source.points), len(target.points)) < _FEWEST_MATCHES:
        return np.zeros((0, 2)), np.zeros((0, 2))
    here, there, _ = match(source.descriptors, target.descriptors, _RATIO)
    return source.points[here], target.points[there]


def fit_homography(source: Array, target: Array, tolerance_px: float) -> tuple[Array, Array] | None:
    """The dominant homography and its inliers, scaled to be positive at them, unless it folds or mirrors them."""
    if len(source) < _FEWEST_MATCHES:
        return None
    homography, inliers = cv2.findHomography(source, target, cv2.USAC_MAGSAC, tolerance_px, maxIters=4000)
    if homography is None:
        return None
    agreed = source[inliers.ravel() > 0]
    if len(np.unique(agreed.round(), axis=0)) < _FEWEST_MATCHES:
        return None
    depths = agreed @ homography[2, :2] + homography[2, 2]
    homography = homography / np.median(depths)
    return (homography, agreed) if np.linalg.det(homography) > 0 and depths.min() * depths.max() > 0 else None


def find_homography(source: Features, target: Features) -> tuple[Array, int] | None:
    """`target_from_source` and the number of matches that agree with it."""
    points, others = correspond(source, target)
    if not len(points):
        return None
    found = fit_homography(points, others, max(3.0, float(np.ptp(target.points, axis=0).max()) / 300))
    return (found[0], len(found[1])) if found and len(found[1]) >= 0.2 * len(points) else None


def _levelled(grey: Array, mask: Array) -> Array:
    """Local contrast alone, so that tracking does not depend on exposure. It is flat outside the mask."""
    values, weight = grey.astype(np.float32), mask.astype(np.float32)
    support = cv2.blur(weight, (21, 21)) + 1e-3
    detail = (values - cv2.blur(values * weight, (21, 21)) / support) * weight
    return np.asarray(np.clip(128 + 40 * detail / (cv2.blur(abs(detail), (21, 21)) / support + 3), 0, 255), np.uint8)


def _follow(first: Array, second: Array, corners: Array, guess: Array) -> tuple[Array, Array] | None:
    """Fit `first_from_second` to the corners that can be tracked there and back, starting from a shift of `guess`."""
    there, found = follow_both_ways(first, second, corners[:, 0], guess, winSize=(17, 17), maxLevel=2)
    return fit_homography(there[found], corners[found, 0], 1.5)


def bent_onto(moving: Array, fixed: Array, shared: Array) -> Array:
    """`moving`, gently bent to meet `fixed` where a homography cannot, as on a magazine that curls off the plane."""
    height, width = fixed.shape[:2]
    if min(height, width) < 128:
        return moving
    size = width // 2, height // 2
    first, second = (resized(grey_of(image), size) for image in (fixed, moving))
    first = np.where(resized_mask(shared, size) > 0, first, second)
    follower = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    flow = follower.calc(first, second, np.zeros((*first.shape, 2), np.float32))
    grid = shared.shape[::-1]
    flow = resized(flow, grid).clip(-_LARGEST_BEND_PX / 2, _LARGEST_BEND_PX / 2)
    edges = cv2.morphologyEx(resized(first, grid), cv2.MORPH_GRADIENT, np.ones((3, 3)))
    weight = np.square(edges * shared, dtype=np.float32)
    support = cv2.GaussianBlur(weight, (0, 0), 5) + 100
    smooth = cv2.GaussianBlur(flow * weight[..., None], (0, 0), 5) / support[..., None]
    sources = cv2.resize(np.asarray(2 * smooth, np.float32), (width, height))
    return cv2.remap(moving, sources, None, cv2.INTER_CUBIC | cv2.WARP_RELATIVE_MAP, borderMode=cv2.BORDER_REPLICATE)


def tighten(moving: Array, fixed: Array, shared: Array) -> Array | None:
    """`fixed_from_moving` for two pictures that nearly coincide where `shared` is true."""
    first, second = (_levelled(grey_of(image), shared) for image in (fixed, moving))
    inner = cv2.erode(shared.astype(np.uint8), np.ones((9, 9), np.uint8))
    corners = cv2.goodFeaturesToTrack(grey_of(fixed), 400, 0.005, max(5, max(shared.shape) / 80), mask=inner)
    if corners is None or len(corners) < _FEWEST_MATCHES:
        return None
    fit = _follow(first, second, corners, np.zeros(2, np.float32))
    if fit is None or len(fit[1]) < 0.5 * len(corners):
        coarse = [cv2.pyrDown(image).astype(np.float32) - 128 for image in (first, second)]
        other = _follow(first, second, corners, 2 * np.array(cv2.phaseCorrelate(*coarse)[0], np.float32))
        fit = other if other and (fit is None or len(other[1]) > len(fit[1])) else fit
    if fit is None or len(fit[1]) < 0.2 * len(corners):
        return None
    homography, agreed = fit
    # A homography from a small patch goes wild beyond it, so that gets only a turn and a shift.
    if cv2.contourArea(cv2.convexHull(agreed)) > 0.35 * shared.sum():
        return homography
    return align(agreed.astype(float), mapped(homography, agreed))
