"""The values that pass between the journal, the fleeting buffer and their readers."""

import hashlib
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from activemem_schemas.names import Layer

OBJECT_KINDS = ("view", "object-model", "anchor", "episode")
"""A label is an object's once a lasting document of one of these kinds carries it."""
READ_BYTES = 4 * 2**20
"""Of XML, after which a read of many documents stops short."""


class Stored(NamedTuple):
    """A document as it is now. `first_revision` orders documents by their insertion, and survives a replace."""

    id: str
    revision: int | None
    layer: Layer
    kind: str
    xml: str
    first_revision: int
    time: str


class Change(NamedTuple):
    """One revision. `erase` is a tombstone: what happened then is no longer known.

    `before` is the version that a replace or a remove ended, unless that has been erased.
    """

    revision: int
    action: Literal["insert", "replace", "remove", "erase"]
    id: str
    layer: Layer
    kind: str
    first_revision: int
    xml: str | None
    before: str | None


@dataclass(frozen=True)
class Selection:
    """What the journal's indexes can narrow down. `since` and `until` are inclusive; `written_after` is a revision."""

    kinds: frozenset[str] | None = None
    id: str | None = None
    label: str | None = None
    camera: str | None = None
    blob: str | None = None
    written_after: int | None = None
    layer: Layer | None = None
    since: str | None = None
    until: str | None = None
    by_time: bool = False
    newest: bool = False
    containing: tuple[Sequence[str], ...] = ()
    """`select` may pass over a document whose XML lacks all the words of one of these. It may also not."""


def label_key(label: str) -> str:
    """`normal_label`, but for any text: users' own kinds may hold any `@label`."""
    return unicodedata.normalize("NFC", " ".join(label.lower().split()))


class CurrentVersion(NamedTuple):
    id: str
    first_revision: int
    revision: int
    layer: Layer
    kind: str


class Version(NamedTuple):
    """A document that is ready to be stored, and what the indexes need of it."""

    id: str
    layer: Layer
    kind: str
    label: str | None
    camera: str | None
    time: str
    expires: float | None
    sources: tuple[str, ...]
    blobs: frozenset[str]
    xml: str


def hashed(text: str) -> str:
    """Stands for text that has been erased, but must still be recognised if it comes again."""
    return hashlib.sha256(text.encode()).hexdigest()
