"""Reads ROS bags of a 640x480 depth camera at 30 frames/s, with /tf at 50 Hz and an IMU at 200 Hz.

    python -m benchmarks.bags [--seconds S]

The baseline is a loop over `rosbags` that parses every message and decodes the images. It matches nothing in time,
converts no depth and works out no pose. The bags are written to the temporary folder: 46 MB a second, if raw.
"""

import argparse
import statistics
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
from rosbags.highlevel import AnyReader

from activemem_agents.camera.source import Source
from activemem_vision.geometry import rigid
from tests.agents.camera.bags import writing as ros

SIZE, LENS = (640, 480), np.array([[525, 0, 320], [0, 525, 240], [0, 0, 1]])
BAGS = {
    "ROS 1, raw": ("run.bag", None, "MCAP"),
    "ROS 1, LZ4": ("run.bag", "LZ4", "MCAP"),
    "SQLite, raw": ("run", None, "SQLITE3"),
    "MCAP, zstd": ("run", "STORAGE", "MCAP"),
    "MCAP, JPEG and PNG": ("run", None, "MCAP"),
    "MCAP, JPEG and PNG, registered": ("run", None, "MCAP"),
}


def entries(seconds: float, is_compressed: bool, depth_frame: str) -> Iterator[ros.Entry]:
    noise = np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8)
    picture = cv2.GaussianBlur(noise, (0, 0), 1)
    depth = (1500 + np.arange(640) + picture[..., 0] // 8).astype(np.uint16)
    jpeg, png = ros.encoded(picture, ".jpg"), bytes(12) + ros.encoded(depth)
    yield ros.info(k=LENS, size=SIZE)
    yield ros.info("/camera/depth/camera_info", depth_frame, LENS, SIZE)
    yield ros.static("base_link", ros.OPTICAL, ros.BODY_FROM_OPTICAL)
    yield ros.static(ros.OPTICAL, "depth_optical_frame", rigid((0, 0, 0), (0.05, 0, 0)))
    for time_s in np.arange(0, seconds, 1 / 30):
        if is_compressed:
            yield ros.compressed(time_s, jpeg, "rgb8; jpeg compressed bgr8")
            yield ros.compressed(time_s, png, "16UC1; compressedDepth png", "/camera/depth/image", depth_frame)
        else:
            yield ros.image(time_s, picture, "rgb8")
            yield ros.image(time_s, depth, "16UC1", "/camera/depth/image", depth_frame)
    yield from (ros.tf(t, "odom", "base_link", rigid((0, 0, t), (t, 0, 0))) for t in np.arange(0, seconds, 1 / 50))
    yield from (ros.imu(time_s) for time_s in np.arange(0, seconds, 1 / 200))


def ours(path: Path) -> Iterator[object]:
    with Source(path) as source:
        yield from source


def bare(path: Path) -> Iterator[object]:
    with AnyReader([path]) as reader:
        for connection, _, data in reader.messages():
            body = reader.deserialize(data, connection.msgtype)
            form = getattr(body, "format", getattr(body, "encoding", ""))
            if "jpeg" in form:
                yield cv2.imdecode(body.data, cv2.IMREAD_COLOR)
            elif form == "rgb8":
                yield cv2.cvtColor(body.data.reshape(480, 640, 3), cv2.COLOR_RGB2BGR)
            elif "png" in form:
                cv2.imdecode(body.data[12:], cv2.IMREAD_UNCHANGED)


def timed(read: Callable[[Path], Iterator[object]], path: Path) -> tuple[float, float]:
    """Seconds to the first frame, and frames a second after it."""
    began_s, frames = time.perf_counter(), read(path)
    next(frames)
    first_s = time.perf_counter()
    count = sum(1 for _ in frames)
    return first_s - began_s, count / (time.perf_counter() - first_s)


def peak_mb(path: Path) -> float:
    tracemalloc.start()
    timed(ours, path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=4)
    seconds = parser.parse_args().seconds
    print("| Bag | Frames/s | Baseline | Ratio | First frame, s | Peak, MB |\n|---|---|---|---|---|---|")
    for name, (file, compression, storage) in BAGS.items():
        messages = entries(seconds, "JPEG" in name, "depth_optical_frame" if "registered" in name else ros.OPTICAL)
        with tempfile.TemporaryDirectory() as folder:
            path = ros.write(Path(folder, file), messages, compression, storage)
            runs = [(*timed(ours, path), timed(bare, path)[1]) for _ in range(3)]
            first_s, rate, baseline = map(statistics.median, zip(*runs, strict=True))
            rates = f"{rate:.0f} | {baseline:.0f} | {rate / baseline:.2f}"
            print(f"| {name} | {rates} | {first_s:.2f} | {peak_mb(path):.0f} |")


if __name__ == "__main__":
    main()
