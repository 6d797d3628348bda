"""Tone-maps HDR pictures to sRGB. Colours are named by the numbers of ITU-T H.273, and the curves are BT.2100's."""

import re
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

_PQ, _HLG = 16, 18
_STATED = re.compile(rb"colrncl[xc]\0(.)\0(.)|(?:\0{3}\x04cICP|cicp\0{4})(.)(.)", re.DOTALL)
"""In MP4, HEIC and AVIF; in PNG; in an ICC profile."""
_SRGB_FROM = {
    9: ((1.6605, -0.5876, -0.0728), (-0.1246, 1.1329, -0.0083), (-0.0182, -0.1006, 1.1187)),  # BT.2020
    12: ((1.2249, -0.2249, 0), (-0.0421, 1.0421, 0), (-0.0196, -0.0786, 1.0982)),  # Display P3
}
_WHITE_NITS = 203
"""Of paper, by BT.2408."""
_KNEE = 0.6
"""Light up to this share of white is kept. Higher leaves less room for highlights, and lower makes paper greyer."""
_STEPS = 52
"""Of the table, along each channel: every fifth level."""


class Hdr(NamedTuple):
    primaries: int
    transfer: int

    @classmethod
    def of(cls, primaries: int, transfer: int) -> "Hdr | None":
        return cls(primaries, transfer) if transfer in (_PQ, _HLG) else None

    @classmethod
    def stated_in(cls, header: bytes) -> "Hdr | None":
        """The first statement counts: a later one may be of a gain map's result."""
        found = _STATED.search(header)
        return cls.of(*b"".join(found.groups(b""))) if found else None

    def to_srgb(self, photo: Image.Image) -> Image.Image:
        return photo.convert("RGB").filter(_table(self))


@cache
def _table(hdr: Hdr) -> ImageFilter.Color3DLUT:
    signal = np.indices((_STEPS,) * 3).reshape(3, -1)[::-1].T / (_STEPS - 1)  # red changes fastest
    light = (_pq_nits if hdr.transfer == _PQ else _hlg_nits)(signal) / _WHITE_NITS
    light = np.maximum(light @ np.transpose(_SRGB_FROM.get(hdr.primaries, np.eye(3))), 0)
    bright = light > _KNEE
    light[bright] = 1 - (1 - _KNEE) ** 2 / (light[bright] + 1 - 2 * _KNEE)  # leaves the knee at slope 1, tends to 1
    srgb = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return ImageFilter.Color3DLUT(_STEPS, np.asarray(srgb, np.float32))


def _pq_nits(signal: NDArray[np.float64]) -> NDArray[np.float64]:
    power = signal ** (1 / 78.84375)
    return 10_000 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)


def _hlg_nits(signal: NDArray[np.float64]) -> NDArray[np.float64]:
    """On a display of 1,000 nits."""
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return np.asarray(1000 * scene * (scene @ (0.2627, 0.678, 0.0593))[:, None] ** 0.2)
