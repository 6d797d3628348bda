"""Takes things through an adjustment of their world, and undoes what followed from the poses that it corrects."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from activemem_agents.candidates.settings import CandidateSettings
from activemem_agents.candidates.things import Thing
from activemem_schemas.warps import Warp, moved_points, scale_of
from activemem_vision.arrays import Array
from activemem_vision.places.locating import PositionFix
from activemem_vision.places.moving import moved_viewpoint, moved_viewpoints

_NEIGHBOURS = 8


def move(things: Sequence[Thing], warp: Warp) -> dict[Thing, Array]:
    """Gives, for each that has a position, the `new_from_old` by which it went."""
    crops = {each: each.crop for each in things if each.crop}
    for (thing, crop), seen in zip(
        crops.items(), moved_viewpoints([c.viewpoint for c in crops.values()], warp), strict=True
    ):
        thing.crop = replace(crop, viewpoint=seen)
    fixes = {each: each.fix for each in things if each.fix and each.world == warp.world}
    moves = warp.at(np.reshape([fix.position for fix in fixes.values()], (-1, 3)), [each.first_s for each in fixes])
    for (thing, fix), new_from_old in zip(fixes.items(), moves, strict=True):
        thing.fix = fix.moved(new_from_old)
    for thing in things:
        if thing.cutting:
            thing.cutting = replace(thing.cutting, viewpoint=moved_viewpoint(thing.cutting.viewpoint, warp))
        if thing.place:
            thing.place.move(warp)
            thing.fix = thing.place.fix or thing.fix
        if thing.world == warp.world:
            thing.world = warp.new_world
    return dict(zip(fixes, moves, strict=True))


def misjudged(things: Iterable[Thing], warp: Warp) -> list[Thing]:
    """Those that were missed by a camera that, as it turns out, was looking elsewhere. Ask before they are moved."""
    missed = (each for each in things if each.gone_s is not None or each.doubt or each.empty_s)
    fixes = {each: each.fix for each in missed if each.fix and each.world == warp.world}
    positions = np.reshape([fix.position for fix in fixes.values()], (-1, 3))
    there = warp.point(positions, [each.first_s for each in fixes])
    looked_at = warp.point(positions, [np.inf if each.gone_s is None else each.gone_s for each in fixes])
    errors_m = np.linalg.norm(there - looked_at, axis=1)
    return [thing for (thing, fix), error_m in zip(fixes.items(), errors_m, strict=True) if error_m > fix.size_m / 2]


def doubles(
    things: Iterable[Thing], moves: dict[Thing, Array], warp: Warp, settings: CandidateSettings
) -> Iterator[tuple[Thing, Thing]]:
    """Pairs that look the same and have only now come to one place, the older first. No thing is in two pairs."""
    from scipy.spatial import KDTree

    kept = (each for each in things if each.confirmed and not each.passed_over and each.world == warp.new_world)
    fixes = {each: each.fix for each in kept if each.fix}
    if len(fixes) < 2:
        return
    listed, positions = list(fixes), np.array([fix.position for fix in fixes.values()])
    sizes_m = np.array([fix.size_m for fix in fixes.values()])
    new_from_old = np.array([moves.get(each, np.eye(4)) for each in listed])
    before = moved_points(np.linalg.inv(new_from_old), positions)
    is_moved = np.array([each in moves for each in listed])

    apart_m, others = KDTree(positions).query(positions, min(_NEIGHBOURS, len(listed)))
    # Twins that have moved together are no nearer than when they were told apart.
    closer_m = np.linalg.norm(before[:, None] - before[others], axis=2) * scale_of(new_from_old)[:, None] - apart_m
    joined = (is_moved[:, None] != is_moved[others]) | (closer_m > settings.places.pose_noise_m)
    ones, ranks = np.nonzero(joined & (apart_m < sizes_m[:, None]))
    paired = set[Thing]()
    for index in np.argsort(apart_m[ones, ranks]):
        pair = listed[ones[index]], listed[others[ones[index], ranks[index]]]
        older, newer = sorted(pair, key=lambda each: (each.first_s, each.id))
        if not paired.intersection(pair) and _is_one(older, newer, fixes[older], fixes[newer], settings):
            paired.update(pair)
            yield older, newer


def _is_one(first: Thing, second: Thing, here: PositionFix, there: PositionFix, settings: CandidateSettings) -> bool:
    if first.id in second.beside or second.id in first.beside:
        return False
    places, offset = settings.places, here.position - there.position
    noise_m2 = (places.centre_noise * here.size_m) ** 2 + places.pose_noise_m**2
    distance = offset @ np.linalg.solve(here.covariance + there.covariance + noise_m2 * np.eye(3), offset)
    return bool(distance <= places.gate and first.likeness(second.descriptors.embedding) > settings.same)
