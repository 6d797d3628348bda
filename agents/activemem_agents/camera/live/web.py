"""Opens what an HTTP address gives: MJPEG, a snapshot, a video file, or another stream.

A camera may serve one viewer only, so the answer that tells which it is goes on to give the pictures.
"""

import itertools
import logging
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import httpx

from activemem.pictures import decode_image
from activemem_agents.camera.address import Address
from activemem_agents.camera.live.captures import TIMEOUT_S, Connection, open_by_ffmpeg, open_chunks
from activemem_agents.camera.live.certificates import context_for, not_reached
from activemem_schemas.errors import InputError
from activemem_vision.media.containers import check_not_another_kind
from activemem_vision.media.video import USUAL_FPS, Video, VideoFrame

_SNAPSHOTS_A_SECOND = 5.0
_HEAD_BYTES, _MOST_PICTURE_BYTES, _MOST_FETCHED_BYTES = 512, 64 << 20, 1 << 30
_JPEG = b"\xff\xd8\xff"
_LENGTH = re.compile(rb"content-length: *(\d{1,9})\s", re.IGNORECASE)
_NEXT_PART = re.compile(rb"content-type:", re.IGNORECASE)


def open_on_web(address: Address, stack: ExitStack) -> Connection:
    site = stack.enter_context(closing(_Site(address)))
    headers, chunks = site.get()
    head = b""
    while len(head) < _HEAD_BYTES and (chunk := next(chunks, b"")):
        head += chunk
    chunks = itertools.chain([head], chunks)
    kind, length = headers.get("content-type", "").lower(), int(headers.get("content-length", 0))
    check_not_another_kind(head, address.shown)
    if kind.startswith("multipart/") or head.lstrip().startswith(b"--"):
        return Connection(_decoded(_parts(chunks)), USUAL_FPS)
    if kind.startswith("image/"):
        return Connection(_decoded(_snapshots(site, chunks)), _SNAPSHOTS_A_SECOND)
    if head.startswith(b"#EXTM3U") or b"<MPD" in head or length > _MOST_FETCHED_BYTES:
        site.close()
        return open_by_ffmpeg(address, stack)
    if re.match(rb"\s*<(!doctype|html)", head, re.IGNORECASE):
        raise InputError(f"{address.shown} is a web page: give the address of the video or the snapshot that it shows")
    if length:
        return _fetched(chunks, address, stack)
    return open_chunks(chunks, address, stack)


class _Site:
    """One address, without the environment's proxy. Its password is sent only when it is asked for."""

    def __init__(self, address: Address) -> None:
        self._address = address
        try:
            url = httpx.URL(str(address.target))
        except httpx.InvalidURL:
            raise address.gives_no_picture() from None
        self._url, self._login = url.copy_with(username=None, password=None), (url.username, url.password)
        self._client = httpx.Client(
            verify=context_for(address), timeout=TIMEOUT_S, follow_redirects=True, trust_env=False
        )
        logging.getLogger("httpx").addFilter(self._is_of_another_site)

    def _is_of_another_site(self, record: logging.LogRecord) -> bool:
        """httpx logs each URL, and a query may hold a password."""
        return self._url.netloc.decode() not in record.getMessage()

    def get(self) -> tuple[httpx.Headers, Iterator[bytes]]:
        try:
            answer = self._client.send(self._client.build_request("GET", self._url), stream=True)
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise not_reached(self._address, error) from None
        if answer.is_success:
            return answer.headers, self._body(answer)
        answer.close()
        if answer.status_code == 401 and any(self._login) and not self._client.auth:
            is_digest = "digest" in answer.headers.get("www-authenticate", "").lower()
            self._client.auth = (httpx.DigestAuth if is_digest else httpx.BasicAuth)(*self._login)
            return self.get()
        advice = "user and password" if answer.status_code in (401, 403) else "address"
        status = f"{answer.status_code} {httpx.codes.get_reason_phrase(answer.status_code)}"
        raise InputError(f"{self._address.shown} gives no picture, but {status}: check the {advice}")

    def _body(self, answer: httpx.Response) -> Iterator[bytes]:
        try:
            yield from answer.iter_bytes()
        except httpx.HTTPError as error:
            raise not_reached(self._address, error) from None

    def close(self) -> None:
        self._client.close()
        logging.getLogger("httpx").removeFilter(self._is_of_another_site)


def _decoded(pictures: Iterator[bytes]) -> Iterator[VideoFrame]:
    """A damaged picture is left out. They end when no good one has come for long."""
    good_s = time.monotonic()
    for number, data in enumerate(pictures):
        try:
            image = decode_image(data)
        except InputError:
            if time.monotonic() - good_s > TIMEOUT_S:
                return
            continue
        yield VideoFrame(number, good_s := time.monotonic(), image)


def _parts(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """MJPEG's pictures. Cameras often misstate the boundary, so a part without a length ends at the next's header."""
    buffer = bytearray()
    for chunk in chunks:
        buffer += chunk
        while (start := buffer.find(_JPEG)) >= 0:
            if lengths := _LENGTH.findall(buffer, 0, start):
                end = start + max(int(lengths[-1]), 1)
            else:
                end = following.start() if (following := _NEXT_PART.search(buffer, start)) else len(buffer) + 1
            if end > len(buffer):
                break
            yield bytes(buffer[start:end])
            del buffer[:end]
        if len(buffer) > _MOST_PICTURE_BYTES:
            return


def _snapshots(site: _Site, chunks: Iterator[bytes]) -> Iterator[bytes]:
    while True:
        due_s, data = time.monotonic() + 1 / _SNAPSHOTS_A_SECOND, bytearray()
        for chunk in chunks:
            data += chunk
            if len(data) > _MOST_PICTURE_BYTES:
                return
        yield bytes(data)
        time.sleep(max(due_s - time.monotonic(), 0))
        _, chunks = site.get()


def _fetched(chunks: Iterator[bytes], address: Address, stack: ExitStack) -> Connection:
    """Its index may be at its end, and many servers cannot send a part of a file."""
    path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "video")
    with path.open("wb") as file:
        file.writelines(chunks)
    video = stack.enter_context(Video(path, address.shown))
    return Connection(iter(video), video.fps, max(video.frame_count, 1))
