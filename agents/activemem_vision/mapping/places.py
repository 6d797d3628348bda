"""Place recognition: where in a map a picture was taken, with nothing else to go by."""

from collections.abc import Collection, Iterable

import numpy as np

from activemem_vision.geometry import Array
from activemem_vision.mapping import matching
from activemem_vision.mapping.fixes import Fix
from activemem_vision.mapping.map import Map
from activemem_vision.mapping.resection import Resection
from activemem_vision.mapping.settings import MappingSettings
from activemem_vision.mapping.views import Picture, View

_VOTERS = 160
_VOTE_SIMILARITY = 0.9
_LEAST_VOTES = 6
_TRIES = 2
_CHUNK = 4096


def recognise(maps: Iterable[Map], view: View, settings: MappingSettings) -> Fix | None:
    picture = Picture(view, settings)
    if (place := find_place(maps, picture, settings)) is None:
        return None
    map, found = place
    keyframe = map.keyframes[next(iter(map.observers(map.rows_of(found.inliers.landmarks))))]
    return Fix(map, view.time_s, found.world_from_camera, found.error, "landmarks", keyframe, keyframe.frame)


def find_place(
    maps: Iterable[Map], picture: Picture, settings: MappingSettings, without: Collection[int] = ()
) -> tuple[Map, Resection] | None:
    """Each strong feature votes for the keyframes that saw the landmark most like it, and the best few are tried.

    The landmarks of the keyframes `without` are left out.
    """
    candidates = []
    for map in maps:
        allowed = matching.described(map, np.delete(np.arange(len(map.landmarks)), map.seen_by(without)))
        voted, tried = _nearest(map, allowed, picture.features.descriptors[:_VOTERS]), 0
        while tried < _TRIES and (votes := map.observers(voted)) and max(votes.values()) >= _LEAST_VOTES:
            rows = np.intersect1d(matching.around(map, map.seen_by(list(votes)[:1]), 5), allowed)
            candidates.append((max(votes.values()), map, rows))
            voted, tried = np.setdiff1d(voted, rows), tried + 1
    for _, map, rows in sorted(candidates, key=lambda each: -each[0])[:_TRIES]:
        found = matching.locate(map, rows, picture, settings)
        if (
            found
            and matching.covers(map, rows, found, picture, settings)
            and matching.is_to_scale(map, found, picture, settings)
        ):
            return map, found
    return None


def _nearest(map: Map, rows: Array, descriptors: Array) -> Array:
    best, nearest = np.full(len(descriptors), _VOTE_SIMILARITY), np.full(len(descriptors), -1)
    for start in range(0, len(rows) if len(descriptors) else 0, _CHUNK):
        similarity = descriptors @ map.descriptors(rows[start : start + _CHUNK]).T
        columns = similarity.argmax(1)
        better = (values := similarity[np.arange(len(columns)), columns]) > best
        best[better], nearest[better] = values[better], rows[start + columns[better]]
    return nearest[nearest >= 0]
