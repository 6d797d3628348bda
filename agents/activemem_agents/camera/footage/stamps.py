"""Works out what the time stamps in a table mean."""

import math
import re
from dataclasses import dataclass

import numpy as np

from activemem_agents.camera.footage.tables import Column, Table
from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array

UNITS = {1.0: "seconds", 1e-3: "milliseconds", 1e-6: "microseconds", 1e-9: "nanoseconds"}
_DATES_S = (946_684_800, 4_102_444_800)
"""The years 2000 to 2099. A clock that says less counts from a boot, or from a simulation's start."""
_LONGEST_STEP_S = 4.0
"""Rows that seem further apart than this are likelier to be in a smaller unit."""
_TIME_NAMES = (r"(.*_)?header_stamp(_secs?)?", r"t|ts|secs?|seconds|(.*_)?(time_?stamps?|times?|stamps?)(_.*)?")
_FRAME_NAMES = r"(frame|image)(_(id|index|idx|number|no))?|index|idx"


def is_date(time_s: float) -> bool:
    return _DATES_S[0] <= time_s < _DATES_S[1]


def unit_of_dates(values: Array) -> float | None:
    """The unit in which they are Unix times, if there is one."""
    step = float(np.median(abs(np.diff(values)))) if len(values) > 1 else 0
    unit = next((unit for unit in UNITS if is_date(values.min() * unit) and is_date(values.max() * unit)), None)
    # Nanoseconds from a boot can look like a date in a larger unit, but then frames come evenly, hours apart.
    is_even = len(values) > 2 and np.median(abs(abs(np.diff(values)) - step)) < 0.1 * step
    return None if unit in (1, 1e-3) and is_even and 4e6 <= step <= 1e9 and step * unit % 60 else unit


@dataclass(frozen=True)
class Stamps:
    values: Array
    """Seconds, or the numbers of frames from 0."""
    unit: str
    """As it stood in the table."""

    @property
    def count_frames(self) -> bool:
        return self.unit == "frame numbers"

    @classmethod
    def in_order(cls, count: int) -> "Stamps":
        return cls(np.arange(count, dtype=float), "frame numbers")


def time_column(table: Table) -> int | None:
    """As the header names it."""
    return table.find(*_TIME_NAMES, _FRAME_NAMES)


def read_stamps(table: Table, column: int, frame_count: int = 0, duration_s: float = 0) -> Stamps:
    """Where the header gives no unit, the values do, with the count and duration of the pictures that they go with."""
    values = table.numbers([column])[:, 0]
    if not np.isfinite(values).all():
        raise InputError(f"{table.place(int(np.isfinite(values).argmin()))}: the time is not a finite number")
    unit = table.header[column].unit if table.header else None
    for following in table.header[column + 1 : column + 2]:  # ROS parts a stamp into seconds and nanoseconds
        if following == Column(table.header[column].name, 1e-9) or re.search("n(ano)?secs?$", following.name):
            values, unit = values + table.numbers([column + 1])[:, 0] * 1e-9, 1.0
    if len(values) > 2 and len(np.unique(values)) < len(values) / 2:
        raise InputError(f"most times in {table.path} repeat, as when a spreadsheet has rounded them: export it again")
    if unit not in UNITS:
        are_whole = frame_count and not (values % 1).any() and values.min() >= 0
        outlast = duration_s + 1 < values.max() <= frame_count
        if are_whole and (outlast or (table.find(*_TIME_NAMES) is None and table.find(_FRAME_NAMES) == column)):
            return Stamps(values - (values.min() >= 1 and values.max() == frame_count), "frame numbers")
        unit = unit_of_dates(values) or _unit_by_pace(values, duration_s)
    return Stamps(values / round(1 / unit), UNITS[unit])


def _unit_by_pace(values: Array, duration_s: float) -> float:
    step = float(np.median(np.diff(np.sort(values)))) if len(values) > 1 else math.nan
    span = float(np.ptp(values))
    return next((unit for unit in UNITS if step * unit <= _LONGEST_STEP_S or span * unit <= 2 * duration_s), 1.0)
