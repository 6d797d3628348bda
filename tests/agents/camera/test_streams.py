"""Cameras on loopback: MJPEG, snapshots, files and RTSP, with and without TLS."""

import hashlib
import logging
import re
import socketserver
import ssl
import struct
import sys
import threading
import time
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler
from ipaddress import ip_address
from itertools import count, cycle, islice
from pathlib import Path

import cv2
import numpy as np
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from activemem import InputError
from activemem_agents.camera.address import Address
from activemem_agents.camera.live import LiveFeed, captures

CLIPS = Path(__file__).parents[2] / "vision/media/clips"
VARIABLE = "ACTIVEMEM_STREAM_CERTIFICATE"


def jpeg(level, size=(64, 48)):
    return cv2.imencode(".jpg", np.full((*size[::-1], 3), level, np.uint8))[1].tobytes()


def packets_of(name, how_many):
    packets = cv2.VideoCapture(str(CLIPS / name), cv2.CAP_FFMPEG, [cv2.CAP_PROP_FORMAT, -1])
    return [packets.read()[1].tobytes() for _ in range(how_many)]


H264 = packets_of("resized.mkv", 5)


def md5(*parts):
    return hashlib.md5(":".join(parts).encode()).hexdigest()


class Web(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path[1:].partition("?")[0]
        if name == "snapshot":
            said = dict(re.findall(r'(\w+)="?([^",]+)', self.headers.get("Authorization", "")))
            steps = (said.get(each, "") for each in ("nonce", "nc", "cnonce", "qop"))
            if said.get("response") != md5(md5("me", "camera", "s3cret"), *steps, md5("GET", self.path)):
                return self.answer([], 401, WWW_Authenticate='Digest realm="camera", nonce="7", qop="auth"')
            number = next(self.server.asked)
            return self.answer([jpeg(min(number * 10, 250))], 503 if number == 2 else 200, Content_Type="image/jpeg")
        if name == "mjpeg":  # without lengths, under another boundary than it says, and with a damaged picture
            pictures = [jpeg(50)[:99], *[jpeg(50)] * 9]
            parts = (
                b"--b\r\nContent-Type: image/jpeg\r\n\r\n%s\r\n" % each for each in pictures + [jpeg(9, (96, 54))] * 999
            )
            return self.answer(parts, Content_Type="multipart/x-mixed-replace; boundary=a")
        if name == "h264":
            return self.answer(cycle([b"".join(H264) * 99]))
        if name == "reshaping":
            return self.answer(cycle([(CLIPS / "reshaped.ts").read_bytes()]))
        others = {"page": b"<!DOCTYPE html>", "bag": b"#ROSBAG V2.0\n"}
        data = others.get(name) or (CLIPS / name).read_bytes()
        return self.answer([data], Content_Length=len(data))

    def answer(self, chunks, status=200, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        for chunk in chunks:
            self.wfile.write(chunk)
            time.sleep(0.01)

    def log_message(self, *_):
        pass


class Rtsp(socketserver.StreamRequestHandler):
    """H.264 over the connection itself."""

    packets = H264

    def handle(self):
        answers = {
            b"DESCRIBE": (b"", b"v=0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\n"),
            b"SETUP": (b"Session: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n", b""),
        }
        method = None
        while method != b"PLAY" and (request := b"".join(iter(lambda: self.rfile.readline().strip(), b""))):
            method, number = request.split()[0], re.search(rb"CSeq: (\d+)", request)[1]
            header, body = answers.get(method, (b"", b""))
            start = b"RTSP/1.0 200 OK\r\nCSeq: %s\r\nContent-Length: %d\r\n" % (number, len(body))
            self.wfile.write(start + header + b"\r\n" + body)
        numbers = count()
        for frame, packet in enumerate(cycle(self.packets) if method == b"PLAY" else ()):
            for unit in re.split(b"\0?\0\0\1", packet)[1:]:
                header = struct.pack(">cBHBBHII", b"$", 0, 12 + len(unit), 0x80, 96, next(numbers), frame * 9000, 1)
                self.wfile.write(header + unit)
            time.sleep(0.005)


class ReshapingRtsp(Rtsp):
    packets = packets_of("reshaped_trimmed.mp4", 18)


def certificate(path, name):
    """Self-signed, with its key in the same file."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name.from_rfc4514_string("CN=camera")
    made = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    if name:
        made = made.add_extension(x509.SubjectAlternativeName([name]), critical=False)
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(made.sign(key, hashes.SHA256()).public_bytes(pem) + secret)
    return path


@pytest.fixture
def serve(monkeypatch):
    """Gives the host and port. Each connection has the next of the `certificates`, until the last."""
    for name in ("no_proxy", "OPENCV_FFMPEG_LOGLEVEL", "SSL_CERT_FILE", VARIABLE):
        monkeypatch.setenv(name, "")

    def start(handler, *certificates):
        left = list(certificates)

        class Server(socketserver.ThreadingTCPServer):
            asked, daemon_threads = count(), True

            def finish_request(self, request, client):
                with suppress(OSError):
                    if left:
                        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                        context.load_cert_chain(left.pop(0) if left[1:] else left[0])
                        request = context.wrap_socket(request, server_side=True)
                    with request:
                        handler(request, client, self)

        server = stack.enter_context(Server(("127.0.0.1", 0), handler))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        stack.callback(server.shutdown)
        return f"127.0.0.1:{server.server_address[1]}"

    with ExitStack() as stack:
        yield start


def opened(url):
    return closing(LiveFeed(Address.parse(url)))


def test_a_snapshot_is_asked_for_again_also_after_a_failure_and_its_address_is_not_logged(serve, caplog):
    caplog.set_level(logging.DEBUG)
    with opened(f"http://me:s3cret@{(host := serve(Web))}/snapshot?key=s3cret") as feed:
        assert next(frame for frame in feed if frame.image.mean() > 25) and not feed.frame_count
    assert "is back" in caplog.text and "s3cret" not in caplog.text
    with pytest.raises(InputError, match="401 Unauthorized: check the user and password"):
        opened(f"http://me:wrong@{host}/snapshot")


def test_mjpeg_may_change_its_size(serve):
    with opened(f"http://{serve(Web)}/mjpeg") as feed:
        assert (feed.width, feed.height) == (64, 48)
        assert next(frame.image for frame in feed if frame.image.mean() < 20).shape == (54, 96, 3)


@pytest.mark.parametrize(("handler", "url"), [(Web, "http://{}/reshaping"), (ReshapingRtsp, "rtsp://{}/")])
def test_a_stream_that_changes_its_shape_is_neither_stretched_nor_lost(serve, caplog, handler, url):
    with opened(url.format(serve(handler))) as feed:
        for shape in ((64, 48, 3), (48, 64, 3), (64, 48, 3)):
            image = next(frame.image for frame in feed if frame.image.shape == shape)
            assert image[9, 9].tolist() == pytest.approx([64, 96, 128], abs=5)
    assert "lost" not in caplog.text


@pytest.mark.parametrize(
    ("name", "frames"), [("long_sound.mkv", 40), ("trimmed.mp4", 20), ("turned_variable_rate.mp4", 40)]
)
def test_a_file_is_played_whole(serve, name, frames):
    with opened(f"http://{serve(Web)}/{name}") as feed:
        assert len(list(feed)) == feed.frame_count == frames


@pytest.mark.parametrize(("name", "cause"), [("page", "is a web page"), ("bag", "is a ROS 1 bag")])
def test_what_is_no_video_is_named(serve, name, cause):
    with pytest.raises(InputError, match=cause):
        opened(f"http://{serve(Web)}/{name}")


SECURE = pytest.mark.parametrize(("handler", "url"), [(Web, "https://{}/h264"), (Rtsp, "rtsps://{}/stream")])


@SECURE
@pytest.mark.parametrize("name", [None, x509.DNSName("camera.invalid"), x509.IPAddress(ip_address("192.0.2.1"))])
def test_a_cameras_own_certificate_is_refused_until_it_is_trusted(serve, monkeypatch, tmp_path, handler, url, name):
    url = url.format(serve(handler, own := certificate(tmp_path / "it's; own|é.pem", name)))
    for trusted in ("", certificate(tmp_path / "other.pem", name)):
        monkeypatch.setenv(VARIABLE, str(trusted))
        with pytest.raises(InputError, match=f"not trusted: self.signed.*{VARIABLE}"):
            opened(url)
    monkeypatch.setenv(VARIABLE, str(own))
    with opened(url) as feed:
        assert [frame.image.shape for frame in islice(feed, 2)] == [(48, 64, 3)] * 2


@SECURE
def test_an_authority_vouches_only_for_the_host_that_it_names(serve, monkeypatch, tmp_path, handler, url):
    right = certificate(tmp_path / "right.pem", x509.IPAddress(ip_address("127.0.0.1")))
    monkeypatch.setenv("SSL_CERT_FILE", str(right))
    with opened(url.format(serve(handler, right))) as feed:
        assert feed.width == 64
    monkeypatch.setenv("SSL_CERT_FILE", str(wrong := certificate(tmp_path / "wrong.pem", x509.DNSName("a.invalid"))))
    with pytest.raises(InputError, match="not trusted: IP address mismatch"):
        opened(url.format(serve(handler, wrong)))


@pytest.mark.parametrize(("handler", "url", "honest"), [(Web, "https://{}/h264", 1), (Rtsp, "rtsps://{}/stream", 2)])
def test_the_connection_that_carries_the_pictures_is_verified_too(serve, monkeypatch, tmp_path, handler, url, honest):
    own, other = (certificate(tmp_path / name, None) for name in ("own.pem", "other.pem"))
    monkeypatch.setenv(VARIABLE, str(own))
    with pytest.raises(InputError):
        opened(url.format(serve(handler, *[own] * honest, other)))


def test_on_macos_a_webcam_is_tried_until_the_user_has_allowed_it(monkeypatch, caplog):
    capture, tries = cv2.VideoCapture(), count()

    class Webcam:
        def __init__(self, _):
            pass

        def open(self, _):
            return next(tries) == 3 and capture.open(str(CLIPS / "trimmed.mp4"))

        def __getattr__(self, name):
            return getattr(capture, name)

    with monkeypatch.context() as patch, ExitStack() as stack:
        patch.setattr(sys, "platform", "darwin")
        patch.setattr(cv2, "VideoCapture", Webcam)
        patch.setattr(time, "sleep", lambda _: None)
        assert len(list(captures.open_webcam(Address.parse("0"), stack, None, is_first=True).frames)) == 20
    assert "If macOS asks" in caplog.text
