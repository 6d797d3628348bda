"""Unix times, time zones as a client names its own to the server, and lengths of time in words."""

import io
import os
import re
import struct
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import tzlocal

from activemem_schemas.errors import InputError

_OFFSET = re.compile(r"([+-])([01]?\d|2[0-3]):?([0-5]\d)?")
_POSIX_RULE = re.compile(r"([A-Za-z]{3,}|<[\w+-]+>)[+-]?\d[\w<>+,./:-]*")
_TZIF = 2 * (b"TZif2" + struct.pack(">15x6l", 0, 0, 0, 0, 1, 1) + bytes(7))
"""A zone file (RFC 8536) with no transitions, so that the rule in its footer holds for all time."""


def moment(time_s: float) -> datetime:
    return datetime.fromtimestamp(time_s, timezone.utc)


def local_zone() -> str:
    """This machine's. A zone that has no name, as in a container, is given by its present offset."""
    named = os.environ.get("TZ", "").removeprefix(":")
    if named and not named.startswith("/"):
        return named
    return tzlocal.get_localzone_name() or f"{datetime.now().astimezone():%z}"


def zone_named(name: str) -> tzinfo:
    """From an IANA name, an offset, or a POSIX rule such as `TZ` may hold."""
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(name)
    if offset := _OFFSET.fullmatch(name):
        return timezone(int(f"{offset[1]}1") * timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)))
    if _POSIX_RULE.fullmatch(name):
        with suppress(ValueError):
            zone = ZoneInfo.from_file(io.BytesIO(_TZIF + f"\n{name}\n".encode()), name)
            datetime.now(zone)  # fails for an offset of a day or more
            return zone
    raise InputError(f"{name!r} is not a time zone: give a name such as Europe/Berlin, or an offset such as +01:00")


def spell_duration(seconds: float) -> str:
    for unit, size_s in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size_s:
            return f"{seconds / size_s:.0f} {unit}"
    return f"{seconds:.0f} s"
