"""What the journal, and the cameras' latest presences, say now."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import cache, cached_property, lru_cache, partial
from typing import TypeVar

from activemem_schemas.answers import AnchorState, ContextAnswer, Expected, KnownObject, Location, Neighbour, Picture
from activemem_schemas.document import Document, DocumentError
from activemem_schemas.element import Blob
from activemem_schemas.kinds.anchors import Anchor, Presence, Site
from activemem_schemas.kinds.candidates import Candidate, CandidatePresence
from activemem_schemas.kinds.objects import ObjectModel, View
from activemem_schemas.kinds.planes import Plane
from activemem_schemas.kinds.scenes import Scene
from activemem_schemas.kinds.worlds import Link
from activemem_schemas.links import Links
from activemem_schemas.nearness import next_to
from activemem_schemas.problems import Refusal
from activemem_server.objects import sentences
from activemem_server.objects.conversion import Conversion, L
from activemem_server.objects.naming import bare, labels_meant, near
from activemem_server.storage.journal import Journal, scan
from activemem_server.storage.parsing import parsed
from activemem_server.storage.records import Selection, Stored, hashed, label_key
from activemem_server.write.adjusting import was_only_moved

D = TypeVar("D", bound=Document)


class Present:
    """Reads what one question needs, once. It blocks, so use it on a thread."""

    def __init__(self, journal: Journal, presences: Iterable[Stored]) -> None:
        self._journal, self._presences = journal, list(presences)
        self.world: str | None = None
        """The one in which locations are wanted. Without it, each is in its own."""

    def all(self, kind: type[D], label: str | None = None, *, containing: str = "") -> Iterator[D]:
        """Those whose XML lacks the words that they must be `containing` are passed over unparsed."""
        words = re.findall(r"\w+", containing)
        for stored in scan(self._journal, Selection(kinds=frozenset({kind.KIND}), label=label)):
            if all(each in stored.xml for each in words) and isinstance(document := _parsed(kind, stored.xml), kind):
                yield document

    @cached_property
    def links(self) -> Links:
        return Links(self.all(Link))

    @cached_property
    def _conversions(self) -> Callable[[str], Conversion]:
        return cache(partial(Conversion, self.links))

    def converted(self, location: L) -> L:
        return self._conversions(self.world).of(location) if self.world else location

    def distance_m(self, one: Location | Candidate, other: Location) -> float | None:
        """None unless both have positions, in the same or in linked worlds."""
        position = self._conversions(one.world).point(other.world, other.position) if one.world else None
        return math.dist(one.position, position) if one.position and position else None

    def around(self, anchor: Anchor, others: Iterable[Anchor]) -> list[Anchor]:
        """With those of linked worlds brought into its own. There, one with its label may be the same object."""
        if not anchor.world or len((into := self._conversions(anchor.world)).world_from) == 1:
            return list(others)
        near = []
        for each in others:
            if each.world == anchor.world:
                near.append(each)
            elif each.label != anchor.label and (position := into.point(each.world, each.position)):
                near.append(each.model_copy(update={"world": anchor.world, "position": position, "plane": None}))
        return near

    @cached_property
    def anchors(self) -> dict[str, Anchor]:
        anchors = {anchor.id: anchor for anchor in self.all(Anchor)}
        for seen in (seen for presence in self._latest(Presence) for seen in presence.seen):
            anchor = anchors.get(seen.anchor)
            if anchor and anchor.last_seen < seen.last_seen and self._is_as_written(anchor, seen.revision):
                anchors[anchor.id] = anchor.changed(last_seen=seen.last_seen)
        return anchors

    def _is_as_written(self, anchor: Anchor, revision: int) -> bool:
        if anchor.revision == revision:
            return True
        root = parsed(stored.xml) if (stored := self._journal.get(anchor.id)) else None
        return root is not None and was_only_moved(root, revision)

    def _latest(self, kind: type[D]) -> Iterator[D]:
        for stored in self._presences:
            if stored.kind == kind.KIND:
                with suppress(DocumentError):
                    yield kind.from_xml(stored.xml)

    @cached_property
    def _candidates_seen(self) -> dict[str, datetime]:
        seen = (seen for presence in self._latest(CandidatePresence) for seen in presence.seen)
        return {each.candidate: each.last_seen for each in sorted(seen, key=lambda each: each.last_seen)}

    def candidate(self, id: str) -> Candidate | None:
        if (stored := self._journal.get(id)) and stored.kind == Candidate.KIND:
            with suppress(DocumentError):
                found = Candidate.from_xml(stored.xml)
                seen = self._candidates_seen.get(id, found.last_seen)
                seen_since = seen > found.last_seen and not found.gone
                return found.changed(last_seen=seen, doubt=None) if seen_since else found
        return None

    @cached_property
    def place_names(self) -> dict[str, str | None]:
        return {plane.id: plane.name for plane in self.all(Plane)}

    def label_of(self, anchor: str | None) -> str | None:
        return self.anchors[anchor].label if anchor and anchor in self.anchors else None

    def is_known(self, label: str) -> bool:
        return self._known_since(label) is not None

    def _known_since(self, label: str) -> int | None:
        """The first revision of its oldest document."""
        kinds = frozenset({Anchor.KIND, ObjectModel.KIND, View.KIND, "episode"})
        return next((each.first_revision for each in self._journal.select(Selection(kinds, label=label), 1)), None)

    @cached_property
    def labels(self) -> set[str]:
        seen = {anchor.label for anchor in self.anchors.values()}
        return seen | set(filter(self.is_known, self._journal.object_ids().keys() - seen))

    def meant(self, words: str, *, exact: bool = False) -> list[str]:
        """The labels that the words stand for. A label that was given up stands for no other object, and one that was
        forgotten for none that was there beside it: whoever asks by it may not have heard."""
        if self.is_known(words):
            return [words]
        if exact:
            return []
        found, erased = labels_meant(words, self.labels), self._journal.erased_labels()
        for label in {words, bare(words)} - {*found}:
            if not set(self._journal.successors(label).values()) <= set(found):
                return []
            if forgotten := erased.get(hashed(label)):
                found = [each for each in found if (self._known_since(each) or 0) > forgotten]
        return found

    def suggestions(self, label: str) -> list[str]:
        return list(self._journal.successors(label).values()) or near(label, self.labels)

    def planes_called(self, place: str) -> list[str]:
        """The ids that a name, or an id, stands for."""
        names = self.place_names
        if found := [id for id, name in names.items() if place.strip() == id or label_key(place) == name]:
            return found
        named = sorted({name for name in names.values() if name})
        alike = near(label_key(place), named) or named[:10]
        advice = f"try {' or '.join(map(repr, alike))}" if alike else "name one with `activemem place name`"
        raise Refusal("not-found", f"no place is called {place!r}: {advice}")

    def location(self, site: Site | Anchor | Candidate) -> Location:
        shared = site.model_dump(include=set(Location.model_fields))
        return self.converted(Location(**shared, place=self.place_names.get(site.plane or "")))

    def describe(
        self, anchors: Iterable[Anchor], among: Iterable[Anchor], moment: datetime, *, past: bool = False
    ) -> list[AnchorState]:
        """By label, and best first within each."""
        others = list(among)
        described = []
        for anchor in ranked(list(anchors)):
            beside = next_to(anchor, self.around(anchor, others))
            described.append(
                AnchorState(
                    **self.location(anchor).model_dump(),
                    id=anchor.id,
                    label=anchor.label,
                    state=anchor.state,
                    reliability=anchor.reliability,
                    since=anchor.time or anchor.last_seen,
                    last_seen=anchor.last_seen,
                    age_s=age_s(anchor.last_seen, moment),
                    picture=picture(anchor.image, anchor.box),
                    neighbours=[Neighbour(id=each.id, label=each.label, distance_m=gap) for each, gap in beside],
                    evidence=anchor.id if anchor is self.anchors.get(anchor.id) else anchor.episode or anchor.id,
                    maybe=anchor.maybe,
                    doubt=anchor.doubt,
                    cover=self.label_of(anchor.cover),
                )
            )
        for each in described:
            each.text, each.detail = sentences.anchor(each, past=past), sentences.route(None, each)
        return described

    def expectations(self, labels: Collection[str], planes: list[str] | None) -> ContextAnswer:
        """Where objects are expected, likeliest first; without labels, what is out of place."""
        scenes = list(self.all(Scene))
        expected = [
            Expected(
                **each.model_dump(include={"label", "probability", "out_of_place", "usual_scene"}),
                scene=scene.labelled or scene.scene,
                place=self.place_names.get(scene.plane or ""),
            )
            for scene in scenes
            for each in scene.expected
            if (each.label in labels if labels else each.out_of_place) and (planes is None or scene.plane in planes)
        ]
        expected.sort(key=lambda each: -each.probability)
        return ContextAnswer(comparable=any(len(scene.chances) > 1 for scene in scenes), expected=expected)

    def objects(self, moment: datetime) -> list[KnownObject]:
        views: dict[str, list[View]] = {}
        for view in self.all(View):
            views.setdefault(view.label, []).append(view)
        ready = {model.label for model in self.all(ObjectModel)}
        anchors = self.describe(self.anchors.values(), self.anchors.values(), moment)
        ids = self._journal.object_ids()
        return [
            KnownObject(
                label=label,
                object=ids.get(label),
                views=len(views.get(label, [])),
                ready=label in ready,
                picture=picture(views[label][0].image, views[label][0].box) if label in views else None,
                anchors=[anchor for anchor in anchors if anchor.label == label],
            )
            for label in sorted({*views, *ready, *(anchor.label for anchor in anchors)})
        ]


def picture(image: Blob | None, box: tuple[float, float, float, float] | None) -> Picture | None:
    return Picture(sha256=image.sha256, box=box) if image else None


def age_s(time: datetime, moment: datetime) -> float:
    """A recording that is played fast has times ahead of the clock."""
    return round(max((moment - time).total_seconds(), 0), 3)


@lru_cache(maxsize=4096)
def _parsed(kind: type[Document], xml: str) -> Document | None:
    """None for a document that its XSD lets through but that means nothing, such as one with an empty box."""
    with suppress(DocumentError):
        return kind.from_xml(xml)
    return None


def ranked(anchors: list[Anchor]) -> list[Anchor]:
    """What may be an anchor at a new place comes before that anchor, unless the anchor has been seen since.

    Between worlds, and between cameras that have none, the more recent sighting counts first.
    """
    by_time = sorted(anchors, key=lambda each: each.last_seen)
    newest = {_scene_of(each): each.last_seen.timestamp() for each in by_time if each.state == "present"}
    seen = {anchor.id: anchor.last_seen for anchor in anchors}
    outdated = {each.maybe for each in anchors if each.maybe in seen and each.last_seen > seen[each.maybe]}

    def rank(anchor: Anchor) -> tuple[str, bool, bool, float, float, float]:
        doubted = anchor.id in outdated or (anchor.maybe is not None and anchor.maybe not in outdated)
        gone = anchor.state == "removed"
        world_s, surety = (0.0, 0.0) if gone else (newest[_scene_of(anchor)], round(anchor.reliability, 1))
        return anchor.label, gone, doubted, -world_s, -surety, -anchor.last_seen.timestamp()

    return sorted(anchors, key=rank)


def _scene_of(anchor: Anchor) -> tuple[str, str | None, str | None]:
    return anchor.label, anchor.world, None if anchor.world else anchor.camera
