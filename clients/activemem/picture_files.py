"""Finds the pictures among the files and folders that a user names."""

import re
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from activemem._link import log
from activemem_schemas.errors import InputError

PICTURE_ENDINGS = {
    *(".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg"),
    *(".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"),
}
VIDEO_ENDINGS = {
    *(".3gp", ".avi", ".flv", ".h264", ".h265", ".hevc", ".m2ts", ".m4v", ".mjpeg", ".mjpg", ".mkv", ".mov", ".mp4"),
    *(".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv"),
}
_CAMERA = re.compile(r"\d{1,3}|/dev/video\d+|/dev/v4l/.+|[a-z][a-z0-9+.-]+://.+")
_BAG_ENDINGS = {".bag", ".db3", ".mcap", ".zstd"}
_OF_RECORDINGS = {"color.mp4", "color.txt", "color.unfinished.avi", "mav0", "rgb.txt"}
_OF_PICTURES = {"cam0", "color", "frames", "image", "image_0", "image_2", "images", "left", "rgb"}


def pictures_in(paths: Iterable[str | PathLike[str]]) -> list[str]:
    """Files as they were given; for a folder, the pictures in it, with numbers in their names in counting order."""
    found = []
    for given in map(str, paths):
        if not Path(given).is_dir():
            found.append(given)
            continue
        visible = {path for path in Path(given).iterdir() if path.name[0] != "."}
        inside = {path for path in visible if path.suffix.lower() in PICTURE_ENDINGS}
        if not inside:
            raise InputError(f"the folder {given} holds no pictures")
        if others := sorted(path.name for path in visible - inside):
            more = f" and {len(others) - 1} more" if others[1:] else ""
            log.warning("Left out of %s, as only its pictures are read: %s%s.", given, others[0], more)
        found += sorted(map(str, inside), key=counting_order)
    return found


def is_footage(given: str) -> bool:
    """Whether it names a video, a bag, a camera or a recording's folder, rather than pictures."""
    if not (path := Path(given)).is_dir():
        is_camera = bool(_CAMERA.fullmatch(given)) and not path.is_file()
        return is_camera or path.suffix.lower() in VIDEO_ENDINGS | _BAG_ENDINGS
    inside = [each for each in path.iterdir() if each.name[0] != "."]
    if any(each.name in _OF_RECORDINGS for each in inside):
        return True
    holds_footage = any(each.name in _OF_PICTURES or each.suffix.lower() in _BAG_ENDINGS for each in inside)
    return holds_footage and not any(each.suffix.lower() in PICTURE_ENDINGS for each in inside)


def in_sequence(paths: list[str]) -> list[str]:
    """Numbered files in counting order, though a shell puts 10 before 2. Other names, or a countdown, stay as given."""
    counted = sorted(paths, key=counting_order)
    numbered = len({re.sub(r"\d+", "", path) for path in paths}) == 1
    return counted if numbered and paths != counted[::-1] else paths


def counting_order(path: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path.lower())]
