"""Times as people type and read them, in this machine's zone."""

import re
from datetime import UTC, date, datetime, time, timedelta, timezone
from functools import lru_cache
from typing import NamedTuple

from activemem import InputError

TIME_HELP = "As in '10m ago', 'yesterday', 'this morning', '14:30' or '2025-03-01 14:30'."

_UNIT_S = {"second": 1, "sec": 1, "minute": 60, "min": 60, "hour": 3600, "hr": 3600, "day": 86400, "week": 604800}
_UNIT_S |= {f"{unit}s": seconds for unit, seconds in _UNIT_S.items()} | {unit[0]: s for unit, s in _UNIT_S.items()}
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?|an? |half an? )\s*([a-z]+)(?:,? and |[, ]*)")
_DAYS_BACK = {"today": 0, "this": 0, "yesterday": 1, "last": 1}
_HOURS = {"morning": (5, 12), "afternoon": (12, 18), "evening": (18, 24), "night": (18, 30)}
_NUMERIC_DATE = re.compile(r"(?<![\d:/.-])(\d\d?)[/.-](\d\d?)(?![\d:])")
_CLOCK = re.compile(
    r"(?:\bat )?\b(noon|midnight|\d\d?(?::\d\d){0,2} ?[ap]\.?m\b\.?|\d\d?(?::\d\d){1,2}(?:\.\d+)?)"
    r"( ?(?:(?:utc|gmt)?[+-]\d\d?(?::?\d\d)?|z|utc|(?!sat|oct|sept|last)[a-z]{2,3}t)\b)?"
)
"""A time of day, and perhaps its zone."""
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_SOME_NOON = datetime(2000, 1, 15, 12)
_TICK = timedelta(microseconds=1)


class Span(NamedTuple):
    """The first and the last instant that a phrase covers: one and the same, unless it names a day or part of one."""

    first: datetime
    last: datetime


def parse_span(text: str, now: datetime) -> Span:
    try:
        return _span(" ".join(text.lower().split()), now)
    except (OverflowError, OSError):
        raise InputError(f"{text!r} is too far off to be a time") from None


def parse_moment(text: str, now: datetime) -> datetime:
    """The end of what a phrase covers, or now if that is still going on."""
    first, last = parse_span(text, now)
    return now if first <= now <= last else last


def _span(phrase: str, now: datetime) -> Span:
    if phrase in ("now", "just now"):
        return Span(now, now)
    if (seconds := _seconds_in(phrase.removesuffix(" ago"))) is not None:
        return Span(*[now.astimezone(UTC) - timedelta(seconds=seconds)] * 2)
    day, _, part = phrase.partition(" ")
    if day in _DAYS_BACK and (part in _HOURS or phrase in ("today", "yesterday")):
        return _part_of(now.astimezone().date() - timedelta(_DAYS_BACK[day]), *_HOURS.get(part, (0, 24)))
    if re.match(r"\d{4}-?\d\d-?\d\d", phrase):
        return _iso(phrase)
    return _in_words(phrase, now)


def _seconds_in(phrase: str) -> float | None:
    amounts = _AMOUNT.findall(phrase)
    if not amounts or _AMOUNT.sub("", phrase) or any(unit not in _UNIT_S for _, unit in amounts):
        return None
    return sum(_UNIT_S[unit] * (0.5 if "half" in n else 1 if "a" in n else float(n)) for n, unit in amounts)


def _part_of(day: date, from_hour: int = 0, to_hour: int = 24) -> Span:
    midnight = datetime.combine(day, time())
    # Through the time stamp: before Python 3.12, `astimezone` is an hour early at a midnight that the clocks skipped.
    start_s, end_s = ((midnight + timedelta(hours=hour)).timestamp() for hour in (from_hour, to_hour))
    return Span(datetime.fromtimestamp(start_s, UTC), datetime.fromtimestamp(end_s, UTC) - _TICK)


