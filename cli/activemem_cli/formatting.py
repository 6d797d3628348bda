"""Answers about objects, as sentences and as pictures."""

import io
import math
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from activemem import InputError, Memory
from activemem_schemas.answers import AnchorState, Location, Neighbour, Picture, Provenance
from activemem_schemas.times import spell_duration

TIME_HELP = "As in '10m ago', 'yesterday', 'this morning', '14:30' or '2025-03-01 14:30'."
_MARK = (255, 214, 0)


def spell_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def spell_location(location: Location) -> str:
    parts = [f"on the {location.place.removeprefix('the ')}"] if location.place else []
    if location.position:
        margin = f" \u00b1 {location.uncertainty_m:.2f}" if location.uncertainty_m else ""
        parts.append(f"at ({', '.join(f'{each:z.2f}' for each in location.position)}){margin} m")
    elif location.position_in_camera:
        x, y, z = location.position_in_camera
        aside = f"{abs(x):.2f} m {'left' if x < 0 else 'right'}, {abs(y):.2f} m {'up' if y < 0 else 'down'}"
        parts.append(f"{z:.2f} m ahead, {aside}, relative to camera {location.camera!r}")
    else:
        parts.append(f"at pixel ({', '.join(f'{each:.0f}' for each in _centre(location))}) of {location.camera!r}")
    return " ".join(parts) + _in_world(location)


def _in_world(location: Location) -> str:
    return f" in world {location.world!r}" if location.world else ""


def _centre(location: Location) -> tuple[float, float]:
    x, y, width, height = location.box
    return x + width / 2, y + height / 2


def spell_briefly(location: Location) -> str:
    """For a table."""
    return _spell_place(location) + _in_world(location)


def _spell_place(location: Location) -> str:
    if location.position_in_camera and not location.place:
        return f"{math.hypot(*location.position_in_camera):.2f} m from camera {location.camera!r}"
    if location.place or not location.position:
        return location.place or f"camera {location.camera!r}"
    return f"({', '.join(f'{each:z.2f}' for each in location.position)})"


def spell_route(origin: Location | None, destination: Location | None) -> str:
    ends = [each for each in (origin, destination) if each]
    if len({each.world for each in ends}) == 1:
        route = " -> ".join(dict.fromkeys(map(_spell_place, ends))) + _in_world(ends[0])
    else:
        route = " -> ".join(map(spell_briefly, ends))
    if origin and destination and origin.position and destination.position and origin.world == destination.world:
        route += f", {math.dist(origin.position, destination.position) * 100:.0f} cm"
    elif origin and destination and origin.camera == destination.camera and not (origin.world or destination.world):
        route += f", {math.dist(_centre(origin), _centre(destination)):.0f} px"
    return route


def spell_labels(neighbours: Sequence[Neighbour]) -> str:
    return ", ".join(each.label for each in neighbours[:2])


def spell_neighbours(neighbours: Sequence[Neighbour]) -> str:
    return ", ".join(n.label + ("" if n.distance_m is None else f" ({n.distance_m * 100:.0f} cm)") for n in neighbours)


def spell_unknown(label: str, suggestions: Sequence[str]) -> str:
    advice = f"Did you mean {' or '.join(map(repr, suggestions))}?" if suggestions else "`activemem teach` adds it."
    return f"Nothing is called {label!r}. {advice}"


def spell_doubt(anchor: AnchorState) -> str:
    if anchor.doubt == "look-alike":
        return "it was not recognised clearly, and may be something that looks like it"
    if anchor.doubt == "missing":
        return "its place was empty when the camera stopped; it may have been taken"
    if anchor.state == "removed":
        return f"it vanished at the {anchor.cover or 'place of another object'}, and may be in or behind that"
    return f"its place is covered{f' by the {anchor.cover}' if anchor.cover else ''}; it may be there still, or gone"


def spell_anchor(anchor: AnchorState, *, past: bool) -> Iterator[str]:
    seen = f"{spell_duration(anchor.age_s)} {'before' if past else 'ago'} ({spell_time(anchor.last_seen)})"
    if anchor.state == "removed":
        yield f"{anchor.label}: gone since {spell_time(anchor.since)}; it was {spell_location(anchor)}"
    else:
        yield f"{anchor.label}: {spell_location(anchor)}"
    if anchor.seen_again:
        yield f"  seen there from {spell_time(anchor.since)} to {spell_time(anchor.seen_again)}"
    else:
        yield f"  last seen {seen}"
    if anchor.neighbours:
        yield f"  next to {spell_neighbours(anchor.neighbours)}"
    if anchor.doubt:
        yield f"  unsure: {spell_doubt(anchor)}"
    if anchor.maybe:
        yield "  this may be a second one: the other's place has not been seen empty"
    yield f"  reliability {anchor.reliability:.2f}, anchor {anchor.id}"


def spell_provenance(provenance: Provenance) -> Iterator[str]:
    by_id, told = {each.id: each for each in provenance.documents}, set()
    waiting = [(provenance.id, 1)]
    while waiting:
        id, depth = waiting.pop()
        if (source := by_id.get(id)) and id not in told:
            told.add(id)
            yield f"{'  ' * depth}{source.kind} {id}, {spell_time(source.time)}, by {source.source}"
            waiting += [(each, depth + 1) for each in reversed(source.derived_from)]
        elif id in provenance.missing:
            yield f"{'  ' * depth}{id}, since removed"


async def save_pictures(memory: Memory, pictures: Sequence[Picture | None], path: Path) -> None:
    """Side by side, each with its box drawn."""
    from PIL import Image, ImageDraw

    if path.suffix.lower() not in (".png", ".jpg", ".jpeg", ".webp"):
        raise InputError(f"{path} must end in .png, .jpg or .webp, which says how to save the picture")
    images = []
    for picture in filter(None, pictures):
        images.append(Image.open(io.BytesIO(await memory.read(picture.sha256))).convert("RGB"))
        if picture.box:
            x, y, width, height = picture.box
            ImageDraw.Draw(images[-1]).rectangle((x - 3, y - 3, x + width + 3, y + height + 3), outline=_MARK, width=3)
    if not images:
        raise InputError("there is no picture to save: the detector's frame was not in the memory")
    sheet, left = Image.new("RGB", (sum(each.width for each in images), max(each.height for each in images))), 0
    for image in images:
        sheet.paste(image, (left, 0))
        left += image.width
    sheet.save(path, quality=92)
