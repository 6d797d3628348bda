"""Runs a command until standard input closes, then kills it.

The server holds the other end of that pipe, and the system closes it however the server ends. This file runs as a
script in a bare interpreter, so it imports only the standard library.
"""

import ctypes
import os
import signal
import subprocess
import sys
import threading

_PR_SET_PDEATHSIG = 1


def _die_with_keeper() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def main(command: list[str]) -> None:
    child = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, preexec_fn=_die_with_keeper if sys.platform == "linux" else None
    )

    def kill_at_end_of_input() -> None:
        os.read(0, 1)
        child.kill()

    signal.signal(signal.SIGTERM, lambda *_: child.kill())
    threading.Thread(target=kill_at_end_of_input, daemon=True).start()
    status = child.wait()
    os._exit(status if status >= 0 else 128 - status)


if __name__ == "__main__":
    main(sys.argv[1:])
