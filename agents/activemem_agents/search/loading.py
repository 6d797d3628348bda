"""Loads networks once, however many searches wait for them."""

import asyncio
from collections.abc import Callable

from activemem_vision.features.networks.hub import NetworkError
from activemem_vision.features.networks.meanings import CHECKPOINT

_PATIENCE_S = 80
"""Less than the server's, so that whoever asks hears why."""


class Loading:
    """After a failure, a search is refused at once, and starts another attempt: one takes long without a network."""

    def __init__(self, load: Callable[[], object]) -> None:
        self._load = load
        self._attempt: asyncio.Task[None] | None = None
        self._failure: str | None = None
        self._loaded = False

    async def wait(self) -> None:
        if self._loaded:
            return
        if self._attempt is None or self._attempt.done():
            self._attempt = asyncio.create_task(self._try())
        await asyncio.wait([self._attempt], timeout=0 if self._failure and not CHECKPOINT.is_cached() else _PATIENCE_S)
        if self._attempt.done():
            self._attempt.result()
        if not self._loaded:
            raise NetworkError(
                self._failure or f"SigLIP ({CHECKPOINT.size_mb} MB) is still being downloaded; try later"
            )

    async def _try(self) -> None:
        try:
            await asyncio.to_thread(self._load)
            self._loaded = True
        except NetworkError as error:
            self._failure = str(error)
