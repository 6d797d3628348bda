"""Examples, and the manual's phrases on every day of a leap year and the next, in zones with odd clocks."""

import calendar
import random
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from activemem import InputError
from activemem_schemas.times import zone_named
from activemem_server.objects.time_phrases import Clock

ZONES = ["UTC", "Europe/Berlin", "America/Santiago", "America/Havana", "Australia/Lord_Howe", "Pacific/Kiritimati"]
"""Santiago skips a midnight, Havana has one twice, Lord Howe changes by half an hour, and Kiritimati is 14 h ahead."""
DAYS = [date(2024, 1, 1) + timedelta(number) for number in range(731)]
HOURS = {"yesterday morning": (1, 5, 12), "yesterday afternoon": (1, 12, 18), "this evening": (0, 18, 24)}
HOURS |= {"last night": (1, 18, 30), "today": (0, 0, 24), "yesterday": (1, 0, 24)}


@pytest.fixture(params=ZONES)
def zone(request):
    return ZoneInfo(request.param)


def wall(zone, day, hours=0, minutes=0):
    return datetime(day.year, day.month, day.day, tzinfo=zone) + timedelta(hours=hours, minutes=minutes)


def instant(moment):
    """The span of one instant, or None where the clocks skipped or repeated it."""
    return (moment.timestamp(),) * 2 if moment.utcoffset() == moment.replace(fold=1).utcoffset() else None


def hours_of(zone, day, first=0, last=24):
    return wall(zone, day, first).timestamp(), wall(zone, day, last).timestamp()


def moments(zone):
    """A `now` in each day, and a clock time. Around a change of the clocks there are many, close to midnight."""
    dice = random.Random(zone.key)
    for day in DAYS:
        changes = wall(zone, day, -24).utcoffset() != wall(zone, day, 30).utcoffset()
        for _ in range(20 if changes else 1):
            now = wall(zone, day, minutes=dice.randrange(1440)).astimezone(UTC)
            yield dice, now, dice.choice([23, 0, 1, 2] if changes else range(24)), dice.choice([0, 15, 30, 59])


def phrases(zone, dice, now, hour, minute):
    """Phrases, with the first and last second that each means."""
    today, clock = now.astimezone(zone).date(), f"{hour:0{dice.choice([1, 2])}}:{minute:02}"

    def latest(minute, back=0, step=1):
        times = (wall(zone, today - timedelta(back + days), hour, minute) for days in (0, step))
        return instant(next(each for each in times if each.timestamp() <= now.timestamp()))

    yield clock, latest(minute)
    yield f"{hour % 12 or 12}{'ap'[hour // 12]}m", latest(0)
    yield f"yesterday at {clock}", latest(minute, 1)
    back = dice.choice([0, *range(7)])
    weekday = calendar.day_name[(today - timedelta(back)).weekday()].lower()
    yield f"{weekday} at {clock}", latest(minute, back, 7)
    yield f"last {weekday}", hours_of(zone, today - timedelta(back or 7))
    yield f"{today - timedelta(1)} {clock}", latest(minute, 1)
    yield f"{today - timedelta(1)}", hours_of(zone, today - timedelta(1))
    yield "yesterday", hours_of(zone, today - timedelta(1))
    for phrase, seconds in {"10m ago": 600, "2 days ago": 172_800, "two hours ago": 7200}.items():
        yield phrase, (now.timestamp() - seconds,) * 2
    for phrase, (back, first, last) in HOURS.items():
        yield phrase, hours_of(zone, today - timedelta(back), first, last)
    yield "this morning", hours_of(zone, today, 5 * (now >= wall(zone, today, 5)), 12)
    yield "just now", (now.timestamp(),) * 2
    yield "1h30m ago", (now.timestamp() - 5400,) * 2
    yield f"{today:%A}", hours_of(zone, today)
    in_utc = wall(UTC, now, hour, minute)
    yield f"{in_utc:%Y-%m-%dT%H:%M}Z", instant(in_utc)
    yield f"{in_utc:%H:%M} +00:00", instant(in_utc if in_utc <= now else in_utc - timedelta(1))
    named = today - timedelta(dice.choice([0, 1, 364, dice.randrange(365)]))
    yield f"{named.day} {named:%B}", hours_of(zone, named)


def understood(phrase, now, zone):
    try:
        first, last, _ = Clock(now, zone).span(phrase)
    except InputError as error:
        assert "clocks changed" in str(error)
        return None
    return first.timestamp(), round(last.timestamp())


def test_each_phrase_is_read_on_each_day(zone):
    for dice, now, hour, minute in moments(zone):
        for phrase, meant in phrases(zone, dice, now, hour, minute):
            assert understood(phrase, now, zone) == meant, f"{phrase!r} at {now.astimezone(zone)}"


@pytest.mark.parametrize("today", [date(2024, 2, 28), date(2024, 2, 29), date(2025, 3, 1), date(2027, 12, 31)])
def test_the_leap_day_is_the_latest_one(zone, today):
    leap_day = date(2024 if today >= date(2024, 2, 29) else 2020, 2, 29)
    assert understood("29 February", wall(zone, today, 12), zone) == hours_of(zone, leap_day)


