import time
from datetime import UTC, datetime

import pytest

from activemem import InputError
from activemem_cli.time_phrases import parse_moment, parse_span

NOW = datetime(2025, 3, 31, 13, tzinfo=UTC)
"""A Monday, 15:00 in the zone below, whose clocks went forward the day before."""


@pytest.fixture(autouse=True)
def _in_central_europe():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        ("10m ago", "03-31 12:50", None),
        (" 1h30m  AGO", "03-31 11:30", None),
        ("half an hour ago", "03-31 12:30", None),
        ("2 days ago", "03-29 13:00", None),
        ("yesterday", "03-29 23:00", "03-30 21:59"),
        ("this morning", "03-31 03:00", "03-31 09:59"),
        ("last night", "03-30 16:00", "03-31 03:59"),
        ("2025-03-01", "02-28 23:00", "03-01 22:59"),
        ("2025-03-01 14:30", "03-01 13:30", None),
        ("2025-03-01T14:30:00.5Z", "03-01 14:30", None),
        ("14:30", "03-31 12:30", None),
        ("4pm", "03-30 14:00", None),
        ("yesterday at 9:15", "03-30 07:15", None),
        ("last friday", "03-27 23:00", "03-28 22:59"),
        ("3 March", "03-02 23:00", "03-03 22:59"),
        ("25/03/2025", "03-24 23:00", "03-25 22:59"),
    ],
)
def test_times_are_read_in_the_local_zone(text, first, last):
    assert [f"{each.astimezone(UTC):%m-%d %H:%M}" for each in parse_span(text, NOW)] == [first, last or first]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("03/04/2025", "day/month or month/day"),
        ("1.2.25 14:30", "day/month or month/day"),
        ("2025-10-26 02:30", "clocks changed"),
        ("2025-02-30", "not an ISO date"),
        ("10", "does not name"),
        ("march", "does not name"),
        ("teatime", "does not name"),
        ("", "does not name"),
        ("99999999999 weeks ago", "too far off"),
    ],
)
def test_what_is_ambiguous_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_span(text, NOW)


def test_a_day_as_a_moment_is_its_end_or_now():
    assert parse_moment("today", NOW) == NOW
    assert parse_moment("yesterday", NOW) == parse_span("yesterday", NOW).last
