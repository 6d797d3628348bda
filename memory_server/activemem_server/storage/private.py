"""What only servers may read, and no backup holds: invited clients, ended sign-ins, and the certificate's key."""

import threading
from pathlib import Path
from typing import Protocol

from activemem_server.storage.disk import write_private


class Private(Protocol):
    """Small values under the names of files. A change is durable when its call returns. Any thread may call."""

    def read(self, name: str) -> bytes | None: ...

    def write(self, name: str, data: bytes, *, locked: bool = True) -> None:
        """If `locked`, it fails unless this server holds the editor."""

    def setdefault(self, name: str, data: bytes) -> bytes:
        """The value that is there afterwards. Of several servers that call at once, all get the same."""


class PrivateFiles:
    """In a data folder that has been claimed, so no other process writes them."""

    def __init__(self, data: Path) -> None:
        self._data, self._turn = data, threading.RLock()

    def read(self, name: str) -> bytes | None:
        try:
            return (self._data / name).read_bytes()
        except FileNotFoundError:
            return None

    def write(self, name: str, data: bytes, *, locked: bool = True) -> None:
        with self._turn:
            write_private(self._data / name, data)

    def setdefault(self, name: str, data: bytes) -> bytes:
        with self._turn:
            if (found := self.read(name)) is not None:
                return found
            self.write(name, data)
            return data
