"""Finds a camera's picture files and their times: in a list, or in a folder."""

import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from activemem.picture_files import PICTURE_ENDINGS, counting_order
from activemem_agents.camera.footage.stamps import Stamps, read_stamps, time_column, unit_of_dates
from activemem_agents.camera.footage.tables import Table, is_file_name, is_number
from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array

_DATE = re.compile(r"(?<!\d)(20\d\d)\D?(\d\d)\D?(\d\d)\D{0,4}(\d\d)\D?(\d\d)\D?(\d\d)(?:[._-]?(\d{3,9}))?(?!\d)")


@dataclass(frozen=True)
class FileList:
    files: list[Path]
    stamps: Stamps | None
    dated_by: str = ""


def files_in(folder: Path, endings: set[str] = PICTURE_ENDINGS) -> list[Path]:
    """In counting order, without hidden ones."""
    found = (each for each in folder.iterdir() if each.suffix.lower() in endings and not each.name.startswith("."))
    return sorted(found, key=lambda each: counting_order(each.name))


def read_list(path: Path, frame_count: int = 0, duration_s: float = 0, *, of_depth: bool = False) -> FileList:
    """Lines of a time and a file, in either order. Of TUM's associated lists, the colour's or the depth's half."""
    table = Table(path)
    named = [n for n, field in enumerate(table.rows[0]) if is_file_name(field)]
    numbered = [n for n, field in enumerate(table.rows[0]) if is_number(field)]
    time = time_column(table)
    if len(named) > 1:
        told = [n for n in named if ("depth" in table.rows[0][n].lower()) == of_depth]
        column = (told or named[of_depth:])[0]
        time, names = max((n for n in numbered if n < column), default=time), slice(column, column + 1)
    elif time is not None and named:
        names = slice(named[0], named[0] + 1)
    elif numbered[:1] == [0]:
        names = slice(1, named[0] + 1 if named and numbered[-1] > named[0] else None)
    else:
        names = slice(0, -1 if numbered[-1:] == [table.width - 1] else None)
    if time is None and numbered and numbered[0] in (0, table.width - 1):
        time = numbered[0]
    # EuRoC names its files without their folder.
    folder = path.with_suffix("") if path.name == "data.csv" and path.with_suffix("").is_dir() else path.parent
    files = [folder / " ".join(fields[names]).replace("\\", "/") for fields in table.rows]
    for number, file in enumerate(files):
        if file == folder:
            raise InputError(f"{table.place(number)}: expected a time and a file")
        if not file.is_file():
            raise InputError(f"{table.place(number)}: {file} does not exist")
    if time is None:
        return dated(files)
    counted = (fields[time : time + 1] == [files[n].stem] == [str(n)] for n, fields in enumerate(table.rows))
    if len(named) > 1 and all(counted):  # ICL-NUIM's list has the frames' numbers for times
        return FileList(files, None)
    return FileList(files, read_stamps(table, time, frame_count, duration_s), path.name)


def dated(files: list[Path]) -> FileList:
    """With the times that all their names hold, or all their EXIF, if any."""
    for where, read in (("their names", _numbers), ("EXIF", _exif_times), ("their names", _dates)):
        if (times_s := read(files)) is not None:
            return FileList(files, Stamps(_spread(times_s), "seconds"), where)
    return FileList(files, None)


def _numbers(files: list[Path]) -> Array | None:
    """Unix times in any unit, or names that are nothing but seconds with a decimal point."""
    numbers = [max(re.findall(r"\d+(?:\.\d+)?", file.stem), key=len, default="nan") for file in files]
    values = np.array(numbers, float)
    if not np.isfinite(values).all() or len(np.unique(values)) < len(values):
        return None
    if unit := unit_of_dates(values):
        return np.asarray(values / round(1 / unit))
    return values if all("." in each and each == file.stem for each, file in zip(numbers, files, strict=True)) else None


def _dates(files: list[Path]) -> Array | None:
    """As in IMG_20260601_101500.jpg, in this machine's zone."""
    times_s = []
    for file in files:
        if not (date := _DATE.search(file.stem)):
            return None
        if (time_s := _moment("{}-{}-{}T{}:{}:{}.{}".format(*date.groups("0")))) is None:
            return None
        times_s.append(time_s)
    return np.array(times_s)


def _exif_times(files: list[Path]) -> Array | None:
    times_s, tags = [], ExifTags.Base
    for file in files:
        try:
            with Image.open(file) as photo:
                # A PNG would be decoded whole to find that it has none.
                exif = {} if photo.format == "PNG" else photo.getexif().get_ifd(ExifTags.IFD.Exif)
        except (OSError, ValueError, Image.DecompressionBombError):
            return None
        date, fraction, zone = (
            str(exif.get(tag, "")).strip(" \0")
            for tag in (tags.DateTimeOriginal, tags.SubsecTimeOriginal, tags.OffsetTimeOriginal)
        )
        zone = zone if zone[1:3].isdigit() else ""
        if (time_s := _moment(f"{date.replace(':', '-', 2)}.{fraction or 0}{zone}")) is None:
            return None
        times_s.append(time_s)
    return np.array(times_s)


def _moment(text: str) -> float | None:
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError, OSError):
        return None


def _spread(times_s: Array) -> Array:
    """A burst has several pictures in one whole second. They share it evenly, in the order of their names."""
    order = np.argsort(times_s, kind="stable")
    _, firsts, counts = np.unique(times_s[order], return_index=True, return_counts=True)
    shares = (np.arange(len(order)) - np.repeat(firsts, counts)) / np.repeat(counts, counts)
    spread = times_s.copy()
    spread[order] += shares * (1e-3 if (times_s % 1).any() else 1)
    return spread
