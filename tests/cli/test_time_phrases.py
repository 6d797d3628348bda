"""The phrases of the manual's table, on every day of a leap year and the next, in zones with odd clocks."""

import calendar
import json
import random
import shutil
import subprocess
import time
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

import activemem_console
from activemem import InputError
from activemem_cli.time_phrases import parse_span

ZONES = ["UTC", "Europe/Berlin", "America/Santiago", "America/Havana", "Australia/Lord_Howe", "Pacific/Kiritimati"]
"""Santiago skips a midnight, Havana has one twice, Lord Howe changes by half an hour, and Kiritimati is 14 h ahead."""
DAYS = [date(2024, 1, 1) + timedelta(number) for number in range(731)]
HOURS = {"this morning": (0, 5, 12), "yesterday afternoon": (1, 12, 18), "this evening": (0, 18, 24)}
HOURS |= {"last night": (1, 18, 30), "today": (0, 0, 24), "yesterday": (1, 0, 24)}


@pytest.fixture(params=ZONES)
def zone(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield ZoneInfo(request.param)
    time.tzset()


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


def shared_phrases(zone, dice, now, hour, minute):
    """What the command and the console both take, with the first and last second that each means."""
    today, clock = now.astimezone(zone).date(), f"{hour:02}:{minute:02}"

    def latest(minute, back=0, step=1):
        times = (wall(zone, today - timedelta(back + days), hour, minute) for days in (0, step))
        return instant(next(each for each in times if each.timestamp() <= now.timestamp()))

    if hour not in (10, 11):  # which the console takes for either half of the day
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


def command_phrases(zone, dice, now, hour, minute):
    today = now.astimezone(zone).date()
    yield from shared_phrases(zone, dice, now, hour, minute)
    for phrase, (back, first, last) in HOURS.items():
        yield phrase, hours_of(zone, today - timedelta(back), first, last)
    yield "just now", (now.timestamp(),) * 2
    yield "1h30m ago", (now.timestamp() - 5400,) * 2
    yield f"{today:%A}", hours_of(zone, today)
    in_utc = wall(UTC, now, hour, minute)
    yield f"{in_utc:%Y-%m-%dT%H:%M}Z", instant(in_utc)
    yield f"{in_utc:%H:%M} +00:00", instant(in_utc if in_utc <= now else in_utc - timedelta(1))
    named = today - timedelta(dice.choice([0, 1, 364, dice.randrange(365)]))
    yield f"{named.day} {named:%B}", hours_of(zone, named)


def understood(phrase, now):
    try:
        first, last = parse_span(phrase, now)
    except InputError as error:
        assert "clocks changed" in str(error)
        return None
    return first.timestamp(), round(last.timestamp())


def test_the_command_reads_each_phrase_on_each_day(zone):
    for dice, now, hour, minute in moments(zone):
        for phrase, meant in command_phrases(zone, dice, now, hour, minute):
            assert understood(phrase, now) == meant, f"{phrase!r} at {now.astimezone(zone)}"


@pytest.mark.parametrize("today", [date(2024, 2, 28), date(2024, 2, 29), date(2025, 3, 1), date(2027, 12, 31)])
def test_the_leap_day_is_the_latest_one(zone, today):
    leap_day = date(2024 if today >= date(2024, 2, 29) else 2020, 2, 29)
    assert understood("29 February", wall(zone, today, 12)) == hours_of(zone, leap_day)


@pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")
def test_the_console_reads_each_phrase_on_each_day(zone):
    cases = [
        (phrase, each[1].timestamp(), meant) for each in moments(zone) for phrase, meant in shared_phrases(zone, *each)
    ]
    script = (Path(activemem_console.__file__).parent / "static/js/ask/when.js").read_text("utf-8")
    script += """
        const cases = JSON.parse((await import("node:fs")).readFileSync(0, "utf8"));
        const spans = cases.map(([phrase, now]) => parseWhen(phrase, new Date(now * 1000)));
        console.log(JSON.stringify(spans.map((span) => span && [span.start / 1000, span.end / 1000])));"""
    command = ["node", "--input-type=module", "--eval", script]
    spans = json.loads(subprocess.check_output(command, input=json.dumps(cases), text=True))
    for (phrase, now, meant), span in zip(cases, spans, strict=True):
        assert (span and tuple(span)) == meant, f"{phrase!r} at {datetime.fromtimestamp(now, zone)}"
