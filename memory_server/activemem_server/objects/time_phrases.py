"""Times as people type and say them, in English. A phrase is read whole, or refused."""

import re
from calendar import monthrange
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from activemem_schemas.errors import InputError
from activemem_schemas.times import zone_named

_SMALL = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen"
NUMBERS = {word: n for n, word in enumerate([*_SMALL.split(), "eighteen", "nineteen"], 1)}
_TENS = {"twenty": 20, "thirty": 30, "forty": 40, "fifty": 50, "sixty": 60, "seventy": 70, "eighty": 80, "ninety": 90}
_NUMBER = re.compile(rf"\b(?:({'|'.join(_TENS)})(?:[ -]({'|'.join(list(NUMBERS)[:9])}))?|({'|'.join(NUMBERS)}))\b")
_FIRST = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_ORDINALS = [*_FIRST.split(), *(f"{word}th" for word in list(NUMBERS)[12:])]
_ORDINAL = re.compile(rf"\b(?:(twent|thirt)(?:ieth|y[ -]({'|'.join(_ORDINALS[:9])}))|({'|'.join(_ORDINALS)}))\b")
_REWORDINGS = {
    r"\b(about|around|roughly|approximately|exactly|earlier(?= (to|this|yes|on))) ": "",
    r"\b(a )?couple( of)?\b": "2",
    r"\b(a )?quarter of an hour": "15 min",
    r"\b3 quarters of an hour": "45 min",
    r"\b(half (an? )?|a half[ -])(?=hour|day|minute|year)": "0.5 ",
    r"\ban? (?=second|min|hr|hour|day|week|fortnight|month|year)": "1 ",
    r"(\d+) and a half ": r"\1.5 ",
    r"(\d+) (\w+) and a half\b": r"\1.5 \2",
    r"\b(noon|midday)\b": "12pm",
    r"\bmidnight\b": "12am",
    r"(?<![a-z])([ap])\.m\b\.?": r"\1m",
    r"\b(a )?quarter (past|to) ": r"15 min \2 ",
    r"\bhalf past ": "30 min past ",
    r"(?:\bat )?\b(\d\d?) ?o'? ?clock\b": r"at \1",
    r"\bat (5|10|20|25) to ": r"\1 min to ",
    r"^(at )?this time yesterday$": "1 day ago",
    r"^(at )?this time last (week|month|year)$": r"1 \2 ago",
    r"\bthe night before last\b": "day before yesterday night",
    r"\b(\d\d?)-([a-z]{3,})-(\d{4})\b": r"\1 \2 \3",
    r"^(\d{4}-\d\d-\d\d \d\d)$": r"\1:00",
    r"\bso far (?=t)|(?<=\w) so far$": "",
    r"\b(\d\d?)h(\d\d)\b(?! (ago|back|earlier|min))": r"\1:\2",
    r"\bat (0?\d|1[0-2])([0-5]\d)(?= |$|[ap]m)": r"at \1 \2",  # as Whisper writes "nine thirty"
    r"\btonight\b": "this night",
    r"\bovernight\b": "last night",
}
_SECONDS = {"s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60, "h": 3600, "hr": 3600, "hour": 3600}
_SECONDS |= {"d": 86400, "day": 86400, "w": 604800, "wk": 604800, "week": 604800, "fortnight": 1209600}
_MONTHS_IN = {"mo": 1, "month": 1, "y": 12, "yr": 12, "year": 12}
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?) ?([a-z]{2,}?(?=s\b)|[a-z]+)s?(?:,? and |[, ]*)")
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS = ("january", "february", "march", "april", "may", "june", "july", "august",
           "september", "october", "november", "december")  # fmt: skip
