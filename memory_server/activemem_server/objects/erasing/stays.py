"""Where an object was, and when, as its own documents tell."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from lxml import etree

from activemem_schemas.document import parse_xml
from activemem_schemas.kinds.anchors import Withdrawal
from activemem_schemas.kinds.candidates import Candidate
from activemem_schemas.kinds.withheld import WithheldView
from activemem_schemas.names import M
from activemem_server.objects.erasing.depictions import Depiction, box_of, depiction_of, name_of, numbers_of, time_of
from activemem_server.objects.erasing.geometry import Ball
from activemem_server.storage.records import label_key
from activemem_vision.geometry import Box, overlap

_UNNOTICED_S = 600
"""How long an object may have lain in a place before it was first noticed there."""
_RADIUS_PER_SIZE, _UNSTATED_SIZE_M, _POSE_ERROR_M = 0.7, 0.3, 0.05
_RANGES_M = 0.3, 6.0
"""Where an object whose distance is unknown may be."""
_SMEAR_PER_RADIUS = 3
"""How far behind an object a mosaic that was made without depth may show it."""
_MOST_SAMPLES = 8
_INSTANT_S = 1e-5
_SAME_BOX = 0.7


class _Evidence(NamedTuple):
    time_s: float
    current: bool
    camera: str | None
    framing: str | None
    box: Box | None
    ball: Ball | None
    picture: Depiction | None


@dataclass
class Stay:
    """The time for which one instance may have been in one place. Neither end belongs to it."""

    anchor: str | None
    since_s: float
    until_s: float
    boxes: dict[tuple[str | None, str], dict[tuple[int, ...], Box]] = field(default_factory=dict)
    """By camera and framing."""
    balls: set[Ball] = field(default_factory=set)
    watched: dict[str | None, tuple[float, float]] = field(default_factory=dict)
    """When each camera first and last saw it."""
    samples: list[Depiction] = field(default_factory=list)
    """Its last few pictures."""

    def add(self, evidence: _Evidence) -> None:
        time_s, current, camera, framing, box, ball, picture = evidence
        self.watched[camera] = self.watched.get(camera, (time_s,))[0], time_s
        if framing and box:
            self.boxes.setdefault((camera, framing), {})[tuple(round(side / 4) for side in box)] = box
        if ball:
            self.balls.add(ball)
        if picture and (current or not self.samples):  # the history's pictures may have been collected
            self.samples = [*self.samples[1 - _MOST_SAMPLES :], picture]

    def still_boxes(self, camera: str | None) -> list[Box]:
        """Its boxes in a camera without a pose, if that stood throughout."""
        views = [boxes for (its_camera, _), boxes in self.boxes.items() if its_camera == camera]
        boxes = [box for view in views for box in view.values()]
        return boxes if len(views) == 1 or all(overlap(box, boxes[0]) > _SAME_BOX for box in boxes) else []

    def smears(self) -> Iterable[Ball]:
        """What it hid from the cameras that saw it."""
        for sample in self.samples:
            for ball in self.balls:
                if sample.box and sample.viewpoint and sample.viewpoint.world == ball.world:
                    range_m = max(float(np.linalg.norm(sample.viewpoint.position - ball.centre)), 0.05)
                    yield from sample.viewpoint.along(sample.box, range_m, range_m + _SMEAR_PER_RADIUS * ball.radius_m)
                    break


class ObjectHistory:
    """Takes the object's versions, oldest first. Old ones count too, but only current ones say that it stays."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._pictures: set[tuple[str | None, float, str, Box]] = set()
        self._withdrawn: list[tuple[str | None, float, float]] = []
        """The stays in which, as a correction says, something else was taken for it."""
        self.views: list[Depiction] = []
        self._evidence: dict[str, list[tuple[str | None, _Evidence]]] = {}
        """Of each document's last version: earlier ones have rougher positions."""
        self._changes: defaultdict[str | None, set[tuple[float, bool]]] = defaultdict(set)
        """When each anchor came to a place or was found gone, and whether a current document says so."""
        self._absences: defaultdict[str | None, set[float]] = defaultdict(set)

    def add(self, root: etree._Element, current: bool) -> None:
        found = self._evidence[root.get(M + "id", "")] = []
        if root.tag == Withdrawal.KIND and current:
            found += self._add_withdrawal(root)
        if root.tag in (Withdrawal.KIND, WithheldView.KIND):
            return
        for node in root.iter(etree.Element):
            name, stands = name_of(node), current and node is root
            anchor = node.get(M + "id") if name == "anchor" else node.get("anchor")
            if name in ("anchor", "episode"):
                time_s = time_of(node)
                self._changes[anchor].add((time_s, stands))
                if "removed" in (node.get("state"), node.get("type")):
                    self._absences[anchor].add(time_s)
                found += [(anchor, _at(site, seen_s, stands)) for site, seen_s in _sites(node, time_s)]
            elif node.get("empty") in ("true", "1"):
                self._changes[anchor].add((time_of(node), stands))
                self._absences[anchor].add(time_of(node))
            elif name != "correction" or label_key(node.get("actual", "")) == self._label:
                if (picture := depiction_of(node)) and picture.box:
                    self._pictures.add((anchor, picture.time_s, picture.sha256, picture.box))
                if name != "correction" and node.get("camera") and (picture or name == "sighting"):
                    found.append((anchor, _at(node, time_of(node), stands, picture)))
                elif picture and picture.box:
                    self.views = [*self.views[1 - _MOST_SAMPLES :], picture]

    def add_candidate(self, candidate: Candidate) -> None:
        """One that shows the object tells of stays that its own documents may not."""
        root = parse_xml(candidate.to_xml())
        for since, last_seen, gone in candidate.stays:
            name = f"{candidate.id} {since}"
            self._evidence[name] = [(name, _at(root, each.timestamp(), True)) for each in (since, last_seen)]
            if gone:
                self._changes[name].add((gone.timestamp(), True))

    def _add_withdrawal(self, root: etree._Element) -> Iterable[tuple[str | None, _Evidence]]:
        """Under another label, it is a stay of this object, which was taken for that one."""
        anchor, since_s, until_s = root.get("anchor"), time_of(root, "since"), time_of(root, "until")
        if label_key(root.get("label", "")) == self._label:
            self._withdrawn.append((anchor, since_s, until_s))
            return
        for waypoint in root.iterfind("waypoints"):
            if waypoint.get("role") != "gone" and since_s <= (time_s := time_of(waypoint, "time")) <= until_s:
                yield from (
                    (anchor, _at(site, time_s, False, depiction_of(waypoint))) for site in waypoint.iter("site")
                )

    def _stands(self, anchor: str | None, time_s: float) -> bool:
        return not any(anchor == its and since_s <= time_s <= until_s for its, since_s, until_s in self._withdrawn)

    def frames(self) -> dict[str, set[tuple[str | None, Box]]]:
        """Its own pictures, and the anchor and the box of each instance in them."""
        frames = defaultdict[str, set[tuple[str | None, Box]]](set)
        for anchor, time_s, sha256, box in self._pictures:
            if self._stands(anchor, time_s):
                frames[sha256].add((anchor, box))
        return frames

    def stays(self) -> list[Stay]:
        by_anchor = defaultdict[str | None, list[_Evidence]](list)
        for found in self._evidence.values():
            for anchor, evidence in found:
                if self._stands(anchor, evidence.time_s):
                    by_anchor[anchor].append(evidence)
        stays = (stay for anchor, evidence in by_anchor.items() for stay in self._stays_of(anchor, evidence))
        return sorted(stays, key=lambda stay: stay.until_s)

    def _stays_of(self, anchor: str | None, evidence: list[_Evidence]) -> Iterable[Stay]:
        evidence.sort(key=lambda each: each.time_s)
        known_s = [-math.inf, *sorted([*(each.time_s for each in evidence), *self._absences[anchor]])]
        # A change that was taken back must not cut short a stay that still stands.
        cuts = {
            current: [-math.inf, *sorted(s for s, stands in self._changes[anchor] if stands or not current), math.inf]
            for current in (True, False)
        }
        spans = defaultdict[tuple[float, float], list[_Evidence]](list)
        for each in evidence:
            after = bisect_right(times_s := cuts[each.current], each.time_s)
            spans[times_s[after - 1], times_s[after]].append(each)
        located = {each.ball.world for each in evidence if each.ball}
        for (came_s, left_s), found in spans.items():
            first_s = found[0].time_s if came_s == -math.inf else came_s
            since_s = max(known_s[max(bisect_left(known_s, first_s) - 1, 0)], first_s - _UNNOTICED_S)
            if not any(each.current for each in found):
                left_s = min(left_s, found[-1].time_s + _UNNOTICED_S)
            stay = Stay(anchor, since_s, left_s)
            for each in found:
                stay.add(each)
            for last in stay.samples[-1:]:
                if last.box and last.viewpoint and last.viewpoint.world not in located:
                    stay.balls.update(last.viewpoint.along(last.box, *_RANGES_M))
            yield stay


