"""How large a picture may be, and what its header says, so that none is decoded before its size is known."""

import io
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from PIL import Image

from activemem_schemas.errors import InputError

MAX_FRAME_PIXELS = 4096 * 4096
"""Admits 4K video and 12-megapixel photographs. Every agent decodes each frame that it looks at."""
MAX_PICTURE_PIXELS = 8192 * 8192
"""Admits a phone's 64-megapixel photograph, which takes 200 MB once decoded."""
MAX_SIDE_PX = 16_384

FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "PPM", "GIF", "AVIF")
"""Those that may be stored: Pillow alone reads them."""
_TURNED_BY_EXIF = ("JPEG", "MPO", "PNG", "WEBP", "AVIF")
"""A TIFF or a HEIC is upright as Pillow opens it."""
_ORIENTATION = 0x0112
_QUARTER_TURNS = (5, 6, 7, 8)
_MOST_READS, _MOST_BYTES = 50_000, 64 * 2**20


class PictureTooLarge(InputError):
    """More pixels than the limit."""


class Header(NamedTuple):
    width: int
    height: int
    is_depth: bool
    """One channel of 16 bits."""


def check_size(width: int, height: int, most_pixels: int = MAX_PICTURE_PIXELS) -> None:
    if width * height > most_pixels or max(width, height) > MAX_SIDE_PX:
        raise PictureTooLarge(
            f"{width}x{height} is past the limit of {most_pixels:,} pixels, and {MAX_SIDE_PX:,} each way; scale it down"
        )


def read_header(
    file: BinaryIO, most_pixels: int = MAX_PICTURE_PIXELS, *, upright: bool = True, formats: Sequence[str] = FORMATS
) -> Header:
    """The size that decoding will give: `upright` as for colour, which EXIF may turn, or else as for depth."""
    source = _Rationed(file)
    try:
        with Image.open(source, formats=list(formats)) as image:  # type: ignore[arg-type]
            width, height = image.size
            check_size(width, height, most_pixels)
            if upright and orientation_of(image, source) in _QUARTER_TURNS:
                width, height = height, width
            return Header(width, height, image.mode.startswith("I"))
    except PictureTooLarge:
        raise
    except Image.DecompressionBombError:
        raise PictureTooLarge(f"it is far past the limit of {most_pixels:,} pixels; scale it down") from None
    except Exception:  # Pillow's readers raise errors of many types for damaged headers
        raise InputError("this blob is not a picture: store images as JPEG or PNG") from None


class _Rationed:
    """A file whose header must end soon: Pillow would search a gigabyte of junk for a marker, a byte at a time."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.seek, self.tell = file, file.seek, file.tell
        self._reads, self._bytes = _MOST_READS, _MOST_BYTES

    def read(self, size: int = -1) -> bytes:
        data = self._file.read(size if 0 <= size <= self._bytes else self._bytes + 1)
        self._reads -= 1
        self._bytes -= len(data)
        if self._reads < 0 or self._bytes < 0:
            raise OSError("the header does not end")
        return data


def orientation_of(image: Image.Image, source: _Rationed | BinaryIO) -> int:
    """EXIF's number. Not by `getexif`, which decodes a PNG to reach its end, and follows XMP, as browsers do not."""
    if image.format not in _TURNED_BY_EXIF:
        return 1
    with suppress(Exception):  # viewers pass over damaged EXIF too
        if block := image.info.get("exif") or (image.format == "PNG" and _late_exif(source)):
            exif = Image.Exif()
            exif.load(block)
            return int(exif[_ORIENTATION])
    return 1


def _late_exif(png: _Rationed | BinaryIO) -> bytes:
    """The chunk may follow the pixels."""
    png.seek(8)
    while True:
        length, name = struct.unpack(">I4s", png.read(8))
        if name in (b"eXIf", b"IEND"):
            return png.read(length)
        png.seek(length + 4, io.SEEK_CUR)
