"""Several changes that are applied together or not at all."""

import os
import random
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from datetime import datetime
from time import time_ns
from types import TracebackType
from typing import Any

from lxml import etree
from typing_extensions import Self

from activemem._calls import aware
from activemem._subscription import Event
from activemem_schemas.document import Document, DocumentError, parse_xml
from activemem_schemas.element import Blob
from activemem_schemas.errors import InputError
from activemem_schemas.names import Layer, M, format_time
from activemem_schemas.wire import Written

Commit = Callable[["Transaction", list[dict[str, Any]]], Awaitable[list[Written]]]

_random = random.Random()
"""Not the shared one, which a program may seed. Asking the system for each id would give up the GIL twice a write."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)


def new_id() -> str:
    """An id to give a document before it is stored, so that others can name it."""
    # Later ids sort later, which keeps the server's indexes from touching a new page for each.
    return f"{time_ns():016x}{_random.getrandbits(64):016x}"


def _id_in(xml: str) -> str:
    """What is not well-formed is left for the server to refuse."""
    if ":id" in xml:
        with suppress(DocumentError):
            return parse_xml(xml).get(M + "id", "")
    return ""


def _with_metadata(xml: str, derived_from: Iterable[str], time: datetime | None, ttl_s: float | None) -> str:
    metadata = {
        "from": derived_from if isinstance(derived_from, str) else " ".join(derived_from),
        "time": "" if time is None else format_time(aware(time)),
        "ttl": "" if ttl_s is None else str(ttl_s),
    }
    root = parse_xml(xml)
    root.attrib.update({M + name: value for name, value in metadata.items() if value})
    return etree.tostring(root.getroottree(), encoding="unicode")


class Transaction:
    """Collects changes inside `async with`, and commits them when the block ends without an error."""

    def __init__(self, commit: Commit, completes: Event | None) -> None:
        self._commit = commit
        self._completes = completes
        self.operations: list[dict[str, Any]] = []
        self.blobs: dict[Blob, bool] = {}
        """The blobs that are named, and whether only fleeting documents name them."""
        self.results: list[Written] = []
        """One for each change, in order, once committed."""

    @property
    def cursor(self) -> int | None:
        """It moves only for the resuming handler's events, and never past an earlier one that is in progress."""
        return self._completes._cursor() if self._completes and self._completes._cursor else None

    def insert(
        self,
        document: Document | str | bytes,
        *,
        layer: Layer | None = None,
        derived_from: Iterable[str] = (),
        time: datetime | None = None,
        ttl_s: float | None = None,
    ) -> str:
        """Returns the document's id. `layer` is for XML text that names none."""
        xml = self._xml_of(document)
        if derived_from != () or time is not None or ttl_s is not None:
            xml = _with_metadata(xml, derived_from, time, ttl_s)
        id = (document.id if isinstance(document, Document) else _id_in(xml)) or new_id()
        self.operations.append({"action": "insert", "id": id, "xml": xml, "layer": layer})
        return id

    def replace(
        self, document: Document | str | bytes, *, id: str | None = None, if_revision: int | None = None
    ) -> None:
        """A typed document that was read from the memory brings its own id, and fails if it has changed since."""
        if isinstance(document, Document):
            id, if_revision = id or document.id, if_revision or document.revision
        if not id:
            raise InputError("a replace needs the document's id: read the document first, or pass `id=`")
        self.operations.append(
            {"action": "replace", "id": id, "xml": self._xml_of(document), "if_revision": if_revision}
        )

    def remove(self, id: str, *, if_revision: int | None = None) -> None:
        self.operations.append({"action": "remove", "id": id, "if_revision": if_revision})

    def _xml_of(self, document: Document | str | bytes) -> str:
        if isinstance(document, str):
            return document
        if isinstance(document, bytes):
            return etree.tostring(parse_xml(document).getroottree(), encoding="unicode")
        if not isinstance(document, Document):
            raise InputError(f"a document is XML, or an instance of a `Document` subclass; not {type(document)}")
        xml = document.to_xml()
        for blob in document.blobs():
            fleeting = self.blobs.get(blob, True) and document.FLEETING
            if blob.data is not None:
                self.blobs.pop(blob, None)  # of equal keys, keep one that has the bytes
            self.blobs[blob] = fleeting
        return xml

    async def commit(self) -> list[Written]:
        """Applies the changes that have not been applied yet."""
        if changes := self.operations[len(self.results) :]:
            self.results = self.results + await self._commit(self, changes)
            self.blobs.clear()
        return self.results

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is None:
            await self.commit()
