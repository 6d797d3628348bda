"""A lesson from footage, in which every proposed view is accepted."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

from activemem_agents.teaching.segmentation import propose_box
from activemem_agents.teaching.views import FEWEST_VIEWS, ViewFinder
from activemem_vision.geometry import Array, Box
from activemem_vision.media.video import VideoFrame
from activemem_vision.tracker import starting_box

_log = logging.getLogger("activemem.teaching")

_LONGEST_S = 60.0
_OUT_OF_SIGHT_S = 2.0
"""Nobody checks these views, so the lesson ends rather than risk taking up a look-alike."""


class VideoView(NamedTuple):
    number: int
    image: Array
    box: Box


def views_in(frames: Iterator[VideoFrame], box: Box | None = None, *, most: int = 6) -> list[VideoView]:
    """The first frame's view, and later ones that differ. Without a box, the object is the one in its middle."""
    first = next(frames)
    box = starting_box(box or propose_box(first.image), first.image.shape[1], first.image.shape[0])
    finder, views = ViewFinder(first.image, box, first.time_s), [VideoView(first.number, first.image, box)]
    for number, time_s, image in frames:
        is_over = len(views) >= most or time_s - first.time_s > _LONGEST_S or time_s - finder.seen_s > _OUT_OF_SIGHT_S
        if is_over or image.shape != first.image.shape:
            break
        if found := finder.update(image, time_s):
            views.append(VideoView(number, image, found))
    return views


def lesson_in(frames: Iterator[VideoFrame], box: Box | None) -> list[VideoView]:
    """For `Memory.teach`. It logs which views it chose."""
    views = views_in(frames, box)
    for view in views:
        _log.info("Frame %d: %s", view.number, ",".join(str(round(value)) for value in view.box))
    if len(views) < FEWEST_VIEWS:
        _log.info("No other frame is both clear and different. For more views, teach again from another frame.")
    return views
