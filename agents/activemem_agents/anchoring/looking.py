"""Fetches the frame that hypotheses were found in."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from activemem import Blob, Frame, Hypothesis, Memory, NotFound, Observation
from activemem._frame_input import FrameInput
from activemem.pictures import decode_depth, decode_image
from activemem_agents.anchoring.backdrop import Backdrop
from activemem_agents.anchoring.measurements import UNBOUNDED_PX, Look, Viewpoint
from activemem_vision.geometry import Box


async def look_at(memory: Memory, frames: FrameInput, report: Observation | Hypothesis, found: Iterable[Box]) -> Look:
    """What the report says of the camera comes first; the frame, if it has not expired, supplies the rest."""
    frame = picture = image = depth = backdrop = None
    regions = tuple(report.regions) if isinstance(report, Observation) else ()
    with suppress(NotFound):
        frame = await memory.get(report.frame, Frame)
        picture = Blob.of(data := await memory.read(frame.image))
        image = await asyncio.to_thread(decode_image, data)
        backdrop = Backdrop(image, [*found, *(each.box for each in regions if each.shows == "person")])
        depth = decode_depth(await memory.read(frame.depth)) if frame.depth else None

    intrinsics, placement = report.intrinsics, report.placement
    width, height = (report.width, report.height) if isinstance(report, Observation) else (UNBOUNDED_PX,) * 2
    if frame:
        intrinsics, width, height = intrinsics or frame.intrinsics, frame.width, frame.height
        if placement is None and (posed := await frames.posed(frame)).id == frame.id:
            placement = posed.placement
    viewpoint = Viewpoint(report.camera, report.time_s, width, height, intrinsics, placement, picture, backdrop)
    return Look(viewpoint, image, depth, regions, last=bool(frame and frame.last))
