"""A candidate's descriptors, as 700 characters in its document, so that loading many takes no request for each."""

import base64
import struct
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from activemem_schemas.errors import InputError

_HEAD = struct.Struct("<3f")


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
        direction = np.rint(self.embedding * (127 / abs(self.embedding).max())).astype(np.int8)
        return base64.b64encode(_HEAD.pack(self.shift, self.scale, self.objectness) + direction.tobytes()).decode()

    @classmethod
    def unpack(cls, text: str) -> "Descriptors":
        try:
            data = base64.b64decode(text, validate=True)
            numbers = _HEAD.unpack_from(data)
        except (ValueError, struct.error) as error:
            raise InputError(f"these descriptors are damaged: {error}") from None
        direction = np.frombuffer(data, np.int8, offset=_HEAD.size).astype(np.float32)
        if not (length := float(direction @ direction) ** 0.5) or not np.isfinite(numbers).all():
            raise InputError("these descriptors are damaged: they have no direction, or a number that is not finite")
        return cls(direction / np.float32(length), *numbers)
