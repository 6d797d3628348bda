"""An asyncio client for BaseX's socket protocol, which is the same from 9.7 to 12.

Every string ends with a NUL. In results, 0xFF escapes a NUL or another 0xFF; requests have no escape, so a string
that holds a NUL cannot be sent at all.
"""

import asyncio
import hashlib
import re
from collections.abc import Mapping

_QUERY, _CLOSE, _BIND, _RESULTS = b"\x00", b"\x02", b"\x03", b"\x04"
_ESCAPED = re.compile(b"\xff(.)", re.DOTALL)
_MAX_MESSAGE_BYTES = 1 << 20
_ITEMS_PER_TURN = 500  # a long result must not hold up the event loop

Value = str | bool | int | float


class BaseXError(Exception):
    """BaseX refused a request. The session can go on."""


class ReplyTooLargeError(Exception):
    """A reply passed its limit, so the session was closed."""


class ReplyBuffer:
    """Cuts received bytes into strings and status bytes, however they were split on the way."""

    def __init__(self) -> None:
        self._bytes = bytearray()
        self._searched = 0

    def __len__(self) -> int:
        return len(self._bytes)

    def feed(self, chunk: bytes) -> None:
        self._bytes += chunk

    def string(self) -> bytes | None:
        """The next string, or None until all of it has come."""
        while (end := self._bytes.find(0, self._searched)) >= 0:
            start = end
            while start and self._bytes[start - 1] == 0xFF:
                start -= 1
            if (end - start) % 2 == 0:
                raw = bytes(self._bytes[:end])
                del self._bytes[: end + 1]
                self._searched = 0
                return _ESCAPED.sub(rb"\1", raw) if 0xFF in raw else raw
            self._searched = end + 1
        self._searched = len(self._bytes)
        return None

    def byte(self) -> int | None:
        return self._bytes.pop(0) if self._bytes else None


def encode(*strings: str) -> bytes:
    if any("\0" in string for string in strings):
        raise ValueError("BaseX cannot be sent a NUL character")
    return b"".join(string.encode() + b"\0" for string in strings)


def _binding(name: str, value: Value) -> bytes:
    match value:
        case bool():
            return encode(name, str(value).lower(), "xs:boolean")
        case int():
            return encode(name, str(value), "xs:integer")
        case float():
            return encode(name, repr(value).replace("inf", "INF").replace("nan", "NaN"), "xs:double")
    if "\1" in value or "\2" in value:
        raise ValueError("BaseX would read U+0001 and U+0002 in a variable as separators")
    return encode(name, value, "xs:string")


def digest(user: str, password: str) -> str:
    return _md5(f"{user}:BaseX:{password}")


def _md5(text: str) -> str:
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()


class Session:
    """One connection, for one task at a time.

    A lost connection raises `ConnectionError`. After that, or after a cancellation, the session must be closed.
    """

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, silence_s: float | None) -> None:
        self._silence_s = silence_s
        self._reader, self._writer, self._buffer = reader, writer, ReplyBuffer()

    @classmethod
    async def open(cls, port: int, user: str, password: str, silence_s: float | None = None) -> "Session":
        """A silence of `silence_s` where an answer is due counts as a lost connection."""
        session = cls(*await asyncio.open_connection("127.0.0.1", port), silence_s)
        try:
            nonce = (await session._text()).rpartition(":")[2]
            session._writer.write(encode(user, _md5(digest(user, password) + nonce)))
            if await session._failed():
                raise ConnectionError(f"BaseX refused the password of {user}")
        except BaseException:
            session.close()
            raise
        return session

    def close(self) -> None:
        self._writer.transport.abort()

    async def command(self, command: str) -> str:
        if not command[:1].isalpha():
            raise ValueError("a BaseX command starts with a letter")  # a low first byte would name another request
        self._writer.write(encode(command))
        result, info = await self._text(), await self._text()
        if await self._failed():
            raise BaseXError(info)
        return result

    async def query(
        self, xquery: str, variables: Mapping[str, Value] = {}, *, max_items: int = 1000, max_bytes: int = 1 << 20
    ) -> list[str]:
        """Runs `xquery` with these external variables, and returns each item of its result, serialised."""
        bindings = [_binding(name, value) for name, value in variables.items()]
        handle = encode(await self._call(_QUERY + encode(xquery)))
        # One at a time: after a refusal BaseX forgets the query, and would read the next binding as commands.
        for binding in bindings:
            await self._call(_BIND + handle + binding)
        self._writer.write(_RESULTS + handle)
        items: list[str] = []
        while item := await self._string(max_bytes):  # each starts with a byte for its type, which is never 0
            items.append(item[1:].decode(errors="replace"))
            max_bytes -= len(item)
            if len(items) > max_items:
                self.close()
                raise ReplyTooLargeError
            if len(items) % _ITEMS_PER_TURN == 0:
                await asyncio.sleep(0)
        await self._check()
        await self._call(_CLOSE + handle)
        return items

    async def _call(self, request: bytes) -> str:
        self._writer.write(request)
        result = await self._text()
        await self._check()
        return result

    async def _check(self) -> None:
        if await self._failed():
            raise BaseXError(await self._text())

    async def _text(self) -> str:
        return (await self._string(_MAX_MESSAGE_BYTES)).decode(errors="replace")

    async def _string(self, max_bytes: int) -> bytes:
        while (string := self._buffer.string()) is None and len(self._buffer) <= max_bytes:
            await self._receive()
        if string is None or len(string) > max_bytes:
            self.close()
            raise ReplyTooLargeError
        return string

    async def _failed(self) -> bool:
        while (status := self._buffer.byte()) is None:
            await self._receive()
        return status != 0

    async def _receive(self) -> None:
        try:
            async with asyncio.timeout(self._silence_s):
                chunk = await self._reader.read(1 << 18)
        except TimeoutError:
            raise ConnectionError(f"BaseX did not answer for {self._silence_s} s") from None
        if not chunk:
            raise ConnectionError("BaseX closed the connection")
        self._buffer.feed(chunk)
