"""Follows rigid marker devices through the frames of a rectified stereo pair."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.spatial.distance import cdist

from activemem_agents.outside_in.blobs import Cloud, StereoPair, find_blobs, triangulate
from activemem_agents.outside_in.constellations import find_matches
from activemem_agents.outside_in.fitting import Fit, fit_to_blobs
from activemem_agents.outside_in.motion import Motion
from activemem_agents.outside_in.settings import OutsideInSettings
from activemem_vision.geometry import Array, angle_deg, transform

_FRESH_S = 0.05
"""A prediction from this recently is good enough for three markers, or for blobs in one image, to confirm it."""
_SLOWEST_FRAME_S = 0.075
"""So is one from the frame before, up to this age: a slow camera or a busy machine skips frames."""
_FEWEST_BLOBS = 5  # ten equations for six unknowns
_FLIP_DEG = 20
_PROPOSALS = 3


@dataclass(frozen=True)
class DeviceEstimate:
    state: Literal["tracked", "predicted"]
    camera_from_device: Array
    markers: int


@dataclass(frozen=True)
class _Track:
    motion: Motion
    markers: int
    confirmed: bool


class _Unexplained:
    """The blobs and points of one frame that no device has explained yet."""

    def __init__(self, blobs: list[Array], cloud: Cloud) -> None:
        self._blobs, self.cloud = blobs, cloud
        self._free = [np.arange(len(each)) for each in blobs]

    @property
    def blobs(self) -> list[Array]:
        return [each[free] for each, free in zip(self._blobs, self._free, strict=True)]

    def claim(self, fit: Fit) -> None:
        for image, free in enumerate(self._free):
            own = fit.pairings[fit.pairings[:, 0] == image, 2]
            taken = np.zeros(len(self._blobs[image]), bool)
            taken[free[own]] = True
            self._free[image] = free[~taken[free]]
            self.cloud = self.cloud.where(~taken[self.cloud.blobs[:, image]])


class DeviceTracker:
    """Devices keep to their predictions if they can; only what they leave over is searched for the others."""

    def __init__(
        self, pair: StereoPair, models: Mapping[str, Array], settings: OutsideInSettings | None = None
    ) -> None:
        self.pair, self.models, self._settings = pair, dict(models), settings or OutsideInSettings()
        self.reset()

    def reset(self) -> None:
        self._tracks: dict[str, _Track] = {}
        self._time_s = -np.inf
        self.unexplained = Cloud(np.zeros((0, 3)), np.zeros((0, 2), int))
        """The points of the last frame that belong to no device."""

    def update(self, time_s: float, left: Array, right: Array) -> dict[str, DeviceEstimate]:
        """Takes grey images. Devices that are lost are left out."""
        return self.update_blobs(time_s, find_blobs(left, self._settings), find_blobs(right, self._settings))

    def update_blobs(self, time_s: float, left: Array, right: Array) -> dict[str, DeviceEstimate]:
        if time_s <= self._time_s:
            self.reset()
        self._fresh_s = max(_FRESH_S, min(time_s - self._time_s, _SLOWEST_FRAME_S))
        self._time_s, settings = time_s, self._settings
        evidence = _Unexplained([left, right], triangulate(left, right, self.pair, settings))
        old = {
            name: track
            for name, track in self._tracks.items()
            if name in self.models and time_s - track.motion.time_s <= settings.coast_s
        }
        self._tracks = {}
        # Those seen best go first, so that a hidden device cannot take their markers.
        for name, track in sorted(old.items(), key=lambda item: (-item[1].motion.time_s, -item[1].markers)):
            if fit := self._follow(self.models[name], track.motion, evidence):
                evidence.claim(fit)
                self._tracks[name] = _Track(
                    track.motion.then(time_s, fit.pose, settings.velocity_gain), fit.markers, True
                )
        for name, model in sorted(self.models.items(), key=lambda item: -len(item[1])):
            if name not in self._tracks and (fit := self._find(model, evidence)):
                evidence.claim(fit)
                trusted = len(fit.pairings) >= 2 * settings.markers_to_trust
                self._tracks[name] = _Track(Motion(time_s, fit.pose), fit.markers, trusted)
        self._tracks = {name: track for name, track in old.items() if track.confirmed} | self._tracks
        self.unexplained = evidence.cloud
        return {
            name: DeviceEstimate("tracked", track.motion.pose, track.markers)
            if track.motion.time_s == time_s
            else DeviceEstimate("predicted", track.motion.at(time_s), 0)
            for name, track in self._tracks.items()
            if track.confirmed
        }

    def motion_of(self, name: str) -> Motion | None:
        """From when the device was last seen, unless it is lost."""
        track = self._tracks.get(name)
        return track.motion if track and track.confirmed else None

    def _follow(self, model: Array, motion: Motion, evidence: _Unexplained) -> Fit | None:
        settings, age_s = self._settings, self._time_s - motion.time_s
        predicted, fresh = motion.at(self._time_s), age_s <= self._fresh_s
        reach_m = settings.reach_m + settings.acceleration_m_s2 * age_s**2 / 2
        near = cdist(transform(predicted, model), evidence.cloud.points) < reach_m
        matches = find_matches(model, evidence.cloud, 3 if fresh else 4, settings.distance_m, near)
        # Markers that fit as well in two ways would flip the device; the way nearer the prediction wins.
        best = [match for match in matches if len(match.markers) == len(matches[0].markers)]
        if best:
            match = min(best, key=lambda match: angle_deg(match.pose, predicted))
            if len(match.markers) > 3 or angle_deg(match.pose, predicted) < _FLIP_DEG:
                return self._polish(model, match.pose, evidence)
        if not fresh:
            return None
        gates_px = (settings.reach_px, settings.reach_px / 2, settings.fit_px, settings.fit_px)
        fit = fit_to_blobs(model, predicted, evidence.blobs, self.pair, gates_px)
        stays_near = np.linalg.norm(fit.pose[:3, 3] - predicted[:3, 3]) < reach_m
        plausible = stays_near and angle_deg(fit.pose, predicted) < _FLIP_DEG
        return fit if plausible and len(fit.pairings) >= _FEWEST_BLOBS else None

    def _find(self, model: Array, evidence: _Unexplained) -> Fit | None:
        """Four points propose a pose, and the blobs of both images must bear it out."""
        settings = self._settings
        matches = find_matches(model, evidence.cloud, 4, settings.distance_m)[:_PROPOSALS]
        fits = [fit for match in matches if (fit := self._polish(model, match.pose, evidence))]
        fits.sort(key=lambda fit: -len(fit.pairings))
        if not fits or len(fits[0].pairings) < 2 * min(len(model), settings.markers_to_find):
            return None
        for rival in fits[1:]:
            apart_m = abs(transform(rival.pose, model) - transform(fits[0].pose, model)).max()
            if len(rival.pairings) == len(fits[0].pairings) and apart_m > settings.reach_m:
                return None  # it fits as well in two ways; a later frame will tell which
        return fits[0]

    def _polish(self, model: Array, pose: Array, evidence: _Unexplained) -> Fit | None:
        fit_px = self._settings.fit_px
        fit = fit_to_blobs(model, pose, evidence.blobs, self.pair, (1.5 * fit_px, fit_px))
        return fit if len(fit.pairings) >= _FEWEST_BLOBS else None
