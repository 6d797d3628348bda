"""Links that the pose agent finds on a recording with true poses, which is cut in two for two cameras.

The first brings its poses. The second brings them in another frame, or brings none. The error is how far its positions,
had in the first one's world, lie from the truth. `core` is the CPU time of seeking links, over the footage's length.
"""

import argparse
import asyncio
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from activemem import Event, Memory, Pose, Profile, on, run_agent
from activemem_agents.camera.source import Source
from activemem_agents.pose.agent import PoseAgent
from activemem_schemas.kinds.landmarks import Board
from activemem_schemas.kinds.maps import WorldMap
from activemem_schemas.kinds.worlds import Link
from activemem_schemas.links import Links
from activemem_vision.geometry import Array, matrix_of, rigid, transform
from benchmarks.hardships import Sample
from benchmarks.hosted import memory_server
from benchmarks.pose import samples_of

OTHER_FROM_TRUE = rigid((0.3, -1, 2), (5, -3, 1))
CASES = ("poses", "poses, no depth", "depth alone", "one lens, --world")


class TimedAgent(PoseAgent):
    """Frames come in lockstep, so little else runs in this process while it seeks links."""

    seeking_s = 0.0

    @on("/frame[intrinsics and placement] | /pose[placement]", latest=True)
    async def find_links(self, event: Event) -> None:
        began_s = time.process_time()
        await super().find_links(event)
        TimedAgent.seeking_s += time.process_time() - began_s


async def play(memory: Memory, camera: str, samples: list[Sample], world: str | None, move: Array) -> list[Pose]:
    """Gives the poses that the agent has found."""
    poses = []
    for sample in samples:
        pose = None if world is None or sample.world_from_camera is None else move @ sample.world_from_camera
        frame = await memory.publish_frame(
            sample.image,
            camera=camera,
            depth=sample.depth_m,
            intrinsics=sample.intrinsics,
            world_from_camera=pose,
            world=world,
            time=1e9 + sample.time_s,
        )
        await memory.settled()
        poses += [] if world else await memory.find(Pose, f"@frame='{frame.id}'", fleeting=True)
    return poses


async def measure(profile: Profile, case: str, first: list[Sample], second: list[Sample]) -> str:
    if "no depth" in case:
        first = [replace(each, depth_m=None) for each in first]
    if "no depth" in case or "one lens" in case:
        second = [replace(each, depth_m=None) for each in second]
    TimedAgent.seeking_s = 0
    agent = asyncio.create_task(run_agent(TimedAgent, profile=profile))
    async with Memory.connect(profile=profile) as memory:
        while not any(each.state == "running" for each in (await memory.status()).agents):
            await asyncio.sleep(0.1)
        await play(memory, "first", first, "true", np.eye(4))
        if "--world" in case:
            await memory.put(Board(id=Board.id_for("second"), camera="second", world="true"))
        poses = await play(memory, "second", second, "other" if "poses" in case else None, OTHER_FROM_TRUE)
        found, maps = await memory.find(Link), await memory.find(WorldMap)
    agent.cancel()
    await asyncio.gather(agent, return_exceptions=True)
    placed = [(each.placement.world, matrix_of(each.placement)) if each.placement else None for each in poses]
    placed = placed or [("other", OTHER_FROM_TRUE @ np.asarray(each.world_from_camera)) for each in second]
    into = Links(found).into("true")
    errors_cm = [
        100 * np.linalg.norm(transform(into[each[0]], each[1][:3, 3]) - np.asarray(sample.world_from_camera)[:3, 3])
        for each, sample in zip(placed, second, strict=True)
        if each and each[0] in into
    ]
    rms_cm = np.sqrt(np.mean(np.square(errors_cm))) if errors_cm else np.nan
    said = ", ".join(f"{each.basis} {100 * (each.error_m or 0):.1f} cm" for each in found) or "none"
    sizes = ", ".join(f"{each.world} {each.keyframes}" for each in maps)
    core = TimedAgent.seeking_s / sum(each[-1].time_s - each[0].time_s for each in (first, second))
    return f"{case:<18}{len(errors_cm) / len(second):>7.0%}{rms_cm:>8.1f}{core:>6.0%}  {said}; keyframes: {sizes}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--second", type=Path, help="Another place, for the second camera: it must get no link.")
    parser.add_argument("--every", type=int, default=5, help="Play only every so many frames.")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    asked = parser.parse_args()

    def read(path: Path) -> list[Sample]:
        with Source(path) as source:
            samples = (each for n, each in enumerate(samples_of(source)) if n % asked.every == 0)
            return [each for each in samples if each.world_from_camera is not None]

    samples = read(asked.recording)
    half = len(samples) // 2
    first, second = (samples, read(asked.second)) if asked.second else (samples[:half], samples[half:])
    print("second camera      placed  RMS cm  core  links, with their error-m")
    for case in asked.cases:
        with tempfile.TemporaryDirectory() as folder, memory_server(Path(folder)) as (profile, _):
            print(asyncio.run(measure(profile, case, first, second)), flush=True)


if __name__ == "__main__":
    main()
