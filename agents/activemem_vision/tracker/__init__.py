"""Follows one object from a first box: `Tracker(Picture(image), box)`, then `update` with each later picture."""

from activemem_vision.tracker.picture import Pyramid
from activemem_vision.tracker.settings import TrackerSettings
from activemem_vision.tracker.supporters import CornerFlow
from activemem_vision.tracker.tracker import Estimate, State, Tracker, follow, starting_box

__all__ = ["CornerFlow", "Estimate", "Pyramid", "State", "Tracker", "TrackerSettings", "follow", "starting_box"]
