"""Holds what a frame, a view or a correction says of its pictures against their headers."""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field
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


@dataclass
class FoundBlobs:
    """What was found of a document's blobs before its commit. `in_ram` serves only a fleeting one."""

    in_ram: Mapping[str, bytes] = field(default_factory=dict)
    stored: Set[str] = frozenset()
    failure: Refusal | None = None
    picture_fault: Refusal | None = None

    def check(self, hashes: Set[str], document: Document | None, earlier: Document | None) -> dict[str, bytes]:
        """Returns those that are only in RAM.

        A replace that keeps the pictures and the box of the `earlier` version passes, as a rename must.
        """
        if self.failure:
            raise self.failure
        for sha256 in hashes:
            if sha256 not in self.in_ram and sha256 not in self.stored:
                raise no_blob(sha256)
        if self.picture_fault and not _shows_the_same(document, earlier):
            raise self.picture_fault
        return {sha256: self.in_ram[sha256] for sha256 in hashes if sha256 in self.in_ram}


def no_blob(sha256: str) -> Refusal:
    return Refusal("missing-blob", f"the blob {sha256} has expired or was never stored; upload it, and retry")


def has_pictures(document: Document | None) -> bool:
    return isinstance(document, Frame | View | Correction)


def check_pictures(document: Document | None, open_blob: Opener) -> None:
    if isinstance(document, Frame):
        _check_frame(document, open_blob)
    elif isinstance(document, View | Correction):
        _check_view(document, open_blob)


def _shows_the_same(document: Document | None, earlier: Document | None) -> bool:
    return (
        isinstance(document, View | Correction)
        and isinstance(earlier, type(document))
        and (earlier.box, list(earlier.blobs())) == (document.box, list(document.blobs()))
    )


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
