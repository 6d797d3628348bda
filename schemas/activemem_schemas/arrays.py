"""NumPy arrays to bytes and back. Colour is BGR, as in OpenCV."""

import io
import zlib
from contextlib import suppress
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from activemem_schemas.errors import InputError
from activemem_schemas.photos import Mode, decoding, read_photo
from activemem_schemas.pictures import FORMATS, PictureTooLarge, check_size, read_header

Array = NDArray[Any]

_CHANNELS = {(): ("L", "L"), (3,): ("RGB", "BGR"), (4,): ("RGBA", "BGRA")}
"""For a shape past its height and width: Pillow's mode, and the order in an array."""


def encode_array(array: Array) -> bytes:
    """Without loss: PNG for what can be an image, and `.npy` for the rest."""
    if not isinstance(array, np.ndarray) or array.dtype.hasobject:
        what = "an array of objects" if isinstance(array, np.ndarray) else type(array).__name__
        raise InputError(f"a blob is made of bytes or of a NumPy array of numbers, not of {what}")
    if isinstance(array, np.ma.MaskedArray):
        raise InputError("a blob would lose this array's mask: store `array.filled(...)`, or the mask beside it")
    fits_png = array.shape[2:] in _CHANNELS if array.dtype == np.uint8 else array.dtype == np.uint16 and array.ndim == 2
    if fits_png and array.ndim >= 2 and array.size:
        with suppress(PictureTooLarge):
            return encode_picture(array, "PNG", compress_level=1, compress_type=zlib.Z_RLE)
    np.save(file := io.BytesIO(), array, allow_pickle=False)
    return file.getvalue()


def decode_array(data: bytes) -> Array:
    if not data.startswith(np.lib.format.MAGIC_PREFIX):
        return decode_picture(data, None)
    try:
        return np.asarray(np.load(io.BytesIO(data), allow_pickle=False))
    except Exception as error:  # NumPy's reader raises errors of many types for damaged headers
        raise InputError(f"this blob is not a whole array: {error}") from None


def encode_picture(pixels: Array, format: Literal["JPEG", "PNG"], **options: int) -> bytes:
    """From 8-bit grey, BGR or BGRA, or 16-bit grey. The options are Pillow's."""
    height, width = pixels.shape[:2]
    check_size(width, height)
    mode, order = ("I;16", "I;16N") if pixels.dtype == np.uint16 else _CHANNELS[pixels.shape[2:]]
    image = Image.frombytes(mode, (width, height), pixels.tobytes(), "raw", order)
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def decode_picture(data: bytes, mode: Mode | None) -> Array:
    """As a viewer shows it, in BGR or grey. Without a `mode`: as it is stored, with its alpha or its 16 bits."""
    if mode:
        return _pixels(read_photo(io.BytesIO(data), "this blob", mode=mode))
    header = read_header(io.BytesIO(data), upright=False)  # a small file can ask for gigabytes
    with decoding("this blob"):
        image = Image.open(io.BytesIO(data), formats=FORMATS)
        if header.is_depth:
            return np.array(image, np.uint16)
        return _pixels(image if image.mode in ("L", "RGB", "RGBA") else image.convert("RGB"))


def _pixels(image: Image.Image) -> Array:
    channels, order = next((shape, order) for shape, (mode, order) in _CHANNELS.items() if mode == image.mode)
    pixels = bytearray(image.tobytes("raw", order))  # so that the array can be drawn on
    return np.frombuffer(pixels, np.uint8).reshape(image.height, image.width, *channels)
