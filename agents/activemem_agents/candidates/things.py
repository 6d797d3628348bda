"""What is known of one untaught thing in one place, and its document."""

import math
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import numpy as np

from activemem import Blob, Candidate, new_id
from activemem.pictures import encode_image
from activemem_agents.candidates.selection import crop_box
from activemem_schemas.descriptors import Descriptors
from activemem_schemas.kinds.candidates import Stay
from activemem_vision.arrays import Array, unit
from activemem_vision.geometry import Box, area, crop
from activemem_vision.media.pixels import shrunk
from activemem_vision.places.locating import PositionFix
from activemem_vision.places.measurements import Detection, Measurement, SearchedFrame, Viewpoint, measure
from activemem_vision.places.resting_place import RestingPlace
from activemem_vision.places.settings import PlaceSettings

_AVERAGED = 20
"""Sightings in the mean of the descriptors, after which older ones fade."""
_MOST_STAYS = 8
_AMPLE_PX = 160


def moment(time_s: float) -> datetime:
    return datetime.fromtimestamp(time_s, UTC)


@dataclass(frozen=True, eq=False)
class Crop:
    viewpoint: Viewpoint
    """Without pixels."""
    box: Box
    covers: Box
    quality: float
    picture: Blob
    size: int

    @classmethod
    def of(cls, image: Array, measurement: Measurement, quality: float, longest_px: int) -> "Crop":
        seen, box = measurement.viewpoint, measurement.detection.box
        covers = crop_box(box, seen.size)
        picture = encode_image(shrunk(crop(image, covers), longest_px)[0], quality=88)
        viewpoint = Viewpoint(
            seen.camera, seen.time_s, *seen.size, seen.intrinsics, seen.placement, framing=seen.framing
        )
        return cls(viewpoint, box, covers, quality, picture, len(picture.data or b""))


def quality_of(box: Box, log_odds: float, *, cut_off: bool) -> float:
    """Of a crop: a large, whole and distinct thing. It has a ceiling, so a crop is not replaced for ever."""
    return min(log_odds, 0) + math.log(min(area(box), _AMPLE_PX**2)) - 2 * cut_off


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
    offered: Crop | None = None
    """A better crop, which waits for the next keyframe to show that nobody is near it."""
    latest: Descriptors | None = None
    sightings: int = 0
    evidence: float = 0
    confirmed: bool = False
    passed_over: bool = False
    """Its document was removed, and it gets no other for as long as it stays in view."""
    recognised: int = 0
    """Sightings as a taught object, less a share of the others."""
    empty_s: list[float] = field(default_factory=list)
    """The last few times that its place was empty, since it was seen."""
    gone_s: float | None = None
    returned_s: float | None = None
    earlier: list[Stay] = field(default_factory=list)
    beside: set[str] = field(default_factory=set)
    """Things near it that were seen in the same frame, so are not it."""

    @property
    def stay_s(self) -> float:
        return self.seen_s - (self.returned_s or self.first_s)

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
        self.empty_s.clear()

    def describe(self, new: Descriptors) -> None:
        old, share = self.descriptors, 1 / min(self.sightings, _AVERAGED)
        numbers = (a + share * (b - a) for a, b in zip(_numbers(old), _numbers(new), strict=True))
        self.descriptors = Descriptors(unit(old.embedding + share * (new.embedding - old.embedding)), *numbers)

    def release_crop(self) -> None:
        """It is stored, so its hash will do."""
        assert self.crop
        self.crop = replace(self.crop, picture=Blob(sha256=self.crop.picture.sha256))

    def wake(self, settings: PlaceSettings) -> None:
        assert self.crop
        measurement = measure(SearchedFrame(self.crop.viewpoint), Detection("", self.crop.box, 1))
        self.place = RestingPlace.known(measurement, self.world, self.fix, settings)

    def document(self) -> Candidate:
        assert self.crop
        seen, fix = self.crop.viewpoint, self.fix
        return Candidate(
            id=self.id,
            time=moment(self.first_s),
            last_seen=moment(self.seen_s),
            gone=None if self.gone_s is None else moment(self.gone_s),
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
            crop=Crop(seen, stored.box, stored.crop_box, quality, stored.crop, stored.crop_bytes),
            sightings=stored.sightings,
            confirmed=True,
            gone_s=stored.gone.timestamp() if stored.gone else None,
            returned_s=stored.returned.timestamp() if stored.returned else None,
            earlier=stored.earlier,
        )


def _numbers(descriptors: Descriptors) -> tuple[float, float, float]:
    return descriptors.shift, descriptors.scale, descriptors.objectness
