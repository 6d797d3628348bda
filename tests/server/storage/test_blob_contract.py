"""What every `BlobStore` must do."""

import hashlib
import math
import random
import time
from contextlib import closing, suppress

import pytest

from activemem_server.storage.blob_stores import store_at
from activemem_server.storage.blobs import SHARDS

DATA = b"pixels"
HASH = hashlib.sha256(DATA).hexdigest()


@pytest.fixture(params=["folder", "s3"])
def again(request, tmp_path, monkeypatch):
    """Gives the store as another process finds it."""
    where = str(tmp_path / "shared")
    if request.param == "s3":
        s3 = request.getfixturevalue("s3")
        where = s3.new_bucket()
        for name, value in s3.env.items():
            monkeypatch.setenv(name, value)
    return lambda: store_at(tmp_path, where)


@pytest.fixture
def blobs(again):
    blobs = again()
    blobs.mark(b"ours")
    return blobs


def listed(blobs, before_s=math.inf):
    return list(blobs.older_than(None, before_s))


def test_the_first_marker_stays(again):
    first, second = again(), again()
    assert (first.marker(), first.is_empty()) == (None, True)
    assert (first.mark(b"one"), second.mark(b"two"), second.marker(), second.is_empty()) == (*[b"one"] * 3, True)
    first.write(HASH, DATA)
    assert not second.is_empty()
    first.destroy(HASH)
    assert second.is_empty()


@pytest.mark.parametrize("size", [0, 6, 11 * 2**20])
def test_a_blob_outlasts_the_server_and_is_read_from_any_place(blobs, again, size):
    data = random.Random(0).randbytes(size)
    sha256 = hashlib.sha256(data).hexdigest()
    blobs.write(sha256, data)
    blobs = again()
    with blobs.open(sha256) as file:
        assert (file.read(), file.seek(3), file.read(2)) == (data, 3, data[3:5])
    assert (blobs.size(sha256), blobs.read_start(sha256, 4), listed(blobs)) == (size, data[:4], [sha256])
    shards = (sha256[:2], SHARDS[SHARDS.index(sha256[:2]) - 1])
    assert [list(blobs.older_than(shard, math.inf)) for shard in shards] == [[sha256], []]


def test_what_is_not_there_has_no_size_and_is_not_made_by_a_touch(blobs):
    blobs.touch(HASH)
    assert (blobs.size(HASH), blobs.is_empty(), blobs.destroy(HASH)) == (None, True, False)
    with pytest.raises(FileNotFoundError):
        blobs.open(HASH)


def test_an_upload_mends_a_damaged_copy(blobs):
    blobs.write(HASH, b"damaged")
    with closing(blobs.upload()) as upload:
        upload.write(DATA[:2])
        upload.write(DATA[2:])
        upload.keep(HASH)
    with blobs.open(HASH) as file:
        assert file.read() == DATA


def test_a_blob_is_stored_again_and_destroyed_while_somebody_reads_it(blobs):
    blobs.write(HASH, DATA)
    with blobs.open(HASH) as file:
        blobs.write(HASH, DATA)
        assert (blobs.destroy(HASH), blobs.size(HASH), file.read()) == (True, None, DATA)


def test_many_are_destroyed_at_once(blobs):
    hashes = [hashlib.sha256(bytes(size)).hexdigest() for size in range(3)]
    for size, sha256 in enumerate(hashes):
        blobs.write(sha256, bytes(size))
        blobs.touch(sha256)
    blobs.destroy_all([HASH, *hashes[1:]])
    assert listed(blobs) == hashes[:1]
    blobs.destroy_all(hashes)
    assert blobs.is_empty()


def test_an_upload_that_breaks_off_leaves_nothing(blobs):
    with closing(blobs.upload()) as upload:
        upload.write(DATA)
    assert blobs.is_empty()


def test_an_upload_outlasts_the_start_of_another_server(blobs, again):
    with closing(blobs.upload()) as upload:
        upload.write(DATA)
        again().mark(b"theirs")
        upload.keep(HASH)
    assert listed(blobs) == [HASH]


@pytest.mark.parametrize("renew", [lambda blobs: blobs.touch(HASH), lambda blobs: blobs.write(HASH, DATA)])
def test_a_blob_that_was_renewed_after_it_was_listed_is_not_collected(blobs, renew):
    blobs.write(HASH, DATA)
    moment = time.time()
    assert listed(blobs, moment) == [HASH]
    deadline = time.monotonic() + 60
    while listed(blobs, moment):  # a store's clock may be coarse
        assert time.monotonic() < deadline
        renew(blobs)
    assert (blobs.destroy(HASH, moment), blobs.size(HASH)) == (False, len(DATA))
    assert (blobs.destroy(HASH), blobs.size(HASH), blobs.is_empty()) == (True, None, True)


def test_another_process_reads_a_time_as_at_most_a_little_early(blobs, again):
    before_s = time.time()
    blobs.write(HASH, DATA)
    blobs.touch(HASH)
    assert (listed(again(), time.time()), listed(again(), before_s - 600)) == ([HASH], [])


class Killed(BaseException):
    pass


def freezing(check, meanwhile):
    """A lock that is found held `check` times. The process then freezes, wakes, and is killed at its next look."""
    answers = iter(range(check, 0, -1))

    def is_held():
        if not (left := next(answers, 0)):
            raise Killed
        if left == 1:
            meanwhile()
        return True

    return is_held


@pytest.mark.parametrize("check", [1, 2, 3])
@pytest.mark.parametrize("uploads", [False, True])
def test_a_frozen_server_takes_no_blob_that_its_successor_uses(blobs, again, check, uploads):
    successor, is_used = again(), []

    def use():
        successor.take_over()
        if uploads:
            successor.write(HASH, DATA)
        is_used.append(successor.size(HASH) is not None)

    blobs.write(HASH, DATA)
    with suppress(Killed):
        blobs.destroy(HASH, math.inf, freezing(check, use))
    if any(is_used):
        with again().open(HASH) as file:
            assert (file.read(), listed(again()), listed(successor)) == (DATA, [HASH], [HASH])
        assert successor.destroy(HASH)
    else:
        assert check == 3
    assert (successor.size(HASH), listed(again())) == (None, [])
    with pytest.raises(FileNotFoundError):
        again().open(HASH)
