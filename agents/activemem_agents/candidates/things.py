"""What is known of one untaught thing in one place, and its document."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from activemem import Blob, Candidate, new_id
from activemem_agents.candidates.crops import Crop, Cutting, quality_of
from activemem_schemas.descriptors import Descriptors
from activemem_schemas.kinds.candidates import Missed, Stay
from activemem_schemas.times import moment
from activemem_vision.arrays import Array, unit
from activemem_vision.geometry import Box, overlap
from activemem_vision.places.locating import PositionFix
from activemem_vision.places.measurements import Detection, Measurement, SearchedFrame, Viewpoint, measure
from activemem_vision.places.resting_place import RestingPlace
from activemem_vision.places.settings import PlaceSettings
from activemem_vision.places.surfaces import SupportPlane

_AVERAGED = 20
"""Sightings in the mean of the descriptors, after which older ones fade."""
_MOST_STAYS = 8
_MOST_DOUBT = 6
_LONG_UNSEEN_S, _LOOK_S = 60, 10
_UNMOVED = 0.7
"""The overlap of two boxes on a thing that has stayed before a camera that has stayed."""
_OUTWEIGHED, _MOST_TAUGHT = 8, 100


@dataclass(eq=False)
class Thing:
    camera: str
    """The last to see it."""
    networks: str
    descriptors: Descriptors
    first_s: float
    seen_s: float
    id: str = field(default_factory=new_id)
    place: RestingPlace | None = None
    """None while it is dormant: then its crop and `fix` are all that say where it is."""
    world: str | None = None
    fix: PositionFix | None = None
    plane: str | None = None
    crop: Crop | None = None
    cutting: Cutting | None = None
    """A better crop, which waits for the next keyframe to show who is near it."""
    last_site: tuple[Viewpoint, Box] | None = None
    latest: Descriptors | None = None
    sightings: int = 0
    evidence: float = 0
    distinct: bool = False
    """Its last sighting left no doubt that it is a thing, and no part of a person."""
    confirmed: bool = False
    passed_over: bool = False
    """Its document was removed, and it gets no other for as long as it stays in view."""
    taught: int = 0
    """Above 0 while it is taken for a taught object."""
    in_view_s: float = 0
    looked_s: float = 0
    camera_stood: bool = False
    """Between its last two sightings."""
    empty_s: list[float] = field(default_factory=list)
    """The last few times that its place was empty, since it was seen."""
    doubt: Missed | None = None
    gone_s: float | None = None
    returned_s: float | None = None
    earlier: list[Stay] = field(default_factory=list)
    beside: set[str] = field(default_factory=set)
    """Things near it that were seen in the same frame, so are not it."""

    @property
    def stay_s(self) -> float:
        return self.seen_s - (self.returned_s or self.first_s)

    @property
    def will_do(self) -> bool:
        """As a candidate, where no more of it will be seen."""
        return self.distinct and self.crop is not None and not self.taught

    @property
    def is_surely_taught(self) -> bool:
        """By more than one sighting."""
        return self.taught > _OUTWEIGHED

    @property
    def site(self) -> tuple[Viewpoint, Box] | None:
        """A frame, without its pixels, and the thing's box in it."""
        return self.last_site or ((self.crop.viewpoint, self.crop.box) if self.crop else None)

    def likeness(self, embeddings: Array) -> Array:
        return np.maximum(
            embeddings @ self.descriptors.embedding, embeddings @ (self.latest or self.descriptors).embedding
        )

    def seen_at(self, time_s: float) -> None:
        if self.gone_s is not None and time_s > self.gone_s:
            since = moment(self.returned_s or self.first_s)
            stay = Stay(since=since, last_seen=moment(self.seen_s), gone=moment(self.gone_s))
            self.earlier, self.gone_s, self.returned_s = [*self.earlier, stay][-_MOST_STAYS:], None, time_s
        self.first_s, self.seen_s = min(self.first_s, time_s), max(self.seen_s, time_s)
        self.forget_misses()

    def forget_misses(self) -> None:
        self.empty_s, self.doubt = [], None

    def take_in(
        self, measurement: Measurement, looks: Descriptors, surfaces: Iterable[SupportPlane], settings: PlaceSettings
    ) -> None:
        viewpoint, box = measurement.viewpoint, measurement.detection.box
        self.seen_at(viewpoint.time_s)
        self.camera_stood = self.place is not None and self.place.in_image.camera_stood(viewpoint)
        if self.camera_stood and not self.confirmed and self.site and overlap(self.site[1], box) < _UNMOVED:
            self.place = self.fix = None
            self.begin_again()
        if self.place is None and self.world and not viewpoint.world:
            self.wake(viewpoint.time_s, settings)
        elif self.place is None:
            self.place = RestingPlace(measurement, settings)
        elif viewpoint.world or not self.world:
            self.place.add(measurement)
        assert self.place
        if self.place.world and not self.world:
            self.last_site, self.crop = None, replace(self.crop, quality=-math.inf) if self.crop else None
        self.world, self.fix = self.place.world or self.world, self.place.fix or self.fix
        if not self.world:
            self.last_site = replace(viewpoint, background=None), box
        self.plane = self.place.surface(surfaces)
        self.camera, self.in_view_s, self.latest = viewpoint.camera, viewpoint.time_s, looks
        self.sightings += 1

    def begin_again(self) -> None:
        """It is on its way, or somebody is at it."""
        self.crop, self.cutting, self.evidence, self.first_s, self.sightings = None, None, 0, self.seen_s, 0

    def weigh(self, evidence: float) -> None:
        """A camera that stands gives a scrap endless chances, so there the doubts about it are remembered."""
        self.evidence = max(self.evidence + evidence, -_MOST_DOUBT if self.camera_stood else -0.5)

    def vote(self, *, taught: bool) -> None:
        """Recognition often misses what is taught, so one sighting as such outweighs several others."""
        self.taught = min(self.taught + _OUTWEIGHED, _MOST_TAUGHT) if taught else max(self.taught - 1, 0)

    def is_due_a_look(self, time_s: float) -> bool:
        """A busy desk collects many places that have long been covered, and each look takes milliseconds."""
        if time_s - self.seen_s > _LONG_UNSEEN_S and not self.empty_s and abs(time_s - self.looked_s) < _LOOK_S:
            return False
        self.looked_s = time_s
        return True

    def found_empty(self, time_s: float, settings: PlaceSettings) -> bool:
        """Whether it now counts as gone."""
        self.empty_s.append(time_s)
        if len(self.empty_s) >= settings.gone_searches and time_s - self.empty_s[0] >= settings.gone_s:
            self.gone_s = self.empty_s[0]
        return self.gone_s is not None

    def absorb(self, double: "Thing") -> bool:
        """Unless the two are known to be two."""
        if double.id in self.beside or self.id in double.beside or double.gone_s is not None:
            return False
        if double.confirmed and self.confirmed:
            self.first_s, self.sightings = min(self.first_s, double.first_s), self.sightings + double.sightings
        return self.confirmed or not double.confirmed

    def continue_as(self, double: "Thing") -> None:
        """Takes over the stays of a later candidate that has turned out to be itself."""
        self.sightings += double.sightings
        if double.seen_s < self.seen_s:
            return
        for since, last_seen, gone in double.document().stays:
            self.seen_at(since.timestamp())
            self.seen_at(last_seen.timestamp())
            self.gone_s = gone.timestamp() if gone else None
        self.camera, self.doubt = double.camera, double.doubt

    def describe(self, new: Descriptors) -> None:
        old, share = self.descriptors, 1 / min(max(self.sightings, 1), _AVERAGED)
        numbers = (a + share * (b - a) for a, b in zip(_numbers(old), _numbers(new), strict=True))
        self.descriptors = Descriptors(unit(old.embedding + share * (new.embedding - old.embedding)), *numbers)

    def release_crop(self, meaning: str | None) -> None:
        """It is stored, so its hash will do."""
        assert self.crop
        self.crop = replace(self.crop, picture=Blob(sha256=self.crop.picture.sha256), meaning=meaning)

    def wake(self, time_s: float, settings: PlaceSettings) -> None:
        assert self.site
        measurement = measure(SearchedFrame(self.site[0]), Detection("", self.site[1], 1))
        self.place, self.in_view_s = RestingPlace.known(measurement, self.world, self.fix, settings), time_s

    def sleep(self) -> None:
        self.place = self.cutting = self.latest = None
        self.beside.clear()

    def document(self) -> Candidate:
        assert self.crop
        seen, fix = self.crop.viewpoint, self.fix
        return Candidate(
            id=self.id,
            time=moment(self.first_s),
            last_seen=moment(self.seen_s),
            gone=None if self.gone_s is None else moment(self.gone_s),
            doubt=self.doubt if self.gone_s is None else None,
            returned=None if self.returned_s is None else moment(self.returned_s),
            earlier=self.earlier,
            sightings=self.sightings,
            camera=seen.camera,
            box=tuple(round(side, 1) for side in self.crop.box),
            width=seen.width,
            height=seen.height,
            framing=seen.framing,
            intrinsics=seen.intrinsics,
            placement=seen.placement,
            meaning=self.crop.meaning,
            crop=self.crop.picture,
            crop_box=self.crop.covers,
            crop_time=moment(seen.time_s),
            crop_bytes=self.crop.size,
            world=self.world,
            position=tuple(fix.position.round(4)) if fix else None,
            uncertainty_m=round(fix.uncertainty_m, 4) if fix else None,
            size_m=round(fix.size_m, 4) if fix else None,
            plane=self.plane,
            networks=self.networks,
            descriptors=self.descriptors.pack(),
        )

    @classmethod
    def of(cls, stored: Candidate) -> "Thing":
        descriptors, size = Descriptors.unpack(stored.descriptors), (stored.width, stored.height)
        seen = Viewpoint(
            stored.camera,
            stored.crop_time.timestamp(),
            *size,
            stored.intrinsics,
            stored.placement,
            framing=stored.framing,
        )
        quality = quality_of(stored.box, 0, cut_off=seen.cuts_off(stored.box))
        return cls(
            stored.camera,
            stored.networks,
            descriptors,
            stored.time_s,
            stored.last_seen.timestamp(),
            stored.id,
            world=stored.world,
            fix=PositionFix.stated(stored.position, stored.uncertainty_m, stored.size_m),
            plane=stored.plane,
            crop=Crop(seen, stored.box, stored.crop_box, quality, stored.crop, stored.crop_bytes, stored.meaning),
            sightings=stored.sightings,
            confirmed=True,
            gone_s=stored.gone.timestamp() if stored.gone else None,
            doubt=stored.doubt,
            returned_s=stored.returned.timestamp() if stored.returned else None,
            earlier=stored.earlier,
        )


def _numbers(descriptors: Descriptors) -> tuple[float, float, float]:
    return descriptors.shift, descriptors.scale, descriptors.objectness
