"""A lesson from a video file, in which every proposed view is accepted."""

import logging
from pathlib import Path
from typing import NamedTuple

from activemem_agents.teaching.segmentation import propose_box
from activemem_agents.teaching.views import FEWEST_VIEWS, ViewFinder
from activemem_vision.geometry import Array, Box
from activemem_vision.media.video import Video
from activemem_vision.tracker import starting_box

_log = logging.getLogger("activemem.teaching")

_LONGEST_S = 60.0
_OUT_OF_SIGHT_S = 2.0
"""Nobody checks these views, so the lesson ends rather than risk taking up a look-alike."""


class VideoView(NamedTuple):
    number: int
    image: Array
    box: Box


def views_in_video(path: str | Path, frame: int = 0, box: Box | None = None, *, most: int = 6) -> list[VideoView]:
    """That frame's view, and later ones that differ. Without a box, the object is the one in the frame's middle."""
    with Video(path) as video:
        frames = video.starting_at(frame)
        first = next(frames)
        box = starting_box(box or propose_box(first.image), video.width, video.height)
        finder, views = ViewFinder(first.image, box, first.time_s), [VideoView(frame, first.image, box)]
        for number, time_s, image in frames:
            if len(views) >= most or time_s - first.time_s > _LONGEST_S or time_s - finder.seen_s > _OUT_OF_SIGHT_S:
                break
            if found := finder.update(image, time_s):
                views.append(VideoView(number, image, found))
    return views


def lesson_in_video(path: Path, frame: int, box: Box | None) -> list[VideoView]:
    """For `Memory.teach`. It takes a recording's folder too, and logs which views it chose."""
    views = views_in_video(path / "color.mp4" if path.is_dir() else path, frame, box)
    for view in views:
        _log.info("Frame %d: %s", view.number, ",".join(str(round(value)) for value in view.box))
    if len(views) < FEWEST_VIEWS:
        _log.info("No other frame is both clear and different. For more views, teach again from another frame.")
    return views
