"""Ends a child when its parent asks, or is gone however that came about: the parent holds the other end of its stdin.

A pipe, because Windows has no signal that lets another process finish its work.
"""

import os
import signal
import sys
import threading
import time

VARIABLE = "ACTIVEMEM_SUPERVISED"
GRACE_S = 15.0

supervised = bool(os.environ.pop(VARIABLE, ""))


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
