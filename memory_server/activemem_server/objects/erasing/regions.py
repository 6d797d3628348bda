"""Decides which part of a picture or a mosaic may show an object."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import TypeVar

import numpy as np
from lxml import etree
from PIL import Image

from activemem_server.objects.erasing.depictions import Depiction, numbers_of
from activemem_server.objects.erasing.geometry import EVERYWHERE, Region
from activemem_server.objects.erasing.matching import ShiftMatch, Thumbnail
from activemem_server.objects.erasing.pixels import DecodedPicture
from activemem_server.objects.erasing.stays import ObjectHistory, Stay
from activemem_vision.geometry import Array, Box, area

T = TypeVar("T")
_Lazy = Callable[[], Thumbnail | None]
_GLANCE_S = 5
"""A camera may have had an object in view for this long before or after it recognised it."""
_ROOMY = 2
_MOST_STAYS = 16
"""Whose pictures a photograph is compared with."""


class RegionFinder:
    def __init__(self, history: ObjectHistory, load: Callable[[str], DecodedPicture | None]) -> None:
        self._frames, self._views, self._stays = history.frames(), history.views, history.stays()
        self._spans_s = np.reshape([(stay.since_s, stay.until_s) for stay in self._stays], (-1, 2))
        self._load = load
        self._thumbnail = lru_cache(64)(self._thumbnail_of)

    def drop_pictures(self) -> None:
        """Leaves only places and times, and nothing of how the object looked."""
        self._views = []
        self._thumbnail = lambda _: None  # type: ignore[assignment]

    def _thumbnail_of(self, sha256: str) -> Thumbnail | None:
        picture = self._load(sha256)
        return Thumbnail(picture.image) if picture else None

    def in_picture(self, picture: Depiction) -> list[Region]:
        own = self._frames.get(picture.sha256, set())
        regions = [Region.of(box) for _, box in own]
        thumbnail = cache(lambda: None if picture.crop_box else self._thumbnail_of(picture.sha256))
        instances = defaultdict[str | None, list[Stay]](list)
        during = (self._spans_s[:, 0] < picture.time_s) & (picture.time_s < self._spans_s[:, 1])
        for number in np.flatnonzero(during):
            instances[self._stays[number].anchor].append(self._stays[number])
        if picture.camera is None and picture.viewpoint is None:
            return regions or self._in_photograph(picture.box, thumbnail)
        pictured = {anchor for anchor, _ in own}
        for anchor in instances.keys() - pictured:
            regions += self._of_instance(instances[anchor], picture, thumbnail)
        return regions

    def could_lie_in(self, box: Box) -> bool:
        """Whether a box is much larger than the object has been in some picture."""
        own = (each for stay in self._stays for boxes in stay.boxes.values() for each in boxes.values())
        return any(area(box) > _ROOMY * area(each) for each in own)

    def _of_instance(self, stays: list[Stay], picture: Depiction, thumbnail: _Lazy) -> list[Region]:
        if eye := picture.viewpoint:
            balls = [ball for stay in stays for ball in stay.balls if ball.world == eye.world]
            if balls or all(stay.balls for stay in stays):  # or it was in another world
                return list(filter(None, map(eye.region_of, balls)))
        regions, view = list[Region](), (picture.camera, picture.framing or "")
        for stay in stays:
            first_s, last_s = stay.watched.get(picture.camera, (math.inf, -math.inf))
            watched = first_s - _GLANCE_S <= picture.time_s <= last_s + _GLANCE_S
            samples = [each for each in stay.samples if each.camera == picture.camera]
            if view in stay.boxes:
                regions += map(Region.of, stay.boxes[view].values())
            elif picture.crop_box and (boxes := stay.still_boxes(picture.camera)):  # each agent names its own framings
                regions += map(Region.of, boxes)
            elif matched := [match.region for match in self._compared(samples, Thumbnail.find, thumbnail)]:
                regions += matched
            elif watched and not any(view in other.boxes for other in stays):
                regions.append(Region.of(EVERYWHERE))  # the camera moved, and nothing says how
        return regions

    def _in_photograph(self, box: Box | None, thumbnail: _Lazy) -> list[Region]:
        """One with neither a camera nor a pose, as most views are. It may have been taken at any time."""
        seen = [each for stay in self._stays[-_MOST_STAYS:] for each in stay.samples[-2:]]
        matches = self._compared([*self._views, *seen], Thumbnail.find, thumbnail)
        if any(match.alike or match.still for match in matches):
            return [each.region if each.same else replace(each.region, core=None) for each in matches if each.alike]
        if box is None or box == EVERYWHERE:  # without a part to keep, a suspicion could cost the whole picture
            return []
        locate = partial(Thumbnail.locate, ignored=box)
        if not (in_scene := self._compared(seen, locate, thumbnail)):
            return []
        near = [each for each in (*in_scene, *self._compared(self._views, locate, thumbnail)) if each.near]
        return [each.region for each in near or in_scene]

    def _compared(
        self, samples: Iterable[Depiction], compare: Callable[[Thumbnail, Box, Thumbnail], T | None], thumbnail: _Lazy
    ) -> list[T]:
        """What matches between the picture in question and the object's box in each of its own pictures."""
        boxed = [(each.box, self._thumbnail(each.sha256)) for each in samples if each.box and each.box != EVERYWHERE]
        matches = (compare(here, box, source) for box, source in boxed if source and (here := thumbnail()))
        return list(filter(None, matches))

    def in_mosaic(self, mosaic: etree._Element, plane: etree._Element | None, picture: DecodedPicture) -> list[Region]:
        """A mosaic may keep any moment, so every stay counts."""
        numbers = numbers_of(mosaic, "pixel-from-plane", 9)
        if plane is None or numbers is None:
            return [Region.of(EVERYWHERE)] if self._stays else []
        pixel_from_plane = np.reshape(numbers, (3, 3))
        if (world := plane.get("world")) and (pose := numbers_of(plane, "world-from-plane", 16)):
            balls = {ball for stay in self._stays for ball in (*stay.balls, *stay.smears()) if ball.world == world}
            regions = list(filter(None, (ball.on_plane(np.reshape(pose, (4, 4))) for ball in balls)))
        else:
            regions = self._on_unposed_plane(plane.get("camera"), pixel_from_plane, picture)
        return [region.mapped(pixel_from_plane) for region in regions]

    def _on_unposed_plane(self, camera: str | None, pixel_from_plane: Array, mosaic: DecodedPicture) -> list[Region]:
        """Its coordinates are the pixels of its first frame, to which the object's own pictures are matched."""

        @cache
        def first_frame(size: tuple[int, int]) -> Thumbnail:
            numbers = (pixel_from_plane / (pixel_from_plane[2, 2] or 1)).ravel()[:8].tolist()
            return Thumbnail(mosaic.image.transform(size, Image.Transform.PERSPECTIVE, numbers))

        def place(box: Box, sample: Depiction) -> ShiftMatch | None:
            source = self._thumbnail(sample.sha256)
            return first_frame(source.size).find(box, source) if source else None

        stays = [stay for stay in self._stays if camera in stay.watched]
        of_framing = {each.framing: each for stay in stays for each in stay.samples if each.camera == camera}
        regions = []
        for stay in stays:
            found = [place(each.box, each) for each in stay.samples if each.box and each.camera == camera]
            for (its_camera, framing), boxes in stay.boxes.items():
                if its_camera == camera and framing in of_framing:
                    found += [place(box, of_framing[framing]) for box in boxes.values()]
            if not any(found):
                return [Region.of(EVERYWHERE)]
            regions += [match.region for match in found if match]
        return regions
