"""What the commands that teach and recognise share: finding pictures, preparing them, and waiting for learning."""

import asyncio
import math
import re
import time
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING

from activemem import ActiveMemError, Blob, InputError, Memory, ObjectModel, View, literal
from activemem_cli.terminal import note

if TYPE_CHECKING:
    from activemem_vision.geometry import Array, Box

PICTURE_ENDINGS = {".avif", ".bmp", ".gif", ".heic", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_LONGEST_SIDE_PX = 1280
_OBJECT_PX = 160
_POLL_S = 0.05
_QUIET_S = 2
_HEARTBEAT_S = 1
"""An agent that has nothing left to do may still have its error on the way."""
_RESTART_S = 60
"""An agent that `up` expects is missing while it starts or restarts."""


def pictures_in(paths: Iterable[str]) -> list[str]:
    """Files as they were given; for a folder, the pictures in it, with numbers in their names in counting order."""
    found = []
    for given in paths:
        if not Path(given).is_dir():
            found.append(given)
            continue
        visible = {path for path in Path(given).iterdir() if path.name[0] != "."}
        inside = {path for path in visible if path.suffix.lower() in PICTURE_ENDINGS}
        if not inside:
            raise InputError(f"the folder {given} holds no pictures")
        if others := sorted(path.name for path in visible - inside):
            more = f" and {len(others) - 1} more" if others[1:] else ""
            note(f"Left out of {given}, as only its pictures are read: {others[0]}{more}.")
        found += sorted(map(str, inside), key=_counting)
    return found


def in_sequence(paths: list[str]) -> list[str]:
    """Numbered files in counting order, though a shell puts 10 before 2. Other names, or a countdown, stay as given."""
    counted = sorted(paths, key=_counting)
    numbered = len({re.sub(r"\d+", "", path) for path in paths}) == 1
    return counted if numbered and paths != counted[::-1] else paths


def _counting(path: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path.lower())]


def stored(image: "Array", box: "Box | None", name: str) -> "tuple[Blob, Box | None]":
    """A picture at a size worth keeping, with its box checked and scaled to match."""
    import cv2

    from activemem.pictures import encode_image
    from activemem_agents.learning.learner import LEAST_SIDE_PX
    from activemem_vision.features.crops import area, full_box, intersection

    height, width = image.shape[:2]
    inside = intersection(box or full_box(image), full_box(image))
    if box and area(inside) < 0.8 * area(box):
        spelled = ",".join(f"{value:g}" for value in box)
        raise InputError(f"the box {spelled} lies outside {name}, which is {width}x{height}; a box is x,y,w,h")
    if min(inside[2:]) < LEAST_SIDE_PX:
        raise InputError(f"the object in {name} is too small to learn: it needs {LEAST_SIDE_PX} pixels each way")
    scale = min(1, max(_LONGEST_SIDE_PX / max(width, height), _OBJECT_PX / min(inside[2:])))
    if scale < 1:
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    x, y, w, h = (round(value * scale, 1) for value in inside)
    return encode_image(image, quality=95), (x, y, w, h) if box else None


async def views_of(memory: Memory, label: str) -> list[View]:
    """Raises, with the labels that are near, if there are none."""
    if views := await memory.find(View, f"@label={literal(label)}"):
        return views
    near = get_close_matches(label, [model.label for model in await memory.find(ObjectModel)])
    raise InputError(f"nothing has been taught as {label!r}" + (f"; did you mean {near[0]!r}?" if near else ""))


async def learned(memory: Memory, label: str, holds: Callable[[ObjectModel | None], bool]) -> None:
    """Wait, and say so if it takes long, until the label's model is as `holds` wants it. If it never will, say why."""
    began = seen = time.monotonic()
    idle_since, told = math.inf, False
    while True:
        agents = [agent for agent in (await memory.status()).agents if agent.name == "learning"]
        if holds(next(iter(await memory.find(ObjectModel, f"@label={literal(label)}")), None)):
            return
        if not agents:
            raise ActiveMemError(
                "that is stored, but takes effect only once the learning agent runs: `activemem agent learning`"
            )
        now, idle = time.monotonic(), next((agent for agent in agents if agent.caught_up), None)
        present = any(agent.state != "missing" for agent in agents)
        seen, idle_since = now if present else seen, min(idle_since, now) if idle else math.inf
        if idle and now - idle_since > _HEARTBEAT_S:
            reason = (idle.last_error or "see its log").split(": ", 1)[-1]
            raise ActiveMemError(f"that is stored, but the learning agent could not use it yet: {reason}")
        if now - seen > _RESTART_S:
            raise ActiveMemError("that is stored, but the learning agent has stopped; `activemem status` says more")
        if not (told or idle) and now - began > _QUIET_S:
            note(f"Waiting for the learning agent to {'learn ' + label if present else 'start'}. Ctrl-C loses nothing.")
            told = True
        await asyncio.sleep(_POLL_S)
