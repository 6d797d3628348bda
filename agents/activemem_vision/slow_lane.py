"""A thread for work that can wait, which gets the CPU that recognition leaves."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor


def _yield_to_recognition() -> None:
    if sys.platform == "linux":  # elsewhere this would slow the whole process, not just this thread
        os.nice(5)


SLOW_LANE = ThreadPoolExecutor(1, "slow-lane", initializer=_yield_to_recognition)
