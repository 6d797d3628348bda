"""Reads photographs as people have them."""

from collections.abc import Callable
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps
from PIL.JpegImagePlugin import JpegImageFile

from activemem_schemas.errors import InputError
from activemem_schemas.pictures import MAX_PICTURE_PIXELS, MAX_SIDE_PX, PictureTooLarge, check_size, read_header


def read_photo(file: BinaryIO, name: str = "this", most_pixels: int = MAX_PICTURE_PIXELS) -> Image.Image:
    """8-bit RGB, as a picture viewer shows it: turned upright, with white behind what is transparent."""
    try:
        read_header(file, most_pixels, upright=False)
    except PictureTooLarge:
        raise
    except InputError:
        raise InputError(f"{name} is not a picture that can be read; save it as JPEG or PNG") from None
    return _decoded(lambda: Image.open(file), name)


def read_large_photo(file: BinaryIO) -> tuple[Image.Image, float]:
    """With its scale: a JPEG that has too many pixels, as phones' 200 million are, is decoded at half its size."""
    try:
        return read_photo(file), 1
    except PictureTooLarge as too_large:
        file.seek(0)
        try:
            jpeg = JpegImageFile(file)  # `Image.open` has a limit of its own
        except SyntaxError:
            raise too_large from None
    check_size(*jpeg.size, MAX_SIDE_PX**2)
    jpeg.draft(None, (jpeg.width // 2, jpeg.height // 2))
    return _decoded(lambda: jpeg, "this"), 0.5


def _decoded(opened: Callable[[], Image.Image], name: str) -> Image.Image:
    try:
        photo = opened()
        ImageOps.exif_transpose(photo, in_place=True)
        if photo.mode.startswith(("I", "F")):
            return _to_8_bits(photo).convert("RGB")
        if photo.has_transparency_data:
            return Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA")).convert("RGB")
        return photo if photo.mode == "RGB" else photo.convert("RGB")
    except Exception as error:  # Pillow's readers raise errors of many types for damaged files
        raise InputError(f"{name} is a damaged picture: {error}") from None


def _to_8_bits(grey: Image.Image) -> Image.Image:
    """Cameras store 10 or 12 bits in 16, so white is the least of the usual ranges that holds every value."""
    values = np.nan_to_num(np.asarray(grey).astype(np.float32), posinf=0, neginf=0)
    brightest = float(values.max())
    white = next((top for top in (1, 255, 1023, 4095, 65535) if brightest <= top), brightest)
    return Image.fromarray(np.rint(values.clip(0) * (255 / white)).astype(np.uint8))
