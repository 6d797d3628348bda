"""The server's side of the console: its files, and a sign-in that only its own page can use."""

import json

import httpx
import pytest
from cryptography.fernet import Fernet
from starlette.requests import HTTPConnection
from starlette.responses import Response
from websockets.sync.client import connect

from activemem_schemas.problems import Refusal
from activemem_server.auth import sessions, sign_outs
from activemem_server.auth.access import Access
from activemem_server.storage.private import PrivateFiles

NOTE = {"content": "<note/>", "params": {"layer": "episodic"}}


def new_code(server):
    return server.http.post("/v1/sign-in-links").json()["code"]


def call(server, method, path, headers, **options):
    return httpx.request(method, server.url + path, headers=headers, trust_env=False, timeout=120, **options)


def sign_in(server, code, **headers):
    return call(server, "POST", "/sign-in", {"Origin": server.url} | headers, json={"code": code})


@pytest.fixture
def page(server):
    return new_page(server)


def new_page(server):
    """The headers that the console's own requests carry."""
    reply = sign_in(server, new_code(server))
    cookie = reply.headers["set-cookie"].partition(";")[0]
    return {"Origin": server.url, "Cookie": cookie, "Activemem-Page-Key": reply.json()["page_key"]}


def test_the_page_is_served_under_a_strict_policy_and_revalidated(server):
    reply = call(server, "GET", "/", {})
    policy = reply.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert call(server, "GET", "/", {"If-None-Match": reply.headers["etag"]}).status_code == 304
    assert call(server, "GET", "/console/js/main.js", {}).headers["content-type"].startswith("text/javascript")
    assert call(server, "GET", "/console/%2e%2e/__init__.py", {}).status_code == 404


def test_a_link_needs_a_token_and_works_once(server):
    assert call(server, "POST", "/v1/sign-in-links", {}).status_code == 401
    code = server.cli("console", "--no-open").stdout.strip().removeprefix(f"{server.url}/#code=")
    cookie = sign_in(server, code).headers["set-cookie"]
    assert cookie.startswith(f"activemem-{server.port}=") and "HttpOnly" in cookie and "SameSite=strict" in cookie
    assert server.token not in cookie
    assert sign_in(server, code).status_code == 401


def test_the_console_reads_and_writes_but_cannot_hand_out_links(server, page):
    assert call(server, "GET", "/v1/session", page).json() == {"name": "owner", "read_only": False, "manage": True}
    assert call(server, "POST", "/v1/documents", page, **NOTE).status_code == 201
    assert call(server, "POST", "/v1/sign-in-links", page).status_code == 403


@pytest.mark.parametrize("half", ["Cookie", "Activemem-Page-Key"])
@pytest.mark.parametrize("value", ["", "nonsense", "A" * 43])
def test_neither_half_of_a_sign_in_works_alone(server, page, half, value):
    prefix = f"activemem-{server.port}=" if half == "Cookie" else ""
    assert call(server, "GET", "/v1/objects", page | {half: prefix + value}).status_code == 401


def test_other_sites_and_ports_are_refused(server, page):
    other_port = f"http://127.0.0.1:{server.port + 1}"
    for origin in (other_port, "https://site.example", "null"):
        assert call(server, "GET", "/v1/objects", page | {"Origin": origin}).status_code == 403
        assert call(server, "POST", "/v1/documents", page | {"Origin": origin}, **NOTE).status_code == 403
    assert call(server, "GET", "/v1/objects", page | {"Sec-Fetch-Site": "same-site"}).status_code == 403
    code = new_code(server)
    assert sign_in(server, code, Origin=other_port).status_code == 403
    assert sign_in(server, code).status_code == 200
    del page["Origin"]
    assert call(server, "POST", "/v1/documents", page, **NOTE).status_code == 403


def test_a_name_rebound_to_this_machine_is_refused(server, page):
    rebound = {"Host": f"site.example:{server.port}", "Origin": f"http://site.example:{server.port}"}
    assert call(server, "GET", "/", rebound).status_code == 403
    assert call(server, "GET", "/v1/objects", page | rebound).status_code == 403
    assert call(server, "GET", "/", {"Host": f"localhost:{server.port}"}).status_code == 200


def test_websockets_are_checked_too(server, page):
    def first_message(origin, key):
        options = {"origin": origin, "additional_headers": {"Cookie": page["Cookie"]}, "open_timeout": 120}
        url = f"ws://127.0.0.1:{server.port}/v1/events"
        with connect(url, subprotocols=["activemem", f"page.{key}"], proxy=None, **options) as socket:
            return json.loads(socket.recv(120))

    key = page["Activemem-Page-Key"]
    assert first_message(server.url, key)["action"] == "ready"
    assert first_message(f"http://127.0.0.1:{server.port + 1}", key)["status"] == 403
    assert first_message(None, key)["status"] == 403
    assert first_message(server.url, "A" * 43)["status"] == 401


