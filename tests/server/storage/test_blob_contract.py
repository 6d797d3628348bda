"""What every `BlobStore` must do."""

import hashlib
import math
import time

import pytest

from activemem_server.storage.blobs import SHARDS

DATA = b"pixels"
HASH = hashlib.sha256(DATA).hexdigest()


@pytest.fixture
def blobs(reopen):
    return reopen()[2]


def listed(blobs, before_s=math.inf):
    return [sha256 for shard in SHARDS for sha256 in blobs.older_than(shard, before_s)]


def test_a_blob_outlasts_the_server_and_is_read_from_any_place(blobs, reopen):
    blobs.write(HASH, DATA)
    blobs = reopen()[2]
    with blobs.open(HASH) as file:
        assert (file.read(), file.seek(3), file.read(2)) == (DATA, 3, b"el")
    assert (blobs.size(HASH), blobs.older_than(HASH[:2], math.inf), listed(blobs)) == (len(DATA), [HASH], [HASH])


def test_what_is_not_there_has_no_size_and_is_not_made_by_a_touch(blobs):
    blobs.touch(HASH)
    assert (blobs.size(HASH), blobs.destroy([HASH])) == (None, 0)
    with pytest.raises(FileNotFoundError):
        blobs.open(HASH)


async def test_an_upload_is_named_by_its_hash_and_mends_a_damaged_copy(blobs):
    async def chunks():
        yield DATA[:2]
        yield DATA[2:]

    blobs.write(HASH, b"damaged")
    assert await blobs.receive(chunks()) == (HASH, len(DATA))
    with blobs.open(HASH) as file:
        assert file.read() == DATA


def test_a_blob_is_stored_again_and_destroyed_while_somebody_reads_it(blobs):
    blobs.write(HASH, DATA)
    with blobs.open(HASH) as file:
        blobs.write(HASH, DATA)
        assert (blobs.destroy([HASH]), blobs.size(HASH), file.read()) == (1, None, DATA)


async def test_an_upload_that_breaks_off_leaves_nothing(blobs):
    async def chunks():
        yield DATA
        raise ConnectionError

    with pytest.raises(ConnectionError):
        await blobs.receive(chunks())
    assert listed(blobs) == []


@pytest.mark.parametrize("renew", [lambda blobs: blobs.touch(HASH), lambda blobs: blobs.write(HASH, DATA)])
def test_a_blob_that_was_renewed_after_it_was_listed_is_not_collected(blobs, renew):
    blobs.write(HASH, DATA)
    while not listed(blobs, moment := time.time()):
        pass
    deadline = time.monotonic() + 60
    while listed(blobs, moment):  # a store's clock may be coarse
        assert time.monotonic() < deadline
        renew(blobs)
    assert (blobs.destroy([HASH], moment), blobs.size(HASH)) == (0, len(DATA))
    assert (blobs.destroy([HASH]), blobs.size(HASH), listed(blobs)) == (1, None, [])
