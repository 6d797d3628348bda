"""What the anchors say of one frame's pose: those that are found in place vouch for it, and the others doubt it."""

import math
from dataclasses import dataclass, field, replace

from activemem_agents.anchoring.beliefs import Belief
from activemem_agents.anchoring.searches import Search
from activemem_agents.anchoring.world import World
from activemem_vision.places.absence import Verdict
from activemem_vision.places.measurements import Measurement, Viewpoint, measure


@dataclass
class Testimony:
    in_place: list[Belief] = field(default_factory=list)
    in_line: dict[Belief, Measurement] = field(default_factory=dict)
    """In the right direction, at an unknown distance."""
    doubters: list[Belief] = field(default_factory=list)
    """Their places look empty, or a stray has their label."""
    covered: list[Belief] = field(default_factory=list)
    strays: list[Measurement] = field(default_factory=list)
    """Detections at none of their label's places."""


def witnesses_of(world: World, viewpoint: Viewpoint) -> list[Belief]:
    """The anchors whose positions can be held against its pose."""
    guessed = {each for each in world.beliefs if each.recalled and each.strength < world.settings.sure_strength}
    placed = (belief for belief in world.beliefs if belief.present and belief.place.fix and belief not in guessed)
    return [belief for belief in placed if viewpoint.link_to(belief.place.world) is not None]


def testify(world: World, search: Search) -> Testimony:
    witnesses, testimony, settings = witnesses_of(world, search.viewpoint), Testimony(), world.settings
    mistaken = [belief for belief in world.beliefs if belief.look_alike_of]
    blind = replace(search.frame, image=None)
    for detection in search.detections:
        namesakes = [belief for belief in witnesses if belief.label == detection.label]
        if not (namesakes and (box := search.viewpoint.clip(detection.box))):
            continue
        # No planes give it a distance: they lie in the frame that is in question.
        measurement = measure(blind, replace(detection, box=box))
        misses_m = {belief: _miss_m(belief, measurement, settings.gate) for belief in namesakes}
        nearest = min(namesakes, key=lambda belief: misses_m[belief] or 0)
        if (miss_m := misses_m[nearest]) is None:
            testimony.in_line[nearest] = measurement
        elif miss_m < settings.in_place_m:
            testimony.in_place.append(nearest)
        elif detection.score >= settings.move_ratio * nearest.strength and all(
            _miss_m(each, measurement, settings.gate) == math.inf for each in mistaken if each.label == detection.label
        ):
            testimony.strays.append(measurement)
    found, astray = {*testimony.in_place, *testimony.in_line}, {each.detection.label for each in testimony.strays}
    for belief in witnesses:
        missed = belief.verdict in (Verdict.EMPTY, Verdict.HIDDEN) and belief.label in search.sought
        if belief not in found and (belief.label in astray or (missed and _is_in_view(belief, search.viewpoint))):
            covered = belief.verdict is Verdict.HIDDEN and belief.label not in astray
            (testimony.covered if covered else testimony.doubters).append(belief)
    return testimony


def _miss_m(belief: Belief, measurement: Measurement, gate: float) -> float | None:
    """Infinite outside the gate, and None inside it if no distance was measured."""
    bearing, fix = measurement.bearing_in(belief.place.world), belief.place.fix
    if bearing is None or fix is None:
        return None
    if (belief.place.distance(measurement) or 0) > gate:
        return math.inf
    return bearing.range_m and math.dist(bearing.origin + bearing.range_m * bearing.direction, fix.position)


def _is_in_view(belief: Belief, viewpoint: Viewpoint) -> bool:
    expected = belief.place.expect(viewpoint)
    return bool(expected and viewpoint.clip(expected.box))
