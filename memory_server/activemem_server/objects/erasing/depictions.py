"""What documents say about the pictures that they name.

Elements are known by their shape, at any depth, so that users' own kinds count too.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TypeVar

from lxml import etree
from pydantic import ValidationError

from activemem_schemas import element
from activemem_schemas.element import Element
from activemem_schemas.kinds.cameras import Intrinsics, Placement
from activemem_schemas.kinds.candidates import Candidate
from activemem_schemas.names import M
from activemem_server.objects.erasing.geometry import EVERYWHERE, PosedCamera
from activemem_vision.geometry import Box

E = TypeVar("E", bound=Element)
_LARGEST = 1e9
"""A number beyond it is nonsense, and could overflow."""


@dataclass(frozen=True)
class Depiction:
    """A picture, as one document describes it. `box` is the part that the document is about."""

    sha256: str
    time_s: float
    box: Box | None
    camera: str | None
    framing: str | None
    viewpoint: PosedCamera | None = None
    depth: str | None = None
    right: str | None = None
    borrowed: bool = False
    """Anchors, episodes and waypoints show a sighting's picture, and know less about it than that does."""
    crop_box: Box | None = None
    """The picture is only this part of the frame, which `box` is in."""


def depictions_in(root: etree._Element) -> Iterator[Depiction]:
    for node in root.iter(etree.Element):
        if name_of(node) == "episode":
            yield from _of_episode(node)
        elif node.tag == Candidate.KIND and (sha256 := blob_of(node, "crop")):
            seen = time_of(node, "crop-time"), box_of(node), node.get("camera"), node.get("framing")
            yield Depiction(sha256, *seen, viewpoint_of(node), crop_box=box_of(node, "crop-box"))
        elif depiction := depiction_of(node):
            yield depiction


def depiction_of(node: etree._Element) -> Depiction | None:
    if (sha256 := blob_of(node, "image")) is None:
        return None
    if (site := node.find("{*}site")) is not None:  # a waypoint
        return replace(_at(site, sha256), time_s=time_of(node, "time"))
    return Depiction(
        sha256,
        time_of(node, "last-seen"),
        box_of(node) or (EVERYWHERE if node.get("label") else None),
        node.get("camera"),
        node.get("framing"),
        viewpoint_of(node),
        blob_of(node, "depth"),
        blob_of(node, "right"),
        borrowed=name_of(node) == "anchor",
    )


def _at(site: etree._Element, sha256: str) -> Depiction:
    camera, framing = site.get("camera"), site.get("framing")
    return Depiction(sha256, time_of(site, "seen"), box_of(site), camera, framing, borrowed=True)


def _of_episode(episode: etree._Element) -> Iterator[Depiction]:
    origin, destination = episode.find("{*}origin"), episode.find("{*}destination")
    if (before := blob_of(episode, "before")) and origin is not None:
        yield _at(origin, before)
    if after := blob_of(episode, "after"):
        if destination is not None:
            yield _at(destination, after)
        elif origin is not None:
            yield replace(_at(origin, after), time_s=time_of(episode), box=box_of(episode, "empty-box"))


def name_of(node: etree._Element) -> str:
    return etree.QName(node).localname


def blob_of(node: etree._Element, name: str) -> str | None:
    child = node.find("{*}" + name)
    return None if child is None else child.get(M + "blob")


def numbers_of(node: etree._Element, name: str, count: int) -> tuple[float, ...] | None:
    with suppress(ValueError):
        numbers = tuple(map(float, node.get(name, "").split()))
        if len(numbers) == count and all(abs(each) < _LARGEST for each in numbers):
            return numbers
    return None


def box_of(node: etree._Element, name: str = "box") -> Box | None:
    numbers = numbers_of(node, name, 4)
    return (numbers[0], numbers[1], numbers[2], numbers[3]) if numbers and min(numbers[2:]) > 1 / _LARGEST else None


def time_of(node: etree._Element, name: str = M + "time") -> float:
    """That attribute's, or else the time of the nearest element round it that has one."""
    for text in (node.get(name), *(each.get(M + "time") for each in (node, *node.iterancestors()))):
        with suppress(ValueError, OverflowError):
            if text:
                return datetime.fromisoformat(text.strip()).timestamp()
    return -math.inf


def viewpoint_of(node: etree._Element) -> PosedCamera | None:
    placement = _child(node, "placement", Placement)
    intrinsics = placement and _child(node, "intrinsics", Intrinsics)
    if not (intrinsics and placement):
        return None
    numbers = intrinsics.fx, intrinsics.fy, intrinsics.cx, intrinsics.cy, *intrinsics.distortion
    usable = min(numbers[:2]) >= 1 and max(map(abs, (*numbers, *placement.world_from_camera))) < _LARGEST
    return PosedCamera(intrinsics, placement) if usable else None


def _child(node: etree._Element, name: str, model: type[E]) -> E | None:
    with suppress(ValidationError):
        if (child := node.find("{*}" + name)) is not None:
            return model.model_validate(element.read(model, child))
    return None
