"""Relays to one real server stand in for several servers. Only the relay that is `active` passes anything on."""

import asyncio
import ssl
from contextlib import AsyncExitStack, suppress

import orjson
import pytest

from activemem import Agent, BlockingMemory, Document, InputError, Memory, Profile, Unreachable, _servers, on, run_agent
from activemem_cli.system import free_port
from activemem_server.auth.certificate import own_certificate
from tests.client.relay import Relay
from tests.harness import until

STANDBY = 503, {"title": "Unavailable", "status": 503, "code": "unavailable", "detail": "this is a standby"}
HEALTH = {"version": "1", "protocol": 1, "time": "2027-01-01T00:00:00Z"}


class Memo(Document, layer="episodic"):
    text: str = ""


class Stand(Relay):
    answer = None
    """A status and a body to give in place of the server's."""
    heard = b""

    @property
    def url(self):
        return self.profile.url

    def fail(self, how):
        """A frozen one still passes calls on, so that they are applied but never answered."""
        if how == "frozen":
            self.deaf = True
            return
        self.answer = STANDBY
        if how == "killed":
            self._listener.close()
        self.cut()

    async def _accept(self, reader, writer):
        if not self.answer:
            await super()._accept(reader, writer)
            return
        with suppress(OSError, asyncio.IncompleteReadError):
            self.heard += await reader.readuntil(b"\r\n\r\n")
            status, body = self.answer[0], orjson.dumps(self.answer[1])
            writer.write(b"HTTP/1.1 %d -\r\nConnection: close\r\nContent-Length: %d\r\n\r\n" % (status, len(body)))
            writer.write(body)
        writer.close()


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    quick = _servers.Timing(check_every_s=0.05, head_start_s=0.05, search_every_s=0.02, takeover_s=60)
    monkeypatch.setattr(_servers, "TIMING", quick)


@pytest.fixture
async def pair(server, memory):
    async with Stand(server) as first, Stand(server) as second:
        second.answer = STANDBY
        yield first, second, Profile(url=f"{first.url}, {second.url}/", token=server.token)


@pytest.mark.parametrize("how", ["killed", "frozen", "deposed"])
async def test_writes_and_events_follow_a_takeover_with_no_gap_and_no_repeat(pair, memory, how):
    first, second, profile = pair
    async with Memory.connect(profile=profile) as client, client.subscribe("/memo") as events:
        await client.insert(Memo(text="before"))
        first.deaf = True
        calls = asyncio.gather(
            client.insert(Memo(text="socket")),
            client.request("POST", "/v1/documents", content=Memo(text="http").to_xml()),
            client.request("POST", "/v1/transactions", json={"operations": [_insert("bare")]}),
            client.request("POST", "/v1/transactions", json={"operations": [_insert("keyed")], "key": how}),
        )

        async def all_are_applied():
            return len(await memory.find(Memo)) == 5

        await until(all_are_applied)
        first.fail(how)
        await until(lambda: second.heard)
        assert b"authorization" not in second.heard.lower()
        second.answer = None
        await calls
        await client.insert(Memo(text="after"))
        stored = [memo.text for memo in await client.find(Memo)]
        assert sorted(stored) == ["after", "bare", "before", "http", "keyed", "socket"]
        assert [(await events.next()).document.text for _ in stored] == stored
        assert client.url == second.url


def _insert(text):
    return {"action": "insert", "xml": Memo(text=text).to_xml()}


async def test_an_idle_agent_leaves_a_frozen_server_and_keeps_its_lease(pair, memory):
    first, second, profile = pair
    starts, seen = [], []

    class Reader(Agent):
        name = "takeover-reader"

        async def start(self):
            starts.append(self.memory.lease)

        @on("/memo", resume=True)
        async def read(self, event):
            seen.append(event.document.text)

    running = asyncio.create_task(run_agent(Reader, profile=profile))
    await until(lambda: starts)
    first.fail("frozen")
    await memory.insert(Memo(text="meanwhile"))
    second.answer = None
    await until(lambda: seen)
    running.cancel()
    await asyncio.wait([running])
    assert (len(starts), seen) == (1, ["meanwhile"])


async def test_a_silent_server_is_waited_for_while_no_other_is_active(pair):
    first, second, profile = pair
    async with Memory.connect(profile=profile) as client:
        first.deaf = True
        second.answer = 200, HEALTH | {"memory": "another"}
        call = asyncio.create_task(client.status())
        await until(lambda: second.heard.count(b"GET /health") > 5)
        assert not call.done()
        first.cut()
        await call
        assert client.url == first.url
        assert b"/v1/" not in second.heard


async def test_connecting_waits_out_a_takeover(pair):
    first, second, profile = pair
    first.fail("frozen")

    def connect():
        with BlockingMemory.connect(profile=profile) as client:
            return client.url

    connecting = asyncio.create_task(asyncio.to_thread(connect))
    await until(lambda: second.heard)
    second.answer = None
    assert await connecting == second.url


async def test_the_error_names_each_address_and_its_trouble(pair):
    first, second, _ = pair
    first.answer, closed = (404, "a web page"), f"http://127.0.0.1:{free_port()}"
    with pytest.raises(Unreachable) as raised:
        async with Memory.connect(f"{first.url},{second.url},{closed}", token="any", patience_s=0):
            pass
    for reason in ("not an activemem server", f"{second.url}: this is a standby", f"{closed}: it refuses connections"):
        assert reason in str(raised.value)


async def test_a_server_that_is_not_pinned_cannot_name_others(pair):
    first, second, _ = pair
    first.answer = 200, HEALTH | {"servers": [second.url, second.url.replace("http", "https")]}
    async with Memory.connect(first.url, token="any") as client:
        assert client._link.profile.urls == (first.url,)


async def test_a_pinned_server_names_the_others_and_each_must_show_its_certificate(tmp_path, monkeypatch):
    monkeypatch.setenv("ACTIVEMEM_PROFILE", str(tmp_path / "profile.json"))
    stands, urls = {name: Stand(None) for name in ("first", "stranger", "second")}, {}
    async with AsyncExitStack() as stack:
        for name, stand in stands.items():
            (folder := tmp_path / ("other" if name == "stranger" else "ours")).mkdir(exist_ok=True)
            certificate, key = own_certificate(folder, "127.0.0.1")
            (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
            listener = await asyncio.start_server(stand._accept, "127.0.0.1", 0, ssl=tls)
            stack.callback(listener.close)
            urls[name] = f"https://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        active = 200, HEALTH | {"servers": [*urls.values(), "http://127.0.0.1:1"]}
        stands["first"].answer, stands["stranger"].answer, stands["second"].answer = active, active, STANDBY
        Profile(url=urls["first"], token="secret", certificate=certificate.read_text()).save()
        async with Memory.connect():
            assert Profile.saved().urls == tuple(urls.values())
        stands["first"].answer = STANDBY
        with pytest.raises(Unreachable, match=f"{urls['stranger']}: its certificate is not trusted"):
            await stack.enter_async_context(Memory.connect(patience_s=0))
        stands["second"].answer = active
        assert (await stack.enter_async_context(Memory.connect())).url == urls["second"]
        assert not stands["stranger"].heard


def test_the_token_never_goes_in_clear_beside_tls():
    with pytest.raises(InputError, match="mixes https with http"):
        Profile.find("https://127.0.0.1:1,http://127.0.0.1:2", "token")
    pinned = Profile(url="https://a", token="t", certificate="pem", learned=("http://b", "https://c"))
    assert pinned.urls == ("https://a", "https://c")
