"""What lies round a board, seen from above. Every print of the board is alike, but no two desks are.

The board's plane is cut into cells, and each cell's fine detail is hashed, so that no picture has to be kept.
"""

import io
import itertools
import math
from collections.abc import Sequence
from enum import Enum, auto
from functools import cache, cached_property

import cv2
import numpy as np

from activemem_agents.pose.settings import PoseSettings
from activemem_schemas.errors import InputError
from activemem_schemas.kinds.cameras import Intrinsics
from activemem_vision.geometry import Array, camera_matrix, distortion_of, invert
from activemem_vision.media.pixels import tiles

_CELLS, _CELL_PX, _BITS = 20, 20, 192
_SIDE_PX = _CELLS * _CELL_PX
_BEYOND_M, _MOST_BOARDS = 0.48, 5
"""How far the top view reaches past the board's pattern, and its size at most."""
PAPER = 1.3
"""The sheet's size, in sizes of its pattern."""
_COARSEST = 2.5
"""Where one pixel of the camera covers more pixels of the top view than this, there is no detail to go by."""
_OFFSETS_PX = (0, -3, 3)
"""For a board that has been nudged. Round each, every cell finds its own best shift, for errors of tilt and lens."""
_SHIFTS_PX = range(-2, 3)
_CELL = np.dtype([("shown", "?"), ("detailed", "?"), ("code", "u1", _BITS // 8)])


class DeskVerdict(Enum):
    SAME = auto()
    UNKNOWN = auto()
    OTHER = auto()


@cache
def _hyperplanes() -> Array:
    """Stored codes depend on these. NumPy keeps the stream of `RandomState` the same in every version."""
    planes = np.random.RandomState(0).standard_normal((_CELL_PX**2, _BITS)).astype(np.float32)
    return np.asarray(planes - planes.mean(0))


class TopView:
    def __init__(
        self, grey: Array, lens: Intrinsics, world_from_camera: Array, half_size_m: Array, settings: PoseSettings
    ) -> None:
        self._settings = settings
        reach_m = min(half_size_m.max() + _BEYOND_M, _MOST_BOARDS * half_size_m.max())
        pixel_m, size = 2 * reach_m / _SIDE_PX, (_SIDE_PX, _SIDE_PX)
        plane_from_pixel = np.array([[pixel_m, 0, -reach_m], [0, -pixel_m, reach_m], [0, 0, 1]])
        camera_from_pixel = invert(world_from_camera)[:3, [0, 1, 3]] @ plane_from_pixel
        matrix, distortion, warp = camera_matrix(lens), distortion_of(lens), np.linalg.inv(camera_from_pixel)
        xs, ys = cv2.initUndistortRectifyMap(matrix, distortion, warp, np.eye(3), size, cv2.CV_32FC1)

        pixels = np.dstack([*np.indices(size)[::-1], np.ones(size)])
        points = pixels @ camera_from_pixel.T
        # Far off the axis, a lens's polynomial folds points back into the picture.
        shown = np.hypot(points[..., 0], points[..., 1]) < 1.5 * points[..., 2]
        shown &= (xs >= 0) & (ys >= 0) & (xs <= grey.shape[1] - 1) & (ys <= grey.shape[0] - 1)
        shown &= lens.fy * pixel_m * abs(world_from_camera[2, 3]) * _COARSEST > (points**2).sum(2)
        shown &= (abs((pixels @ plane_from_pixel.T)[..., :2]) > PAPER * half_size_m).any(2)

        weight = shown.astype(np.float32)
        picture = cv2.remap(cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 0.8), xs, ys, cv2.INTER_LINEAR) * weight
        fine, coarse = (
            cv2.GaussianBlur(picture, (0, 0), sigma) / (cv2.GaussianBlur(weight, (0, 0), sigma) + 1e-6)
            for sigma in (1, 3)
        )
        detail = (fine - coarse) * weight
        self._signs = np.clip(detail / settings.least_detail, -1, 1)
        self._shown = tiles(shown, _CELL_PX).mean(1) > 0.75
        self._detailed = self._shown & (tiles(detail, _CELL_PX).std(1) > settings.least_detail)
        self._codes: dict[tuple[int, int], Array] = {}

    def _codes_at(self, shift: tuple[int, int]) -> Array:
        if shift not in self._codes:
            cells = tiles(np.roll(self._signs, shift, (0, 1)), _CELL_PX)
            self._codes[shift] = np.packbits(cells @ _hyperplanes() > 0, 1)
        return self._codes[shift]

    @cached_property
    def fingerprint(self) -> Array:
        cells = np.zeros(_CELLS**2, _CELL)
        cells["shown"], cells["detailed"], cells["code"] = self._shown, self._detailed, self._codes_at((0, 0))
        return cells

    @property
    def is_bare(self) -> bool:
        return bool(self._detailed.sum() < self._settings.least_cells)

    def _agreeing(self, fingerprint: Array, offset: tuple[int, int] = (0, 0)) -> int:
        shifts = ((offset[0] + down, offset[1] + across) for down, across in itertools.product(_SHIFTS_PX, repeat=2))
        unlike = [np.bitwise_count(self._codes_at(shift) ^ fingerprint["code"]).sum(1) for shift in shifts]
        alike = np.min(unlike, 0) < self._settings.unlike_bits * _BITS
        return int((alike & self._detailed & fingerprint["detailed"]).sum())

    def _needed(self, fingerprint: Array, familiar: bool) -> float:
        """On a plain desk most detail is of things that stand on it, and from another side only their feet agree."""
        settings, both = self._settings, int((self._detailed & fingerprint["detailed"]).sum())
        if both < settings.least_cells:
            return math.inf
        is_plain = both < settings.plain_desk * (self._shown & fingerprint["shown"]).sum()
        by_feet = max(settings.same_plain_desk * both, settings.least_cells) if is_plain and familiar else math.inf
        return min(settings.same_desk * both, by_feet)

    def compared_with(self, fingerprints: Sequence[Array], familiar: bool = False) -> DeskVerdict:
        """With those of one desk, from several sides and times. One that is `familiar` to this camera needs less."""
        least, share = self._settings.least_cells, self._settings.same_desk
        for offset, each in itertools.product(itertools.product(_OFFSETS_PX, _OFFSETS_PX), reversed(fingerprints)):
            if self._agreeing(each, offset) >= self._needed(each, familiar):
                return DeskVerdict.SAME
        for each in fingerprints:
            both = (self._detailed & each["detailed"]).sum()
            mine, theirs = (self._detailed & each["shown"]).sum(), (self._shown & each["detailed"]).sum()
            if both >= least or (min(mine, theirs) >= least and self._agreeing(each) < share * max(both, 1)):
                return DeskVerdict.OTHER
        return DeskVerdict.UNKNOWN

    def adds_to(self, fingerprints: Sequence[Array]) -> bool:
        known = max(map(self._agreeing, fingerprints), default=0)
        return not self.is_bare and bool(known < 0.75 * self._detailed.sum())


def to_bytes(fingerprints: Sequence[Array]) -> bytes:
    np.save(file := io.BytesIO(), np.array(fingerprints, _CELL).reshape(-1, _CELLS**2))
    return file.getvalue()


def from_bytes(data: bytes) -> list[Array]:
    try:
        fingerprints = np.load(io.BytesIO(data))
    except (ValueError, EOFError) as error:
        raise InputError(f"the stored surroundings cannot be read: {error}") from None
    if getattr(fingerprints, "dtype", None) != _CELL or fingerprints.shape[1:] != (_CELLS**2,):
        raise InputError("the stored surroundings have another format")
    return list(fingerprints)
