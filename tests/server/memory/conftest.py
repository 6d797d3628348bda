"""The real server on a real socket, but in the test's process and without BaseX, so that each test has its own."""

import json
import os
import socket
from contextlib import AsyncExitStack, suppress
from urllib.parse import urlencode

import httpx
import pytest
import uvicorn
from websockets.asyncio.client import connect

from activemem_schemas.document import DocumentError, parse_xml
from activemem_schemas.names import M
from activemem_server.api.services import Services
from activemem_server.run import configure
from activemem_server.settings import Settings

TOKEN = "owner-token"


class Stream:
    def __init__(self, websocket):
        self.websocket = websocket

    async def next(self):
        return json.loads(await self.websocket.recv())

    async def take(self, count):
        return [await self.next() for _ in range(count)]

    async def say(self, message):
        await self.websocket.send(message if isinstance(message, str) else json.dumps(message))


class Site:
    """No periodic tasks run by themselves: a test calls the one that it is about."""

    def __init__(self, data, journal=None):
        self.data, self.journal = data, journal
        self.running = AsyncExitStack()

    async def start(self, **options):
        await self.running.aclose()
        listener = self.running.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.address = f"127.0.0.1:{listener.getsockname()[1]}"
        self.services = Services(Settings(self.data, TOKEN, 0, journal=self.journal, **options))
        self.running.push_async_callback(self.services.close)
        server = uvicorn.Server(configure(self.services))
        server.lifespan = server.config.lifespan_class(server.config)
        await server.startup([listener])
        self.running.push_async_callback(server.shutdown)
        self.http = await self.running.enter_async_context(
            httpx.AsyncClient(
                base_url=f"http://{self.address}",
                headers={"Authorization": f"Bearer {TOKEN}"},
                timeout=120,
                trust_env=False,
                verify=False,  # plain HTTP: this only saves loading the system's certificates
            )
        )
        return self

    async def post(self, xml, **headers):
        xml = xml.replace("@M", 'xmlns:m="urn:activemem"') if isinstance(xml, str) else xml
        return await self.http.post("/v1/documents", params=self.layer_for(xml), content=xml, headers=headers)

    def layer_for(self, xml):
        """Episodic, unless the document or its schema names a layer."""
        with suppress(DocumentError):
            root = parse_xml(xml)
            if root.tag in self.services.catalogue or root.get(M + "layer"):
                return {}
        return {"layer": "episodic"}

    async def insert(self, xml, **headers):
        reply = await self.post(xml, **headers)
        assert reply.status_code == 201, reply.text
        return reply.json()["id"]

    async def transact(self, *operations, **fields):
        """An operation that is a string is an insert."""
        operations = [{"action": "insert", "xml": each} if isinstance(each, str) else each for each in operations]
        for operation in operations:
            if "xml" in operation:
                xml = operation["xml"].replace("@M", 'xmlns:m="urn:activemem"')
                operation |= self.layer_for(xml) | {"xml": xml}
        return await self.http.post("/v1/transactions", json={"operations": operations, **fields})

    async def upload(self, data, **parameters):
        return (await self.http.post("/v1/blobs", content=data, params=parameters)).json()["sha256"]

    async def ids(self, **parameters):
        found = []
        while True:
            page = (await self.http.get("/v1/documents", params=parameters)).raise_for_status().json()
            found += [each["id"] for each in page["documents"]]
            if not page["next"]:
                return found
            parameters["cursor"] = page["next"]

    async def open(self, path, token=TOKEN, options=None, **parameters):
        websocket = connect(
            f"ws://{self.address}{path}?{urlencode(parameters)}",
            additional_headers={"Authorization": f"Bearer {token}"} if token else {},
            **{"proxy": None, "max_size": None, "open_timeout": 120, "ping_interval": None} | (options or {}),
        )
        return Stream(await self.running.enter_async_context(websocket))

    async def subscribe(self, **parameters):
        stream = await self.open("/v1/events", **parameters)
        stream.ready = await stream.next()
        assert stream.ready.get("action") == "ready", stream.ready
        return stream

    async def refusal_of(self, **parameters):
        return (await (await self.open("/v1/events", **parameters)).next())["code"]


@pytest.fixture
async def new_site(tmp_path, request):
    """Not started yet, for tests that choose the settings. `ACTIVEMEM_TEST_POSTGRESQL=1` puts its journal there."""
    shared = os.environ.get("ACTIVEMEM_TEST_POSTGRESQL") and "embedded" not in request.fixturenames
    site = Site(tmp_path, request.getfixturevalue("postgresql").new_database() if shared else None)
    async with site.running:
        yield site


@pytest.fixture
def embedded():
    """For a test of SQLite's own file, which stays on that journal."""


@pytest.fixture
async def site(new_site):
    return await new_site.start()


@pytest.fixture
def without_index(monkeypatch):
    async def no_index(_):
        pass

    monkeypatch.setattr("activemem_server.index.Index.purge", no_index)
