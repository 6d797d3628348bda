import pytest

from activemem_agents.learning import learner
from activemem_vision.sim import Desk


@pytest.fixture(autouse=True)
def _few_variations(monkeypatch):
    monkeypatch.setattr(learner, "SETTINGS", learner.LearningSettings(variations=4, searched_views=0))


@pytest.fixture(scope="session")
def mug():
    """A picture and its box."""
    return Desk(0).teaching_views("mug", 1)[0]
