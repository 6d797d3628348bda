"""Turns beliefs into documents, and documents back into beliefs."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from activemem import Anchor, Plane, Sighting
from activemem_agents.anchoring.glimpses import Detection, Glimpse, Look, Viewpoint, measure
from activemem_agents.anchoring.locating import Fix
from activemem_agents.anchoring.settings import Settings
from activemem_agents.anchoring.spots import Spot
from activemem_agents.anchoring.surfaces import Surface
from activemem_agents.anchoring.things import Thing
from activemem_agents.anchoring.world import World
from activemem_agents.vision.geometry import Box
from activemem_schemas.kinds.anchors import Doubt, EpisodeType, Site

_MOST_LOOK_ALIKES = 8
_UNSTATED_M = 0.05
"""The size and uncertainty of an anchor that was written without them."""


def moment(time_s: float) -> datetime:
    return datetime.fromtimestamp(time_s, UTC)


def rounded(box: Box) -> Box:
    x, y, width, height = (round(side, 1) for side in box)
    return x, y, max(width, 0.1), max(height, 0.1)


def surface_of(plane: Plane) -> Surface:
    world = plane.world if plane.world_from_plane else None
    world_from_plane = np.reshape(plane.world_from_plane or np.eye(4), (4, 4))
    return Surface(plane.id, plane.camera, world, world_from_plane, np.reshape(plane.outline, (-1, 2)))


def site_of(spot: Spot, world: World) -> Site:
    fix, latest = spot.fix, spot.latest
    return Site(
        camera=latest.viewpoint.camera,
        box=rounded(latest.detection.box),
        seen=moment(latest.time_s),
        world=spot.world,
        position=tuple(fix.position.round(4)) if fix else None,
        uncertainty_m=round(fix.uncertainty_m, 4) if fix else None,
        size_m=round(fix.size_m, 4) if fix else None,
        plane=spot.surface(world.surfaces),
        position_in_camera=None if fix else latest.position_in_camera,
        framing=latest.viewpoint.framing,
        doubt="look-alike" if spot.best_score < world.settings.sure_strength else None,
    )


def as_pictured(site: Site, sighting: Sighting) -> Site:
    """With all that depends on where the camera stood taken from that sighting."""
    in_camera = None if site.position else sighting.position_in_camera
    return site.changed(
        camera=sighting.camera, box=sighting.box, position_in_camera=in_camera, framing=sighting.framing
    )


def sighting_of(glimpse: Glimpse, label: str, anchor: str, *, empty: bool = False) -> Sighting:
    viewpoint = glimpse.viewpoint
    return Sighting(
        time=moment(glimpse.time_s),
        derived_from=glimpse.detection.derived_from,
        label=label,
        anchor=anchor,
        empty=empty,
        camera=viewpoint.camera,
        box=rounded(glimpse.detection.box),
        score=round(glimpse.detection.score, 3),
        width=viewpoint.width,
        height=viewpoint.height,
        image=viewpoint.picture,
        intrinsics=viewpoint.intrinsics,
        placement=viewpoint.placement,
        position_in_camera=glimpse.position_in_camera,
        framing=viewpoint.framing,
    )


def anchor_of(thing: Thing, world: World, sighting: Sighting) -> Anchor:
    """Without the ids of itself and of what it refers to."""
    site = as_pictured(site_of(thing.spot, world), sighting)
    mistaken = [other.spot for other in world.things if other.look_alike_of is thing and other.spot.fix]
    return Anchor(
        **site.model_dump(exclude_unset=True, exclude={"seen", "doubt"}),
        time=moment(thing.since_s),
        derived_from=(sighting.id,) if sighting.id else (),
        label=thing.label,
        state="removed" if thing.history == "removed" else "present",
        reliability=round(thing.reliability, 3),
        strength=round(thing.strength, 3),
        assisted=thing.context > 1 and thing.evidence < world.settings.evidence,
        doubt=_doubt_about(thing, site, world.settings),
        last_seen=moment(thing.seen_s),
        image=sighting.image,
        look_alikes=[site_of(spot, world) for spot in mistaken[:_MOST_LOOK_ALIKES]],
    )


def _doubt_about(thing: Thing, site: Site, settings: Settings) -> Doubt | None:
    if thing.missing and thing.present:
        return "missing"
    if thing.hidden:
        return "hidden"
    return "look-alike" if thing.strength < settings.sure_strength else site.doubt


def revive(anchor: Anchor, history: EpisodeType | None, look: Look, sources: tuple[str, ...], world: World) -> Thing:
    """Put a stored anchor back into the world, with its look-alikes. `look` is that of its sighting."""
    strength, seen_s = anchor.strength or anchor.reliability, anchor.last_seen.timestamp()
    glimpse = measure(look, Detection(anchor.label, anchor.box, strength, derived_from=sources))
    glimpse = replace(glimpse, position_in_camera=anchor.position_in_camera)
    world.framings.add(look.viewpoint)
    spot = Spot.known(glimpse, anchor.world, _fix_of(anchor), world.settings)
    thing = Thing(anchor.label, spot, anchor.time_s, anchor.time_s, seen_s, seen_s, history, scores=[strength] * 3)
    thing.evidence = float(-np.log(max(1 - anchor.reliability, 1e-3)))
    thing.votes = {anchor.label: 2 * thing.evidence}
    thing.context = world.settings.evidence / max(thing.evidence, 1e-3) if anchor.assisted else 1
    thing.hidden, thing.missing = anchor.doubt == "hidden", anchor.doubt == "missing"
    spot.best_score = 0 if anchor.doubt == "look-alike" else strength
    world.things.append(thing)
    for site in anchor.look_alikes:
        blind = Viewpoint(site.camera, seen_s, look.viewpoint.width, look.viewpoint.height)
        mistaken = Thing.at(Glimpse(blind, replace(glimpse.detection, box=site.box, score=0)), world.settings)
        mistaken.spot = Spot.known(mistaken.spot.latest, site.world, _fix_of(site), world.settings)
        mistaken.look_alike_of, mistaken.distinct_from = thing, {thing: 2}
        world.things.append(mistaken)
    return thing


def _fix_of(site: Anchor | Site) -> Fix | None:
    if site.position is None:
        return None
    return Fix(
        np.array(site.position), np.eye(3) * (site.uncertainty_m or _UNSTATED_M) ** 2, site.size_m or _UNSTATED_M
    )
