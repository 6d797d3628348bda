"""Finding and fetching BaseX. The makers' site is played by a server on loopback."""

import hashlib
import io
import select
import socket
import socketserver
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from activemem_server.index import jar
from activemem_server.index.jar import JarError, Release, find_jar


def archive(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as zipped:
        for name, text in files.items():
            zipped.writestr(zipfile.ZipInfo(name), text)  # undated, so that the bytes are the same in every run
    return content.getvalue()


def jar_of(version):
    return archive({"org/basex/BaseXServer.class": "", "META-INF/MANIFEST.MF": f"Implementation-Version: {version}"})


RELEASE = archive({"basex/BaseX.jar": jar_of("12.2")})
SHA256 = hashlib.sha256(RELEASE).hexdigest()


@pytest.fixture(autouse=True)
def _no_basex_and_no_apt(monkeypatch, tmp_path):
    monkeypatch.delenv(jar.JAR_VARIABLE, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(jar, "_installed", list)


@pytest.fixture
def site():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.downloads += 1
            self.send_response(200 if self.path == "/BaseX.zip" else 404)
            self.end_headers()
            self.wfile.write(RELEASE)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.downloads, server.url = 0, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_several_fetches_at_once_download_once(site, tmp_path):
    release = Release(f"{site.url}/BaseX.zip", SHA256)
    with ThreadPoolExecutor(4) as pool:
        found = set(pool.map(lambda _: find_jar(tmp_path, release), range(4)))
    assert ([each.version for each in found], site.downloads) == ([(12, 2)], 1)


def test_a_damaged_cached_jar_is_fetched_again(site, tmp_path):
    release = Release(f"{site.url}/BaseX.zip", SHA256)
    find_jar(tmp_path, release).path.write_bytes(b"half")
    assert find_jar(tmp_path, release).version == (12, 2)


@pytest.mark.parametrize(("path", "sha256", "words"), [("BaseX.zip", "0", "SHA-256"), ("gone", SHA256, "404")])
def test_a_failed_fetch_says_why_and_what_to_do(site, tmp_path, path, sha256, words):
    with pytest.raises(JarError, match=f"{words}.*ACTIVEMEM_BASEX_JAR") as raised:
        find_jar(tmp_path, Release(f"{site.url}/{path}", sha256))
    assert "\n" not in str(raised.value)
    assert not list(tmp_path.rglob("*.jar"))


class Socks5(socketserver.BaseRequestHandler):
    """Takes one IPv4 connection without a password, as in RFC 1928."""

    def handle(self):
        self.request.recv(3)
        self.request.sendall(b"\5\0")
        asked = self.request.recv(10)
        self.server.target = socket.inet_ntoa(asked[4:8]), int.from_bytes(asked[8:])
        with socket.create_connection(self.server.target) as remote:
            self.request.sendall(b"\5\0\0\1" + bytes(6))
            other = {self.request: remote, remote: self.request}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


def use_proxy(monkeypatch, url):
    for name in ("no_proxy", "http_proxy", "https_proxy", "all_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setenv("all_proxy", url)


def test_the_download_goes_through_a_socks_proxy(site, tmp_path, monkeypatch):
    with socketserver.TCPServer(("127.0.0.1", 0), Socks5) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        use_proxy(monkeypatch, f"socks5://127.0.0.1:{proxy.server_address[1]}")
        assert find_jar(tmp_path, Release(f"{site.url}/BaseX.zip", SHA256)).version == (12, 2)
    assert proxy.target == site.server_address


def test_a_proxy_that_cannot_be_used_is_named_without_its_password(site, tmp_path, monkeypatch):
    use_proxy(monkeypatch, f"socks4://me:secret@127.0.0.1:{site.server_port}")
    with pytest.raises(JarError, match="proxy.*socks4") as raised:
        find_jar(tmp_path, Release(f"{site.url}/BaseX.zip", SHA256))
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(("content", "words"), [(b"text", "not a BaseX jar"), (jar_of("9.5"), "9.7 or later")])
def test_a_named_jar_that_is_unfit_is_refused(monkeypatch, tmp_path, content, words):
    (tmp_path / "named.jar").write_bytes(content)
    monkeypatch.setenv(jar.JAR_VARIABLE, str(tmp_path / "named.jar"))
    with pytest.raises(JarError, match=words):
        find_jar(tmp_path)
