"""One machine with 1, 4 and 8 cameras and all default agents, in real time.

    python -m benchmarks.cameras [DATA_DIR] [--cameras=1,4,8] [--only=clips|still|desks] [--separate] [--still-s=30]

clips  `activemem camera` plays the real stories at once, and past five, other real footage that is not scored.
still  Each camera plays real footage in which nothing happens, with its noise, and a taught object in view.
desks  Each has a rendered desk, with depth and poses. An object is put down on all of them at the same moment.

--separate gives each agent a process, and so a row of its own. --still-s=160 takes in the whole search with which
recognition checks a still scene now and then.
"""

import asyncio
import itertools
import secrets
import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import asynccontextmanager
from pathlib import Path

import cv2
import psutil

from activemem import Blob, Camera, Episode, Frame, Memory, Placement, View
from activemem.pictures import encode_depth, encode_image
from activemem_cli import builtin_agents
from activemem_cli.system import System, free_port
from activemem_vision.features.networks import load_networks
from activemem_vision.sim import INTRINSICS, SIZE, Desk, Item, looking_at
from benchmarks.footage import Clip, spell
from benchmarks.objects import data_folder, frames

STORIES = ("breakfast", "bottles", "chips", "tea_duck", "left_bag")
OTHERS = ("tracking/Lemming/video.mp4", "recordings/kitchen/color.mp4", "mot/PETS09-S2L1/vtest.avi")
QUIET = slice(720, 825)
"""Of `left_bag`, played forth and back."""
SETTLING_S = 20
ITEMS = [Item("mug", 0.22, 0.1), Item("puzzle", 0.42, 0.15), Item("can", 0.6, 0.05)]
POSE = looking_at(0.42, 0.1, distance_m=0.75)
STEP_S, DESK_HZ = 8.0, 15


def option(name, default=""):
    return next((each.partition("=")[2] for each in sys.argv if each.startswith(f"--{name}=")), default)


def write_video(path, film, fps):
    if not path.exists():
        film = iter(film)
        first = next(film)
        writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), fps, first.shape[1::-1])
        for image in itertools.chain([first], film):
            writer.write(image)
        writer.release()
    return path


class Meter:
    """The CPU that the children take from now on, by what they are."""

    def __init__(self):
        self._began, self._before = time.monotonic(), self._used_s()

    def _used_s(self):
        used = Counter(cameras=sum(psutil.Process().cpu_times()[2:4]))  # those that have ended
        for process in psutil.Process().children(recursive=True):
            words = process.cmdline()
            name = "cameras" if "camera" in words else "server" if "agent" not in words else "agents"
            used[words[-1] if name == "agents" and "--separate" in sys.argv else name] += sum(process.cpu_times()[:2])
        return used

    def rows(self, scene, cameras):
        elapsed_s = time.monotonic() - self._began
        shares = {name: (used_s - self._before[name]) / elapsed_s for name, used_s in self._used_s().items()}
        return {f"{scene}: CPU for each camera, {name}": f"{shares[name] / cameras:.1%}" for name in sorted(shares)}


@asynccontextmanager
async def appearances(memory):
    """Each `appeared` as it was first stored, since it may be rewritten."""
    heard = []

    async def listen(events):
        async for event in events:
            heard.append(event.document)

    async with memory.subscribe("/episode[@type='appeared']", actions=["insert"]) as events:
        listening = asyncio.create_task(listen(events))
        yield heard
        listening.cancel()


def delays_row(delays_s, expected):
    return f"{statistics.median(delays_s or [0]):.1f} s ({max(delays_s, default=0):.1f}), {len(delays_s)} of {expected}"


async def teach(memory, clips):
    for label, (view,) in (each for clip in clips for each in clip.taught.items()):
        await memory.insert(View(label=label, image=Blob.of(view.data), box=view.box))
    await memory.settled(900)


def start_cameras(system, videos):
    return [system.start(name, ["camera", str(path), "--name", name], restarts=False) for name, path in videos.items()]


async def clips(system, memory, cameras, folder, appeared):
    data, stories = data_folder(), {}
    videos = {f"other-{n}": data / path for n, path in enumerate(OTHERS[: max(cameras - len(STORIES), 0)])}
    for name in STORIES[:cameras]:
        clip = stories[name] = Clip.read(data / "stories" / name)
        videos[name] = write_video(folder / f"{name}.avi", clip.film, clip.fps)
        clip.film[:] = [None] * len(clip.film)
    await teach(memory, stories.values())
    meter, began, playing = Meter(), time.monotonic(), dict(zip(videos, start_cameras(system, videos), strict=True))
    for name in stories:
        await asyncio.to_thread(playing[name].wait)
    for each in playing.values():
        each.terminate()
        await asyncio.to_thread(each.wait)
    await memory.settled()
    late_s = time.monotonic() - began - max(len(clip.film) / clip.fps for clip in stories.values())
    used, tally, delays_s = meter.rows("clips", cameras), Counter(), []
    first_frames = {each.name: each.stored for each in await memory.find(Camera)}
    episodes, anchors = await memory.find(Episode), [each for each in await memory.anchors() if each.state == "present"]
    for name, clip in stories.items():
        own, start = [each for each in episodes if each.label in clip.end], first_frames[name]
        said = [(each.type, each.label, (each.time - start).total_seconds()) for each in own]
        tally += clip.score(said, {label: [each.box for each in anchors if each.label == label] for label in clip.end})
        there = {label for _, label, _, to_s in clip.episodes if not to_s}
        delays_s += [(e.stored - start).total_seconds() for e in appeared if e.label in there]
    at_first = sum(not to_s for clip in stories.values() for *_, to_s in clip.episodes)
    return {
        "clips: episodes": spell(tally),
        "clips: behind at the end, with the cameras' start": f"{late_s:.1f} s",
        "clips: first frame to anchor, median (longest)": delays_row(delays_s, at_first),
        **used,
    }


