"""A detector's report, joined with the frame that it is about."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from activemem import FrameInput, Hypothesis, Observation, Placement
from activemem_schemas.warps import moved_points, moved_poses
from activemem_vision.geometry import Array, invert, matrix_of
from activemem_vision.places.camera_motion import Background
from activemem_vision.places.measurements import UNBOUNDED_PX, Detection, SearchedFrame, Viewpoint


@dataclass(frozen=True, eq=False)
class Search:
    frame: SearchedFrame
    detections: Sequence[Detection]
    sought: Collection[str]
    stored: datetime | None = None
    past: Collection[str] = ()
    """The labels of which something later is known."""

    @property
    def viewpoint(self) -> Viewpoint:
        return self.frame.viewpoint

    def seen_from(self, viewpoint: Viewpoint) -> "Search":
        return replace(self, frame=replace(self.frame, viewpoint=viewpoint))

    def moved(self, new_from_old: Array, placement: Placement | None = None) -> "Search":
        """With its pose and its measured positions in other coordinates. `placement` is that pose, if it is known."""
        old = self.viewpoint.placement
        assert old
        placement = placement or old.changed(world_from_camera=moved_poses(new_from_old, matrix_of(old)))

        def carried(detection: Detection) -> Detection:
            if detection.position is None:
                return detection
            x, y, z = moved_points(new_from_old, detection.position).tolist()
            return replace(detection, position=(x, y, z))

        search = self.seen_from(replace(self.viewpoint, placement=placement))
        return replace(search, detections=[carried(each) for each in self.detections])

    def placed(self, placement: Placement | None) -> "Search":
        """With its pose as an adjustment has left it. Measured positions go with the camera."""
        if placement is None or placement == self.viewpoint.placement or not self.viewpoint.world:
            return self
        return self.moved(matrix_of(placement) @ invert(self.viewpoint.world_from_camera), placement)


async def load_search(
    frames: FrameInput, report: Observation | Hypothesis, found: Sequence[Hypothesis], sought: Collection[str]
) -> Search:
    """What the report says of the camera comes first; the frame, if it has not expired, supplies the rest."""
    frame = await frames.get(report.frame)
    picture = await frames.keep(frame.image) if frame else None
    image, depth = await frames.image(frame), await frames.depth(frame)
    regions = tuple(report.regions) if isinstance(report, Observation) else ()
    people = (each.box for each in regions if each.shows == "person")
    background = None if image is None else Background(image, [*(each.box for each in found), *people])

    intrinsics, placement = report.intrinsics, report.placement
    width, height = (report.width, report.height) if isinstance(report, Observation) else (UNBOUNDED_PX,) * 2
    if frame:
        intrinsics, width, height = intrinsics or frame.intrinsics, frame.width, frame.height
        placement = placement or await frames.placement(frame)
    viewpoint = Viewpoint(report.camera, report.time_s, width, height, intrinsics, placement, picture, background)
    searched = SearchedFrame(viewpoint, image, depth, regions, last=bool(frame and frame.last))
    detections = [Detection(h.label, h.box, h.score, h.track, h.position, h.derived_from) for h in found]
    return Search(searched, detections, sought, report.stored)
