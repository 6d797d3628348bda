"""Reads tables of times, numbers and file names, as programs and spreadsheets write them."""

import codecs
import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array

_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(e[-+]?\d+)?", re.IGNORECASE)
_DATE = re.compile(r"(?<![^\s,;\"])\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:?\d\d)?(?![^\s,;\"])")
_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "seconds", "m", "meters", "metres"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds", "mm"), 1e-3),
    **dict.fromkeys(("us", "µs", "usec", "micros", "microseconds"), 1e-6),
    **dict.fromkeys(("ns", "nsec", "nanos", "nanoseconds"), 1e-9),
    "cm": 1e-2,
}


@dataclass(frozen=True)
class Column:
    name: str
    """In lower case, with `_` between its words, and without its unit."""
    unit: float | None = None
    """In seconds or metres."""

    @classmethod
    def parse(cls, text: str) -> "Column":
        text = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", text).lower()
        bracketed = re.search(r"[\[(](.*)[\])]", text)
        words = re.findall(r"[^\W_]+", text[: bracketed.start()] if bracketed else text)
        unit = bracketed[1].strip() if bracketed else words.pop() if words[1:] and words[-1] in _UNITS else ""
        return cls("_".join(words), _UNITS.get(unit))


class Table:
    """Fields are parted by commas, semicolons, tabs or spaces. A header may be a comment."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.rows: list[list[str]] = []
        self._line_numbers: list[int] = []
        before: list[str] = []
        lines = (text := _text(path)).splitlines()
        for number, line in enumerate(map(str.strip, lines), 1):
            if not line:
                continue
            fields = [] if line.startswith(("#", "%", "//")) else _fields(line)
            if fields and (self.rows or any(is_number(each) or is_file_name(each) for each in fields[:2])):
                self.rows.append(fields)
                self._line_numbers.append(number)
            elif not self.rows:
                before.append(line)
        if not self.rows:
            raise InputError(f"{path} lists nothing that can be read; fill it or remove it")
        if (
            not text.endswith("\n")
            and len(self.rows) > 2
            and len(self.rows[-1]) < len(self.rows[0]) == len(self.rows[-2])
        ):
            self.rows.pop()  # its writer was killed in the middle of a line
        self.preamble = "\n".join(before)
        self.has_commas = _separator(lines[self._line_numbers[0] - 1]) == ","
        self.width = len(self.rows[0]) - (not any(fields[-1] for fields in self.rows))  # a separator may end each line
        headers = (_header(line) for line in reversed(before))
        self.header = next((each for each in headers if self.width <= len(each) <= len(self.rows[0])), [])

    def place(self, row: int) -> str:
        return f"{self.path}, line {self._line_numbers[row]}"

    def find(self, *patterns: str) -> int | None:
        """The first column whose whole name matches, by the first pattern that matches any."""
        found = (n for pattern in patterns for n, each in enumerate(self.header) if re.fullmatch(pattern, each.name))
        return next(found, None)

    def numbers(self, columns: Sequence[int]) -> Array:
        """An empty field is NaN."""
        values = np.empty((len(self.rows), len(columns)))
        for number, fields in enumerate(self.rows):
            try:
                values[number] = [float(fields[column] or "nan") for column in columns]
            except (ValueError, IndexError):
                raise InputError(
                    f"{self.place(number)}: expected {max(columns) + 1} columns, with numbers where the other lines "
                    f"have them, but found `{' '.join(fields)[:80]}`"
                ) from None
        return values


def is_number(field: str) -> bool:
    return bool(_NUMBER.fullmatch(field))


def is_file_name(field: str) -> bool:
    return bool(re.search(r"\.(png|jpe?g|tiff?|p[fgp]m|np[yz]|exr|bmp|webp|hei[cf])$", field, re.IGNORECASE))


def _text(path: Path) -> str:
    """Bytes that are not UTF-8 are kept, as they may be part of a file's name."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    return data.decode("utf-8-sig", "surrogateescape")


def _unix_time(date: re.Match[str]) -> str:
    try:
        return repr(datetime.fromisoformat(date[0]).timestamp())
    except (ValueError, OverflowError, OSError):
        return date[0]


def _separator(line: str) -> str:
    if ";" in line:
        return ";"
    words = line.split()
    if "," in line and not (words[1:] and all("," not in each or _DECIMAL_COMMA.fullmatch(each) for each in words)):
        return ","
    return "\t" if any(" " in each and is_file_name(each) for each in line.split("\t")[1:]) else " "


def _fields(line: str) -> list[str]:
    if ":" in line:
        line = _DATE.sub(_unix_time, line)
    separator = _separator(line)
    if '"' in line:
        words = next(csv.reader([line.replace("\t", " ")], delimiter=separator.strip() or " ", skipinitialspace=True))
    else:
        words = line.split(None if separator == " " else separator)
    fields = [each.strip() for each in words]
    if "," in line and (separator != "," or '"' in line):
        fields = [each.replace(",", ".") if _DECIMAL_COMMA.fullmatch(each) else each for each in fields]
    return fields


def _header(line: str) -> list[Column]:
    line = re.sub(r"^[#%/\s]*(\w[\w ]*:\s)?", "", line)
    separator = next((each for each in ";,\t" if each in line), None)
    names = line.split(separator) if separator else re.findall(r"[^\s\[(]+(?:\s*[\[(].*?[\])])?", line)
    return [Column.parse(name) for name in names]
