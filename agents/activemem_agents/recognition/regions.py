"""The people and things in a frame, for its observation."""

from collections.abc import Sequence

from activemem_schemas.kinds.detections import Region
from activemem_vision.features.networks.proposals import Proposal
from activemem_vision.geometry import overlap

_LEAST_OBJECTNESS, _LEAST_PERSONNESS = -3.0, -3.0
"""Log odds. Lower lets shadows and patterns pass for covers, so that removals go unreported."""
_SAME_THING = 0.5
_MOST = 32


def regions_among(proposals: Sequence[Proposal]) -> list[Region]:
    regions: list[Region] = []
    for each in proposals:
        person = each.personness > max(each.objectness, _LEAST_PERSONNESS)
        if len(regions) < _MOST and (person or each.objectness > _LEAST_OBJECTNESS):
            region = Region(shows="person" if person else "object", box=tuple(round(side) for side in each.box))
            if all(other.shows != region.shows or overlap(other.box, region.box) < _SAME_THING for other in regions):
                regions.append(region)
    return regions
