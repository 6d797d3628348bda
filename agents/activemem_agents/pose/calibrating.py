"""Calibrates a camera or a stereo pair from views of a board (Zhang's method, as OpenCV has it)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from activemem_agents.pose.boards import BoardCorners
from activemem_schemas.errors import InputError
from activemem_schemas.kinds.cameras import Intrinsics
from activemem_vision.geometry import Array, Size, camera_matrix, corners, distortion_of, intrinsics_of, mapped
from activemem_vision.geometry.calibration import Calibration, Lens


@dataclass(frozen=True)
class _Limits:
    least_views: int = 8
    most_views: int = 40
    """More take longer and add little, as those used are the ones that differ most."""
    least_corners: int = 8
    least_tilt_deg: float = 5
    """Between the board's normals. Views of parallel planes cannot tell focal length from distance."""
    focal_doubt: float = 0.02
    """The largest standard deviation of the focal length or the centre, as a share of the focal length."""
    largest_error: float = 1 / 400
    """Of reprojection, as a share of the picture's width."""


_LIMITS = _Limits()
_ADVICE = "film it near and far, in every corner of the picture, and tilted by 30 degrees or more to each side"


@dataclass(frozen=True)
class CalibrationResult:
    calibration: Calibration
    views: int
    error_px: float
    """Root mean square, of reprojection."""
    coverage: float
    """The share of the picture that the board's corners reached. Beyond it, the distortion is extrapolated."""


def calibrate(views: Sequence[BoardCorners], size: Size) -> CalibrationResult:
    views = _most_different([each for each in views if len(each.numbers) >= _LIMITS.least_corners])
    _, _, errors, _, _ = _fit(views, size)
    views = [each for each, error in zip(views, errors, strict=True) if error < 3 * np.median(errors)]  # not blurred
    error_px, intrinsics, _, doubt, tilt_deg = _fit(views, size)
    if tilt_deg < _LIMITS.least_tilt_deg or not doubt < _LIMITS.focal_doubt:
        raise InputError(f"the views of the board are too alike to give the focal length: {_ADVICE}")
    if error_px > _LIMITS.largest_error * size[0]:
        raise InputError(
            f"no lens fits these views (they are off by {error_px:.1f} px): keep the board flat, move slowly, "
            "and turn zoom and stabilisation off"
        )
    hull = cv2.convexHull(np.concatenate([each.pixels for each in views]).astype(np.float32))
    coverage = cv2.contourArea(hull) / (size[0] * size[1])
    return CalibrationResult(Calibration(size, Lens.alone(intrinsics)), len(views), error_px, coverage)


def calibrate_pair(views: Sequence[tuple[BoardCorners | None, BoardCorners | None]], size: Size) -> CalibrationResult:
    """Each view holds what the left and the right camera saw at one moment."""
    left, right = (calibrate([seen for view in views if (seen := view[side])], size) for side in (0, 1))
    shared = [_shared(first, second) for first, second in views if first and second]
    shared = [pair for pair in shared if len(pair[0].numbers) >= _LIMITS.least_corners]
    if len(shared) < _LIMITS.least_views:
        raise InputError(f"both cameras must see the board at once, but they do in only {len(shared)} frames")
    shared = [shared[index] for index in np.unique(np.linspace(0, len(shared) - 1, _LIMITS.most_views).astype(int))]
    first, second = left.calibration.left.intrinsics, right.calibration.left.intrinsics
    error_px, *lenses, turn, shift, _, _ = cv2.stereoCalibrate(
        [pair[0].points.astype(np.float32) for pair in shared],
        [pair[0].pixels.astype(np.float32) for pair in shared],
        [pair[1].pixels.astype(np.float32) for pair in shared],
        camera_matrix(first),
        distortion_of(first),
        camera_matrix(second),
        distortion_of(second),
        size,
        flags=cv2.CALIB_USE_INTRINSIC_GUESS | _flags(any(each.distortion[4] for each in (first, second))),
    )
    if error_px > _LIMITS.largest_error * size[0]:
        raise InputError(
            f"the two videos do not fit one rigid pair (they are off by {error_px:.1f} px): "
            "they must be in step, so move the board slowly"
        )
    if -shift.flat[0] < max(0.8 * np.linalg.norm(shift), 0.002):
        raise InputError("the right camera is not to the right of the left one: swap them, or mount them side by side")
    left_matrix, left_distortion, right_matrix, right_distortion = lenses
    left_turn, right_turn, left_projection, right_projection, *_ = cv2.stereoRectify(
        left_matrix, left_distortion, right_matrix, right_distortion, size, turn, shift, alpha=0
    )
    calibration = Calibration(
        size,
        Lens(intrinsics_of(left_matrix, left_distortion), left_turn, left_projection),
        Lens(intrinsics_of(right_matrix, right_distortion), right_turn, right_projection),
    )
    return CalibrationResult(calibration, len(shared), error_px, min(left.coverage, right.coverage))


