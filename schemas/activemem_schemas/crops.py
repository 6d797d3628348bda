"""Puts a candidate's crop back into its frame, so that it serves wherever a box in a frame is expected."""

from collections.abc import Sequence
from io import BytesIO

from PIL import Image, ImageChops

from activemem_schemas.errors import InputError
from activemem_schemas.fields import Box
from activemem_schemas.kinds.candidates import Candidate
from activemem_schemas.photos import read_photo
from activemem_schemas.pictures import MAX_FRAME_PIXELS, check_size

_GREY = 128, 128, 128
_NEARLY_GREY, _OUTLINE_PX = 4, 4


def in_frame(candidate: Candidate, crop: bytes) -> bytes:
    """A JPEG of the frame's size, which is grey outside the crop."""
    check_size(candidate.width, candidate.height, MAX_FRAME_PIXELS)
    left, top, right, bottom = _edges(candidate.crop_box)
    if not (0 < right - left <= 2 * candidate.width and 0 < bottom - top <= 2 * candidate.height):
        raise InputError(f"the crop of the candidate {candidate.id} does not fit its frame")
    frame = Image.new("RGB", (candidate.width, candidate.height), _GREY)
    frame.paste(read_photo(BytesIO(crop), "the crop").resize((right - left, bottom - top)), (left, top))
    return _jpeg(frame)


def out_of_frame(frame: bytes, crop_box: Box) -> bytes:
    return _jpeg(read_photo(BytesIO(frame)).crop(_edges(crop_box)))


def trimmed(frame: Image.Image, box: Sequence[float]) -> tuple[Image.Image, Box]:
    """Without the grey round a crop, and with room for an outline. Any other frame stays whole."""
    x, y, width, height = box
    unlike = ImageChops.difference(frame, Image.new("RGB", frame.size, _GREY)).point(lambda by: by > _NEARLY_GREY)
    left, top, right, bottom = unlike.getbbox() or (0, 0, *frame.size)
    left, top = max(min(left, round(x) - _OUTLINE_PX), 0), max(min(top, round(y) - _OUTLINE_PX), 0)
    right = min(max(right, round(x + width) + _OUTLINE_PX), frame.width)
    bottom = min(max(bottom, round(y + height) + _OUTLINE_PX), frame.height)
    return frame.crop((left, top, right, bottom)), (x - left, y - top, width, height)


def _edges(box: Box) -> tuple[int, int, int, int]:
    x, y, width, height = box
    return round(x), round(y), round(x + width), round(y + height)


def _jpeg(picture: Image.Image) -> bytes:
    picture.save(file := BytesIO(), "JPEG", quality=95)
    return file.getvalue()
