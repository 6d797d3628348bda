"""Ends a child when its parent asks, or is gone however that came about: the parent holds the other end of its stdin.

A pipe, because Windows has no signal that lets another process finish its work.
"""

import os
import signal
import sys
import threading
import time
from contextlib import suppress

VARIABLE = "ACTIVEMEM_SUPERVISED"
GRACE_S = 15.0
BEAT_S = 2.0
STUCK_S = 30.0
"""An agent that shares its process is ended if it blocks for this long. Less would end a slow one on a busy machine."""
_LONGEST_PAUSE_S = 30.0

supervised = bool(os.environ.pop(VARIABLE, ""))


class Pauses:
    """Before each new start of something that has failed. They double for as long as it keeps failing soon."""

    def __init__(self) -> None:
        self._started_at, self._pause_s = time.monotonic(), 0.5

    def after_failure(self) -> float:
        now = time.monotonic()
        was_healthy = now - self._started_at > _LONGEST_PAUSE_S
        self._pause_s = 1 if was_healthy else min(2 * self._pause_s, _LONGEST_PAUSE_S)
        self._started_at = now + self._pause_s
        return self._pause_s


def beat() -> None:
    """Tells the parent that Python still runs here. From the first on, the parent expects one every `BEAT_S`."""
    if supervised:
        with suppress(OSError):  # the parent is gone
            os.write(1, b"\n")


def hold_if_supervised() -> None:
    if supervised:
        # On Windows a waiting read blocks every other use of its pipe, and loading a DLL looks at stdin.
        pipe = os.dup(0)
        with open(os.devnull, "rb") as nothing:  # noqa: PTH123
            os.dup2(nothing.fileno(), 0)
        threading.Thread(target=_end_with_parent, args=(pipe,), daemon=True).start()


def _end_with_parent(pipe: int) -> None:
    while os.read(pipe, 1):
        pass
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGINT)  # there, os.kill runs no handler
    else:
        os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE_S)
    os._exit(1)
