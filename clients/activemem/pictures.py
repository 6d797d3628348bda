"""Arrays to blobs and back. Colour is BGR, as in OpenCV; depth is in metres, and 0 where unknown."""

import io
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from activemem_schemas.element import Blob
from activemem_schemas.errors import InputError
from activemem_schemas.pictures import check_size, read_header

Array = NDArray[Any]
_FARTHEST_MM = 65535


def encode_image(image: Array, *, quality: int = 90) -> Blob:
    """JPEG, from 8-bit grey or BGR."""
    if not isinstance(image, np.ndarray):
        raise InputError(f"an image is a NumPy array, not {type(image).__name__}: was it read?")
    if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,), (4,)) or not image.size:
        raise InputError(f"an image is height x width (x 3, BGR) of uint8; this one is {image.shape} of {image.dtype}")
    check_size(image.shape[1], image.shape[0])
    return Blob.of(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes())


def encode_depth(depth: Array) -> Blob:
    """16-bit PNG in millimetres, from floats in metres or uint16 in millimetres. Past 65 m is unknown."""
    if depth.ndim != 2 or not (depth.dtype == np.uint16 or depth.dtype.kind == "f"):
        raise InputError(
            f"depth is height x width, as floats in metres or uint16 in millimetres; not {depth.shape} of {depth.dtype}"
        )
    check_size(depth.shape[1], depth.shape[0])
    if depth.dtype != np.uint16:
        millimetres = np.rint(depth.astype(np.float32) * 1000)
        depth = np.where((millimetres > 0) & (millimetres <= _FARTHEST_MM), millimetres, 0).astype(np.uint16)
    return Blob.of(cv2.imencode(".png", depth)[1].tobytes())


def _decode(data: bytes, flags: int) -> Array:
    read_header(io.BytesIO(data), upright=False)  # a small file can ask for gigabytes
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if image is None:
        raise InputError("this blob is not a picture: store images as JPEG or PNG")
    return image


def decode_image(data: bytes) -> Array:
    return _decode(data, cv2.IMREAD_COLOR)


def decode_grey(data: bytes) -> Array:
    return _decode(data, cv2.IMREAD_GRAYSCALE)


def decode_depth(data: bytes) -> Array:
    depth = _decode(data, cv2.IMREAD_UNCHANGED)
    if depth.dtype != np.uint16 or depth.ndim != 2:
        raise InputError("this blob is not depth: store it as a 16-bit grey PNG in millimetres")
    return depth.astype(np.float32) / 1000
