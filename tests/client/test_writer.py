"""The writing end of `/v1/writes`."""

import asyncio
import itertools

import numpy as np
import orjson
import pytest
from websockets.asyncio.server import serve

from activemem import Profile, Refused
from activemem._blobs import Blobs
from activemem._link import Link
from activemem._writer import Writer
from activemem_schemas.problems import Refusal


async def test_writes_beyond_what_may_be_in_flight_wait_their_turn_and_keep_their_order(memory):
    sizes = [10, 700_000, 700_000, 10, 1_500_000, *[3000] * 500]
    written = await asyncio.gather(*(memory.insert(f"<a>{'x' * size}</a>", layer="feature") for size in sizes))
    assert [each.revision - written[0].revision for each in written] == list(range(len(sizes)))


@pytest.mark.parametrize("refusals", [1, 1000])
async def test_a_write_that_meets_an_unavailable_server_is_sent_again_while_patience_lasts(refusals):
    keys = []

    async def answer(socket):
        keys.append(orjson.loads(await socket.recv())["key"])
        refused = Refusal("unavailable", "this is a standby now").to_json()
        await socket.send(refused if len(keys) <= refusals else '{"results": [{"id": "a", "revision": 1}]}')
        await socket.wait_closed()

    async with serve(answer, "127.0.0.1", 0) as server:
        profile = Profile(url=f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", token="t")
        link = Link(profile, agent=None, patience_s=60 if refusals == 1 else 0)
        writer = Writer(link)
        if refusals == 1:
            assert (await writer.write({"key": "k"}))[0].revision == 1
            assert keys == ["k", "k"]
        else:
            with pytest.raises(Refused, match="standby"):
                await writer.write({"key": "k"})
        await writer.close()
        await link.aclose()


async def test_frames_bring_their_pictures_with_them_among_other_writes(server, memory, monkeypatch):
    monkeypatch.delattr(Blobs, "upload")
    images = [np.full((8, 8, 3), 10 * n, np.uint8) for n in range(10)]
    writes = [(memory.publish_frame(image), memory.insert("<a/>", layer="feature")) for image in images]
    for frame in (await asyncio.gather(*itertools.chain(*writes)))[::2]:
        assert server.http.get(f"/v1/blobs/{frame.image.sha256}").content == frame.image.data
