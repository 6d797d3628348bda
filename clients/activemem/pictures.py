"""Frames' arrays to blobs and back. Colour is BGR, as in OpenCV; depth is in metres, and 0 where unknown."""

import numpy as np

from activemem_schemas.arrays import Array as Array
from activemem_schemas.arrays import decode_array, decode_picture, encode_picture
from activemem_schemas.element import Blob
from activemem_schemas.errors import InputError
from activemem_schemas.pictures import check_size

_FARTHEST_MM = 65534
"""Some cameras write 65535 for unknown."""


def encode_image(image: Array, *, quality: int = 90) -> Blob:
    """JPEG, from 8-bit grey or BGR."""
    if not isinstance(image, np.ndarray):
        raise InputError(f"an image is a NumPy array, not {type(image).__name__}: was it read?")
    if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,), (4,)) or not image.size:
        raise InputError(f"an image is height x width (x 3, BGR) of uint8; this one is {image.shape} of {image.dtype}")
    if image.ndim == 3:
        image = image[..., 0] if image.shape[2] == 1 else image[..., :3]
    return Blob.of(encode_picture(image, "JPEG", quality=quality))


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
    return Blob.of(np.where(depth <= _FARTHEST_MM, depth, 0))


def decode_image(data: bytes) -> Array:
    return decode_picture(data, "RGB")


def decode_grey(data: bytes) -> Array:
    return decode_picture(data, "L")


def decode_depth(data: bytes) -> Array:
    depth = decode_array(data)
    if depth.ndim != 2 or not (depth.dtype == np.uint16 or depth.dtype.kind == "f"):
        raise InputError("this blob is not depth: store it as a 16-bit grey PNG in millimetres")
    if depth.dtype == np.uint16:
        return np.where(depth <= _FARTHEST_MM, depth, 0).astype(np.float32) / 1000
    return np.nan_to_num(depth.astype(np.float32), posinf=0, neginf=0)
