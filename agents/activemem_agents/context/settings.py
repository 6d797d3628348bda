"""The thresholds of the context agent."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ContextSettings:
    reliable: float = 0.6
    """The least reliability of an anchor that counts as evidence. Less learns from mistakes too."""
    searches: int = 4
    """Searches of a cell before an object counts as not there. Fewer outrun the anchoring of what is there."""
    coverage: float = 0.7
    """The share of a plane that must have been searched. More leaves absence unproved on a large one."""
    cell_m: float = 0.2
    reach_m: float = 3.0
    """Cells further from the camera do not count as searched."""
    most_examples: int = 50
    """For each scene; the oldest go. More remembers old habits longer."""

    smoothings: tuple[float, ...] = (0.5, 4, 16, 64)
    """Imagined examples in each scene that follow an object's overall rate. Held-out ones choose; few get the first."""
    link_smoothing: float = 8.0
    """The same for a linked object, toward its rate in the scene. More weakens links from few examples."""
    local_smoothing: float = 2.0
    """The same for one sub-scene, toward the network of all. More takes longer to learn its own habits."""
    most_objects: int = 500
    """The most informative are kept. More reaches rare names, and costs time by its square."""
    folds: int = 5
    fewest_for_links: int = 30
    """Examples. With fewer, held-out ones cannot tell structures apart."""
    standard_errors: float = 2.0
    """By how much links must improve held-out examples. Fewer keeps links that are chance."""

    out_of_place_odds: float = 0.4
    """An object is out of place if context multiplies its odds by less. More reports the merely uncommon."""
    largest_odds_factor: float = 10.0
