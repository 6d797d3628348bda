"""Bright blobs in a rectified pair, and the points in space that they may be."""

from dataclasses import dataclass

import cv2
import numpy as np

from activemem_agents.outside_in.settings import OutsideInSettings
from activemem_schemas.kinds.cameras import Intrinsics
from activemem_vision.geometry import Array


@dataclass(frozen=True)
class StereoPair:
    """Two rectified cameras. Points are in the left one's frame, and the right one is `baseline_m` along its x."""

    intrinsics: Intrinsics
    baseline_m: float

    def project(self, points: Array) -> Array:
        """Pixels (2, n, 2): in the left image, and in the right."""
        lens = self.intrinsics
        seen = np.stack([points, points - (self.baseline_m, 0, 0)])
        return np.asarray(seen[..., :2] / np.maximum(seen[..., 2:], 1e-6) * (lens.fx, lens.fy) + (lens.cx, lens.cy))


@dataclass(frozen=True)
class Cloud:
    """Every match that the epipolar geometry allows. Blobs on one row give ghosts, which share a blob with others."""

    points: Array
    blobs: Array
    """For each point, the index of its left blob and of its right one."""

    def where(self, kept: Array) -> "Cloud":
        return Cloud(self.points[kept], self.blobs[kept])


def find_blobs(grey: Array, settings: OutsideInSettings) -> Array:
    """The centres (n, 2) of round, bright blobs, weighted by brightness."""
    mask = cv2.compare(grey, settings.brightness, cv2.CMP_GT)  # type: ignore[call-overload]
    outlines, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    boxes = [box for box in map(cv2.boundingRect, outlines) if 2 <= max(box[2:]) <= settings.widest_blob_px]
    boxes.sort(key=lambda box: -box[2] * box[3])
    centres = []
    for x, y, width, height in boxes[: settings.most_blobs]:
        if min(x, y) < 1 or x + width >= grey.shape[1] or y + height >= grey.shape[0]:
            continue  # cut by the edge, so its centre would be off
        # Weights that start below the threshold keep the rim, which holds the sub-pixel position.
        patch = cv2.subtract(grey[y - 1 : y + height + 1, x - 1 : x + width + 1], settings.brightness // 2)  # type: ignore[call-overload]
        moments = cv2.moments(patch)
        spread = moments["mu20"] + moments["mu02"]
        skew = np.hypot(moments["mu20"] - moments["mu02"], 2 * moments["mu11"])
        if spread + skew <= settings.elongation**2 * (spread - skew):
            centres.append((x - 1 + moments["m10"] / moments["m00"], y - 1 + moments["m01"] / moments["m00"]))
    return np.array(centres).reshape(-1, 2)


def triangulate(left: Array, right: Array, pair: StereoPair, settings: OutsideInSettings) -> Cloud:
    lens = pair.intrinsics
    off_row = abs(left[:, None, 1] - right[None, :, 1])
    disparity = left[:, None, 0] - right[None, :, 0]
    at_1_m = lens.fx * pair.baseline_m
    in_range = (disparity > at_1_m / settings.farthest_m) & (disparity < at_1_m / settings.nearest_m)
    blobs = np.argwhere((off_row <= settings.row_px) & in_range)
    blobs = blobs[np.argsort(off_row[tuple(blobs.T)], kind="stable")[: settings.most_blobs]]
    first, second = left[blobs[:, 0]], right[blobs[:, 1]]
    depth = at_1_m / (first[:, 0] - second[:, 0])
    x, y = (first[:, 0] - lens.cx) / lens.fx, ((first[:, 1] + second[:, 1]) / 2 - lens.cy) / lens.fy
    return Cloud(np.column_stack([x * depth, y * depth, depth]), blobs)