def _sites(node: etree._Element, time_s: float) -> Iterable[tuple[etree._Element, float]]:
    """Each place that an anchor or an episode names, with a time at which the object was there."""
    if node.get("state") == "removed":
        yield node, min(time_of(node, "last-seen"), time_s - _INSTANT_S)
    elif node.get("state"):
        yield from ((node, time_s), (node, max(time_of(node, "last-seen"), time_s)))
    for origin in node.iterfind("{*}origin"):
        yield origin, min(time_of(origin, "seen"), time_s - _INSTANT_S)
    for destination in node.iterfind("{*}destination"):
        yield destination, time_s


def _at(site: etree._Element, time_s: float, current: bool, picture: Depiction | None = None) -> _Evidence:
    ball = None
    if (world := site.get("world")) and (position := numbers_of(site, "position", 3)):
        (size_m,) = numbers_of(site, "size-m", 1) or (_UNSTATED_SIZE_M,)
        (uncertainty_m,) = numbers_of(site, "uncertainty-m", 1) or (0,)
        ball = Ball(world, position, _RADIUS_PER_SIZE * max(size_m, 0.01), 2 * abs(uncertainty_m) + _POSE_ERROR_M)
    return _Evidence(time_s, current, site.get("camera"), site.get("framing"), box_of(site), ball, picture)
