"""The RAM of `activemem up` and one camera, after each step of ordinary use.

It teaches three things from a real recording, plays its video as a webcam would give it, and searches by words. RSS
counts a shared library in each process that uses it, and PSS divides it among them; only Linux has PSS.
Run it as `python -m benchmarks.footprint [DATA] [--depth] [--separate]`; `--depth` adds depth and poses to the video.
"""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from activemem import BlockingMemory, Profile
from activemem_cli.system import COMMAND, free_port
from benchmarks.hosted import listening
from benchmarks.objects import data_folder, first_views

STARTING_S, WATCHED_S, RESTING_S = 10, 15, 15


def name_of(process: psutil.Process) -> str:
    words = process.cmdline()
    if COMMAND[-1] not in words:
        return "BaseX" if process.name() == "java" else "the server's helpers"
    verb, *rest = words[words.index(COMMAND[-1]) + 1 :]
    return ", ".join(word for word in rest if not word.startswith("-")) if verb == "agent" else verb


def report(step: str, *parents: psutil.Process, watch_s: int = 0) -> None:
    """Of a sample each second, the one with the median sum, and the largest sum."""
    family = [each for parent in parents for each in (parent, *parent.children(recursive=True))]
    samples = [[each.memory_full_info() for each in family]]
    for _ in range(watch_s):
        time.sleep(1)
        samples.append([each.memory_full_info() for each in family])
    samples.sort(key=lambda sizes: total_mb(sizes, "rss"))
    usual = samples[len(samples) // 2]
    most = f" (at most {total_mb(samples[-1], 'rss')})" if watch_s else ""
    parts = "; ".join(f"{name_of(each)} {size.rss / 1e6:.0f}" for each, size in zip(family, usual, strict=True))
    print(f"| {step} | {total_mb(usual, 'rss')}{most} | {total_mb(usual, 'pss')} | {parts} |", flush=True)


def total_mb(sizes: list[object], name: str) -> int:
    return round(sum(getattr(size, name, 0) for size in sizes) / 1e6)


def use(memory: BlockingMemory, up: psutil.Process, recording: Path, played: Path, environment: dict[str, str]) -> None:
    memory.settled(timeout_s=300)
    report("started", up)
    taught = first_views(recording / "color.mp4", json.loads((recording / "objects.json").read_text())[:3])
    for label, (view,) in taught.items():
        memory.teach(label, view.data, box=view.box)
    memory.settled(timeout_s=300)
    assert memory.recognize(view.data).objects
    report("taught and recognised", up)
    with subprocess.Popen([*COMMAND, "camera", played], env=environment, stderr=subprocess.DEVNULL) as playing:
        try:
            time.sleep(STARTING_S)
            camera = psutil.Process(playing.pid)
            report("with a moving camera", up, camera, watch_s=WATCHED_S)
            camera.suspend()  # it keeps its RAM, and cannot come to the recording's end
            began = time.monotonic()
            memory.search("cereal box")
            report(f"just after the first search by words, of {time.monotonic() - began:.1f} s", up, camera)
            time.sleep(RESTING_S)
            report(f"{RESTING_S} s later", up, camera)
        finally:
            playing.kill()


def main() -> None:
    recording, port = data_folder() / "recordings/kitchen", free_port()
    profile = Profile(url=f"http://127.0.0.1:{port}", token=secrets.token_hex(16))
    environment = os.environ | {"ACTIVEMEM_URL": profile.url, "ACTIVEMEM_TOKEN": profile.token}
    options = {"--separate"}.intersection(sys.argv)
    print("| | RSS, MB | PSS, MB | RSS by process |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        played = recording if "--depth" in sys.argv else Path(shutil.copy(recording / "color.mp4", folder))
        command = [*COMMAND, "up", "--data", f"{folder}/memory", "--port", str(port), *options]
        with listening(command, port, environment) as up, BlockingMemory.connect(profile=profile, wait_s=60) as memory:
            use(memory, up, recording, played, environment)


if __name__ == "__main__":
    main()
