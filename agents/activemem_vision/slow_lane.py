"""A thread for work that can wait, which gets the CPU that recognition leaves."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor


def _yield_to_recognition() -> None:
    if sys.platform == "linux":  # elsewhere this would slow the whole process, not just this thread
        os.nice(5)


def slow_lane(threads: int = 1) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "slow-lane", initializer=_yield_to_recognition)


SLOW_LANE = slow_lane()
