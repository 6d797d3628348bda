"""Turns beliefs into documents, and documents back into beliefs."""

from dataclasses import replace

import numpy as np

from activemem import Anchor, Sighting
from activemem_agents.anchoring.beliefs import Belief
from activemem_agents.anchoring.settings import AnchoringSettings
from activemem_agents.anchoring.world import World
from activemem_schemas.kinds.anchors import Doubt, EpisodeType, Site
from activemem_schemas.times import moment
from activemem_vision.geometry import Box
from activemem_vision.places.locating import PositionFix
from activemem_vision.places.measurements import Detection, Measurement, SearchedFrame, Viewpoint, measure
from activemem_vision.places.resting_place import RestingPlace

_MOST_LOOK_ALIKES = 8


def rounded(box: Box) -> Box:
    x, y, width, height = (round(side, 1) for side in box)
    return x, y, max(width, 0.1), max(height, 0.1)


def site_of(place: RestingPlace, world: World) -> Site:
    fix, latest = place.fix, place.latest
    return Site(
        camera=latest.viewpoint.camera,
        box=rounded(latest.detection.box),
        seen=moment(latest.time_s),
        world=place.world,
        position=tuple(fix.position.round(4)) if fix else None,
        uncertainty_m=round(fix.uncertainty_m, 4) if fix else None,
        size_m=round(fix.size_m, 4) if fix else None,
        plane=place.surface(world.surfaces),
        position_in_camera=None if fix else latest.position_in_camera,
        framing=latest.viewpoint.framing,
        doubt="look-alike" if place.best_score < world.settings.sure_strength else None,
    )


def as_pictured(site: Site, sighting: Sighting) -> Site:
    """With all that depends on where the camera stood taken from that sighting."""
    in_camera = None if site.position else sighting.position_in_camera
    return site.changed(
        camera=sighting.camera, box=sighting.box, position_in_camera=in_camera, framing=sighting.framing
    )


def sighting_of(measurement: Measurement, label: str, anchor: str, *, empty: bool = False) -> Sighting:
    viewpoint = measurement.viewpoint
    return Sighting(
        time=moment(measurement.time_s),
        derived_from=measurement.detection.derived_from,
        label=label,
        anchor=anchor,
        empty=empty,
        camera=viewpoint.camera,
        box=rounded(measurement.detection.box),
        score=round(measurement.detection.score, 3),
        width=viewpoint.width,
        height=viewpoint.height,
        image=viewpoint.picture,
        intrinsics=viewpoint.intrinsics,
        placement=viewpoint.placement,
        position_in_camera=measurement.position_in_camera,
        framing=viewpoint.framing,
    )


def anchor_of(belief: Belief, world: World, sighting: Sighting) -> Anchor:
    """Without the ids of itself and of what it refers to."""
    site = as_pictured(site_of(belief.place, world), sighting)
    mistaken = [other.place for other in world.beliefs if other.look_alike_of is belief and other.place.fix]
    return Anchor(
        **site.model_dump(exclude_unset=True, exclude={"seen", "doubt"}),
        time=moment(belief.since_s),
        derived_from=(sighting.id,) if sighting.id else (),
        label=belief.label,
        state="removed" if belief.history == "removed" else "present",
        reliability=round(belief.reliability, 3),
        strength=round(belief.strength, 3),
        assisted=belief.context > 1 and belief.evidence < world.settings.evidence,
        doubt=_doubt_about(belief, site, world.settings),
        last_seen=moment(belief.seen_s),
        image=sighting.image,
        look_alikes=[site_of(place, world) for place in mistaken[:_MOST_LOOK_ALIKES]],
    )


def _doubt_about(belief: Belief, site: Site, settings: AnchoringSettings) -> Doubt | None:
    if belief.missing and belief.present:
        return "missing"
    if belief.hidden:
        return "hidden"
    return "look-alike" if belief.strength < settings.sure_strength else site.doubt


def revive(
    anchor: Anchor, history: EpisodeType | None, searched: SearchedFrame, sources: tuple[str, ...], world: World
) -> Belief:
    """Put a stored anchor back into the world, with its look-alikes. `searched` is that of its sighting."""
    strength, seen_s = anchor.strength or anchor.reliability, anchor.last_seen.timestamp()
    searched = replace(searched, viewpoint=replace(searched.viewpoint, links=world.links))
    measurement = measure(searched, Detection(anchor.label, anchor.box, strength, derived_from=sources))
    measurement = replace(measurement, position_in_camera=anchor.position_in_camera)
    world.framings.add(searched.viewpoint)
    fix = PositionFix.stated(anchor.position, anchor.uncertainty_m, anchor.size_m)
    place = RestingPlace.known(measurement, anchor.world, fix, world.settings)
    belief = Belief(anchor.label, place, anchor.time_s, anchor.time_s, seen_s, seen_s, history, scores=[strength] * 3)
    belief.evidence = float(-np.log(max(1 - anchor.reliability, 1e-3)))
    belief.votes = {anchor.label: 2 * belief.evidence}
    belief.context = world.settings.evidence / max(belief.evidence, 1e-3) if anchor.assisted else 1
    belief.hidden, belief.missing = anchor.doubt == "hidden", anchor.doubt == "missing"
    place.best_score = 0 if anchor.doubt == "look-alike" else strength
    world.beliefs.append(belief)
    for site in anchor.look_alikes:
        blind = Viewpoint(site.camera, seen_s, searched.viewpoint.width, searched.viewpoint.height)
        mistaken = Belief.at(Measurement(blind, replace(measurement.detection, box=site.box, score=0)), world.settings)
        fix = PositionFix.stated(site.position, site.uncertainty_m, site.size_m)
        mistaken.place = RestingPlace.known(mistaken.place.latest, site.world, fix, world.settings)
        mistaken.look_alike_of, mistaken.distinct_from = belief, {belief: 2}
        world.beliefs.append(mistaken)
    return belief
