"""The index and the order of results, on vectors that are made here."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from activemem import ActiveMemError, Blob, Candidate, InputError
from activemem_agents.search.index import CandidateIndex
from activemem_agents.search.ranking import ranked
from activemem_agents.search.vectors import VectorIndex
from activemem_schemas.descriptors import Descriptors, Meaning
from activemem_schemas.kinds.candidates import Stay
from activemem_schemas.kinds.search import OnPlane, SearchRequest
from activemem_vision.arrays import unit
from activemem_vision.features.networks.graphs import in_bytes

EAST, NORTH = np.eye(2, 16, dtype=np.float32)


def at(minute):
    return datetime(2025, 1, 1, tzinfo=UTC) + timedelta(minutes=minute)


def candidate(id, vector, first=0, last=1, **fields):
    frame = {"camera": "a", "box": (0, 0, 9, 9), "width": 9, "height": 9, "crop_box": (0, 0, 9, 9)}
    packed = {"descriptors": Descriptors(vector, 0, 1, 0).pack(), "meaning": Meaning("0" * 12, vector).pack()}
    times = {"time": at(first), "last_seen": at(last), "crop_time": at(first)}
    return Candidate(id=id, networks="n", crop=Blob(sha256="0" * 64), **frame | packed | times | fields)


def found(index, **scope):
    near = index.like(Meaning("0" * 12, EAST), 9, 0.5, SearchRequest(limit=1, **scope))
    return near.ids if near else []


def test_what_is_within_the_scope_is_found_behind_many_that_are_nearer():
    index, crowd = CandidateIndex(), candidate("", EAST)
    for number in range(200):
        index.put(crowd.changed(id=f"near-{number}"))
    index.put(candidate("far", unit(EAST + NORTH), 10, 20, plane="shelf"))
    index.put(candidate("unlike", NORTH, 10, 20, plane="shelf"))
    assert found(index, since=at(5)) == found(index, planes=[OnPlane(plane="shelf")]) == ["far"]
    assert len(found(index)) == 9 and "far" not in found(index)


@pytest.mark.parametrize(("since", "until", "there"), [(0, 0, 1), (5, 9, 1), (6, 9, 0), (6, 10, 1), (21, 99, 0)])
def test_a_thing_was_not_there_while_it_was_away(since, until, there):
    index, before = CandidateIndex(), Stay(since=at(0), last_seen=at(5), gone=at(6))
    index.put(candidate("mug", EAST, 0, 20, returned=at(10), earlier=[before]))
    assert len(found(index, since=at(since), until=at(until))) == there


def test_a_sighting_that_is_not_yet_written_counts():
    index = CandidateIndex()
    index.put(candidate("mug", EAST))
    index.seen("mug", at(30))
    assert found(index, since=at(29)) == ["mug"]


def test_replaced_removed_and_damaged_candidates_are_not_found():
    index = CandidateIndex()
    for id in ("kept", "replaced", "removed", "damaged"):
        index.put(candidate(id, EAST))
    index.put(candidate("replaced", NORTH))
    index.discard("removed")
    with pytest.raises(InputError, match="damaged"):
        index.put(candidate("damaged", EAST, meaning="?"))
    assert found(index) == ["kept"]
    assert "removed" not in index.nearest(EAST[None], 9)


def test_meanings_from_other_weights_are_not_compared():
    index = CandidateIndex()
    index.put(candidate("old", EAST, meaning=Meaning("1" * 12, EAST).pack()))
    with pytest.raises(ActiveMemError, match="ACTIVEMEM_SEARCH_MODEL"):
        found(index)
    index.put(candidate("new", EAST))
    assert found(index) == ["new"]


def test_a_discarded_vector_is_overwritten_and_its_slot_used_again():
    index, vectors = VectorIndex(), np.random.default_rng(0).standard_normal((9, 64), np.float32)
    for key in range(6):
        index.add(key, vectors[key])
    for key in (1, 4, 2):
        index.discard(key)
    index.add(4, vectors[6])
    whole = bytes(index._index.save())
    assert [key for key, each in enumerate(in_bytes(vectors)[0]) if each.tobytes() in whole] == [0, 3, 5, 6]
    assert sorted(index.nearest(vectors[0], 9)) == [0, 3, 4, 5] and len(index._index) == 6


def test_usearch_is_loaded_only_by_the_index_and_leaves_onnxruntime_whole():
    program = (
        "import sys, activemem, activemem_cli.main, activemem_vision.features.networks; "
        "assert 'usearch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    subprocess.run([sys.executable, "-c", "import activemem_agents.search.vectors, onnxruntime"], check=True)


def test_one_things_latest_place_comes_first_but_not_a_twin_or_another_thing():
    things = {
        "best": (0.9, EAST, (0, 10)),
        "twin": (0.85, EAST, (5, 99)),
        "other": (0.8, NORTH, (50, 60)),
        "later": (0.7, EAST, (20, 30)),
        "latest": (0.6, EAST, (40, 45)),
        "doubtful": (0.4, EAST, (70, 80)),
    }
    order = list(ranked(*map(np.array, zip(*things.values(), strict=True)), same_thing=0.8))
    assert [list(things)[each.row] for each in order] == ["latest", "later", "best", "twin", "other", "doubtful"]
    assert [each.score for each in order] == [0.9, 0.9, 0.9, 0.85, 0.8, 0.4]
