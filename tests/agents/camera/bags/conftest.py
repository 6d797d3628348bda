from itertools import count

import pytest

from tests.agents.camera.bags.writing import read, write


@pytest.fixture
def played(tmp_path):
    """Writes these messages as a bag, and gives its contents and captures."""
    numbers = count()

    def play(*entries, ending="", **options):
        return read(write(tmp_path / f"run{next(numbers)}{ending}", entries), **options)

    return play
