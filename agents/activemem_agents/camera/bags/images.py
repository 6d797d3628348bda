"""Decodes `Image` and `CompressedImage` messages, as cv_bridge and image_transport do."""

import re
import struct
from typing import Any

import cv2
import numpy as np

from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array

_NAMED = re.compile(r"(?P<layout>mono|rgba?|bgra?|bayer_[rgb]{4})(?P<bits>8|16)")
_OPENCV = re.compile(r"(?P<bits>8|16|32|64)(?P<kind>[usf])c(?P<channels>[134])?")
_TO_BGR = {
    "rgb": cv2.COLOR_RGB2BGR,
    "rgba": cv2.COLOR_RGBA2BGR,
    "bayer_rggb": cv2.COLOR_BayerRGGB2BGR,
    "bayer_bggr": cv2.COLOR_BayerBGGR2BGR,
    "bayer_gbrg": cv2.COLOR_BayerGBRG2BGR,
    "bayer_grbg": cv2.COLOR_BayerGRBG2BGR,
}
_PACKED_YUV = {
    "uyvy": cv2.COLOR_YUV2BGR_UYVY,
    "yuv422": cv2.COLOR_YUV2BGR_UYVY,
    "yuyv": cv2.COLOR_YUV2BGR_YUY2,
    "yuv422_yuy2": cv2.COLOR_YUV2BGR_YUY2,
}
_PLANAR_YUV = {"nv12": cv2.COLOR_YUV2BGR_NV12, "nv21": cv2.COLOR_YUV2BGR_NV21}
_DEPTH_HEADER = struct.Struct("<iff")
_PNG = b"\x89PNG"


def encoding_of(body: Any) -> str:
    return str(body.format if hasattr(body, "format") else body.encoding)


def decode(body: Any) -> Array:
    """BGR or a single channel, in the type of number that was stored."""
    try:
        pixels = _decompressed(body.data, body.format.lower()) if hasattr(body, "format") else _raw(body)
    except InputError:
        raise
    except (cv2.error, ValueError, IndexError, TypeError, struct.error):
        pixels = None
    if pixels is None or not pixels.size:
        raise InputError(f"the {encoding_of(body) or 'compressed'} data cannot be decoded")
    return np.ascontiguousarray(pixels[..., :3] if pixels.ndim == 3 else pixels)


def _raw(body: Any) -> Array:
    encoding = body.encoding.lower()
    if encoding in _PACKED_YUV:
        return cv2.cvtColor(_rows(body, 2, "u1"), _PACKED_YUV[encoding])
    if encoding in _PLANAR_YUV:
        # The height may or may not count the rows of colour, and the step may count their bytes.
        step = body.width if 2 * body.step == 3 * body.width else body.step
        return cv2.cvtColor(np.reshape(body.data, (-1, step))[:, : body.width], _PLANAR_YUV[encoding])
    if named := _NAMED.fullmatch(encoding):
        channels = len(named["layout"]) if named["layout"].startswith(("rgb", "bgr")) else 1
        pixels = _rows(body, channels, f"u{int(named['bits']) // 8}")
        return cv2.cvtColor(pixels, _TO_BGR[named["layout"]]) if named["layout"] in _TO_BGR else pixels
    if plain := _OPENCV.fullmatch(encoding):
        number = f"{plain['kind'].replace('s', 'i')}{int(plain['bits']) // 8}"
        return _rows(body, int(plain["channels"] or 1), number)
    raise InputError(f"the encoding {body.encoding!r} is not supported")


def _rows(body: Any, channels: int, number: str) -> Array:
    """Without the padding at the ends of rows, and in this machine's byte order."""
    stored = np.dtype((">" if body.is_bigendian else "<") + number)
    rows, row_bytes = body.height, body.width * channels * stored.itemsize
    step = row_bytes if len(body.data) == rows * row_bytes else body.step  # scripts often leave the step wrong
    pixels = body.data[: rows * step].reshape(rows, step)[:, :row_bytes].view(stored).astype(number, copy=False)
    return np.asarray(pixels).reshape((rows, body.width, channels) if channels > 1 else (rows, body.width))


def _decompressed(data: Array, form: str) -> Array | None:
    original, _, how = form.partition(";")
    if "compresseddepth" in form:
        return _depth(data, original, how)
    if re.search(r"h\.?26[45]|hevc|av1|vp[89]|zstd", form):
        raise InputError(f"the format {form!r} is not supported: republish it as raw or JPEG with image_transport")
    pixels = cv2.imdecode(data, cv2.IMREAD_UNCHANGED)
    if pixels is None:
        return None
    if pixels.ndim == 2 and original.startswith("bayer"):
        layout = original.rstrip("0123456789 ")
        return cv2.cvtColor(pixels, _TO_BGR[layout]) if layout in _TO_BGR else None
    return pixels[..., 2::-1] if pixels.ndim == 3 and "compressed rgb" in how else pixels


def _depth(data: Array, original: str, how: str) -> Array | None:
    """Floats are stored as 16-bit inverse depth, whose two parameters are in a header."""
    if data[: len(_PNG)].tobytes() == _PNG:  # a script's, without the header
        return cv2.imdecode(data, cv2.IMREAD_UNCHANGED)
    _, scale, shift = _DEPTH_HEADER.unpack_from(data.data)
    rest = data[_DEPTH_HEADER.size :]
    stored = _rvl(rest) if "rvl" in how else cv2.imdecode(rest, cv2.IMREAD_UNCHANGED)
    if stored is None or not original.startswith("32f"):
        return stored
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(stored > 0, scale / (stored.astype(np.float32) - shift), np.nan)


def _rvl(data: Array) -> Array:
    """Wilson's "Fast lossless depth image compression" (2017): runs of zeros, and runs of differences.

    A number is stored in nibbles of 3 bits, lowest first. The fourth bit says that more follow.
    """
    width, height = struct.unpack_from("<II", data.data)
    if width * height > 1 << 26:
        raise ValueError("too large for a depth image")
    words = data[8:].reshape(-1, 4)[:, ::-1]
    nibbles = np.stack([words >> 4, words & 15], axis=-1).ravel().astype(np.int32)
    ends = np.flatnonzero(nibbles < 8) + 1
    starts = np.r_[0, ends[:-1]]
    places = np.arange(ends[-1]) - np.repeat(starts, ends - starts)
    numbers = np.add.reduceat((nibbles[: ends[-1]] & 7) << 3 * places, starts)
    known, is_difference = np.zeros(width * height, bool), np.zeros(len(numbers), bool)
    pixel = at = 0
    while pixel < len(known):
        pixel, count, at = pixel + numbers.item(at), numbers.item(at + 1), at + 2
        if count < 0:
            raise ValueError("a run's length has overflowed")
        known[pixel : pixel + count] = is_difference[at : at + count] = True
        pixel, at = pixel + count, at + count
    depth, folded = np.zeros(len(known), np.uint16), numbers[is_difference]
    depth[known] = np.cumsum((folded >> 1) ^ -(folded & 1))
    return depth.reshape(height, width)


class Pictures:
    """Makes one camera's pictures 8-bit BGR.

    16 bits often hold only 10 or 12. White is the least such range that holds all pictures so far, so none flickers.
    """

    def __init__(self) -> None:
        self._bits = 8

    def of(self, pixels: Array) -> Array:
        if pixels.dtype == np.uint16:
            self._bits = max(self._bits, (int(pixels.max()).bit_length() + 1) // 2 * 2)
            pixels = (pixels >> (self._bits - 8)).astype(np.uint8)
        if pixels.ndim == 2:
            return cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR)
        return pixels if pixels.flags.writeable else pixels.copy()
