from datetime import UTC, datetime

import numpy as np

from activemem import Blob, Frame
from activemem_agents.pose.backlog import Backlog
from activemem_agents.pose.settings import BacklogSettings

PICTURE = Blob.of(b"picture")


def moment(time_s):
    return datetime.fromtimestamp(1e9 + time_s, UTC)


def frame(number, *, stored_s, last=False):
    time, stored = moment(number / 30), moment(stored_s)
    depth = PICTURE if number % 10 == 0 else None
    pictures = {"width": 1, "height": 1, "image": PICTURE, "depth": depth}
    return Frame(id=str(number), camera="head", time=time, stored=stored, last=last, **pictures)


def worked_on(count, cost_s):
    """The frames that are taken from a camera of 30 a second, and how long each has waited."""
    backlog, now_s, sent, taken = Backlog(BacklogSettings()), 0, 0, {}
    while sent < count or backlog:
        while sent < count and (sent / 30 <= now_s or not backlog):
            backlog.add(frame(sent, stored_s=sent / 30, last=sent == count - 1))
            sent += 1
        number = int(backlog.take(moment(now_s)).id)
        taken[number] = max(now_s - number / 30, 0)
        now_s = number / 30 + taken[number] + cost_s(number)
    return taken


def test_a_stall_is_made_up_in_small_steps_that_keep_the_depth_and_the_last_frame():
    taken = worked_on(295, lambda number: 1.5 if number == 50 else 0.06)
    assert {*range(0, 295, 10), 294} <= set(taken)
    assert np.diff(list(taken)).max() <= 7 and taken[290] < 0.2


def test_the_delay_is_bounded_when_it_can_never_keep_up():
    assert max(worked_on(900, lambda _: 0.5).values()) < 5


def test_the_last_frame_is_not_skipped_for_the_next_recording():
    backlog = Backlog(BacklogSettings())
    for number in (1, 2, 3):
        backlog.add(frame(number, stored_s=0, last=number == 2))
    assert [backlog.take(moment(0)).id for _ in range(2)] == ["2", "3"]
