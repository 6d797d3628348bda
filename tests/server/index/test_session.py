"""The BaseX protocol client, against a scripted peer on loopback."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from activemem_server.index.session import BaseXError, ReplyBuffer, ReplyTooLargeError, Session, encode

AWKWARD_BYTES = st.lists(st.sampled_from([b"\0", b"\xff", b"\1", b"a"])).map(b"".join) | st.binary()


def escape(string):
    return string.replace(b"\xff", b"\xff\xff").replace(b"\0", b"\xff\0") + b"\0"


@given(st.lists(AWKWARD_BYTES), st.integers(1, 9))
def test_strings_survive_however_they_are_split(strings, size):
    stream, buffer, found = b"".join(map(escape, strings)), ReplyBuffer(), []
    for start in range(0, len(stream), size):
        buffer.feed(stream[start : start + size])
        while (string := buffer.string()) is not None:
            found.append(string)
    assert (found, len(buffer)) == (strings, 0)


@given(st.text(), st.text())
def test_a_nul_cannot_start_a_second_request(before, after):
    with pytest.raises(ValueError, match="NUL"):
        encode(f"{before}\0{after}")


async def query_peer_that_says(reply):
    async def talk(reader, writer):
        writer.write(b"BaseX:1\0\0" + reply)
        writer.write_eof()
        try:
            await reader.read()
        except ConnectionError:
            pass
        finally:
            writer.close()

    async with await asyncio.start_server(talk, "127.0.0.1", 0) as peer:
        session = await Session.open(peer.sockets[0].getsockname()[1], "user", "password")
        try:
            return await session.query("1", max_items=5, max_bytes=100)
        finally:
            session.close()


@settings(max_examples=50)
@given(st.lists(st.text(max_size=4), max_size=5), st.data())
def test_a_reply_that_is_cut_short_is_an_error_and_never_a_shorter_result(items, data):
    reply = b"0\0\0" + b"".join(b"\x26" + escape(item.encode()) for item in items) + b"\0\0" + b"\0\0"
    assert asyncio.run(query_peer_that_says(reply)) == items
    with pytest.raises(ConnectionError):
        asyncio.run(query_peer_that_says(reply[: data.draw(st.integers(0, len(reply) - 1))]))


@settings(max_examples=50)
@given(AWKWARD_BYTES)
def test_any_reply_ends_in_a_result_or_a_known_error(reply):
    try:
        items = asyncio.run(query_peer_that_says(b"0\0\0" + reply))
    except (BaseXError, ConnectionError, ReplyTooLargeError):
        return
    assert len(items) <= 5
