"""Knows the view of a camera without a pose again, after a restart or a night, though no frame of it is kept."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from activemem_agents.candidates.things import Thing
from activemem_vision.geometry import overlap
from activemem_vision.places.framings import FramingRegistry
from activemem_vision.places.measurements import Viewpoint
from activemem_vision.recognition.proposal_table import RatedProposal

_UNMOVED = 0.75
_ENOUGH = 3


class FormerFramings:
    def __init__(self, alike: float) -> None:
        self._alike = alike
        self._registry = FramingRegistry()
        self._names: dict[str, tuple[str, str]] = {}
        """For each camera, a framing's name in the registry, and the one that it had before."""

    def mark(self, viewpoint: Viewpoint, proposals: Sequence[RatedProposal], known: Iterable[Thing]) -> Viewpoint:
        """With the framing of the candidates that lie as they did, if there are enough."""
        viewpoint = self._registry.mark(viewpoint)
        new, former = self._names.get(viewpoint.camera, (None, None))
        if viewpoint.framing and viewpoint.framing != new:
            if not proposals or not (former := self._recognise(viewpoint, proposals, list(known))):
                return viewpoint
            self._names[viewpoint.camera] = viewpoint.framing, former
        return replace(viewpoint, framing=viewpoint.framing and former)

    def _recognise(self, viewpoint: Viewpoint, proposals: Sequence[RatedProposal], known: list[Thing]) -> str | None:
        embeddings = np.stack([each.descriptors.embedding for each in proposals])
        present, unmoved = Counter[str](), Counter[str]()
        for thing in known:
            if not thing.confirmed or not thing.site:
                continue
            then, box = thing.site
            if then.framing and (then.camera, then.size) == (viewpoint.camera, viewpoint.size):
                alike = np.flatnonzero(thing.likeness(embeddings) > self._alike).tolist()
                present[then.framing] += thing.gone_s is None
                unmoved[then.framing] += any(overlap(proposals[index].box, box) > _UNMOVED for index in alike)
        for framing, count in unmoved.most_common(1):
            if count >= max(1, min(present[framing] / 2, _ENOUGH)) and not _has_moved(viewpoint, framing, known):
                return framing
        return None


def _has_moved(viewpoint: Viewpoint, framing: str, known: Iterable[Thing]) -> bool:
    """Whether the pixels show a motion of the camera that is too small for the boxes to."""
    seen = (each.place.latest.viewpoint for each in known if each.place)
    then = next((each.background for each in seen if each.framing == framing and each.background), None)
    motion = then and viewpoint.background and viewpoint.background.motion_since(then)
    return bool(motion and not motion.stood)
