"""Reads the photographs that people give: with the kinds that the light client cannot decode, and never stores."""

import re
from contextlib import suppress
from typing import BinaryIO, NamedTuple

import numpy as np
import pi_heif  # type: ignore[import-untyped]
from PIL import Image
from PIL import TiffImagePlugin as Tiff
from PIL.JpegImagePlugin import JpegImageFile

from activemem_schemas.photos import as_shown, decoding, hdr_of, read_photo, to_8_bits
from activemem_schemas.pictures import (
    FORMATS,
    MAX_PICTURE_PIXELS,
    MAX_SIDE_PX,
    PictureTooLarge,
    check_size,
    orientation_of,
)

pi_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
_FORMATS = (*FORMATS, "HEIF", "JPEG2000")
_DEEP_PNG = re.compile(rb"\x89PNG.{20}\x10[\2\4\6]", re.DOTALL)
_DEEP_NETPBM = re.compile(rb"(?:P6|PF)\s+(\d+)\s+(\d+)\s+(?!255\s)")


class _Deep(NamedTuple):
    """A picture that Pillow would cut to the upper 8 of its bits, or cannot read."""

    size: tuple[int, int]
    profile: bytes | None = None
    orientation: int = 1


def read_any_photo(file: BinaryIO, name: str = "this", most_pixels: int = MAX_PICTURE_PIXELS) -> Image.Image:
    """8-bit RGB, as a picture viewer shows it."""
    if not (deep := _deep(file)):
        return read_photo(file, name, most_pixels, formats=_FORMATS)
    import cv2  # which the server seldom needs

    check_size(*deep.size, most_pixels)
    file.seek(0)
    with decoding(name):
        if (values := cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)) is None:
            raise ValueError("its pixels cannot be decoded")
        channels = np.atleast_3d(values)
        photo = Image.fromarray(to_8_bits(channels[..., 2::-1] if channels.shape[2] > 2 else channels[..., 0]))
        if channels.shape[2] == 4:
            photo.putalpha(Image.fromarray(to_8_bits(channels[..., 3])))
        photo.info["icc_profile"] = deep.profile
        return as_shown(photo, deep.orientation)


def _deep(file: BinaryIO) -> _Deep | None:
    file.seek(0)
    head = file.read(64)
    with suppress(Exception):  # `read_photo` says what is wrong with it
        if netpbm := _DEEP_NETPBM.match(head):
            return _Deep((int(netpbm[1]), int(netpbm[2])))
        if _DEEP_PNG.match(head) and not hdr_of(png := Image.open(file, formats=["PNG"]), file):  # HDR fills its bits
            return _Deep(png.size, png.info.get("icc_profile"), orientation_of(png, file))
        if head.startswith((b"II*\0", b"MM\0*")):  # OpenCV turns a TIFF itself
            tags = Tiff.ImageFileDirectory_v2(head[:8])
            file.seek(tags.next)
            tags.load(file)
            is_grey_or_rgb = tags[Tiff.PHOTOMETRIC_INTERPRETATION] not in (0, 5, 8)  # inverted, CMYK and Lab
            if max(tags[Tiff.BITSPERSAMPLE]) > 8 and is_grey_or_rgb:
                return _Deep((int(tags[Tiff.IMAGEWIDTH]), int(tags[Tiff.IMAGELENGTH])), tags.get(Tiff.ICCPROFILE))
    return None


def read_large_photo(file: BinaryIO) -> tuple[Image.Image, float]:
    """With its scale: a JPEG that has too many pixels, as phones' 200 million are, is decoded at half its size."""
    try:
        return read_any_photo(file), 1
    except PictureTooLarge as too_large:
        file.seek(0)
        try:
            jpeg = JpegImageFile(file)  # `Image.open` has a limit of its own
        except SyntaxError:
            raise too_large from None
    check_size(*jpeg.size, MAX_SIDE_PX**2)
    jpeg.draft(None, (jpeg.width // 2, jpeg.height // 2))
    with decoding("this"):
        return as_shown(jpeg, orientation_of(jpeg, file), hdr=hdr_of(jpeg, file)), 0.5
