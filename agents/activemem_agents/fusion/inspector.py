"""One inspection: takes views as they come, and says what is believed and where to look next."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from activemem_agents.fusion.belief import Posterior, ViewLikelihood
from activemem_agents.fusion.policies import LearnedPolicy, PlannedPolicy, unvisited
from activemem_agents.fusion.sphere import STEP_DEG, TURNS, Viewpoint, hint
from activemem_vision.arrays import Vectors

_UNPOSED = Viewpoint(0, STEP_DEG)
"""Where a camera without a pose is taken to be, each time."""
_SAME_VIEW = 0.93
"""Without a pose, a view counts as new only if it is less similar than this to each earlier one."""


@dataclass(frozen=True)
class InspectionResult:
    state: Literal["looking", "decided", "undecided"]
    hint: str
    views: int
    entropy_bits: float
    candidates: list[tuple[str, float]]
    """Most probable first."""
    turn_deg: float
    next: Viewpoint | None


class Inspector:
    def __init__(self, likelihood: ViewLikelihood, policy: Literal["planned", "learned"] = "planned") -> None:
        self.likelihood = likelihood
        self._cells = np.arange(3 * TURNS)  # up to 45°: from higher up, all sides look much the same
        self._policy = PlannedPolicy(likelihood) if policy == "planned" else LearnedPolicy(likelihood, self._cells)
        self._belief = Posterior.ignorant(likelihood)
        self._seen: list[tuple[Vectors, Viewpoint | None]] = []

    def see(self, descriptor: Vectors, viewpoint: Viewpoint | None) -> InspectionResult | None:
        """Nothing, if the view is too like an earlier one to be new evidence."""
        settings = self.likelihood.settings
        if any(
            viewpoint.angle_deg(then) < settings.apart_deg if viewpoint and then else descriptor @ earlier > _SAME_VIEW
            for earlier, then in self._seen
        ):
            return None
        if self._seen and not (viewpoint and self._seen[-1][1]):
            self._belief = self._belief.turned_blindly()
        self._seen.append((descriptor, viewpoint))
        here = viewpoint or _UNPOSED
        belief = self._belief = self._belief.fused(self.likelihood.evidence(descriptor), here.cell)
        # Wider than `apart_deg`, so that a camera that gets roughly there has a view that counts.
        free = unvisited(belief, self._cells, 2 * settings.apart_deg)
        marginals = belief.joint.sum(axis=1)
        candidates = [(self.likelihood.labels[n], min(float(marginals[n]), 1.0)) for n in np.argsort(-marginals)]
        known = (len(self._seen), belief.entropy_bits, candidates, belief.best[1] * STEP_DEG)
        if belief.entropy_bits <= settings.sure_bits:
            return InspectionResult("decided", f"it is the {candidates[0][0]}", *known, None)
        if len(self._seen) >= settings.most_views or not free.size:
            return InspectionResult(
                "undecided", "these objects look alike from every side that was tried", *known, None
            )
        wanted = Viewpoint.of_cell(self._policy(belief, free))
        return InspectionResult("looking", hint(here, wanted), *known, wanted)
