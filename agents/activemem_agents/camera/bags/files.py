"""Finds the files that make up a bag."""

import re
from pathlib import Path

from activemem_schemas.errors import InputError

ROS1, MCAP, SQLITE, ZSTD = b"#ROSBAG V", b"\x89MCAP0\r\n", b"SQLite format 3\0", b"\x28\xb5\x2f\xfd"
METADATA = "metadata.yaml"
_EXTRACTED = ("color.mp4", "rgb.txt", "color.txt", "mav0", "rgb", "color", "images")
_NAME = re.compile(r"(?P<stem>[^.].*?(?:_(?P<number>\d+))?)\.(?:bag|mcap|db3)(?:\.active|\.zstd?)?", re.IGNORECASE)


def signature(file: Path) -> bytes | None:
    try:
        with file.open("rb") as opened:
            start = opened.read(len(SQLITE))
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}") from None
    return next((each for each in (ROS1, MCAP, SQLITE, ZSTD) if start.startswith(each)), None)


def is_bag(path: Path) -> bool:
    """A file by its name or its first bytes, or a folder with such names and nothing that was extracted from them."""
    if path.is_dir():
        return bool(_named_in(path)) and not any((path / name).exists() for name in _EXTRACTED)
    if path.name == METADATA:
        return is_bag(path.parent)
    return path.is_file() and (bool(_NAME.fullmatch(path.name)) or signature(path) in (ROS1, MCAP, SQLITE))


def files_of(path: Path) -> list[Path]:
    """In the order of recording. Both recorders number the files of a split bag in a row."""
    if path.name == METADATA:
        path = path.parent
    if not path.is_dir():
        return [path]
    # `ros2 bag play` leaves a decompressed copy beside a compressed file. The shorter name sorts first.
    names = {name["stem"]: name for name in sorted(_named_in(path), key=lambda name: name.string, reverse=True)}
    ordered = sorted(names.values(), key=lambda name: (int(name["number"] or -1), name.string))
    numbers = {int(name["number"]) for name in ordered if name["number"]}
    is_split = len(numbers) == len(ordered) and max(numbers) - min(numbers) < len(numbers)
    if len(ordered) > 1 and not is_split and not (path / METADATA).exists():
        raise InputError(f"{path} holds several bags; name one: {', '.join(name.string for name in ordered)}")
    return [path / name.string for name in ordered]


def _named_in(folder: Path) -> list[re.Match[str]]:
    return [name for file in folder.iterdir() if (name := _NAME.fullmatch(file.name)) and file.is_file()]
