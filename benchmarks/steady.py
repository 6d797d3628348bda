"""What a still camera adds to the disk with all the agents running, and what `forget` leaves of an object.

    python -m benchmarks.steady [--minutes M] [--step SECONDS]

The rendered desk is filmed with sensor noise and slowly changing light. Frames are `--step` apart in the camera's
time, and are fed in lockstep, so a long watch takes little time. The baseline is to store every frame.
"""

import argparse
import secrets
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np

from activemem import BlockingMemory
from activemem_cli import builtin_agents
from activemem_cli.demo import show, story
from activemem_cli.system import System, free_port
from activemem_schemas.kinds.scenes import SceneLabel
from activemem_vision import sim

PERIODS = 4
PATIENCE_S = 1800
FORGOTTEN = "tea box"


class StillCamera:
    def __init__(self, memory: BlockingMemory) -> None:
        self._memory, self._pose = memory, story.camera_at(0)
        self._decoded = sim.Desk().render(story.items_at(0), self._pose)
        self._noise = np.random.default_rng(0)
        self.start_s = self.time_s = memory.now().timestamp()

    def watch(self, frames: int, step_s: float) -> None:
        for _ in range(frames):
            self.time_s += step_s
            light = 1 + 0.05 * np.sin((self.time_s - self.start_s) / 300)
            image = self._decoded.image * light + self._noise.normal(0, 2, self._decoded.image.shape)
            frame = self._memory.publish_frame(
                image.clip(0, 255).astype(np.uint8),
                depth=self._decoded.depth,
                intrinsics=sim.INTRINSICS,
                world_from_camera=self._pose,
                time=self.time_s,
            )
            self.frame_bytes = len(frame.image.data)
            self._memory.settled(PATIENCE_S)


def files_naming(data: Path, text: str) -> list[str]:
    found = []
    for path in data.rglob("*"):
        with suppress(FileNotFoundError):
            if path.is_file() and text.encode() in path.read_bytes():
                found.append(path.name)
    return found


def measure(memory: BlockingMemory, data: Path, minutes: float, step_s: float) -> None:
    memory.settled(PATIENCE_S)
    show.teach(memory)
    memory.settled(PATIENCE_S)
    camera = StillCamera(memory)
    camera.watch(12, 0.5)
    memory.insert(SceneLabel(scene="office"))
    print(f"{'minute':>6}{'documents':>11}{'changes':>9}{'blobs':>7}{'blobs MB':>10}{'all frames MB':>15}")
    for period in range(PERIODS + 1):
        if period:
            camera.watch(round(60 * minutes / PERIODS / step_s), step_s)
        status, sizes = memory.status(), [path.stat().st_size for path in data.glob("blobs/*/*")]
        elapsed_s = camera.time_s - camera.start_s
        print(
            f"{elapsed_s / 60:6.0f}{status.documents:11}{status.revision:9}{len(sizes):7}{sum(sizes) / 1e6:10.1f}"
            f"{30 * elapsed_s * camera.frame_bytes / 1e6:15,.0f}",
            flush=True,
        )
    print(dict(Counter(each.kind for each in memory.find_xml(fleeting=False))))

    print(f"\nFiles that name the {FORGOTTEN}: {len(files_naming(data, FORGOTTEN))}")
    print("Erased:", memory.request("DELETE", f"/v1/objects/{FORGOTTEN}", timeout=None).json()["documents"])
    camera.watch(10, 0.5)
    memory.query("1")
    print(f"Files that name it, 10 frames later: {files_naming(data, FORGOTTEN) or 0}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=40)
    parser.add_argument("--step", type=float, default=30)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        System(
            Path(folder), port=free_port(), token=secrets.token_hex(16), agents=builtin_agents.choose((), ())
        ) as system,
        BlockingMemory.connect(profile=system.profile) as memory,
    ):
        measure(memory, Path(folder), options.minutes, options.step)


if __name__ == "__main__":
    main()
