"""The mapper and its peers, behind one interface."""

from collections.abc import Hashable
from typing import NamedTuple

import cv2
import numpy as np

from activemem_vision.geometry import Array, camera_matrix, distortion_of, invert, scale_intrinsics
from activemem_vision.mapping.fixes import Fix
from activemem_vision.mapping.settings import MappingSettings
from activemem_vision.mapping.tracker import Tracker
from activemem_vision.mapping.views import View
from activemem_vision.media.pixels import grey_of


class Estimate(NamedTuple):
    world_from_camera: Array
    map: Hashable
    """Poses of different maps have no frame in common."""
    is_metric: bool


class Method:
    def update(self, view: View) -> Estimate | None:
        raise NotImplementedError

    def refined(self) -> dict[float, Estimate] | None:
        """By time, with all that it learnt later. None if it never revises a pose."""
        return None


class Mapper(Method):
    def __init__(self) -> None:
        self._tracker = Tracker([], MappingSettings())
        self._fixes: list[Fix] = []

    def update(self, view: View) -> Estimate | None:
        if not (fix := self._tracker.update(view)):
            return None
        self._fixes.append(fix)
        return _estimate(fix)

    def refined(self) -> dict[float, Estimate]:
        self._tracker.finish()
        return {fix.time_s: _estimate(fix.refined()) for fix in (*self._tracker.earlier_fixes(), *self._fixes)}


def _estimate(fix: Fix) -> Estimate:
    return Estimate(fix.world_from_camera, fix.map, fix.map.is_metric)


class RgbdOdometry(Method):
    """`cv2.Odometry` on brightness and depth, from each frame that has depth to the next.

    On three recordings this did best of its three types, of full, half and quarter size, and of keeping a frame as
    the reference for longer. Its limits are wider than the default ones, which refuse a quick camera.
    """

    def __init__(self) -> None:
        self._odometry: cv2.Odometry | None = None
        self._before: cv2.OdometryFrame | None = None
        self._pose = np.eye(4)

    def update(self, view: View) -> Estimate | None:
        if view.depth_m is None:
            return None
        scale = 320 / view.image.shape[1]
        grey = cv2.resize(grey_of(view.image), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        size, matrix = grey.shape[::-1], camera_matrix(scale_intrinsics(view.intrinsics, scale)).astype(np.float32)
        depth_m = cv2.resize(view.depth_m, size, interpolation=cv2.INTER_NEAREST_EXACT)
        if any(view.intrinsics.distortion):
            maps = cv2.initUndistortRectifyMap(matrix, distortion_of(view.intrinsics), None, matrix, size, cv2.CV_32F)
            grey, depth_m = cv2.remap(grey, *maps, cv2.INTER_LINEAR), cv2.remap(depth_m, *maps, cv2.INTER_NEAREST)
        self._odometry = self._odometry or self._create(matrix)
        frame = cv2.OdometryFrame(np.where(depth_m > 0, depth_m, np.nan), grey)
        self._odometry.prepareFrame(frame)
        before, self._before = self._before, frame
        if before is not None:
            is_found, before_from_frame = self._odometry.compute(frame, before)
            if not is_found:
                return None
            self._pose = self._pose @ before_from_frame
        return Estimate(self._pose, 0, is_metric=True)

    @staticmethod
    def _create(matrix: Array) -> cv2.Odometry:
        settings = cv2.OdometrySettings()
        settings.setCameraMatrix(matrix)
        settings.setMaxDepth(8)
        settings.setMaxDepthDiff(0.2)
        settings.setMaxTranslation(0.5)
        settings.setMaxRotation(30)
        return cv2.Odometry(cv2.OdometryType_RGB_DEPTH, settings, cv2.OdometryAlgoType_COMMON)


class VisualOdometry(Method):
    """`cv2.slam.VisualOdometry`. SIFT did better than ORB, and more parallax better than the default."""

    def __init__(self) -> None:
        self._odometry: cv2.slam.VisualOdometry | None = None
        self._map = 0

    def update(self, view: View) -> Estimate | None:
        self._odometry = self._odometry or self._create(view)
        try:
            is_found = self._odometry.processFrame(grey_of(view.image))
        except cv2.error:  # its solvers assert on degenerate points
            return None
        if self._odometry.getState() != cv2.slam.TRACKING:  # it begins anew
            self._map += 1
        return Estimate(invert(self._odometry.getLastPose()), self._map, is_metric=False) if is_found else None

    @staticmethod
    def _create(view: View) -> "cv2.slam.VisualOdometry":
        settings = cv2.slam.OdometryParams()
        settings.descProjThresh = 250  # the default is for descriptors of length 1, and SIFT's have 512
        settings.minInitParallaxDeg, settings.minGrowthParallaxDeg = 4, 1
        matcher, lens = cv2.BFMatcher(cv2.NORM_L2, crossCheck=True), view.intrinsics
        return cv2.slam.VisualOdometry.create(
            cv2.SIFT.create(1000), matcher, camera_matrix(lens), distortion_of(lens), settings
        )