async def still(system, memory, cameras, folder, _):
    story = data_folder() / "stories" / "left_bag"
    clip, quiet = Clip.read(story), list(itertools.islice(frames(story / "color.mp4"), QUIET.start, QUIET.stop))
    still_s = float(option("still-s", "30"))
    film = itertools.islice(itertools.cycle(quiet + quiet[::-1]), round((SETTLING_S + still_s + 10) * clip.fps))
    video = write_video(folder / "still.avi", film, clip.fps)
    await teach(memory, [clip])
    del clip
    start_cameras(system, {f"still-{n}": video for n in range(cameras)})
    await asyncio.sleep(SETTLING_S)
    meter = Meter()
    await asyncio.sleep(still_s)
    ram = sum(each.memory_info().rss for each in psutil.Process().children(True) if "camera" not in each.cmdline())
    return meter.rows("still", cameras) | {"still: RAM, without the cameras": f"{ram / 1e6:.0f} MB"}


async def desks(_, memory, cameras, folder, appeared):
    desk = Desk(seed=1)
    for item in ITEMS:
        for image, box in desk.teaching_views(item.key, 3):
            await memory.insert(View(label=item.key, box=box, image=encode_image(image)))
    steps = [desk.render(ITEMS[: n + 1], POSE) for n in range(len(ITEMS))]
    encoded = [{"image": encode_image(step.image), "depth": encode_depth(step.depth)} for step in steps]
    await memory.settled(900)
    shown_at = {}

    async def play(camera):
        began, placement = time.monotonic(), Placement(world=camera, world_from_camera=POSE)
        lens = {"width": SIZE[0], "height": SIZE[1], "intrinsics": INTRINSICS, "placement": placement}
        for count in itertools.count(1):
            if (step := int((time.monotonic() - began) / STEP_S)) == len(steps):
                return
            shown_at.setdefault(ITEMS[step].key, now := memory.now())
            await memory.insert(Frame(time=now, camera=camera, **lens, **encoded[step]))
            await asyncio.sleep(began + count / DESK_HZ - time.monotonic())

    meter = Meter()
    await asyncio.gather(*(play(f"desk-{n}") for n in range(cameras)))
    await memory.settled()
    delays_s = [(each.stored - shown_at[each.label]).total_seconds() for each in appeared]
    used = {row: share for row, share in meter.rows("desks", cameras).items() if not row.endswith("cameras")}
    return {"desks: frame to anchor, median (longest)": delays_row(delays_s, cameras * len(ITEMS)), **used}


async def measure(scene, system, cameras, folder):
    async with Memory.connect(profile=system.profile) as memory, appearances(memory) as appeared:
        await memory.settled(900)
        return await scene(system, memory, cameras, folder, appeared)


def plain_share():
    """Of a core, for one camera: the proposals alone, twice a second, whether or not anything has changed."""
    proposer, images = load_networks().proposer, frames(data_folder() / "stories" / "left_bag" / "color.mp4")
    proposer.propose(next(images))
    began = time.process_time()
    for image in itertools.islice(images, 10):
        proposer.propose(image)
    return (time.process_time() - began) / 5


def main():
    counts, columns = [int(each) for each in option("cameras", "1,4,8").split(",")], {}
    scenes = [each for each in (clips, still, desks) if option("only") in ("", each.__name__)]
    settings = {"token": secrets.token_hex(), "agents": builtin_agents.choose(), "separate": "--separate" in sys.argv}
    with tempfile.TemporaryDirectory() as folder:
        for cameras, scene in itertools.product(counts, scenes):
            with System(Path(folder, f"{scene.__name__}-{cameras}"), port=free_port(), **settings) as system:
                rows = asyncio.run(measure(scene, system, cameras, Path(folder)))
            columns.setdefault(cameras, {}).update(rows)
    print("| cameras |", " | ".join(map(str, counts)), "|")
    for row in columns[counts[0]]:
        print(f"| {row} |", " | ".join(column[row] for column in columns.values()), "|")
    print(f"\nA plain loop that runs the detector twice a second: {plain_share():.0%} of a core for each camera")


if __name__ == "__main__":
    main()
