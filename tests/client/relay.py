"""A TCP relay on loopback whose connections a test can cut."""

import asyncio
from contextlib import suppress

from activemem import Profile


class Relay:
    def __init__(self, server):
        self._server = server
        self._writers = set()
        self.deaf = False
        """While true, what the server says is dropped."""
        self.dropped = 0

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        port = self._listener.sockets[0].getsockname()[1]
        self.profile = Profile(url=f"http://127.0.0.1:{port}", token=self._server.token)
        return self

    async def __aexit__(self, *_):
        self._listener.close()
        self.cut()

    def cut(self):
        for writer in self._writers:
            writer.transport.abort()
        self._writers.clear()
        self.deaf = False

    async def _accept(self, near_reader, near_writer):
        self._writers.add(near_writer)
        with suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._server.port)
            self._writers.add(far_writer)
            await asyncio.gather(self._pump(near_reader, far_writer, False), self._pump(far_reader, near_writer, True))
        near_writer.close()

    async def _pump(self, reader, writer, from_server):
        try:
            while data := await reader.read(1 << 16):
                if from_server and self.deaf:
                    self.dropped += 1
                else:
                    writer.write(data)
        finally:
            writer.close()
