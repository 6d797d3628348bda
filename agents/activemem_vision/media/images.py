"""Reads photographs as people have them, and writes pictures."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array
from activemem_vision.media.paths import check_exists


def read_image(path: str | Path) -> Array:
    """8-bit BGR, as a picture viewer shows it: turned upright, with white behind what is transparent."""
    check_exists(Path(path))
    try:
        with Image.open(path) as stored:
            picture = ImageOps.exif_transpose(stored)
    except IsADirectoryError:
        raise InputError(f"{path} is a folder; name the pictures in it") from None
    except UnidentifiedImageError:
        raise InputError(f"{path} is not a picture that can be read; save it as JPEG or PNG") from None
    except Image.DecompressionBombError:
        raise InputError(f"{path} has too many pixels; scale it down") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from None
    if picture.mode.startswith(("I", "F")):
        return cv2.cvtColor(_to_8_bits(np.asarray(picture)), cv2.COLOR_GRAY2BGR)
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return cv2.cvtColor(np.asarray(picture.convert("RGB")), cv2.COLOR_RGB2BGR)


def _to_8_bits(grey: Array) -> Array:
    """Cameras store 10 or 12 bits in 16, so white is the least of the usual ranges that holds every value."""
    values = np.nan_to_num(grey.astype(np.float32), posinf=0, neginf=0)
    brightest = float(values.max())
    white = next((top for top in (1, 255, 1023, 4095, 65535) if brightest <= top), brightest)
    return np.asarray(np.rint(values.clip(0) * (255 / white)), np.uint8)


def write_image(path: str | Path, image: Array) -> None:
    """Save grey, BGR or BGRA in the format that the name's ending gives."""
    target = Path(path)
    if not target.suffix or not cv2.haveImageWriter("picture" + target.suffix):
        raise InputError(f"{target} does not name a picture format; end it with .png or .jpg")
    encoded, data = cv2.imencode(target.suffix, image)
    if not encoded:
        raise InputError(f"this picture cannot be saved as {target.suffix}; use .png")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(data.tobytes())
    except OSError as error:
        raise InputError(f"{target} cannot be written: {error.strerror}") from None
