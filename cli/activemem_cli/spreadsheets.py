"""Answers as CSV that is safe to open in a spreadsheet."""

import codecs
import csv
import io
import math
import re
import sys
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from activemem import InputError
from activemem_schemas.names import format_time
from activemem_schemas.rows import Row

CsvOption = Annotated[
    Path | None, typer.Option("--csv", metavar="FILE", help="Write a table for a spreadsheet; - is standard output.")
]

_BEFORE_A_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])""")
"""Where a comma is the decimal sign, spreadsheets also begin a cell at a semicolon, within quotes or not."""


def write_csv(file: Path, kind: type[Row], rows: Sequence[Row], *, json: bool = False) -> None:
    """A file begins with a byte order mark, without which Excel does not take it for UTF-8."""
    to_stdout = str(file) == "-"
    if to_stdout and json:
        raise InputError("--csv - and --json both print: give one of them, or a file for --csv")
    fields = kind.model_fields
    times = {name for name in kind.COLUMNS if name in fields and fields[name].annotation is datetime}
    table = csv.writer(text := io.StringIO())
    table.writerow(part for name in kind.COLUMNS for part in ((name, f"{name}_local") if name in times else (name,)))
    table.writerows([cell for value in row.values() for cell in _cells(value)] for row in rows)
    if to_stdout:
        sys.stdout.buffer.write(text.getvalue().encode())
    else:
        file.write_bytes(codecs.BOM_UTF8 + text.getvalue().encode())


def _cells(value: object) -> Iterator[object]:
    if isinstance(value, datetime):  # programs want the zone, and a spreadsheet reads no time that has one
        yield from (format_time(value), f"{value.astimezone():%Y-%m-%d %H:%M:%S}")
    elif isinstance(value, str):
        yield _BEFORE_A_FORMULA.sub("'", value)
    else:
        yield None if isinstance(value, float) and math.isnan(value) else value
