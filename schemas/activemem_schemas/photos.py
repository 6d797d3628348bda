"""Decodes a picture as a viewer shows it: upright, in 8-bit sRGB, and with white behind what is transparent."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

from activemem_schemas.errors import InputError
from activemem_schemas.hdr import Hdr
from activemem_schemas.pictures import FORMATS, MAX_PICTURE_PIXELS, PictureTooLarge, orientation_of, read_header

Mode = Literal["RGB", "L"]

_TURNS = {2: 0, 3: 3, 4: 1, 5: 5, 6: 4, 7: 6, 8: 2}
"""By EXIF's orientation, the number of the `Image.Transpose` that makes a picture upright."""
_HEADER_BYTES = 1 << 16
_WHITES = (255, 1023, 4095, 16383, 65535)
_BRIGHTEST_LIGHT = 16
"""Floats up to this have their white at 1, and highlights above it."""


def read_photo(
    file: BinaryIO,
    name: str = "this",
    most_pixels: int = MAX_PICTURE_PIXELS,
    *,
    mode: Mode = "RGB",
    formats: Sequence[str] = FORMATS,
) -> Image.Image:
    """By default, of the formats that the memory stores and every client reads."""
    try:
        read_header(file, most_pixels, upright=False, formats=formats)  # a small file can ask for gigabytes
    except PictureTooLarge:
        raise
    except InputError:
        raise InputError(f"{name} is not a picture that can be read; save it as JPEG or PNG") from None
    with decoding(name):
        photo = Image.open(file, formats=list(formats))
        photo.draft(mode, None)  # a JPEG holds its grey apart from its colour
        return as_shown(photo, orientation_of(photo, file), mode, hdr_of(photo, file))


def hdr_of(photo: Image.Image, file: BinaryIO) -> Hdr | None:
    """Pillow passes on neither PNG's statement of its colours, nor AVIF's."""
    if stated := photo.info.get("nclx_profile"):  # HEIC's
        return Hdr.of(stated["color_primaries"], stated["transfer_characteristics"])
    header = b""
    if photo.format == "PNG" or (photo.format == "AVIF" and not photo.info.get("icc_profile")):
        file.seek(0)
        header = file.read(_HEADER_BYTES)
    return Hdr.stated_in(header + (photo.info.get("icc_profile") or b""))


@contextmanager
def decoding(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the readers raise errors of many types for damaged files
        raise InputError(f"{name} is a damaged picture: {error}") from None


def as_shown(photo: Image.Image, orientation: int, mode: Mode = "RGB", hdr: Hdr | None = None) -> Image.Image:
    photo.load()
    profile = photo.info.get("icc_profile")
    if photo.mode.startswith(("I", "F")):
        photo = Image.fromarray(to_8_bits(np.asarray(photo)))
    alpha = None
    if photo.mode.endswith(("A", "a")) or "transparency" in photo.info:
        alpha = (photo := photo.convert("RGBA")).getchannel("A")
    if photo.mode not in ("L", "RGB", "CMYK"):
        photo = photo.convert("RGB")
    if hdr:
        photo = hdr.to_srgb(photo)
    elif profile and photo.mode != "L":
        photo = _in_srgb(photo, profile)
    photo = photo if photo.mode == mode else photo.convert(mode)
    if alpha:
        photo = Image.composite(photo, Image.new(mode, photo.size, "white"), alpha)
    photo.info.clear()
    return upright(photo, orientation)


def upright(photo: Image.Image, orientation: int) -> Image.Image:
    return photo.transpose(_TURNS[orientation]) if orientation in _TURNS else photo  # type: ignore[arg-type]


def to_8_bits(values: NDArray[Any]) -> NDArray[np.uint8]:
    """Cameras store 10, 12 or 14 bits in 16, so white is the least of the usual ranges that holds every value."""
    levels = np.nan_to_num(values.astype(np.float32), copy=False, posinf=0, neginf=0)
    brightest = float(levels.max())
    if brightest <= (_BRIGHTEST_LIGHT if values.dtype.kind == "f" else 1):
        white = max(float(np.percentile(levels[::4, ::4], 99)), 1)
    else:
        white = next((top for top in _WHITES if brightest <= top), brightest)
    levels *= 255 / white
    return np.asarray(np.rint(levels.clip(0, 255, out=levels), out=levels), np.uint8)


def _in_srgb(photo: Image.Image, profile: bytes) -> Image.Image:
    with suppress(OSError, ImageCms.PyCMSError):  # viewers pass over a damaged profile too
        given = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if not ImageCms.getProfileDescription(given).startswith("sRGB"):
            return ImageCms.profileToProfile(photo, given, ImageCms.createProfile("sRGB"), outputMode="RGB") or photo
    return photo
