"""One mosaic from photographs of a plane, in any order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np

from activemem_agents.mosaicing.canvas import Canvas, PlaneView
from activemem_agents.mosaicing.settings import MosaicSettings
from activemem_vision.features import registration
from activemem_vision.features.registration import Features
from activemem_vision.geometry import Array, corners, full_box, mapped, rigid, shift
from activemem_vision.media.pixels import grey_of, resized_mask, shrunk

_WORKING_PX = 1200
_MOST_FEATURES = 2500
_AMPLE_MATCHES = 80
_MOST_PIXELS = 30_000_000


def register(images: Sequence[Array], advance: Callable[[], object] = lambda: None) -> list[Array | None]:
    """Each image's homography onto the first, or None if no chain of overlaps leads there."""
    features = [registration.describe(image, longest_px=_WORKING_PX, most=_MOST_FEATURES) for image in images]
    placed = {0: np.eye(3)}
    tried: set[tuple[int, int, bool]] = set()

    def place(index: int, *, slanted: bool) -> bool:
        others = [
            other for other in sorted(placed, key=lambda o: abs(o - index)) if (index, other, slanted) not in tried
        ]
        if not others:
            return False
        tried.update((index, other, slanted) for other in others)
        best: tuple[Array, int] | None = None
        for own in _slanted_features(images[index]) if slanted else [features[index]]:
            for other in others:
                found = registration.find_homography(own, features[other])
                if found and (best is None or found[1] > best[1]):
                    best = placed[other] @ found[0], found[1]
                if best and best[1] >= _AMPLE_MATCHES:
                    break
        if best is None:
            return False
        # The earliest image that it overlaps is the fewest steps from the first, so errors add up least.
        tightened = (_tighten(images[index], best[0], images[other], placed[other]) for other in placed)
        placed[index] = next((each for each in tightened if each is not None), best[0])
        advance()
        return True

    while waiting := [index for index in range(len(images)) if index not in placed]:
        if not any(place(index, slanted=slanted) for slanted in (False, True) for index in waiting):
            break
    return [placed.get(index) for index in range(len(images))]


def _slanted_features(image: Array) -> Iterator[Features]:
    """As seen from the side in several directions (Morel and Yu's ASIFT), for views too far apart for SIFT."""
    small, small_from_image = shrunk(grey_of(image), _WORKING_PX * 2 / 3)
    for angle in np.radians(range(0, 180, 30)):
        squeeze = np.diag([0.45, 1, 1]) @ rigid((0, 0, angle), 0)[:3, :3]
        outline = mapped(squeeze, corners(full_box(small)))
        squeeze = shift(*-outline.min(axis=0)) @ squeeze
        size = np.ptp(outline, axis=0).astype(int) + 1
        view = cv2.warpAffine(cv2.GaussianBlur(small, (0, 0), 0.7), squeeze[:2], size.tolist())
        found = registration.describe(view, longest_px=_WORKING_PX, most=_MOST_FEATURES)
        yield Features(mapped(np.linalg.inv(squeeze @ small_from_image), found.points), found.descriptors)


def _tighten(image: Array, first_from_image: Array, other: Array, first_from_other: Array) -> Array | None:
    """A better `first_from_image`, from laying `other` over the image; None if they share too little."""
    small, small_from_image = shrunk(grey_of(image), _WORKING_PX)
    size = small.shape[1], small.shape[0]
    small_from_other = small_from_image @ np.linalg.inv(first_from_image) @ first_from_other
    shared = cv2.warpPerspective(np.ones(other.shape[:2], np.uint8), small_from_other, size, flags=cv2.INTER_NEAREST)
    other_px = other[..., 0].size * abs(np.linalg.det(small_from_other / small_from_other[2, 2]))
    if shared.sum() < 0.2 * min(shared.size, other_px):
        return None
    longest_px = max(other.shape) * min(1.5 * np.sqrt(shared.sum() / other[..., 0].size) / 0.7, 1)
    source, source_from_other = shrunk(grey_of(other), max(longest_px, 64))
    laid = cv2.warpPerspective(source, small_from_other @ np.linalg.inv(source_from_other), size)
    if (correction := registration.tighten(laid, small, shared > 0)) is None:
        return None
    return np.asarray(first_from_other @ np.linalg.inv(correction @ small_from_other) @ small_from_image)


def compose(images: Sequence[Array], homographies: Sequence[Array | None]) -> tuple[Array, Array]:
    """The mosaic as BGRA, and the homography from the first image onto it."""
    canvas = Canvas(np.eye(3), replace(MosaicSettings(), most_pixels=_MOST_PIXELS, change_s=1, oversampling=0))
    for index, (image, homography) in enumerate(zip(images, homographies, strict=True)):
        if homography is not None:
            mask = np.ones(shrunk(image, 400)[0].shape[:2], bool)
            canvas.add(PlaneView(image, np.linalg.inv(homography), mask, time_s=index, certain=True))
    alpha = 255 * resized_mask(canvas.quality > 0, canvas.image.shape[1::-1])
    return np.dstack([canvas.image, alpha]), canvas.pixel_from_plane
