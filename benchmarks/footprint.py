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

PLAYED_S, IDLE_S = 25, 15


def name_of(process: psutil.Process) -> str:
    words = process.cmdline()
    if COMMAND[-1] not in words:
        return "BaseX" if process.name() == "java" else "the server's helpers"
    verb, *rest = words[words.index(COMMAND[-1]) + 1 :]
    return ", ".join(word for word in rest if not word.startswith("-")) if verb == "agent" else verb


def report(step: str, *parents: psutil.Process) -> None:
    family = [each for parent in parents for each in (parent, *parent.children(recursive=True))]
    sizes = [(name_of(each), each.memory_full_info()) for each in family]
    rss_mb, pss_mb = (sum(getattr(size, name, 0) for _, size in sizes) / 1e6 for name in ("rss", "pss"))
    parts = "; ".join(f"{name} {size.rss / 1e6:.0f}" for name, size in sizes)
    print(f"| {step} | {rss_mb:.0f} | {pss_mb:.0f} | {parts} |", flush=True)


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
            time.sleep(PLAYED_S)
            camera = psutil.Process(playing.pid)
            report("with a camera", up, camera)
            camera.suspend()  # it keeps its RAM, and cannot come to the recording's end
            for words in ("cereal box", "chair"):
                began = time.monotonic()
                memory.search(words)
                report(f"after a search by words, of {time.monotonic() - began:.1f} s", up, camera)
            time.sleep(IDLE_S)
            report(f"{IDLE_S} s later", up, camera)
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
