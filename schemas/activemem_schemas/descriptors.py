"""A candidate's descriptors, as text in its document, so that loading many takes no request for each."""

import base64
import math
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from activemem_schemas.errors import InputError

_HEAD = struct.Struct("<3f")
_DIGEST = struct.Struct("6s")


@dataclass(frozen=True, eq=False)
class Descriptors:
    """What OWL-ViT says of a thing. Its log odds for a text's unit vector are `(embedding @ text + shift) * scale`."""

    embedding: NDArray[np.float32]
    """A unit vector."""
    shift: float
    scale: float
    objectness: float
    """The log odds of being a thing at all."""

    def pack(self) -> str:
        """Base64 of the three numbers as little-endian floats, and the embedding's direction in signed bytes."""
        return _packed(_HEAD, (self.shift, self.scale, self.objectness), self.embedding)

    @classmethod
    def unpack(cls, text: str) -> "Descriptors":
        numbers, embedding = _unpacked(_HEAD, text)
        if not all(map(math.isfinite, numbers)):
            raise InputError("these descriptors are damaged: they have a number that is not finite")
        return cls(embedding, *numbers)


@dataclass(frozen=True, eq=False)
class Meaning:
    """SigLIP's unit vector for a crop. It can be compared only with words from the weights that have this `digest`."""

    digest: str
    embedding: NDArray[np.float32]

    def pack(self) -> str:
        """Base64 of the digest's six bytes, and the embedding's direction in signed bytes."""
        return _packed(_DIGEST, (bytes.fromhex(self.digest),), self.embedding)

    @classmethod
    def unpack(cls, text: str) -> "Meaning":
        (digest,), embedding = _unpacked(_DIGEST, text)
        return cls(digest.hex(), embedding)


def _packed(head: struct.Struct, values: tuple[object, ...], embedding: NDArray[np.float32]) -> str:
    direction = np.rint(embedding * (127 / abs(embedding).max())).astype(np.int8)
    return base64.b64encode(head.pack(*values) + direction.tobytes()).decode()


def _unpacked(head: struct.Struct, text: str) -> tuple[tuple[Any, ...], NDArray[np.float32]]:
    try:
        data = base64.b64decode(text, validate=True)
        values = head.unpack_from(data)
    except (ValueError, struct.error) as error:
        raise InputError(f"these descriptors are damaged: {error}") from None
    direction = np.frombuffer(data, np.int8, offset=head.size).astype(np.float32)
    if not (length := float(direction @ direction) ** 0.5):
        raise InputError("these descriptors are damaged: they have no direction")
    return values, direction / np.float32(length)
