"""The checker itself: it must reject each kind of wrong history."""

import pytest

from tests.faults.model import Get, History, Model, Operation, Snapshot, Stream, Version, Write

FIRST = Write(1, 2, [Operation("insert", "x", "a1"), Operation("insert", "y", "a2")], [1, 2])
SECOND = Write(3, 4, [Operation("replace", "x", "b3", 1)], [3])
X1, Y2, X3 = Version(1, "a1"), Version(2, "a2"), Version(3, "b3")
EVENTS = [(1, "insert", "x", "a1"), (2, "insert", "y", "a2"), (3, "leave", "x", None)]


def check(writes=(), **seen):
    Model(History([FIRST, SECOND, *writes], **seen)).check()


def test_a_right_history_passes():
    check(
        [Write(5, 6, [Operation("insert", "x", "a4")], None)],
        gets=[Get(2.5, 3.5, "x", X1), Get(2.5, 3.5, "x", X3)],
        snapshots=[Snapshot(5, 3, {"y": Y2}, "a")],
        streams=[Stream("a", 0, 3, EVENTS)],
    )


@pytest.mark.parametrize(
    ("seen", "words"),
    [
        ({"writes": [Write(5, 6, [Operation("remove", "y")], [3])]}, "given twice"),
        ({"writes": [Write(5, 6, [Operation("remove", "x", None, 1)], [4])]}, "should have been refused"),
        ({"writes": [Write(5, 6, [Operation("remove", "x")], None)]}, "no reason"),
        ({"writes": [Write(0, 0.5, [Operation("insert", "z", "a")], [4])]}, "ordered after"),
        ({"gets": [Get(5, 6, "x", X1)]}, "stale"),
        ({"snapshots": [Snapshot(5, 2, {"x": X1, "y": Y2})]}, "misses an acknowledged"),
        ({"snapshots": [Snapshot(0, 1, {"x": X1})]}, "half a transaction"),
        ({"snapshots": [Snapshot(5, 3, {"x": X3})]}, "differs"),
        ({"streams": [Stream("a", 0, 3, EVENTS[::2])]}, "a gap"),
        ({"streams": [Stream("a", 0, 3, EVENTS + EVENTS[-1:])]}, "repeat"),
    ],
)
def test_a_wrong_history_fails(seen, words):
    with pytest.raises(AssertionError, match=words):
        check(**seen)
