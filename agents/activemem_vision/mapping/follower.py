"""A camera's pose from frame to frame, between the pictures whose features are found."""

import math
from collections import deque

import numpy as np
import scipy

from activemem_vision.geometry import Array, angle_deg, invert, rigid
from activemem_vision.mapping import bootstrap, matching, resection
from activemem_vision.mapping.fixes import Fix, Prediction
from activemem_vision.mapping.flow import Flow
from activemem_vision.mapping.keyframes import steps_between
from activemem_vision.mapping.movers import STILL_PX, SUSPECT, Movers, is_at_rest
from activemem_vision.mapping.resection import Matches, Resection
from activemem_vision.mapping.settings import MappingSettings
from activemem_vision.mapping.views import Picture

RECENT_S = 1.0
"""For so long after a pose, the camera is presumed to be near it."""
_LOSS = 0.35
"""The share of the tracks whose loss calls for features."""
_BREATHER_S = 0.19
"""The least time between searches for features, unless the tracks are running out. It bounds the CPU's load."""
_SHAPE_FITS, _SHAPE_OVERLAP, _LEAST_TRACKS = 0.75, 0.3, 5
_PROOF_S = 0.1
"""A suspect is cleared no sooner, as it would not have gone far if it did move."""


class Follower:
    """From one picture whose pose is `fix`, until the next is due."""

    def __init__(
        self,
        picture: Picture,
        matches: Matches,
        movers: Movers,
        fix: Fix,
        before: Fix | None,
        settings: MappingSettings,
    ) -> None:
        self._flow, self._start, self._settings = Flow(picture, matches), fix, settings
        self._tracks = int((matches.landmarks != SUSPECT).sum())
        self.movers = movers
        self._fixes = deque([before, fix] if before else [fix], maxlen=2)

    @property
    def latest(self) -> Fix:
        return self._fixes[-1].refined()

    def note(self, fix: Fix) -> None:
        self._fixes.append(fix)

    def follow(self, picture: Picture, predicted: Prediction | None) -> Resection | None:
        last = self.latest
        settings = bootstrap.tolerant(last.map, self._settings)
        guess = predicted.world_from_camera if predicted else self._extrapolated(last, picture.time_s)
        found = self._by_flow(last, picture, guess, settings)
        if not found or len(found.inliers) < 0.5 * self._tracks:  # from a better guess, the flow finds more
            other = self._by_flow(last, picture, (found or last).world_from_camera, settings)
            found = other if other and not (found and len(found.inliers) > len(other.inliers)) else found
        if not (found and matching.is_precise(found, settings)):
            found = self._by_shape(last, picture, guess) or self._by_shape(last, picture, last.world_from_camera)
        if found:
            turn_rad = math.radians(angle_deg(last.world_from_camera, found.world_from_camera))
            picture.turn_rad_s = turn_rad / max(abs(picture.time_s - last.time_s), 0.01)
        return found

    def need(self, found: Resection, picture: Picture) -> float:
        """Of features: 1 or more if they are due."""
        start = self._start.refined()
        loss = 1 - len(found.inliers) / max(self._tracks, 1)
        steps = steps_between(start.world_from_camera, found.world_from_camera, start.keyframe.distance, self._settings)
        if abs(picture.time_s - start.time_s) < _BREATHER_S:
            return max(steps / 2.5, loss / 0.6)
        return max(steps, loss / _LOSS)

    def age_s(self, picture: Picture) -> float:
        return abs(picture.time_s - self._start.time_s)

    def _by_flow(self, last: Fix, picture: Picture, guess: Array, settings: MappingSettings) -> Resection | None:
        followed, shifts_px = self._flow.follow(last.map, picture, guess)
        is_suspect = followed.landmarks == SUSPECT
        if (~is_suspect).sum() < settings.least_points:
            return None
        voters = ~is_suspect
        if stands_still := is_at_rest(followed.pixels[voters], shifts_px[voters], picture):
            voters &= shifts_px < 2 * STILL_PX
        found = resection.by_seniority(guess, followed[voters], picture.focal_px, settings)
        if len(found.inliers) < 0.25 * voters.sum():
            return None
        sigmas = resection.misfits(found, followed, picture.focal_px) / self._settings.agreement_sigmas
        if stands_still:
            sigmas = shifts_px / (2 * STILL_PX)
        seen = Movers(followed.pixels[sigmas > np.where(is_suspect, 1.3, 2)], followed.pixels[sigmas < 1])
        # The flow loses a thing that has gone far, and then its last place is the best that is known.
        cleared = (is_suspect & (sigmas < 1)).sum() if self.age_s(picture) > _PROOF_S else 0
        if len(seen.moving) + cleared >= 0.5 * len(self.movers.moving):
            self.movers = seen
        return found

    def _by_shape(self, last: Fix, picture: Picture, guess: Array) -> Resection | None:
        """Among bare walls: by depth, and by the few tracks that there may be."""
        if abs(picture.time_s - last.time_s) > RECENT_S or not (
            picture.relief and (relief := self._flow.picture.relief)
        ):
            return None
        start = self._start.refined().world_from_camera
        fit = relief.align(picture.relief, invert(start) @ guess, rough=True)
        # One corner of a room fits any other.
        if not fit or min(fit.share, fit.likeness) < _SHAPE_FITS or fit.overlap < _SHAPE_OVERLAP:
            return None
        pose = start @ fit.first_from_second
        followed, _ = self._flow.follow(last.map, picture, pose)
        followed = followed[followed.landmarks != SUSPECT]
        found = resection.refine(pose, followed, picture.focal_px, self._settings, prior=fit.information)
        if len(found.inliers) < _LEAST_TRACKS:  # so few may agree by chance, and must not be all that stops a slide
            found = resection.refine(pose, followed[:0], picture.focal_px, self._settings, prior=fit.information)
        return found if found.error < self._settings.largest_error * last.keyframe.distance / 2.5 else None

    def _extrapolated(self, last: Fix, time_s: float) -> Array:
        before = self._fixes[0].refined()
        if before.map is not last.map or not (before.time_s < last.time_s < time_s < last.time_s + RECENT_S):
            return last.world_from_camera
        share = min((time_s - last.time_s) / (last.time_s - before.time_s), 3)
        step = invert(before.world_from_camera) @ last.world_from_camera
        turn = scipy.spatial.transform.Rotation.from_matrix(step[:3, :3]).as_rotvec()
        return np.asarray(last.world_from_camera @ rigid(share * turn, share * step[:3, 3]))


class DepthCadence:
    """Where only some frames have depth, features are best sought in those."""

    def __init__(self) -> None:
        self._last_s, self._every_s, self._had_depth = -math.inf, math.inf, False

    def eagerness(self, picture: Picture) -> float:
        """To be asked for every frame."""
        has_depth = picture.depth_m is not None
        if has_depth:
            self._every_s = math.inf if self._had_depth else abs(picture.time_s - self._last_s)
            self._last_s = picture.time_s
        self._had_depth = has_depth
        if abs(picture.time_s - self._last_s) < 1.5 * self._every_s < RECENT_S:
            return 1.4 if has_depth else 0.55
        return 1
