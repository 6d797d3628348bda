"""What becomes of a photo that is sent to be taught, recognised or published."""

import asyncio
import io
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import BinaryIO, NamedTuple, ParamSpec

import numpy as np
from PIL import Image

from activemem_schemas.arrays import Array
from activemem_schemas.errors import InputError
from activemem_schemas.fields import Box
from activemem_schemas.kinds.objects import LEAST_SIDE_PX
from activemem_schemas.pictures import MAX_FRAME_PIXELS, orientation_of, read_header
from activemem_schemas.stillness import CELL_PX
from activemem_server.write.pictures import inside_of
from activemem_vision.media.photos import read_any_photo, read_large_photo

_VIEW_PX = 1280
_OBJECT_PX = 160
"""A view is kept larger than `_VIEW_PX` if its object would otherwise be smaller than this."""
_LEAST_INSIDE = 0.8
_SEARCHED_PX = 2048
"""The networks see 768 px of a whole picture, and about 200 px of each thing in it."""
_DECODERS = ThreadPoolExecutor(2, "photos")
"""Bounds the RAM, as the largest photo takes 270 MB once decoded."""

P = ParamSpec("P")


class Encoded(NamedTuple):
    data: bytes
    size: tuple[int, int]
    scale: float = 1
    box: Box | None = None


async def in_turn(convert: Callable[P, Encoded], *arguments: P.args, **options: P.kwargs) -> Encoded:
    return await asyncio.get_running_loop().run_in_executor(_DECODERS, partial(convert, *arguments, **options))


def as_view(file: BinaryIO, box: Box | None, *, least_inside: float = _LEAST_INSIDE) -> Encoded:
    """At a size worth keeping and without its metadata, with the box checked and scaled to match."""
    photo, decoded = read_large_photo(file)
    inside = _checked(photo, decoded, box, least_inside)
    scale = min(decoded, max(_VIEW_PX * decoded / max(photo.size), _OBJECT_PX / min(inside[2:])))
    return _encoded(photo, scale / decoded, "JPEG")._replace(box=box and _scaled(inside, scale))


def _checked(photo: Image.Image, decoded: float, box: Box | None, least_inside: float) -> Box:
    """The part of the box that is in the picture, in the pixels of the file."""
    size = round(photo.width / decoded), round(photo.height / decoded)
    inside = inside_of(box or (0, 0, *size), size, "the picture", least_inside, "bad-request")
    if min(inside[2:]) * decoded < LEAST_SIDE_PX:
        raise InputError(f"the object is too small to learn: it needs {LEAST_SIDE_PX / decoded:g} pixels each way")
    return inside


def _scaled(box: Box, scale: float) -> Box:
    x, y, w, h = (round(value * scale, 1) for value in box)
    return x, y, w, h


def as_query(file: BinaryIO, box: Box | None = None) -> Encoded:
    """Without loss, as it is only handed on."""
    photo, decoded = read_large_photo(file)
    scale = min(1, _SEARCHED_PX / max(photo.size))
    inside = box and _scaled(_checked(photo, decoded, box, _LEAST_INSIDE), scale * decoded)
    return _encoded(photo, scale, "BMP")._replace(scale=scale * decoded, box=inside)


def as_frame(file: BinaryIO) -> tuple[Encoded, Array]:
    """With its cells. What cameras send, a whole and upright JPEG without a colour profile, is kept as it is."""
    with suppress(Exception):  # `read_any_photo` says what is wrong with it
        width, height, _ = read_header(file, MAX_FRAME_PIXELS)
        jpeg = Image.open(file, formats=["JPEG"])
        if jpeg.mode in ("RGB", "L") and orientation_of(jpeg, file) == 1 and not jpeg.info.get("icc_profile"):
            jpeg.draft("RGB", (1, 1))  # an eighth of the size is enough, also to find that it is cut short
            cells = _cells(jpeg)
            file.seek(0)
            return Encoded(file.read(), (width, height)), cells
    photo = read_any_photo(file, most_pixels=MAX_FRAME_PIXELS)
    return _encoded(photo, 1, "JPEG"), _cells(photo.reduce(CELL_PX))


def _cells(eighth: Image.Image) -> Array:
    return np.asarray(eighth.convert("RGB"), np.float32)[..., ::-1]


def _encoded(photo: Image.Image, scale: float, format: str) -> Encoded:
    size = max(round(photo.width * scale), 1), max(round(photo.height * scale), 1)
    smaller = photo.resize(size, Image.Resampling.HAMMING, reducing_gap=2)
    smaller.info.clear()
    smaller.save(file := io.BytesIO(), format, quality=95)
    return Encoded(file.getvalue(), size)
