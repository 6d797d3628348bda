import asyncio
import dataclasses
import signal
import subprocess
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest

from activemem import Camera, Frame, InputError, NotFound
from activemem._teaching import Reading
from activemem_agents.camera.reader import ReadOptions
from activemem_agents.camera.source import Source
from activemem_cli.source_options import _OPTIONS
from activemem_schemas.kinds.landmarks import Board, Chessboard
from tests import harness


@pytest.fixture
def stream():
    """An MJPEG camera on loopback that hangs up once, after some dark pictures, and then sends bright ones."""
    hung_up = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith("/video"):
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=next")
            self.end_headers()
            again = hung_up.is_set()
            hung_up.set()
            jpeg = cv2.imencode(".jpg", np.full((48, 64, 3), 200 * again, np.uint8))[1].tobytes()
            part = b"--next\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (len(jpeg), jpeg)
            with suppress(OSError):
                self.wfile.write(part * 100)
                while again:
                    self.wfile.write(part)
                    time.sleep(0.05)
            return None

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as camera:
        threading.Thread(target=camera.serve_forever, args=[0.05]).start()
        yield f"http://me:secret@127.0.0.1:{camera.server_port}"
        camera.shutdown()


async def test_a_recording_is_published_with_its_own_times_poses_and_depth(memory, cli, recording):
    start = datetime(2025, 3, 14, 9, 30, tzinfo=UTC)
    async with memory.subscribe("/frame[@camera='hall']") as events:
        await asyncio.to_thread(cli, "camera", recording, "--speed", 50, "--start", start.isoformat())
        frames = [(await anext(aiter(events))).read(Frame) for _ in range(6)]
    assert [frame.time for frame in frames] == [start + timedelta(seconds=n / 10) for n in range(6)]
    assert [frame.last for frame in frames] == [False] * 5 + [True]
    assert [bool(frame.depth) for frame in frames] == [True, False, False] * 2
    assert [frame.placement.world_from_camera[3] for frame in frames] == pytest.approx(range(6))
    (camera,) = await memory.find(Camera)
    assert (camera.name, camera.intrinsics.fx, camera.world) == ("hall", 50, frames[0].placement.world)


async def test_a_camera_without_poses_names_the_world_of_its_board(memory, cli, recording):
    options = ("--calibration", recording / "camera.yaml", "--name", "door", "--lockstep")
    cli("camera", recording / "color.mp4", *options, "--world", "lab", "--chessboard", "9x6", "--square", 25)
    (board,) = await memory.find(Board)
    assert (board.camera, board.world, board.chessboard.columns, board.square_m) == ("door", "lab", 9, 0.025)
    cli("camera", recording / "color.mp4", *options)
    assert not await memory.find(Board)


async def test_a_stream_is_resumed_and_recorded_until_ctrl_c_and_its_password_is_kept(server, memory, stream, tmp_path):
    command = [*harness.COMMAND, "camera", f"{stream}/video?key=secret", "--record", str(tmp_path / "take")]
    async with memory.subscribe("/frame[starts-with(@camera, '127')]", latest=True) as events:
        with subprocess.Popen(command, env=server.env | {"no_proxy": "*"}, stderr=subprocess.PIPE, text=True) as camera:
            try:
                bright = 0
                async with asyncio.timeout(harness.PATIENCE_S):
                    async for event in events:
                        assert "secret" not in event.xml
                        with suppress(NotFound):
                            bright += (await memory.read_image(event.read(Frame).image)).mean() > 100
                        if bright == 3:
                            break
                camera.send_signal(signal.SIGTERM)  # handled as Ctrl-C, which a background test run may be ignoring
                said = camera.communicate(timeout=harness.PATIENCE_S)[1]
            finally:
                camera.kill()
    assert camera.returncode == 0, said
    assert "is back" in said and "secret" not in said
    with Source(tmp_path / "take") as take:
        assert [capture.image.mean() for capture in take][-1] > 100


def test_bad_sources_get_one_line(server, stream, tmp_path):
    (tmp_path / "bad.mp4").write_bytes(b"\0\0\0\x18ftypmp42" + bytes(99))
    for source, cause in ((tmp_path / "bad.mp4", "damaged"), (f"{stream}/absent", "gives no picture")):
        done = harness.run("camera", source, env=server.env | {"no_proxy": "*"}, check=False)
        (line,) = done.stderr.splitlines()
        assert done.returncode == 1 and cause in line and "secret" not in line


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--world", "lab"), "--world is about poses"),
        (("--record", "take", "--no-publish", "--lockstep"), "--lockstep is about what is published"),
        (("--start", "2999-01-01"), "lies in the future"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(cli, recording, tmp_path, options, cause):
    assert cause in cli("camera", recording / "color.mp4", *options, check=False, cwd=tmp_path).stderr


def test_a_file_is_recorded_at_the_speed_given(recording, tmp_path):
    harness.run("camera", recording, "--record", tmp_path / "take", "--no-publish", "--speed", 10)
    with Source(tmp_path / "take") as take:
        assert len(list(take)) == 6
    refused = harness.run("camera", recording, "--record", tmp_path / "no", "--no-publish", "--speed", 0, check=False)
    assert "above 0" in refused.stderr


async def test_python_refuses_a_symmetric_chessboard_as_the_command_does(memory, recording):
    with pytest.raises(InputError, match="half a turn"):
        await memory.play(recording, board=Board(camera="", chessboard=Chessboard(columns=8, rows=6)))


def test_the_commands_and_python_offer_every_option_of_the_readers():
    assert set(_OPTIONS) == set(Reading.__annotations__) == {each.name for each in dataclasses.fields(ReadOptions)}