_DAYS_BACK = {"": 0, "today": 0, "yesterday": 1, "day before yesterday": 2, "tomorrow": -1}
_HOURS = {"morning": (5, 12), "afternoon": (12, 18), "evening": (18, 24), "night": (18, 30)}
_OFFSETS = {"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3}
_OFFSETS |= {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "jst": 9}
"""In hours. The caller's own zone comes first, as some names, such as CST, are used in several parts of the world."""
_PART = re.compile(rf"(?:\b(?:in the|at|during the) )?\b({'|'.join(_HOURS)})\b")
_CLOCK = re.compile(
    r"(?<![^ ])(?P<at>at )?(?:(?P<by>\d\d?)(?: min\w* (?P<to>to)|(?: min\w*)? past) )?(?P<hour>\d\d?)"
    r"(?:(?:(?P<written>[:.])|(?(at) | (?=\d\d ?[ap]m)))(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d(?:\.\d+)?))?)? ?(?P<half>[ap]m)?"
    r"(?: ?(?P<zone>z|utc|gmt|[cew]et|(?!last|past)[a-z]{1,2}[sd]t|(?:utc|gmt)?[+-]\d\d?(?::?\d\d)?))?(?![^ ,])"
)
_RANGES = (
    re.compile(r"(.*?)\bbetween (.+?) and (.+)"),
    re.compile(r"(.*?)\bfrom (.+?) (?:to|until|till|through) (.+)"),
    re.compile(r"()(.+?)(?<! min)(?<! minutes)(?<! mins)(?<! up) (?:to|through) (.+)"),
    re.compile(r"(.*?)(?:\b(?:from|between) )?(?<![^ ])(\d\d?(?::\d\d)?(?: ?[ap]m)?)-(\d\d?(?::\d\d)? ?[ap]m.*)"),
)
_NAMED_DATE = re.compile(r"(?:([a-z]+) )??(?:(\d\d?) ?([a-z]+)|([a-z]+) (\d\d?)(?:st|nd|rd|th)?)(?: (\d{4}))?")
_ISO = re.compile(r"\d{4}-?\d\d-?\d\d[t ]\d\d[\d:.,z+-]*")
TICK = timedelta(microseconds=1)
_LONGEST = 200


class NotATime(InputError):
    """The words are no time at all. Other errors are for a time that is ambiguous or impossible."""


class Span(NamedTuple):
    """The first and the last instant that a phrase covers. `ranged` says that it spells out both."""

    first: datetime
    last: datetime
    ranged: bool = False


@dataclass(frozen=True)
class Clock:
    """The moment and the zone that phrases are read by. What they leave open is the latest that has begun."""

    now: datetime
    zone: tzinfo

    def span(self, text: str) -> Span:
        try:
            if len(text) <= _LONGEST and (span := self._span(_reworded(text))):
                self.spell(span.first), self.spell(span.last)  # fails at the ends of the calendar
                return span
        except InputError as error:
            raise InputError(f"{text!r} {error}") from None
        except (OverflowError, ValueError) as error:
            raise InputError(f"{text!r} is not on the calendar: {error}") from None
        examples = "'10m ago', 'yesterday', 'this morning', 'last week', '14:30' or '2025-03-01 14:30'"
        raise NotATime(f"{text[:_LONGEST]!r} is not understood as a time: try {examples}")

    def moment(self, text: str) -> datetime:
        """The end of what a phrase covers, or now if that is still going on."""
        first, last, _ = self.span(text)
        return self.now if first <= self.now <= last else last

    def spell(self, moment: datetime) -> str:
        return f"{moment.astimezone(self.zone):%Y-%m-%d %H:%M:%S}"

    @property
    def today(self) -> date:
        return self.now.astimezone(self.zone).date()

    def _span(self, phrase: str) -> Span | None:
        if phrase in ("now", "just now", "right now"):
            return Span(self.now, self.now)
        if _ISO.fullmatch(phrase) and re.search(r"\d(t|\d \d\d:)", phrase):
            moment = datetime.fromisoformat(phrase.upper())
            return _instant(moment if moment.tzinfo else moment.replace(tzinfo=self.zone))
        if re.fullmatch(r"\d{9,10}(\.\d+)?", phrase):
            return _instant(datetime.fromtimestamp(float(phrase), UTC))
        if ends := next(filter(None, (each.fullmatch(phrase) for each in _RANGES)), None):
            return self._range(ends[1] + ends[2], ends[3])
        if earlier := self._before_now(re.sub(r" (ago|back|earlier)$", "", phrase)):
            return Span(earlier, earlier)
        phrase = re.sub(r"^(in|during|over|within|for|on) ", "", phrase)
        if edge := re.fullmatch(r"(?:at )?(?:the )?(?:start|beginning|(end)) of (.+)", phrase):
            whole = self._span(re.sub(r"^the (?=week$|month$|year$)", "this ", edge[2]).replace("the day", "today"))
            return whole and _instant(whole.last if edge[1] else whole.first)
        if days := self._days(phrase):
            return self._hours(days[0], 0, 24 * (days[1] - days[0]).days)
        recent = re.fullmatch(r"(?:the |this )?(?:last|past|previous) (.+)", phrase)
        if recent and (earlier := self._before_now(recent[1]) or self._before_now(f"1 {recent[1]}")):
            return Span(earlier, self.now)
        return self._within_a_day(phrase)

    def _before_now(self, length: str) -> datetime | None:
        amounts = _AMOUNT.findall(length)
        if not amounts or _AMOUNT.sub("", length) or any(unit not in _SECONDS | _MONTHS_IN for _, unit in amounts):
            return None
        months, fraction = divmod(sum(float(count) * _MONTHS_IN.get(unit, 0) for count, unit in amounts), 1)
        seconds = sum(float(count) * _SECONDS.get(unit, 0) for count, unit in amounts)
        local = self.now.astimezone(self.zone)
        month = _month(local.year, local.month - int(months))
        day = min(local.day, monthrange(month.year, month.month)[1])
        return local.replace(month.year, month.month, day).astimezone(UTC) - timedelta(30 * fraction, seconds)

    def _days(self, phrase: str) -> tuple[date, date] | None:
        """A week, weekend, month or year of the calendar: its first day, and the day after it."""
        today = self.today
        if re.fullmatch(r"(the|this|last) weekend", phrase):
            saturday = today - timedelta((today.weekday() - 5) % 7 + 7 * (today.weekday() > 4 and "last" in phrase))
            return saturday, saturday + timedelta(2)
        if named := re.fullmatch(r"(this|last) (week|month|year)|the (week|month|year) before last", phrase):
            back, unit = {"this": 0, "last": 1}.get(named[1], 2), named[2] or named[3]
            if unit == "week":
                monday = today - timedelta(today.weekday() + 7 * back)
                return monday, monday + timedelta(7)
            if unit == "year":
                return date(today.year - back, 1, 1), date(today.year - back + 1, 1, 1)
            return _month(today.year, today.month - back), _month(today.year, today.month - back + 1)
        named = re.fullmatch(r"(last )?([a-z]+)(?: (\d{4}))?", phrase)
        if named and (month := _number_of(named[2], _MONTHS)):
            year = int(named[3] or today.year - (month + bool(named[1]) > today.month))
            return _month(year, month), _month(year, month + 1)
        return None

    def _day(self, words: str, today: date) -> date | None:
        """The latest day, up to today, that the words fit. Any day fits no words."""
        words = " ".join(re.sub(r"\b(on|the|of)\b|,|(?<=\d)(st|nd|rd|th)\b(?=.)", " ", words).split())
        if (back := _DAYS_BACK.get(words)) is not None:
            return today - timedelta(back)
        if ago := re.fullmatch(r"(\d+) (day|week)s? ago", words):
            return today - timedelta(int(ago[1]) * (7 if ago[2] == "week" else 1))
        named = re.fullmatch(r"(last week |last |this )?([a-z]+)( last week)?", words)
        if named and (weekday := _number_of(named[2], _WEEKDAYS)):
            back = today.isoweekday() - weekday
            return today - timedelta(back + 7 if "week" in words else back % 7 or 7 * (named[1] == "last "))
        if ordinal := re.fullmatch(r"(\d\d?)(?:st|nd|rd|th)", words):
            days = (today - timedelta(back) for back in range(63))
            return next((day for day in days if day.day == int(ordinal[1])), None)
        return _date(words, today)

    def _hours(self, day: date, first: int, last: int) -> Span:
        midnight = datetime.combine(day, time(), self.zone)
        start, end = ((midnight + timedelta(hours=hour)).astimezone(UTC) for hour in (first, last))
        return Span(start, end - TICK)

    def _within_a_day(self, phrase: str) -> Span | None:
        """A day, a part of it and a time on the clock, each optional, in any order."""
        reading, words = _clock_in(phrase)
        if part := _PART.search(words):
            words = _PART.sub("", words, 1).strip()
            words = {"this": "today", "last": "yesterday"}.get(words, words)
        if reading:
            return self._on_the_clock(reading, words, part[1] if part else None)
        if not (part or re.sub(r"\b(on|the|of)\b|[ ,]", "", words)) or not (day := self._day(words, self.today)):
            return None
        hours = _HOURS[part[1]] if part else (0, 24)
        if part and part[1] == "morning" and self._hours(day, *hours).first > self.now:
            hours = 0, hours[1]  # for one who asks before five, the morning has begun
        if self._hours(day, *hours).first > self.now and _recurs(words):
            day = self._day(words, day - timedelta(1)) or day
        return self._hours(day, *hours)

    def _on_the_clock(self, reading: re.Match[str], words: str, part: str | None) -> Span | None:
        if not self._day(words, self.today):
            return None
        zone = self._zone(reading["zone"]) if reading["zone"] else self.zone
        today, times = self.now.astimezone(zone).date(), _times_of_day(reading, either=bool(part))
        if part:
            first, last = (timedelta(hours=hour) for hour in ((0, 12) if part == "morning" else _HOURS[part]))
            times = [t for t in (*times, *(t + timedelta(1) for t in times)) if first <= t <= last][:1]
        elif words not in ("", "today") and len(times) > 1:
            if timedelta(hours=1) <= times[0] < timedelta(hours=7):
                raise InputError("could be at night or in the afternoon: add am or pm")
            times = times[1:] if reading["hour"] == "12" else times[:1]
        days = [self._day(words, today - timedelta(back)) for back in range(1 + _recurs(words))]
        moments = [datetime.combine(day, time(), zone) + each for day in days if day for each in times]
        past = [each for each in moments if each.timestamp() <= self.now.timestamp()]
        return _instant(max(past) if past else min(moments)) if moments else None

    def _zone(self, name: str) -> tzinfo:
        if not name.isalpha():
            return zone_named(name.lstrip("utcgm"))
        for season in (datetime(self.now.year, month, 1, tzinfo=self.zone) for month in (1, 7)):
            if season.tzname() == name.upper():
                return zone_named(f"{season:%z}")
        if name not in _OFFSETS:
            raise InputError(f"has the unknown zone {name.upper()}: give its offset, as in +01:00")
        return zone_named(f"{_OFFSETS[name]:+}")

    def _range(self, start: str, end: str) -> Span | None:
        """The two ends share what only one of them says, as in "between 2 and 4 pm yesterday"."""
        (opens, start_day), (closes, end_day) = _clock_in(_as_clock(start)), _clock_in(_as_clock(end))
        if start.isdigit() and (unit := re.fullmatch(r"\d+( ?[a-z]+ (?:ago|back))", end)):
            start += unit[1]
        elif start.isdigit() and (month := re.fullmatch(r"\d\d?(?:st|nd|rd|th)? (.+)", end)) and _date(end, self.today):
            start = f"{start} {month[1]}"
        elif opens and closes and not (start_day and end_day):
            start = f"{start_day or end_day} {opens[0]}"
            if closes["half"] and len(_times_of_day(opens, either=True)) > 1:
                before = int(opens["hour"]) % 12 <= int(closes["hour"]) % 12
                start += closes["half"] if before else {"am": "pm", "pm": "am"}[closes["half"]]
            if not (span := self._span(start.strip())):
                return None
            midnight = datetime.combine(span.first.astimezone(self.zone).date(), time(), self.zone)
            if closes["zone"] or opens["zone"]:
                raise InputError("has a zone in a range: give each end on its own, or leave the zone out")
            ends = (midnight + timedelta(n) + each for n in (0, 1) for each in _times_of_day(closes, either=True))
            return Span(span.first, _instant(min(each for each in ends if each > span.first)).last, True)
        last = self._span(_as_clock(end))
        first = self._span(_as_clock(start))
        if first and last and first.first > last.last and _recurs(start):
            first = replace(self, now=last.last)._span(_as_clock(start))
        if first and last and first.first > last.last:
            first, last = last, first
        return first and last and Span(first.first, last.last, True)


def in_digits(words: str) -> str:
    return _NUMBER.sub(lambda n: str(_TENS.get(n[1], 0) + NUMBERS.get(n[2] or n[3], 0)), words)


def _reworded(text: str) -> str:
    phrase = " ".join(text.lower().replace("\u2019", "'").split())
    if re.search(r"(^|\bon )the \S+$", phrase) or _names_a_month(phrase):
        phrase = _ORDINAL.sub(_day_of_month, phrase)
    phrase = in_digits(phrase)
    phrase = re.sub(r"^(around|about) (?=\d+$)", "at ", phrase)
    for pattern, replacement in _REWORDINGS.items():
        phrase = re.sub(pattern, replacement, phrase)
    return phrase


def _day_of_month(ordinal: re.Match[str]) -> str:
    tens, ones = ordinal[1], ordinal[2] or ordinal[3]
    return f"{(_TENS[f'{tens}y'] if tens else 0) + (_ORDINALS.index(ones) + 1 if ones else 0)}th"


def _as_clock(end: str) -> str:
    """In a range, a bare number is an hour."""
    if _clock_in(end)[0] or _names_a_month(end):
        return end
    return re.sub(r"(?<![^ ])(\d\d?)(?=$| (yesterday|today|this|last|on|in|at)\b)", r"at \1", end, count=1)


def _names_a_month(words: str) -> bool:
    return any(_number_of(word, _MONTHS) for word in words.split())


def _clock_in(phrase: str) -> tuple[re.Match[str] | None, str]:
    """The time on the clock, and the other words."""
    for found in _CLOCK.finditer(phrase):
        rest = f"{phrase[: found.start()]} {phrase[found.end() :]}".strip(" ,")
        hour_of_part = _PART.search(rest) and not ("ago" in rest or _names_a_month(rest))
        if hour_of_part or any(found[name] for name in ("at", "by", "minute", "half")):
            return found, " ".join(rest.split())
    return None, phrase


def _times_of_day(reading: re.Match[str], *, either: bool) -> list[timedelta]:
    """Since midnight. A spoken "three fifteen" may be in either half of the day; "3:15" only with `either`."""
    hour, minute, second = int(reading["hour"]), int(reading["minute"] or 0), float(reading["second"] or 0)
    if hour > (12 if reading["half"] else 24) or minute > 59 or second >= 60:
        raise InputError("is not a time that a clock shows")
    if reading["half"]:
        hours = [hour % 12 + 12 * (reading["half"] == "pm")]
    elif hour <= 12 and (either or not reading["written"]) and not reading["hour"].startswith("0"):
        hours = [hour % 12, hour % 12 + 12]
    else:
        hours = [hour]
    minute += int(reading["by"] or 0) * (-1 if reading["to"] else 1)
    return [timedelta(hours=each, minutes=minute, seconds=second) for each in hours]


def _recurs(words: str) -> bool:
    """Whether an earlier day fits the words too."""
    return not re.search(r"today|yesterday|tomorrow|ago|last|this|\d{4}", words)


def _date(words: str, today: date) -> date | None:
    if iso := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)|(\d{4})(\d\d)(\d\d)", words):
        return date(*map(int, filter(None, iso.groups())))
    if numbers := re.fullmatch(r"(\d\d?)[-/.](\d\d?)(?:[-/.](\d{4}|\d\d))?", words):
        (month, day), year = sorted((int(numbers[1]), int(numbers[2]))), numbers[3]
        if month != day <= 12:
            raise InputError("could be day/month or month/day: write it as 2025-03-01, or name the month")
    elif named := _NAMED_DATE.fullmatch(words):
        month, day, year = _number_of(named[3] or named[4], _MONTHS), int(named[2] or named[5]), named[6]
        if not month or (named[1] and not _number_of(named[1], _WEEKDAYS)):
            return None
    else:
        return None
    years = [int(year) + 2000 * (len(year) == 2)] if year else range(today.year, today.year - 9, -1)
    days = [date(each, month, day) for each in years if 0 < day <= monthrange(each, month)[1]]
    if not (found := next((each for each in days if year or each <= today), None)):
        raise InputError("is not on the calendar: that month has no such day")
    if not numbers and named and named[1] and _number_of(named[1], _WEEKDAYS) != found.isoweekday():
        raise InputError(f"contradicts itself: {found} is a {_WEEKDAYS[found.weekday()].title()}")
    return found


def _number_of(word: str, names: tuple[str, ...]) -> int:
    """From 1, by three letters or more; 0 if it is none of them."""
    return next((number for number, name in enumerate(names, 1) if len(word) > 2 and name.startswith(word)), 0)


def _month(year: int, month: int) -> date:
    """Its first day. The month may lie outside 1 to 12."""
    return date(year + (month - 1) // 12, (month - 1) % 12 + 1, 1)


def _instant(moment: datetime) -> Span:
    if moment.replace(fold=0).utcoffset() != moment.replace(fold=1).utcoffset():
        raise InputError("is ambiguous, as the clocks changed then: add the offset, as in +01:00")
    return Span(moment.astimezone(UTC), moment.astimezone(UTC))
