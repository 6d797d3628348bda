"""Tells which frames of a camera without a pose show the same view, so that what is in them can be compared."""

from collections import defaultdict, deque
from dataclasses import replace

from activemem_agents.anchoring.backdrop import Backdrop
from activemem_agents.anchoring.glimpses import Viewpoint

_KEPT = 8
"""For each camera, so that a view is known again after someone has stood in front of it."""


class Framings:
    def __init__(self) -> None:
        self._first_frames: defaultdict[str, deque[tuple[str, Backdrop]]] = defaultdict(lambda: deque(maxlen=_KEPT))

    def mark(self, viewpoint: Viewpoint) -> Viewpoint:
        """With its `framing`, unless it has a pose or no pixels."""
        if viewpoint.world or viewpoint.backdrop is None:
            return viewpoint
        for framing, first in self._first_frames[viewpoint.camera]:
            if viewpoint.backdrop.is_framed_like(first):
                return replace(viewpoint, framing=framing)
        marked = replace(viewpoint, framing=f"{viewpoint.time_s:.3f}")
        self.add(marked)
        return marked

    def add(self, viewpoint: Viewpoint) -> None:
        known = self._first_frames[viewpoint.camera]
        if viewpoint.framing and viewpoint.backdrop and all(framing != viewpoint.framing for framing, _ in known):
            known.append((viewpoint.framing, viewpoint.backdrop))
