"""Seeded stories on the rendered desk, each with the episodes that it should give."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from activemem_vision.sim import OBJECTS, OCCLUDER, Item, looking_at

RIGS = ("depth", "pose", "webcam")
"""A hand-held camera with poses and depth; one with poses alone; a fixed one with no calibration."""
_PLACES = [(0.25, 0.15), (0.47, 0.19), (0.69, 0.15), (0.35, -0.02), (0.59, -0.02)]
_HERE, _AWAY = (0.47, 0.1), (-0.42, 0.15)


@dataclass(frozen=True)
class Moment:
    time_s: float
    items: tuple[Item, ...]
    world_from_camera: np.ndarray
    ask: bool
    """Whether `where` should by now agree with `items`."""


@dataclass
class Story:
    plot: str
    rig: str
    seed: int
    moments: list[Moment] = field(default_factory=list)
    episodes: list[tuple[str, str, float]] = field(default_factory=list)
    """The type, the label, and when it first showed."""

    def __post_init__(self):
        self.random = np.random.default_rng(self.seed)
        places = self.random.permutation(_PLACES) + self.random.uniform(-0.015, 0.015, (len(_PLACES), 2))
        first, second = self.random.permutation(OBJECTS)[:2].tolist()
        self.hero, self.other = (
            Item(shape, *place, self.random.uniform(-40, 40))
            for shape, place in zip((first, second), places, strict=False)
        )
        self.free = [tuple(place) for place in places[2:]]
        self._phase = self.random.uniform(0, 6)

    def show(self, seconds, *items, target=_HERE, episodes=(), ask=True):
        """One frame each second."""
        self.episodes += [(kind, item.shape, len(self.moments)) for kind, item in episodes]
        for step in range(seconds):
            time_s = len(self.moments)
            sway = 0 if self.rig == "webcam" else np.sin(self._phase + 0.9 * time_s)
            pose = looking_at(*target, distance_m=0.85 + 0.02 * sway, turn_deg=9 * sway, tilt_deg=48)
            self.moments.append(Moment(time_s, items, pose, ask and step == seconds - 1))

    def begin(self, *items):
        self.show(4, *items, episodes=[("appeared", item) for item in items])

    def elsewhere(self, item, place=0):
        x, y = self.free[place]
        return replace(item, x=x, y=y, turn_deg=item.turn_deg + self.random.uniform(-30, 30))


def move(story):
    moved = story.elsewhere(story.hero)
    story.begin(story.hero, story.other)
    halfway = replace(story.hero, x=(story.hero.x + moved.x) / 2, y=(story.hero.y + moved.y) / 2, lift_m=0.08)
    story.show(1, halfway, story.other, ask=False)
    story.show(4, moved, story.other, episodes=[("moved", moved)])


def remove(story):
    story.begin(story.hero, story.other)
    story.show(6, story.other, episodes=[("removed", story.hero)])


def come_back(story):
    remove(story)
    back = replace(story.hero, x=story.hero.x + 0.02, turn_deg=story.hero.turn_deg + 20)
    story.show(3, back, story.other, episodes=[("returned", back)])


def hide(story):
    hero, other = replace(story.hero, x=0.33, y=0.14), replace(story.other, x=0.69, y=0.1)
    story.begin(hero, other)
    story.show(6, hero, other, Item(OCCLUDER, 0.345, 0.0))
    story.show(2, hero, other)


def look_away(story):
    """The hero is moved while the camera is turned away, and the other stays."""
    story.begin(story.hero, story.other)
    story.show(5, story.hero, story.other, target=_AWAY)
    moved = story.elsewhere(story.hero)
    story.show(4, moved, story.other, episodes=[("moved", moved)])


def swap(story):
    hero, other = story.hero, story.other
    swapped = replace(hero, x=other.x, y=other.y), replace(other, x=hero.x, y=hero.y)
    story.begin(hero, other)
    story.show(5, *swapped, episodes=[("moved", item) for item in swapped])


def twins(story):
    """One of two identical objects is moved, and then the other is taken."""
    twin = replace(story.other, shape=story.hero.shape, name="twin")
    moved = story.elsewhere(twin)
    story.begin(story.hero, twin)
    story.show(4, story.hero, moved, episodes=[("moved", moved)])
    story.show(6, moved, episodes=[("removed", story.hero)])


PLOTS = {
    "move": move,
    "remove": remove,
    "return": come_back,
    "hide": hide,
    "look away": look_away,
    "swap": swap,
    "twins": twins,
}


def tell(plot: str, rig: str, seed: int) -> Story:
    story = Story(plot, rig, seed)
    PLOTS[plot](story)
    return story


def stories(first_seed: int = 0) -> Iterator[Story]:
    """Each plot with each rig."""
    for seed, (rig, plot) in enumerate(itertools.product(RIGS, PLOTS), first_seed):
        yield tell(plot, rig, seed)
