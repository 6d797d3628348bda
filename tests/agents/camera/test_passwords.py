"""A stream on loopback that wants a password, which is never to be seen anywhere."""

import base64
import os
import pty
import select
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import cv2
import numpy as np
import psutil
import pytest

from activemem import Camera, InputError
from activemem_agents.camera.address import Address
from activemem_agents.camera.source import Source
from activemem_cli import builtin_agents
from tests import harness

SECRET = "s3cret @:/?#%41+&= {token}'\"\\ü"
OTHER = "s3cret too"


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch):
    """Opening a stream changes it."""
    for name in ("no_proxy", "OPENCV_FFMPEG_LOGLEVEL"):
        monkeypatch.setenv(name, "")


@pytest.fixture
def host():
    """`/left` and `/right` each have a password of their own, and `/open` takes a token."""
    ended = threading.Event()
    jpeg = cv2.imencode(".jpg", np.full((48, 64, 3), 99, np.uint8))[1].tobytes()
    part = b"--next\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (len(jpeg), jpeg)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url, login = urlsplit(self.path), base64.b64decode(self.headers.get("Authorization", "")[6:]).decode()
            known = {"/left": f"me:{SECRET}", "/right": f"me:{OTHER}", "/plain": "me:s3cret"}
            admitted = login == known.get(url.path) or parse_qs(url.query) == {"key": [SECRET]}
            self.send_response(200 if admitted else 401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=next")
            self.end_headers()
            with suppress(OSError):
                self.wfile.write(part * 100 * admitted)
                while admitted and not ended.wait(0.05):
                    self.wfile.write(part)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as camera:
        threading.Thread(target=camera.serve_forever, args=[0.05]).start()
        yield f"127.0.0.1:{camera.server_port}"
        ended.set()
        camera.shutdown()


def test_each_of_a_pair_has_its_password_from_the_environment_or_a_file(host, monkeypatch, tmp_path):
    (tmp_path / "saved").write_text(OTHER + "\r\n", "utf-8-sig")
    monkeypatch.setenv("ACTIVEMEM_STREAM_PASSWORD", SECRET)
    monkeypatch.setenv("ACTIVEMEM_STREAM_RIGHT_PASSWORD_FILE", str(tmp_path / "saved"))
    with Source(f"http://me@{host}/left", right=f"http://me:{{right_password}}@{host}/right") as source:
        assert next(iter(source)).right is not None


def test_a_token_is_filled_in_and_does_not_go_through_a_proxy_or_into_the_name(host, monkeypatch):
    monkeypatch.setenv("ACTIVEMEM_STREAM_TOKEN", SECRET)
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{harness.free_port()}")
    with Source(url := f"http://{host}/open?key={{token}}") as source:
        monkeypatch.setenv("ACTIVEMEM_STREAM_TOKEN", OTHER)
        assert source.name == Address.parse(url).name


def test_a_password_in_the_url_works_with_a_warning_and_gives_the_same_name(host, caplog):
    with Source(f"http://me:s3cret@{host}/plain") as source:
        assert source.name == Address.parse(f"http://me@{host}/plain").name
    assert "ACTIVEMEM_STREAM_PASSWORD" in caplog.text and "s3cret" not in caplog.text


def test_what_is_missing_is_named(monkeypatch):
    with pytest.raises(InputError, match="set ACTIVEMEM_STREAM_TOKEN, or"):
        Address.parse("http://127.0.0.1/?key={token}")
    monkeypatch.setenv("ACTIVEMEM_STREAM_PASSWORD_FILE", "s3cret")
    with pytest.raises(InputError, match="_FILE names cannot be read: No such file or directory$"):
        Address.parse("rtsp://me@127.0.0.1/")


@pytest.mark.parametrize(
    "command",
    [
        "camera http://me:s3cret-wrong@HOST/plain --record take --no-publish",
        "camera http:/me:s3cret@HOST/plain --record take --no-publish",
        "calibrate http://me:s3cret@HOST/plain",
        "track http://me:s3cret@HOST/plain --box 1,1,9,9 --out out.csv",
        "teach mug http://HOST/open?key=s3cret",
    ],
)
def test_no_message_repeats_a_password_even_with_the_decoders_logs_on(host, tmp_path, command):
    verbose = os.environ | {"OPENCV_FFMPEG_LOGLEVEL": "56", "OPENCV_LOG_LEVEL": "DEBUG"}
    done = harness.run(*command.replace("HOST", host).split(), env=verbose, cwd=tmp_path, check=False)
    assert done.returncode == 1 and "s3cret" not in done.stderr + done.stdout


async def test_up_asks_for_the_password_and_hands_it_on_unseen(host, tmp_path):
    system = harness.Server(tmp_path)
    command = ["up", "--data", system.data, "--port", str(system.port), "--without", ",".join(builtin_agents.names())]
    ours, theirs = pty.openpty()
    with (
        system.http,
        os.fdopen(ours, "r+b", buffering=0) as terminal,
        os.fdopen(theirs),
        system.log.open("w") as log,
        subprocess.Popen(
            [*harness.COMMAND, *command, "--camera", f"http://me@{host}/left"],
            env=system.env | {"PYTHONUTF8": "1"},
            stdin=theirs,
            stderr=log,
            start_new_session=True,  # without the terminal of whoever runs the tests
        ) as up,
    ):
        try:
            await harness.until(lambda: "password of the stream" in system.log.read_text())
            terminal.write(SECRET.encode() + b"\n")
            await harness.until(lambda: "Publishing" in system.log.read_text() or up.poll())
            async with system.connect() as memory:
                (camera,) = await harness.until(lambda: memory.find(Camera))
            lines = [" ".join(child.cmdline()) for child in psutil.Process(up.pid).children()]
            assert any(" camera " in line for line in lines) and "s3cret" not in " ".join(lines)
            assert not select.select([terminal], [], [], 0)[0]  # nothing was echoed
        finally:
            up.terminate()
    assert camera.name == Address.parse(f"http://me:other@{host}/left").name
    assert not any(b"s3cret" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