def _instant(moment: datetime, phrase: str) -> Span:
    if moment.tzinfo is None and moment.replace(fold=0).timestamp() != moment.replace(fold=1).timestamp():
        raise InputError(f"the clocks changed at {phrase!r}, so it is ambiguous: add the offset, as in +01:00")
    return Span(*[moment.astimezone(UTC)] * 2)


def _iso(phrase: str) -> Span:
    try:
        moment = datetime.fromisoformat(phrase.upper())
    except ValueError as error:
        raise InputError(f"{phrase!r} is not an ISO date or time ({error}): write it as 2025-03-01 14:30") from None
    return _part_of(moment.date()) if re.fullmatch(r"[\d-]{8,10}", phrase) else _instant(moment, phrase)


def _in_words(phrase: str, now: datetime) -> Span:
    """The day and the clock are read apart, as dateparser keeps the month when it steps back a day."""
    if (numbers := _NUMERIC_DATE.search(phrase)) and max(map(int, numbers.groups())) <= 12:
        raise InputError(f"{phrase!r} could be day/month or month/day: write it as 2025-03-01, or name the month")
    unknown = InputError(f"{phrase!r} does not name a moment or a day. {TIME_HELP}")
    clock, words = _CLOCK.search(phrase), _CLOCK.sub(" ", phrase, 1).strip(" ,").removeprefix("on ")
    if not clock:
        if words.endswith(" ago") and (earlier := _parsed(words, _SOME_NOON, "time")):
            return Span(*[now.astimezone(UTC) - (_SOME_NOON - earlier)] * 2)
        if not (words and (day := _day(words, now.astimezone().date()))):
            raise unknown
        return _part_of(day)
    if not (reading := _reading(clock[1], clock[2])):
        raise unknown
    today = now.astimezone(reading.tzinfo).date()
    day = _day(words, today)
    if day == today and words != "today" and datetime.combine(today, reading.timetz()).timestamp() > now.timestamp():
        day = _day(words, today - timedelta(1))
    if not day:
        raise unknown
    return _instant(datetime.combine(day, reading.timetz()), phrase)


def _reading(clock: str, zone: str | None) -> datetime | None:
    reading = _parsed(f"{_SOME_NOON.date()} {clock}", _SOME_NOON, "time")
    if not (reading and zone):
        return reading
    in_utc = _parsed(f"{_SOME_NOON.date()} {clock}{zone}", _SOME_NOON, "time")
    return reading.replace(tzinfo=timezone(reading - in_utc.replace(tzinfo=None))) if in_utc else None


def _day(words: str, today: date) -> date | None:
    """The latest day, up to today, that the words fit. Any day fits no words."""
    if words in ("", "today", "yesterday"):
        return today - timedelta(words == "yesterday")
    name = words.removeprefix("last ")
    ordinal = re.fullmatch(r"(?:the )?(\d\d?)(?:st|nd|rd|th)", name)
    days = (today - timedelta(back) for back in range(name != words, 63))
    if ordinal:
        return next((day for day in days if day.day == int(ordinal[1])), None)
    if len(name) >= 3 and any(weekday.startswith(name) for weekday in _WEEKDAYS):
        return next(day for day in days if _WEEKDAYS[day.weekday()].startswith(name))
    found = None if re.fullmatch(r"(at )?-?\d+", words) else _parsed(words, datetime.combine(today, time(12)), "day")
    return found.date() if found else None


@lru_cache(1024)
def _parsed(words: str, base: datetime, period: str) -> datetime | None:
    """By dateparser, if they name that period. The result is in UTC if the words have a zone, and else has none."""
    from dateparser.date import DateDataParser

    settings = {"RELATIVE_BASE": base, "PREFER_DATES_FROM": "past", "RETURN_TIME_AS_PERIOD": True}
    # Without a zone of its own it asks for the machine's, and fails on a `TZ` that is a POSIX rule.
    found = DateDataParser(languages=["en"], settings=settings | {"TIMEZONE": "UTC"}).get_date_data(words)
    return found.date_obj if found.period == period else None


def spell_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def spell_duration(seconds: float) -> str:
    for unit, size_s in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size_s:
            return f"{seconds / size_s:.0f} {unit}"
    return f"{seconds:.0f} s"
