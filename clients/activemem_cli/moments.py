"""Times as people type and read them, in this machine's zone."""

import re
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple

from activemem import InputError

TIME_HELP = "As in '10m ago', 'yesterday', 'this morning', '14:30' or '2025-03-01 14:30'."

_UNIT_S = {"second": 1, "sec": 1, "minute": 60, "min": 60, "hour": 3600, "hr": 3600, "day": 86400, "week": 604800}
_UNIT_S |= {f"{unit}s": seconds for unit, seconds in _UNIT_S.items()} | {unit[0]: s for unit, s in _UNIT_S.items()}
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?|an? |half an? )\s*([a-z]+)(?:,? and |[, ]*)")
_DAYS_BACK = {"today": 0, "this": 0, "yesterday": 1, "last": 1}
_HOURS = {"morning": (5, 12), "afternoon": (12, 18), "evening": (18, 24), "night": (18, 30)}
_NUMERIC_DATE = re.compile(r"(?<![\d:/.-])(\d\d?)[/.-](\d\d?)(?![\d:])")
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
    if phrase == "now":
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
    start, end = ((midnight + timedelta(hours=hour)).astimezone() for hour in (from_hour, to_hour))
    return Span(start, end - _TICK)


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
    from dateparser.date import DateDataParser

    if (numbers := _NUMERIC_DATE.search(phrase)) and max(map(int, numbers.groups())) <= 12:
        raise InputError(f"{phrase!r} could be day/month or month/day: write it as 2025-03-01, or name the month")
    settings = {
        "RELATIVE_BASE": now.astimezone().replace(tzinfo=None),
        "TIMEZONE": "UTC",  # so that it leaves wall-clock times alone, and `_instant` gives them their zone
        "PREFER_DATES_FROM": "past",
        "RETURN_TIME_AS_PERIOD": True,
    }
    words = re.sub(r"^last (?=\w+day\b)", "", phrase)
    found = DateDataParser(languages=["en"], settings=settings).get_date_data(words)
    if found.date_obj is None or found.period not in ("time", "day") or re.fullmatch(r"(at )?-?\d+", phrase):
        raise InputError(f"{phrase!r} does not name a moment or a day. {TIME_HELP}")
    return _instant(found.date_obj, phrase) if found.period == "time" else _part_of(found.date_obj.date())


def spell_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def spell_duration(seconds: float) -> str:
    for unit, size_s in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size_s:
            return f"{seconds / size_s:.0f} {unit}"
    return f"{seconds:.0f} s"
