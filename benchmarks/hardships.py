"""Harder versions of real footage. Each takes a recording's samples and their number, and keeps the true poses."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import cv2
import numpy as np

from activemem_vision.geometry import Array
from activemem_vision.mapping.views import View


@dataclass(frozen=True)
class Sample(View):
    """Its time counts from the first frame."""

    world_from_camera: Array | None = None


def plain(samples: Iterable[Sample], count: int) -> Iterator[Sample]:
    """As recorded."""
    return iter(samples)


def slow(samples: Iterable[Sample], count: int) -> Iterator[Sample]:
    """A fifth of the frame rate."""
    return islice(samples, 0, None, 5)


def fast(samples: Iterable[Sample], count: int) -> Iterator[Sample]:
    """The camera moves three times as fast, at the same frame rate."""
    return (replace(sample, time_s=sample.time_s / 3) for sample in islice(samples, 0, None, 3))


def blur(samples: Iterable[Sample], count: int) -> Iterator[Sample]:
    """Streaks of 1.5% of the width, and of 5% for half a second in every three."""
    for sample in samples:
        radius_px = round(sample.image.shape[1] * (0.05 if sample.time_s % 3 > 2.5 else 0.015) / 2)
        reach = np.round(radius_px * np.array([np.cos(sample.time_s), np.sin(sample.time_s)])).astype(int)
        streak = np.zeros((2 * radius_px + 1,) * 2, np.float32)
        cv2.line(streak, (radius_px - reach).tolist(), (radius_px + reach).tolist(), (1,))
        yield replace(sample, image=cv2.filter2D(sample.image, -1, streak / streak.sum()))


def dark(samples: Iterable[Sample], count: int) -> Iterator[Sample]:
    """The lens is covered for one second in every eight: noise, and no depth."""
    random = np.random.default_rng(0)
    for sample in samples:
        if 4 <= sample.time_s % 8 < 5:
            yield replace(sample, image=random.integers(0, 6, sample.image.shape, np.uint8), depth_m=None)
        else:
            yield sample


def occluder(samples: Iterable[Sample], count: int) -> Iterator[Sample]:
    """A panel half as wide as the view, 60 cm away, crosses it in five seconds of every eight.

    It bears the first picture, mirrored, so it has as many features as the scene but matches none of them.
    """
    pattern = None
    for sample in samples:
        width = sample.image.shape[1]
        if pattern is None:
            pattern = sample.image[:, ::-1][:, width // 4 : width // 4 + width // 2]
        left = round(np.interp(sample.time_s % 8, (3, 8), (-(width // 2), width)))
        first, last = np.clip((left, left + width // 2), 0, width)
        image, depth_m = sample.image.copy(), None if sample.depth_m is None else sample.depth_m.copy()
        image[:, first:last] = pattern[:, first - left : last - left]
        if depth_m is not None:
            depth_m[:, first * depth_m.shape[1] // width : last * depth_m.shape[1] // width] = 0.6
        yield replace(sample, image=image, depth_m=depth_m)


def kidnap(samples: Iterable[Sample], count: int) -> Iterator[Sample]:
    """The middle fifth is cut out, and the clock shows no gap."""
    first, last, cut_s = 2 * count // 5, 3 * count // 5, 0.0
    for number, sample in enumerate(samples):
        if number == first:
            cut_s -= sample.time_s
        if number == last:
            cut_s += sample.time_s
        if not first <= number < last:
            yield replace(sample, time_s=sample.time_s - cut_s)


HARDSHIPS: dict[str, Callable[[Iterable[Sample], int], Iterator[Sample]]] = {
    each.__name__: each for each in (plain, slow, fast, blur, dark, occluder, kidnap)
}
