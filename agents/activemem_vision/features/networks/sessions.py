"""Runs a network, which is in RAM only while it is in use."""

import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from activemem_vision import heap
from activemem_vision.arrays import Array, Vectors

IDLE_S = 120.0
"""A network is closed after this long without use. Opening it again takes about as long as one run on a frame."""
CROPS_IDLE_S = 10.0
"""The same for the one that describes new candidates, which come in bursts."""
WORDS_IDLE_S = 2.0
"""And for those that read words: searches come singly, or from a program in a quick series."""


class Session:
    """For any number of threads at once; each run takes one. `source` gives an ONNX graph, or its file."""

    def __init__(self, source: Callable[[], bytes | Path], idle_s: float = IDLE_S) -> None:
        self.source, self._idle_s = source, idle_s
        self._lock = threading.Lock()
        self._opened: Any = None
        self._used_at = 0.0

    @property
    def is_open(self) -> bool:
        return self._opened is not None

    def run(self, inputs: Mapping[str, Array]) -> list[Vectors]:
        with self._lock:
            if self._opened is None:
                self._opened = _open(self.source())
                threading.Thread(target=self._close_when_idle, name="idle-network", daemon=True).start()
            opened, self._used_at = self._opened, time.monotonic()
        return list(opened.run(None, inputs))

    def _close_when_idle(self) -> None:
        while True:
            with self._lock:
                if (left_s := self._used_at + self._idle_s - time.monotonic()) <= 0:
                    self._opened = None  # a run that is under way keeps it until its end
                    break
            time.sleep(left_s)
        heap.trim()


def _open(graph: bytes | Path) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # a program that imported it before our package has them on
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # With these, each network would keep the space of its largest run, and be no faster.
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    session.disable_fallback()
    return session
