"""Reads photographs as people have them."""

from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps

from activemem_schemas.errors import InputError
from activemem_schemas.pictures import MAX_PICTURE_PIXELS, PictureTooLarge, read_header


def read_photo(file: BinaryIO, name: str = "this", most_pixels: int = MAX_PICTURE_PIXELS) -> Image.Image:
    """8-bit RGB, as a picture viewer shows it: turned upright, with white behind what is transparent."""
    try:
        read_header(file, most_pixels, upright=False)
    except PictureTooLarge:
        raise
    except InputError:
        raise InputError(f"{name} is not a picture that can be read; save it as JPEG or PNG") from None
    try:
        photo = Image.open(file)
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
