"""Paints regions out of pictures."""

from collections.abc import Sequence
from io import BytesIO
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, ImageDraw, JpegImagePlugin

from activemem_schemas.photos import upright
from activemem_schemas.pictures import orientation_of
from activemem_server.objects.erasing.geometry import Region
from activemem_vision.geometry import Array, Box, corners, crop, overlap

GREY, UNKNOWN = 128, 0
_SAME_THING = 0.8
"""A box that overlaps the object's by this much is the same thing, under a name that stays."""
_MOST_COVERED = 1 / 3
"""Of a box that teaches an object. What covered more could not be in front of it, and would leave too little."""
_FAR_PX = 1e6


class DecodedPicture:
    """Upright, as the agents decode it, since boxes are measured in that."""

    def __init__(self, opened: Image.Image, file: BinaryIO) -> None:
        self._options: dict[str, Any] = {"format": "PNG", "compress_level": 3}
        if isinstance(opened, JpegImagePlugin.JpegImageFile):  # its own tables lose next to nothing a second time
            sampling = JpegImagePlugin.get_sampling(opened)
            self._options = {"format": "JPEG", "qtables": opened.quantization, "subsampling": sampling}
        try:
            image = upright(opened, orientation_of(opened, file)).copy()
        except (OSError, ValueError, SyntaxError):  # what is left of it could show anything
            image = Image.new("L", opened.size, GREY)
        self.image = image if image.mode in ("L", "RGB", "I;16") else image.convert("RGB")
        self.image.info.clear()  # metadata may hold a thumbnail

    @classmethod
    def open(cls, file: BinaryIO) -> "DecodedPicture | None":
        """None if it is no picture."""
        try:
            with Image.open(file) as opened:
                return cls(opened, file)
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            if getattr(error, "errno", None) is not None:  # the disk's fault, and not the picture's
                raise
            return None

    def painted(self, mask: Image.Image, level: int) -> bytes:
        """The mask may have another resolution."""
        pixels = np.array(self.image)
        pixels[np.asarray(mask.convert("F").resize(self.image.size, Image.Resampling.BOX)) > 0] = level
        Image.fromarray(pixels).save(file := BytesIO(), **self._options)
        return file.getvalue()


def mask_of(
    size: tuple[int, int], regions: Sequence[Region], spared: Sequence[Box] = (), taught: Sequence[Box] = ()
) -> Image.Image | None:
    """Only a region's core reaches into the `spared` boxes, and only a little into the `taught` ones among them.

    None if nothing is covered.
    """
    mask = Image.new("L", size)
    draw = ImageDraw.Draw(mask)

    def fill(polygon: Array, level: int) -> None:
        draw.polygon(np.nan_to_num(polygon).clip(-_FAR_PX, _FAR_PX).ravel().tolist(), fill=level)

    regions = [r for r in regions if not (r.box and any(overlap(r.box, box) > _SAME_THING for box in spared))]
    for region in regions:
        fill(region.margin, 255)
    for box in spared:
        fill(corners(box), 0)
    for region in regions:
        if region.core is not None:
            fill(region.core, 255)
    for box in taught:
        (left, top), (right, bottom) = corners(box)[::2].clip(0).astype(int)
        inside = np.asarray(mask)[top:bottom, left:right]
        if np.count_nonzero(inside) > _MOST_COVERED * inside.size:
            fill(corners(box), 0)
    return mask if mask.getbbox() else None


def share_covered(size: tuple[int, int], regions: Sequence[Region], box: Box) -> float:
    """Of a box, by the regions' cores."""
    mask = mask_of(size, [Region(each.core) for each in regions if each.core is not None])
    inside = crop(np.asarray(mask), box) if mask else np.zeros(0)
    return np.count_nonzero(inside) / max(inside.size, 1)
