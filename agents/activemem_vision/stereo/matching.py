"""The EM loop: costs from the disparities, disparities from the costs, and planes in turn with the cut."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array
from activemem_vision.media.pixels import resized
from activemem_vision.stereo import information, slants, surfaces, visibility
from activemem_vision.stereo.costs import Costs, winners
from activemem_vision.stereo.expansion import Labelling, Window
from activemem_vision.stereo.settings import StereoSettings


@dataclass(frozen=True)
class StereoMatch:
    disparity: Array
    """In pixels: the left pixel x shows what the right pixel x - d does."""
    planes: Array
    """The number of each pixel's planar surface, from 0 for the largest."""
    consistent: float
    """The share of pixels whose best match points back at them. It is low if the input is no stereo pair."""


def match(
    left: Array,
    right: Array,
    disparities: int,
    settings: StereoSettings | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> StereoMatch:
    """Match a rectified pair of 8-bit BGR images over the disparities from 0 to `disparities - 1`."""
    settings = settings or StereoSettings()
    height, width = left.shape[:2]
    if left.shape != right.shape:
        raise InputError(
            f"the left image is {width}x{height} and the right one {right.shape[1]}x{right.shape[0]}: "
            "give a rectified pair, of one size"
        )
    if min(height, width) < 16:
        raise InputError(f"the images are {width}x{height}; stereo needs at least 16x16 pixels")
    if not 2 <= disparities <= width:
        raise InputError(f"the number of disparities must be from 2 to the images' width, {width}; not {disparities}")
    scale = (settings.most_cells / (height * width * max(disparities, 32))) ** (1 / 3)
    if scale >= 1:
        return _match(left, right, disparities, settings, progress)
    size = max(round(width * scale), 16), max(round(height * scale), 16)
    left, right = (resized(image, size) for image in (left, right))
    small = _match(left, right, int(np.ceil((disparities - 1) * size[0] / width)) + 1, settings, progress)
    disparity, planes = (
        cv2.resize(each, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        for each in (small.disparity, small.planes)
    )
    return StereoMatch(np.minimum(disparity * (width / size[0]), disparities - 1), planes, small.consistent)


def _match(
    left: Array, right: Array, count: int, settings: StereoSettings, progress: Callable[[float], None]
) -> StereoMatch:
    """The right image goes first, mirrored and less thoroughly, to tell which of the left pixels are hidden from it."""
    first, second = (cv2.flip(image, 1) for image in (right, left))
    mirrored = _one_way(
        first, second, count, replace(settings, plane_rounds=1), None, lambda done: progress(0.4 * done)
    )
    return _one_way(left, right, count, settings, mirrored.disparity[:, ::-1], lambda done: progress(0.4 + 0.6 * done))


def _one_way(
    left: Array,
    right: Array,
    count: int,
    settings: StereoSettings,
    opposite: Array | None,
    progress: Callable[[float], None],
) -> StereoMatch:
    height, width = left.shape[:2]
    whole = (0, height, 0, width)
    cues = information.cues(left), information.cues(right)

    def volume_from(disparity: Array, trusted: Array, *, final: bool) -> Array:
        tables, paired = information.learn(*cues, disparity, trusted)
        own = cues[0]
        if final:
            own = information.even_out(own, paired, disparity, trusted, settings.drift_px)
            tables, paired = information.learn(own, cues[1], disparity, trusted)
            tables = np.minimum(tables - tables.min(axis=2, keepdims=True), settings.dearest_nats)
        tables[information.GRADIENT] *= settings.gradient_weight
        volume = information.cost_volume(own, paired, tables, count)
        if final and opposite is not None:
            visibility.excuse_hidden(volume, opposite)
        return volume

    # Neighbours look alike, so even random disparities show roughly how the cameras' values correspond.
    disparity = np.random.default_rng(0).integers(count, size=(height, width))
    trusted = np.ones((height, width), bool)
    for _ in range(settings.warm_up_rounds):
        volume = volume_from(disparity, trusted, final=False)
        disparity, trusted = winners(np.array([cv2.blur(layer, (9, 9)) for layer in volume]))
    progress(0.15)

    costs = Costs(left, volume_from(disparity, trusted, final=True), settings, opposite)
    levels = np.rint(costs.measured).astype(int)
    weights = _edge_weights(left, settings)
    labelling = Labelling(
        levels, costs.of_levels(levels), weights, crease=settings.crease_px, largest_gap=settings.largest_gap_px
    )
    for level in range(count):
        labelling.expand(np.array([0, 0, level]), whole, costs.of_levels(np.full_like(levels, level)))
    levels = labelling.disparity.astype(int)
    costs = Costs(left, volume_from(levels, costs.trusted, final=True), settings, opposite)
    labelling.costs = costs.of_levels(levels)

    def offer(proposals: Iterable[tuple[Array, Window]]) -> None:
        for plane, window in proposals:
            labelling.expand(plane, window, costs.of_plane(plane, window))

    for done in range(settings.plane_rounds):
        progress(0.3 + 0.7 * done / settings.plane_rounds)
        agreed = costs.trusted & (abs(costs.measured - labelling.disparity) < 1.5)
        regions = slants.colour_regions(left, 400 / 4**done)
        offer(slants.proposals(regions, costs.measured, agreed, settings.planes_per_round))
        offer(slants.searched(costs, labelling.planes, 20 - 6 * (done % 2)))
        offer(slants.proposals(labelling.labels.copy(), costs.measured, agreed, settings.planes_per_round))
        offer(slants.dominant_planes(costs.measured, agreed, settings.dominant_planes))
        planes = surfaces.joined(labelling.labels, labelling.disparity, settings.flat_px)
        offer(slants.proposals(planes, costs.measured, agreed, settings.dominant_planes))
    planes = surfaces.joined(labelling.labels, labelling.disparity, settings.flat_px)
    return StereoMatch(np.clip(labelling.disparity, 0, count - 1), planes, float(costs.trusted.mean()))


def _edge_weights(image: Array, settings: StereoSettings) -> Array:
    colours = image.astype(np.float32)
    steps = np.zeros((2, *image.shape[:2]), np.float32)
    steps[0, :, :-1] = abs(np.diff(colours, axis=1)).max(axis=2)
    steps[1, :-1] = abs(np.diff(colours, axis=0)).max(axis=2)
    return np.asarray(settings.edge_price + (1 - settings.edge_price) * np.exp(-steps / (steps.mean() + 1e-3)))
