"""Ends a child when its parent is gone, however that came about: the parent holds the other end of its stdin."""

import os
import signal
import threading
import time

VARIABLE = "ACTIVEMEM_SUPERVISED"
GRACE_S = 15.0

supervised = bool(os.environ.pop(VARIABLE, ""))


def hold_if_supervised() -> None:
    if supervised:
        threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    while os.read(0, 1):
        pass
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE_S)
    os._exit(1)
