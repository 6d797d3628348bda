"""Reads and writes picture files."""

from pathlib import Path

import cv2
import numpy as np

from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array
from activemem_vision.media.paths import check_exists
from activemem_vision.media.photos import read_any_photo


def read_image(path: str | Path) -> Array:
    """8-bit BGR, as a picture viewer shows it: turned upright, with white behind what is transparent."""
    check_exists(Path(path))
    if Path(path).is_dir():
        raise InputError(f"{path} is a folder; name the pictures in it")
    try:
        with Path(path).open("rb") as file:
            return cv2.cvtColor(np.asarray(read_any_photo(file, str(path))), cv2.COLOR_RGB2BGR)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None


def write_image(path: str | Path, image: Array) -> None:
    """Save grey, BGR or BGRA in the format that the name's ending gives."""
    target = Path(path)
    if not (target.suffix.isascii() and target.suffix) or not cv2.haveImageWriter("picture" + target.suffix):
        raise InputError(f"{target} does not name a picture format; end it with .png or .jpg")
    encoded, data = cv2.imencode(target.suffix, image)
    if not encoded:
        raise InputError(f"this picture cannot be saved as {target.suffix}; use .png")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(data.tobytes())
    except OSError as error:
        raise InputError(f"{target} cannot be written: {error.strerror}") from None
