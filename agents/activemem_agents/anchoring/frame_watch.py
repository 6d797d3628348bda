"""Watches one camera's own poses, and holds its searches back while their frame is in doubt. It does no I/O."""

import math
from collections.abc import Sequence

from activemem_agents.anchoring.beliefs import Belief
from activemem_agents.anchoring.inquiry import Finding, Inquiry
from activemem_agents.anchoring.searches import Search
from activemem_agents.anchoring.testimony import Testimony, testify, witnesses_of
from activemem_agents.anchoring.world import World
from activemem_vision.places.measurements import Viewpoint
from activemem_vision.places.odometry import LEAST_STEP_M, PoseSteps, Step, apart_m
from activemem_vision.places.view_shift import FEWEST_MATCHES, count_matches, find_shift

_MOST_HELD = 32
_REFERENCES = 4
"""The earlier views that one frame is matched with."""
_CHECK_S = 0.5
"""Pictures are compared at most this often, unless the last comparison raised a doubt."""


class FrameWatch:
    """Searches wait in `held` until `release` is called, which is due whenever `is_in_doubt` is false."""

    def __init__(self, world: World, first: Viewpoint) -> None:
        self._world, self._settings, self._camera = world, world.settings, first.camera
        self.steps = PoseSteps(self._settings.gap_s)
        own = (each.place.latest.viewpoint for each in witnesses_of(world, first))
        last = max((each for each in own if each.camera == first.camera), key=lambda each: each.time_s, default=None)
        self.steps.begin(last.pose_in(first.world) if last else None)
        self.held: list[Search] = []
        self.is_in_doubt = False
        self.latest = first
        self._inquiry: Inquiry | None = None
        self._trusted: Viewpoint | None = None
        self._checked_s = self._doubted_s = -math.inf
        self._waited_for: set[Step] = set()
        self._awaits_distances = False

    def see(self, search: Search) -> Finding | None:
        viewpoint, previous, self.latest = search.viewpoint, self.latest, search.viewpoint
        witnesses = witnesses_of(self._world, viewpoint)
        newest_s = max((each.newest_s for each in witnesses), default=-math.inf)
        self.steps.add(viewpoint.time_s, viewpoint.world_from_camera, newest_s)
        self.held.append(search)
        if len(self.held) > _MOST_HELD:
            del self.held[1:-1:2]
        if not (witnesses and self.steps.open):
            self.trust()
            return None
        testimony = testify(self._world, search)
        for belief in testimony.in_place:
            self._vouch(belief.place.latest.viewpoint.camera, belief.place.first_s)
        # Short of a break, nothing here is worth the cost of comparing pictures.
        if (testimony.in_place or (testimony.in_line and not testimony.doubters)) and not self.is_in_doubt:
            self.steps.open = [each for each in self.steps.open if each.is_break]
        if not (inquiry := self._inquire(testimony, witnesses)):
            self.is_in_doubt = False
            return None
        self._compare_pictures(inquiry, search, previous, testimony.doubters, witnesses)
        if self._inquiry is None:
            return None
        for stray in testimony.strays:
            inquiry.add_stray(stray)
        for belief, measurement in testimony.in_line.items():
            if inquiry.steps[0] in self._steps_since([belief], first_seen=True):
                inquiry.add_in_line(belief, measurement)
        return self._decide(inquiry, testimony, witnesses, final=search.frame.last)

    def conclude(self) -> Finding | None:
        """No more evidence will come."""
        if not (self.is_in_doubt and self._inquiry):
            self.is_in_doubt = False
            return None
        return self._decide(self._inquiry, Testimony(), witnesses_of(self._world, self.latest), final=True)

    def release(self) -> list[Search]:
        held, self.held = self.held, []
        return held

    def trust(self) -> None:
        self.steps.open, self._waited_for = [], set()
        self._inquiry, self._trusted, self.is_in_doubt = None, self.latest, False

    def forget_pictures(self) -> None:
        """Their poses no longer hold, or they show what has been erased."""
        self._inquiry = self._trusted = None

    def _precedes(self, camera: str, time_s: float, step: Step) -> bool:
        """Whether what a camera saw at that time is in the frame from before the step."""
        return camera != self._camera or time_s < step.time_s or step.is_rewound

    def _steps_since(self, beliefs: Sequence[Belief], *, first_seen: bool = False) -> list[Step]:
        """Since one of them was last seen at its place. An earlier step cannot be why it is no longer there."""
        places = (each.place for each in beliefs)
        origins = [(e.latest.viewpoint.camera, e.first_s if first_seen else e.latest.time_s) for e in places]
        return [step for step in self.steps.open if any(self._precedes(*origin, step) for origin in origins)]

    def _vouch(self, camera: str, time_s: float) -> None:
        self.steps.open = [step for step in self.steps.open if not self._precedes(camera, time_s, step)]
        self._waited_for &= set(self.steps.open)
        if not self.steps.open:
            self.trust()
        elif self._inquiry and self._inquiry.steps[0] not in self.steps.open:
            self._inquiry, self.is_in_doubt = None, False

    def _inquire(self, testimony: Testimony, witnesses: Sequence[Belief]) -> Inquiry | None:
        """The inquiry that this frame bears on: after a fresh break, or if an anchor doubts the pose."""
        if self.is_in_doubt and self._inquiry:
            return self._inquiry
        since_s = self.latest.time_s - self._settings.doubt_s
        fresh = [e for e in self._steps_since(witnesses, first_seen=True) if e.is_break and e.time_s > since_s]
        breaks = [step for step in self._steps_since(testimony.covered) if step.is_break]
        if not (steps := self._steps_since(testimony.doubters) or breaks or fresh):
            return None
        if self._inquiry and self._inquiry.steps[0] is steps[0]:
            self._inquiry.steps = steps
        else:
            self._inquiry = Inquiry(steps, self._settings)
        return self._inquiry

    def _compare_pictures(
        self,
        inquiry: Inquiry,
        search: Search,
        previous: Viewpoint,
        doubters: Sequence[Belief],
        witnesses: Sequence[Belief],
    ) -> None:
        now, step = search.viewpoint, next((each for each in inquiry.steps if each.is_break), inquiry.steps[0])
        urgent = inquiry.has_shifts or (step.is_break and inquiry.has_features is None)
        if not urgent and abs(now.time_s - self._checked_s) < _CHECK_S:
            return
        self._checked_s, self._awaits_distances = now.time_s, False
        if not (now.background and now.intrinsics) or now.background.feature_count < 2 * FEWEST_MATCHES:
            inquiry.has_features = bool(inquiry.has_features)
            return
        same_frame = step.time_s <= previous.time_s < now.time_s
        if same_frame and previous.background and not inquiry.has_features:
            inquiry.has_features = now.background.shares_features(previous.background)
        own = {view for belief in doubters for view in belief.place.viewpoints}
        views = [self._trusted, None if same_frame else previous, *(v for e in witnesses for v in e.place.viewpoints)]
        promise = {
            view: now.background.likeness(view.background) + (view in own) / 2
            for view in views
            if view and view is not now and view.background and self._precedes(view.camera, view.time_s, step)
        }
        references = sorted(promise, key=lambda view: -promise[view])[:_REFERENCES]
        if not references:
            inquiry.has_features = False
        for reference in sorted(references, key=lambda view: -count_matches(view, now)):
            if shift := find_shift(reference, search.frame, previous if same_frame else None):
                if shift.size_m < (LEAST_STEP_M if shift.basis == "still" else self._settings.in_place_m):
                    self._vouch(reference.camera, reference.time_s)
                    return
                if shift.is_background:
                    inquiry.add_shift(shift)
                    return
            self._awaits_distances |= search.frame.depth is None and count_matches(reference, now) >= 3 * FEWEST_MATCHES

    def _decide(
        self, inquiry: Inquiry, testimony: Testimony, witnesses: Sequence[Belief], *, final: bool
    ) -> Finding | None:
        time_s = self.latest.time_s
        if not self.is_in_doubt:
            self._doubted_s = time_s
        final |= time_s - self._doubted_s >= self._settings.doubt_s
        earlier = [each for each in witnesses if inquiry.steps[-1] in self._steps_since([each])]
        earlier = earlier or [each for each in witnesses if self._steps_since([each])]
        finding, suspect = inquiry.weigh(earlier, self.latest, final=final)
        if finding:
            self.is_in_doubt = False
            return finding
        new = [step for step in inquiry.steps if step not in self._waited_for]
        doubted = self.is_in_doubt or bool(testimony.doubters or testimony.covered)
        blind = any(self._is_blind(step, inquiry, testimony, witnesses) for step in new)
        briefly = self._awaits_distances and time_s - self._doubted_s < self._settings.carry_s
        waits = not final and bool(new) and (suspect or (doubted and (blind or briefly)))
        if self.is_in_doubt and not waits:
            self._waited_for |= set(inquiry.steps)
        self.is_in_doubt = waits
        return None

    def _is_blind(self, step: Step, inquiry: Inquiry, testimony: Testimony, witnesses: Sequence[Belief]) -> bool:
        """Whether the frame may have moved at that step in a way that only later frames can show."""
        if step.is_gap:
            return step.surprise_m() > LEAST_STEP_M
        poses = (view.pose_in(self.latest.world) for belief in witnesses for view in belief.place.viewpoints)
        familiar = any(pose is not None and apart_m(pose, step.pose) < LEAST_STEP_M for pose in poses)
        return step.is_leap and inquiry.is_featureless and not (familiar or inquiry.has_strays)
