"""What anchoring is measured against."""

import math

from activemem_vision.geometry import overlap

NEAR_M = 0.1


class LastDetectionWins:
    """An object is where it was last detected. It has gone when a search misses it, and moved when it is elsewhere."""

    def __init__(self):
        self.places, self.present, self.episodes = {}, set(), []

    def see(self, hypotheses, time_s, position_of=lambda box: None):
        best = {each.label: each for each in sorted(hypotheses, key=lambda each: each.score)}
        self.episodes += [("removed", label, time_s) for label in sorted(self.present - best.keys())]
        for label, found in best.items():
            position = position_of(found.box)
            if label not in self.places:
                self.episodes.append(("appeared", label, time_s))
            elif not self._is_at(self.places[label], position, found.box):
                self.episodes.append(("moved", label, time_s))
            elif label not in self.present:
                self.episodes.append(("returned", label, time_s))
            self.places[label] = position, found.box, time_s
        self.present = set(best)

    def _is_at(self, place, position, box):
        return overlap(place[1], box) > 0.2 if position is None else math.dist(place[0], position) < NEAR_M

    def where(self, label):
        """It never says that an object is gone, as it cannot tell that from not seeing it."""
        return [self.places[label]] if label in self.places else []
