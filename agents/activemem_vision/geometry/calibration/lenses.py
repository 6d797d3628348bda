"""Pinhole and fisheye lenses, alone and in pairs."""

from dataclasses import dataclass, replace

import numpy as np

from activemem_schemas.errors import InputError
from activemem_schemas.kinds.cameras import Intrinsics
from activemem_vision.geometry import (
    Array,
    Size,
    camera_matrix,
    distortion_of,
    project,
    rays,
    scale_intrinsics,
    scaling,
)

_MOST_OFF_CENTRE = 0.15
"""Of a picture's side, for the principal point of a calibration that names no size."""
_WIDEST_BASELINE_M = 2.0
_LEAST_ALIGNMENT = 0.8
"""The cosine by which a pair's cameras must face one way, and lie side by side."""


@dataclass(frozen=True)
class Lens:
    """One camera. In a pair, `rectification` (3x3) turns it to the rectified camera, which has `projection` (3x4)."""

    intrinsics: Intrinsics
    rectification: Array
    projection: Array
    fisheye: tuple[float, ...] = ()
    """The equidistant model's k1 to k4. With them, `intrinsics` describe only the pictures that `maps` give."""

    @classmethod
    def alone(cls, intrinsics: Intrinsics, fisheye: tuple[float, ...] = ()) -> "Lens":
        return cls(intrinsics, np.eye(3), camera_matrix(intrinsics) @ np.eye(3, 4), fisheye)

    @property
    def offset_m(self) -> float:
        """How far to the right of the pair's left camera it is."""
        return float(-self.projection[0, 3] / self.projection[0, 0])

    def shifted(self, offset_m: float) -> "Lens":
        projection = self.projection.copy()
        projection[0, 3] = -offset_m * projection[0, 0]
        return replace(self, projection=projection)

    def scaled(self, factor: float) -> "Lens":
        intrinsics = scale_intrinsics(self.intrinsics, factor)
        return replace(self, intrinsics=intrinsics, projection=scaling(factor) @ self.projection)

    def project(self, points: Array) -> Array:
        """Where its raw picture shows points (..., 3) of its own frame; NaN for those behind it."""
        if not self.fisheye:
            return project(self.intrinsics, points)
        off_axis = np.maximum(np.linalg.norm(points[..., :2], axis=-1, keepdims=True), 1e-12)
        angle = np.arctan2(off_axis, points[..., 2:])
        radius = angle * np.polynomial.polynomial.polyval(angle**2, (1, *self.fisheye))
        return project(
            self.intrinsics, np.concatenate([points[..., :2] / off_axis * radius, np.sign(points[..., 2:])], -1)
        )

    def rays(self, pixels: Array) -> Array:
        """The directions (..., 3), with z = 1, in which pixels (..., 2) of its raw picture look."""
        if not self.fisheye:
            return rays(self.intrinsics, pixels)
        flat = np.asarray(pixels, float).reshape(-1, 1, 2)
        import cv2  # which the server seldom needs

        slopes = cv2.fisheye.undistortPoints(flat, camera_matrix(self.intrinsics), np.array(self.fisheye))
        return np.concatenate([slopes.reshape(pixels.shape), np.ones((*pixels.shape[:-1], 1))], -1)

    def maps(self, pinhole: Array, size: Size, turn: Array | None = None) -> tuple[Array, Array]:
        """For `cv2.remap`: from its raw picture to that of a camera with this matrix, turned so, and no distortion."""
        import cv2

        make = cv2.fisheye.initUndistortRectifyMap if self.fisheye else cv2.initUndistortRectifyMap
        distortion = np.array(self.fisheye, float) if self.fisheye else distortion_of(self.intrinsics)
        turn = np.eye(3) if turn is None else turn
        return make(camera_matrix(self.intrinsics), distortion, turn, pinhole, size, cv2.CV_32FC1)


@dataclass(frozen=True)
class Calibration:
    size: Size
    left: Lens
    """The only camera, if there is no `right`."""
    right: Lens | None = None
    size_is_guessed: bool = False
    """Its file names no size, so `size` is twice the principal point."""

    def for_size(self, size: Size) -> "Calibration":
        """For the same view at another resolution. Another shape means a crop, of which nothing is known."""
        if self.size_is_guessed:
            if abs(np.divide(self.size, size) - 1).max() > 2 * _MOST_OFF_CENTRE:
                raise InputError(
                    f"the calibration names no size, and its principal point is far from the middle of these "
                    f"{size[0]}x{size[1]} pictures: add the image_width and image_height that it was made for"
                )
            return Calibration(size, self.left, self.right)
        if size == self.size:
            return self
        factor = size[0] / self.size[0]
        if abs(self.size[1] * factor - size[1]) > 1:
            raise InputError(
                f"the calibration is for {self.size[0]}x{self.size[1]} pictures, but these are {size[0]}x{size[1]}: "
                "calibrate the camera at this size"
            )
        return Calibration(size, self.left.scaled(factor), self.right and self.right.scaled(factor))


class NotSideBySide(InputError):
    """Two cameras that are no stereo pair."""


def pair(left: Calibration, right: Calibration, right_from_left: Array) -> Calibration:
    """Two cameras, rectified. The rigid motion (4x4 or 3x4) is in metres."""
    turn, shift = right_from_left[:3, :3], right_from_left[:3, 3]
    if not np.allclose(turn @ turn.T, np.eye(3), atol=0.01) or np.linalg.det(turn) < 0:
        raise InputError("the rotation between the two cameras is not a rotation matrix")
    if (baseline_m := float(np.linalg.norm(shift))) > _WIDEST_BASELINE_M:
        raise InputError(f"the two cameras are said to be {baseline_m:.1f} m apart: give their translation in metres")
    if -shift[0] <= _LEAST_ALIGNMENT * baseline_m or turn[2, 2] < _LEAST_ALIGNMENT:
        raise NotSideBySide("the second camera is not to the right of the first, facing the same way")
    first, second = left.left, (right if left.size_is_guessed else right.for_size(left.size)).left
    lenses = [each(lens.intrinsics) for lens in (first, second) for each in (camera_matrix, distortion_of)]
    import cv2

    turns_and_projections = cv2.stereoRectify(
        lenses[0], lenses[1], lenses[2], lenses[3], left.size, turn.copy(), shift.reshape(3, 1).copy(), alpha=0
    )
    left_turn, right_turn, projection = turns_and_projections[:3]
    if first.fisheye:  # whose picture reaches far beyond a pinhole's, so nothing need be cropped
        projection = Lens.alone(first.intrinsics).projection
    return replace(
        left,
        left=replace(first, rectification=left_turn, projection=projection),
        right=replace(second, rectification=right_turn, projection=projection).shifted(baseline_m),
    )
