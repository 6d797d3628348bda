import pytest

from activemem_vision.sim import Desk


@pytest.fixture(autouse=True)
def _few_variations(quick_learning):
    """For every test here."""


@pytest.fixture(scope="session")
def mug():
    """A picture and its box."""
    return Desk(0).teaching_views("mug", 1)[0]