def test_signing_out_ends_that_sign_in_and_its_sockets_and_no_other(server, page):
    def listen(page):
        options = {"origin": server.url, "additional_headers": {"Cookie": page["Cookie"]}, "open_timeout": 120}
        offers = ["activemem", f"page.{page['Activemem-Page-Key']}"]
        return connect(f"ws://127.0.0.1:{server.port}/v1/events", subprotocols=offers, proxy=None, **options)

    other = new_page(server)
    with listen(page) as ended, listen(other) as kept:
        assert [json.loads(socket.recv(120))["action"] for socket in (ended, kept)] == ["ready", "ready"]
        assert call(server, "POST", "/sign-out", page).status_code == 204
        assert json.loads(ended.recv(120))["status"] == 401
        server.http.post("/v1/documents", **NOTE).raise_for_status()
        assert json.loads(kept.recv(120))["action"] == "insert"
    assert call(server, "GET", "/v1/session", page).status_code == 401
    respelt = page | {"Activemem-Page-Key": page["Activemem-Page-Key"] + "="}
    assert call(server, "GET", "/v1/session", respelt).status_code == 401
    server.kill()
    server.start()
    assert [call(server, "GET", "/v1/session", each).status_code for each in (page, other)] == [401, 200]


class Visit:
    """Sessions under TLS, with a clock that the test moves."""

    def __init__(self, data):
        self.data, self.now = data, 1e9
        self.restart()
        self.headers = {"host": "laptop.local:8443", "origin": "https://laptop.local:8443"}

    def restart(self, memory="first"):
        self.access = Access("token")
        self.sessions = sessions.Sessions(self.access, PrivateFiles(self.data), memory, lambda: self.now)

    def new_browser(self):
        self.now += 2
        self.headers.pop("cookie", None)
        self.sign_in(self.sessions.new_code("token"))
        return dict(self.headers)

    def is_signed_in(self, headers):
        return self.access.methods[0](self.request(headers)) is not None

    def sign_out(self, headers):
        self.sessions.end(self.request(headers), Response())

    def request(self, headers=None):
        headers = [(name.encode(), value.encode()) for name, value in (headers or self.headers).items()]
        return HTTPConnection({"type": "http", "scheme": "https", "method": "GET", "path": "/v1", "headers": headers})

    def sign_in(self, code):
        response = Response()
        self.headers["activemem-page-key"] = self.sessions.begin(code, self.request(), response)
        self.headers["cookie"] = response.headers["set-cookie"].partition(";")[0]
        return response.headers["set-cookie"]


def test_codes_lapse_and_are_bounded_in_number(tmp_path):
    visit = Visit(tmp_path)
    first, *_, last = (visit.sessions.new_code("token") for _ in range(sessions.CODES_PER_CLIENT + 1))
    with pytest.raises(Refusal, match="expired"):
        visit.sign_in(first)
    visit.now += sessions.CODE_LIFETIME_S
    with pytest.raises(Refusal, match="expired"):
        visit.sign_in(last)


@pytest.mark.parametrize("cause", ["time", "token"])
def test_a_session_ends_with_its_time_or_its_token(cause, tmp_path):
    visit = Visit(tmp_path)
    assert "Secure" in visit.sign_in(visit.sessions.new_code("token"))
    assert visit.access.admit(visit.request()).name == "owner"
    if cause == "time":
        visit.now += sessions.SESSION_LIFETIME_S + 1
    else:
        visit.access.clients.clear()
    with pytest.raises(Refusal, match="valid token"):
        visit.access.admit(visit.request())


def test_signing_out_also_ends_the_cookies_that_the_browser_had_before(tmp_path):
    visit = Visit(tmp_path)
    earlier = visit.new_browser()
    visit.now += 1000
    visit.sign_in(visit.sessions.new_code("token"))
    assert visit.is_signed_in(earlier) and visit.headers["cookie"] != earlier["cookie"]
    visit.sign_out(visit.headers)
    assert not visit.is_signed_in(earlier)


def test_the_record_of_sign_outs_is_bounded_and_lets_none_back_in(tmp_path, monkeypatch):
    monkeypatch.setattr(sign_outs, "PER_CLIENT", 3)
    visit, ended, sizes = Visit(tmp_path), [], []
    for _ in range(8):
        ended.append(visit.new_browser())
        visit.sign_out(ended[-1])
        sizes.append((tmp_path / "sign-outs.json").stat().st_size)
    kept = visit.new_browser()
    visit.restart()
    assert sizes[-1] == sizes[3] and visit.is_signed_in(kept) and not any(map(visit.is_signed_in, ended))


@pytest.mark.parametrize("loss", ["damage", "restore"])
def test_losing_the_record_of_sign_outs_lets_none_back_in(tmp_path, loss):
    visit = Visit(tmp_path)
    visit.sign_out(ended := visit.new_browser())
    visit.now += 10
    (tmp_path / "sign-outs.json").write_text("{" if loss == "damage" else "{}")
    visit.restart("first" if loss == "damage" else "restored")
    assert not visit.is_signed_in(ended) and visit.is_signed_in(visit.new_browser())


def test_a_cookie_that_holds_only_a_token_works_until_it_is_signed_out(tmp_path):
    visit, key = Visit(tmp_path), Fernet.generate_key()
    sealed = Fernet(key).encrypt_at_time(b"token", int(visit.now)).decode().rstrip("=")
    visit.headers |= {"cookie": f"__Host-activemem-8443={sealed}", "activemem-page-key": key.decode().rstrip("=")}
    assert visit.is_signed_in(visit.headers)
    visit.sign_out(visit.headers)
    assert not visit.is_signed_in(visit.headers)
