"""Tells which frames of a camera without a pose show the same view, so that what is in them can be compared."""

from collections import defaultdict, deque
from dataclasses import dataclass, replace

from activemem_vision.places.camera_motion import STILL, Background
from activemem_vision.places.measurements import Viewpoint

_KEPT = 8
"""For each camera, so that a view is known again after someone has stood in front of it."""


@dataclass
class _Framing:
    name: str
    first: Background
    last: Background

    def fits(self, background: Background) -> bool:
        """Light and scene may change a step at a time, but a camera that creeps is caught against the first frame."""
        if background.standing_since(self.first) is STILL:
            return True
        return background.standing_since(self.last) is STILL and background.motion_since(self.first) in (None, STILL)


class FramingRegistry:
    def __init__(self) -> None:
        self._known: defaultdict[str, deque[_Framing]] = defaultdict(lambda: deque(maxlen=_KEPT))

    def mark(self, viewpoint: Viewpoint) -> Viewpoint:
        """With its `framing`, unless it has a pose or no pixels."""
        if viewpoint.world or viewpoint.background is None:
            return viewpoint
        for framing in reversed(self._known[viewpoint.camera]):
            if framing.fits(viewpoint.background):
                framing.last = viewpoint.background
                return replace(viewpoint, framing=framing.name)
        marked = replace(viewpoint, framing=f"{viewpoint.time_s:.3f}")
        self.add(marked)
        return marked

    def add(self, viewpoint: Viewpoint) -> None:
        known = self._known[viewpoint.camera]
        if viewpoint.framing and viewpoint.background and all(each.name != viewpoint.framing for each in known):
            known.append(_Framing(viewpoint.framing, viewpoint.background, viewpoint.background))
