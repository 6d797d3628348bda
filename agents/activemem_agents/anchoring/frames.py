"""Joins a detector's report with the frame that it is about."""

from collections.abc import Iterable

from activemem import FrameInput, Hypothesis, Observation
from activemem_vision.geometry import Box
from activemem_vision.places.camera_motion import Background
from activemem_vision.places.measurements import UNBOUNDED_PX, SearchedFrame, Viewpoint


async def load_searched_frame(
    frames: FrameInput, report: Observation | Hypothesis, found: Iterable[Box]
) -> SearchedFrame:
    """What the report says of the camera comes first; the frame, if it has not expired, supplies the rest."""
    frame = await frames.get(report.frame)
    picture = await frames.keep(frame.image) if frame else None
    image, depth = await frames.image(frame), await frames.depth(frame)
    regions = tuple(report.regions) if isinstance(report, Observation) else ()
    people = (each.box for each in regions if each.shows == "person")
    background = None if image is None else Background(image, [*found, *people])

    intrinsics, placement = report.intrinsics, report.placement
    width, height = (report.width, report.height) if isinstance(report, Observation) else (UNBOUNDED_PX,) * 2
    if frame:
        intrinsics, width, height = intrinsics or frame.intrinsics, frame.width, frame.height
        placement = placement or await frames.placement(frame)
    viewpoint = Viewpoint(report.camera, report.time_s, width, height, intrinsics, placement, picture, background)
    return SearchedFrame(viewpoint, image, depth, regions, last=bool(frame and frame.last))