def _shared(left: BoardCorners, right: BoardCorners) -> tuple[BoardCorners, BoardCorners]:
    numbers, in_left, in_right = np.intersect1d(left.numbers, right.numbers, return_indices=True)
    first = BoardCorners(numbers, left.points[in_left], left.pixels[in_left])
    pixels = right.pixels[in_right]
    # A symmetric chessboard may be numbered from opposite ends in the two pictures.
    if len(numbers) and (pixels[-1] - pixels[0]) @ (first.pixels[-1] - first.pixels[0]) < 0:
        pixels = pixels[::-1]
    return first, replace(first, pixels=pixels)


def _most_different(views: list[BoardCorners]) -> list[BoardCorners]:
    """Picks in turn the view whose board lies furthest from those of all picked before."""
    if len(views) < _LIMITS.least_views:
        raise InputError(
            f"the board is clearly seen in {len(views)} frames, and {_LIMITS.least_views} are needed: {_ADVICE}"
        )
    reach = np.concatenate([each.points[:, :2] for each in views]).max(0)
    outline = corners((*-reach, *2 * reach))
    places = np.array([mapped(cv2.findHomography(v.points[:, :2], v.pixels)[0], outline).ravel() for v in views])
    picked: list[int] = []
    gaps = np.full(len(views), np.inf)
    while len(picked) < _LIMITS.most_views and gaps.max() > 0:
        picked.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, np.linalg.norm(places - places[picked[-1]], axis=1))
    if len(picked) < _LIMITS.least_views:
        raise InputError(f"the board does not move: {_ADVICE}")
    return [views[index] for index in sorted(picked)]


def _flags(with_k3: bool) -> int:
    return 0 if with_k3 else cv2.CALIB_FIX_K3


def _fit(views: list[BoardCorners], size: Size) -> tuple[float, Intrinsics, Array, float, float]:
    """The error, the lens, each view's error, the focal length's doubt and the spread of the board's tilt."""
    points, pixels = ([getattr(each, name).astype(np.float32) for each in views] for name in ("points", "pixels"))
    try:
        plain, full = (
            cv2.calibrateCameraExtended(points, pixels, size, np.eye(3), np.zeros(5), flags=_flags(with_k3))
            for with_k3 in (False, True)
        )
        # The third radial term runs wild outside the part that the board covered, so it has to earn its place.
        error_px, matrix, distortion, turns, _, deviations, _, errors = full if full[0] < 0.9 * plain[0] else plain
        intrinsics = intrinsics_of(matrix, distortion)
    except (cv2.error, ValueError):
        raise InputError(f"the views of the board are too alike to give a calibration: {_ADVICE}") from None
    normals = np.array([cv2.Rodrigues(turn)[0][:, 2] for turn in turns])
    tilt_deg = float(np.degrees(np.arccos((normals @ normals.T).min().clip(-1, 1))))
    return error_px, intrinsics, errors.ravel(), float(deviations[:4].max()) / intrinsics.fx, tilt_deg
