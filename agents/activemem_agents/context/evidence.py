"""What is known to be in each sub-scene, what is known not to be, and what nobody has looked for."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from activemem import Anchor, Observation, Plane
from activemem_agents.context.settings import ContextSettings
from activemem_vision.geometry import Array, invert, matrix_of, project, transform


class Place(NamedTuple):
    """A sub-scene: a plane or, without one, what a camera sees."""

    plane: str | None
    camera: str | None

    @classmethod
    def of(cls, plane: str | None, camera: str | None) -> "Place":
        return cls(plane, None) if plane else cls(None, camera)


_Cell = tuple[int, int]


class SceneEvidence:
    def __init__(self, settings: ContextSettings) -> None:
        self._settings = settings
        self.anchors: dict[str, Anchor] = {}
        self._cells: dict[str, tuple[Plane, list[_Cell], Array]] = {}
        self._searches: defaultdict[tuple[Place, str], Counter[_Cell]] = defaultdict(Counter)
        self.searched: defaultdict[Place, set[str]] = defaultdict(set)
        """The labels for which each sub-scene has been searched enough."""
        self._latest: Observation | None = None

    def put_plane(self, plane: Plane) -> None:
        if plane.world_from_plane is None or len(plane.outline) < 6 or len(plane.outline) % 2:
            return
        outline = np.reshape(plane.outline, (-1, 2)).astype(np.float32) / self._settings.cell_m
        x, y, width, height = cv2.boundingRect(outline)
        step = max(width, height) // 40 + 1
        grid = [(u, v) for u in range(x, x + width, step) for v in range(y, y + height, step)]
        cells = [cell for cell in grid if cv2.pointPolygonTest(outline, cell, False) >= 0]
        points = np.pad(np.array(cells or [outline.mean(axis=0)]) * self._settings.cell_m, ((0, 0), (0, 1)))
        self._cells[plane.id] = plane, cells or [(0, 0)], transform(np.reshape(plane.world_from_plane, (4, 4)), points)

    def drop_plane(self, id: str) -> None:
        if self._cells.pop(id, None):
            self.searched.pop(Place(id, None), None)
            for key in [key for key in self._searches if key[0].plane == id]:
                del self._searches[key]

    def drop_label(self, label: str) -> None:
        for labels in self.searched.values():
            labels.discard(label)
        for key in [key for key in self._searches if key[1] == label]:
            del self._searches[key]

    def add_search(self, observation: Observation) -> bool:
        """Whether this search has completed the search of some sub-scene for some label."""
        self._latest = observation
        views: list[tuple[Place, list[_Cell], list[_Cell]]] = []
        if observation.placement is None:  # a camera that knows its place may be looking anywhere
            views.append((Place(None, observation.camera), [(0, 0)], [(0, 0)]))
        for plane, cells, points in self._cells.values():
            shown = self._shows(observation, plane.world, points)
            if shown.any():
                views.append((Place(plane.id, None), cells, [cells[number] for number in np.flatnonzero(shown)]))
        completed = False
        for place, cells, seen in views:
            for label in {each.label for each in observation.sought} - self.searched[place]:
                searches = self._searches[place, label]
                searches.update(seen)
                covered = sum(searches[cell] >= self._settings.searches for cell in cells)
                if covered >= self._settings.coverage * len(cells):
                    self.searched[place].add(label)
                    del self._searches[place, label]
                    completed = True
        return completed

    def _shows(self, observation: Observation, world: str | None, points: Array) -> Array:
        if not (observation.placement and observation.intrinsics and observation.placement.world == world):
            return np.zeros(len(points), bool)
        seen = transform(invert(matrix_of(observation.placement)), points)
        pixels = project(observation.intrinsics, seen)
        inside = ((pixels >= 0) & (pixels < (observation.width, observation.height))).all(axis=1)
        return np.asarray(inside & (seen[:, 2] < self._settings.reach_m))

    def is_reliable(self, anchor: Anchor) -> bool:
        """An anchor that context helped to make is no evidence, or context would confirm itself."""
        is_own = not anchor.assisted and anchor.maybe is None
        return anchor.state == "present" and is_own and anchor.reliability >= self._settings.reliable

    def anchors_in(self, place: Place) -> list[Anchor]:
        return [anchor for anchor in self.anchors.values() if Place.of(anchor.plane, anchor.camera) == place]

    def of(self, place: Place) -> dict[str, bool]:
        here = self.anchors_in(place)
        emptied = {anchor.label for anchor in here if anchor.state == "removed"}
        doubtful = {anchor.label for anchor in here if anchor.state == "present"}
        absent = (self.searched.get(place, set()) | emptied) - doubtful
        return dict.fromkeys(sorted(absent), False) | {a.label: True for a in here if self.is_reliable(a)}

    def occupied(self) -> set[Place]:
        return {Place.of(anchor.plane, anchor.camera) for anchor in self.anchors.values() if self.is_reliable(anchor)}

    def in_view(self) -> Place | None:
        """The sub-scene with the most objects in the latest search; failing that, with the one seen last."""

        def rank(place: Place) -> tuple[int, float, str]:
            anchors = [anchor for anchor in self.anchors_in(place) if self.is_reliable(anchor)]
            return self._count_in_view(anchors), max(a.last_seen.timestamp() for a in anchors), str(place)

        return max(self.occupied(), key=rank, default=None)

    def _count_in_view(self, anchors: Iterable[Anchor]) -> int:
        if (latest := self._latest) is None:
            return 0
        return sum(
            bool(self._shows(latest, a.world, np.array([a.position]))[0]) if a.position else a.camera == latest.camera
            for a in anchors
        )
