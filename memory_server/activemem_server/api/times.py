"""The parameters that take a time, as ISO or as a phrase."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Annotated, NamedTuple

from fastapi import Depends, Query
from pydantic import AwareDatetime

from activemem_schemas.errors import InputError
from activemem_schemas.names import format_time
from activemem_schemas.problems import Refusal
from activemem_schemas.times import local_zone, zone_named
from activemem_server.api.services import Services, Use
from activemem_server.objects.time_phrases import Clock
from activemem_server.storage.records import Selection

_PHRASE = "An ISO time, or a phrase such as `10m ago` or `yesterday`."
_CLOCK_SKEW = timedelta(minutes=1)
_STAMP_WITHOUT_ZONE = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+")
_STAMP = re.compile(_STAMP_WITHOUT_ZONE.pattern + r"(Z|[+-][\d:]+)")
"""A program's own time, which cannot have been misread. Its clock may run ahead, so it may lie in the future."""

Zone = Annotated[
    str | None, Query(max_length=100, description="Of phrases: `Europe/Berlin` or `+01:00`; the server's by default.")
]


class Period(NamedTuple):
    """Both ends count."""

    since: datetime | None
    until: datetime | None


@contextmanager
def _parameter(name: str, text: str | None, zone: str | None) -> Iterator[None]:
    try:
        if text and not zone and _STAMP_WITHOUT_ZONE.fullmatch(text):
            raise InputError(f"{text!r} has no zone: end it with Z or an offset, or give `zone`")
        yield
    except InputError as error:
        raise Refusal("bad-request", f"{name}: {error}") from None


async def _clock(
    zone: Zone = None,
    now: Annotated[AwareDatetime | None, Query(description="What phrases count from; the server's time.")] = None,
) -> Clock:
    if now and not 1000 < now.year < 9000:
        raise Refusal("bad-request", "now: this time is outside the years 1000 to 9000")
    with _parameter("zone", None, zone):
        return Clock((now or datetime.now(UTC)).astimezone(UTC), zone_named(zone or local_zone()))


CallersClock = Annotated[Clock, Depends(_clock)]


async def _at(
    clock: CallersClock,
    zone: Zone = None,
    at: Annotated[str | None, Query(description=f"{_PHRASE} A day means its end.")] = None,
) -> datetime | None:
    with _parameter("at", at, zone):
        return None if at is None else clock.moment(at)


async def _time(
    clock: CallersClock,
    zone: Zone = None,
    time: Annotated[str | None, Query(description=f"{_PHRASE} A day means its start.")] = None,
) -> datetime:
    with _parameter("time", time, zone):
        return clock.now if time is None else clock.span(time).first


async def _period(
    services: Use,
    clock: CallersClock,
    zone: Zone = None,
    since: Annotated[str | None, Query(description=f"{_PHRASE} A day means its start.")] = None,
    until: Annotated[str | None, Query(description=f"{_PHRASE} A day means its end.")] = None,
) -> Period:
    with _parameter("since", since, zone):
        start = None if since is None else clock.span(since)
        if start and not _STAMP.fullmatch(since or "") and await is_future(services, clock, start.first):
            raise InputError(f"{since!r} ({clock.spell(start.first)}) is in the future")
    with _parameter("until", until, zone):
        end = None if until is None else clock.span(until)
        if start and end and start.ranged:
            raise InputError(f"since={since!r} has an end already")
        if start and end and start.first > end.last:
            raise InputError(f"{clock.spell(end.last)} is before since, {clock.spell(start.first)}: swap them")
    # "between 8 and 9" gives both ends, whichever parameter holds it.
    start, end = start or (end if end and end.ranged else None), end or (start if start and start.ranged else None)
    return Period(start.first if start else None, end.last if end else None)


async def is_future(services: Services, clock: Clock, moment: datetime) -> bool:
    """A recording that is played fast has times ahead of the clock, so what the memory holds counts as past."""
    if moment <= clock.now + _CLOCK_SKEW:
        return False
    since = format_time(moment - _CLOCK_SKEW)
    if any(held.stored.time >= since for held in services.fleeting.documents()):
        return False
    return not await asyncio.to_thread(services.journal.select, Selection(since=since, by_time=True), 1)


At = Annotated[datetime | None, Depends(_at)]
FrameTime = Annotated[datetime, Depends(_time)]
During = Annotated[Period, Depends(_period)]