MONDAY = Clock(datetime(2025, 3, 31, 13, tzinfo=UTC), zone_named("CET-1CEST,M3.5.0,M10.5.0/3"))
"""At 15:00, in a zone whose clocks went forward the day before."""
EXAMPLES = """
 1h30m  AGO | 03-31 13:30
10m | 03-31 14:50
half an hour ago | 03-31 14:30
about an hour and a half ago | 03-31 13:30
a quarter of an hour ago | 03-31 14:45
twenty-five minutes ago | 03-31 14:35
a couple of hours ago | 03-31 13:00
2 hours and 5 mins ago | 03-31 12:55
2 days ago | 03-29 14:00
two weeks ago | 03-17 14:00
a month ago | 02-28 15:00
2 months ago | 01-31 15:00
in the last hour | 03-31 14:00 | 03-31 15:00
the past 3 hours | 03-31 12:00 | 03-31 15:00
in the last half hour | 03-31 14:30 | 03-31 15:00
in the last week | 03-24 14:00 | 03-31 15:00
last week | 03-24 00:00 | 03-30 23:59
this week | 03-31 00:00 | 04-06 23:59
last month | 02-01 00:00 | 02-28 23:59
over the weekend | 03-29 00:00 | 03-30 23:59
in February | 02-01 00:00 | 02-28 23:59
the start of the month | 03-01 00:00
the day before yesterday | 03-29 00:00 | 03-29 23:59
earlier today | 03-31 00:00 | 03-31 23:59
last night | 03-30 18:00 | 03-31 05:59
last night at 11 | 03-30 23:00
at 2 last night | 03-31 02:00
Friday afternoon | 03-28 12:00 | 03-28 17:59
tuesday last week | 03-25 00:00 | 03-25 23:59
monday evening | 03-24 18:00 | 03-24 23:59
8 this morning | 03-31 08:00
9.30 am | 03-31 09:30
9:30 P.M. | 03-30 21:30
at 2 | 03-31 14:00
2:30 | 03-31 02:30
yesterday at 3:15 | 03-30 03:15
9:30 last night | 03-30 21:30
at two thirty | 03-31 14:30
2 o'clock | 03-31 14:00
at 3 in the morning | 03-31 03:00
at ten to nine | 03-31 08:50
14h30 | 03-31 14:30
12:00 CET | 03-31 13:00
12:00 CEST | 03-31 12:00
6am EST | 03-31 13:00
2025-03-01 14 | 03-01 14:00
3-Mar-2025 | 03-03 00:00 | 03-03 23:59
this time last week | 03-24 14:00
the first of February | 02-01 00:00 | 02-01 23:59
February twenty-first | 02-21 00:00 | 02-21 23:59
the night before last | 03-29 18:00 | 03-30 05:59
8-9am | 03-31 08:00 | 03-31 09:00
tuesday to friday | 03-25 00:00 | 03-28 23:59
between 2 and 3 hours ago | 03-31 12:00 | 03-31 13:00
between 2:30 and 4 pm yesterday | 03-30 14:30 | 03-30 16:00
02:30 | 03-31 02:30
at nine thirty | 03-31 09:30
half past nine | 03-31 09:30
a quarter to ten | 03-31 09:45
ten o'clock | 03-31 10:00
noon yesterday | 03-30 12:00
yesterday at 3 in the afternoon | 03-30 15:00
3 days ago at 9:15 | 03-28 09:15
12:00 UTC | 03-31 14:00
2025-03-01 9:30 | 03-01 09:30
2025-03-01 2:30 pm | 03-01 14:30
2025-03-01T14:30:00.5Z | 03-01 15:30
the 3rd of March | 03-03 00:00 | 03-03 23:59
March 3rd, 2025 at 4pm | 03-03 16:00
Monday 3 Mar | 03-03 00:00 | 03-03 23:59
on the 28th | 03-28 00:00 | 03-28 23:59
25/03/2025 | 03-25 00:00 | 03-25 23:59
between 8 and 9 | 03-31 08:00 | 03-31 09:00
between 2 and 4 | 03-31 14:00 | 03-31 16:00
between 11 and 1 pm | 03-31 11:00 | 03-31 13:00
yesterday between 2 and 4 pm | 03-30 14:00 | 03-30 16:00
between 8 and 9 on friday | 03-28 08:00 | 03-28 09:00
from 23:00 to 01:00 | 03-30 23:00 | 03-31 01:00
between Monday and Wednesday | 03-24 00:00 | 03-26 23:59
between 1 and 3 March | 03-01 00:00 | 03-03 23:59
between yesterday and 9 am | 03-30 00:00 | 03-31 09:00
"""


@pytest.mark.parametrize("example", EXAMPLES.strip("\n").splitlines())
def test_an_example_is_read_as_meant(example):
    text, *ends = example.split(" | ")
    assert [MONDAY.spell(each)[5:16] for each in MONDAY.span(text)[:2]] == [ends[0], ends[-1]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("03/04/2025", "day/month or month/day"),
        ("1.2.25 14:30", "day/month or month/day"),
        ("2025-10-26 02:30", "clocks changed"),
        ("yesterday at 3", "am or pm"),
        ("2pm IST", "unknown zone"),
        ("between 8:00 and 9:00 UTC", "zone in a range"),
        ("in 2 hours", "not understood"),
        ("2025-02-30", "not on the calendar"),
        ("31 April", "not on the calendar"),
        ("99999999999 weeks ago", "not on the calendar"),
        ("Friday 3 March", "is a Monday"),
        ("25:00", "not a time that a clock shows"),
        *((text, "not understood") for text in ("10", "teatime", "", "a while ago", "yesterday or so", "5 ms ago")),
    ],
)
def test_what_is_unclear_is_refused_by_name(text, cause):
    with pytest.raises(InputError, match=f"{text}.*{cause}"):
        MONDAY.span(text)


def test_the_callers_own_zone_decides_what_its_abbreviation_means():
    assert Clock(MONDAY.now, ZoneInfo("Asia/Shanghai")).moment("9:00 CST") == datetime(2025, 3, 31, 1, tzinfo=UTC)


def test_a_day_as_a_moment_is_its_end_or_now():
    assert MONDAY.moment("today") == MONDAY.now
    assert MONDAY.moment("yesterday") == MONDAY.span("yesterday").last
