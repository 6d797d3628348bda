"""Holds what a frame, a view or a correction says of its pictures against their headers."""

from collections.abc import Callable
from typing import BinaryIO

from activemem_schemas.document import Document
from activemem_schemas.element import Blob
from activemem_schemas.errors import InputError
from activemem_schemas.kinds.cameras import Frame
from activemem_schemas.kinds.objects import Correction, View
from activemem_schemas.pictures import MAX_FRAME_PIXELS, MAX_PICTURE_PIXELS, Header, PictureTooLarge, read_header
from activemem_schemas.problems import Refusal
from activemem_schemas.wire import ProblemCode
from activemem_vision.geometry import Box, intersection

LEAST_INSIDE = 0.5
"""Of a box's area. A tracked object is shown while it slides out of the frame, and must be open to correction."""

Opener = Callable[[str], BinaryIO]


def check_pictures(document: Document, earlier: Document | None, open_blob: Opener) -> None:
    """A replace that keeps the pictures and the box of the `earlier` version passes, as a rename must."""
    if isinstance(document, Frame):
        _check_frame(document, open_blob)
    elif isinstance(document, View | Correction) and not (
        isinstance(earlier, type(document)) and _shown(earlier) == _shown(document)
    ):
        _check_view(document, open_blob)


def _shown(document: View | Correction) -> object:
    return document.box, list(document.blobs())


def _check_frame(frame: Frame, open_blob: Opener) -> None:
    for name, blob in (("image", frame.image), ("depth", frame.depth), ("right", frame.right)):
        if blob:
            width, height, _ = _header(frame, name, blob, open_blob)
            if (width, height) != (frame.width, frame.height):
                raise Refusal(
                    "invalid",
                    f"the frame's {name} is {width}x{height}, but its width and height say "
                    f"{frame.width}x{frame.height}; all of a frame's pictures have the size that it declares",
                )


def _check_view(view: View | Correction, open_blob: Opener) -> None:
    width, height, _ = _header(view, "image", view.image, open_blob)
    if isinstance(view, View) and view.depth:
        _header(view, "depth", view.depth, open_blob)
    if view.box:
        inside_of(view.box, (width, height), f"the {view.KIND}'s picture", LEAST_INSIDE, "invalid")


def inside_of(box: Box, size: tuple[int, int], picture: str, least: float, code: ProblemCode) -> Box:
    """The part of a box that lies in its picture, which must be at `least` this share of it."""
    inside = intersection(box, (0, 0, *size))
    if inside[2] / box[2] * inside[3] / box[3] < least:
        raise Refusal(
            code,
            f"the box {','.join(f'{each:g}' for each in box)} lies outside {picture}, which is {size[0]}x{size[1]} "
            f"when upright; a box is x,y,w,h in pixels, with at least {least:.0%} of it inside",
        )
    return inside


def _header(document: Document, name: str, blob: Blob, open_blob: Opener) -> Header:
    most_pixels = MAX_FRAME_PIXELS if isinstance(document, Frame) else MAX_PICTURE_PIXELS
    try:
        with open_blob(blob.sha256) as file:
            header = read_header(file, most_pixels, upright=name != "depth")
    except InputError as error:
        code: ProblemCode = "too-large" if isinstance(error, PictureTooLarge) else "invalid"
        raise Refusal(code, f"the {document.KIND}'s {name}: {error}") from None
    if name == "depth" and not header.is_depth:
        raise Refusal("invalid", f"the {document.KIND}'s depth must be a 16-bit grey PNG in millimetres")
    return header
