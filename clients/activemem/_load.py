"""Whether this machine has CPU to spare."""

import asyncio
import time

_SAMPLE_S = 0.25
_STALE_S = 3.0
_SPARE_CORES = 0.25


class Load:
    """It sees the cores that this process may use, but not a container's quota."""

    def __init__(self) -> None:
        self._sampled_at, self._idle_s, self._is_full = time.monotonic() - _STALE_S, 0.0, False

    def is_full(self) -> bool:
        """Since the last time that it was asked, if that was lately."""
        if (elapsed_s := time.monotonic() - self._sampled_at) >= _SAMPLE_S:
            idle_s = _idle_s()
            self._is_full = elapsed_s < _STALE_S and idle_s - self._idle_s < _SPARE_CORES * elapsed_s
            self._sampled_at, self._idle_s = self._sampled_at + elapsed_s, idle_s
        return self._is_full

    async def give_way(self, most_s: float) -> None:
        """Pause for that long, or until there is CPU to spare."""
        deadline = time.monotonic() + most_s
        while (left_s := deadline - time.monotonic()) > 0 and self.is_full():
            await asyncio.sleep(min(left_s, _SAMPLE_S))


def _idle_s() -> float:
    import psutil

    cores, process = psutil.cpu_times(percpu=True), psutil.Process()
    usable = process.cpu_affinity() if hasattr(process, "cpu_affinity") else range(len(cores))
    return sum(each.idle + getattr(each, "iowait", 0) for number, each in enumerate(cores) if number in usable)
