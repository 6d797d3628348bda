"""Words as vectors that can be compared with proposals: CLIP's tokenizer and text encoder, as OWL-ViT has them."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice, pairwise

import numpy as np

from activemem_vision.arrays import Vectors, unit
from activemem_vision.features.networks.checkpoints import Arrays
from activemem_vision.features.networks.sessions import Session

_WORD = re.compile(r"'(?:s|t|re|ve|m|ll|d)|[^\W\d_]+|\d|(?:[^\s\w]|_)+")
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_SIGNS = {byte: 256 + n for n, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))}
"""The characters with which the vocabulary writes the bytes that have none of their own."""


def tokenize(text: str, vocabulary: Mapping[str, int]) -> Iterator[int]:
    """Byte-pair encoding. The vocabulary is in the order of its merges, so their own file is not needed."""
    for word in _WORD.findall(unicodedata.normalize("NFC", text).lower()):
        *pieces, last = word.encode(errors="replace").decode("latin-1").translate(_SIGNS)
        pieces.append(f"{last}</w>")
        while merges := [(vocabulary[a + b], n) for n, (a, b) in enumerate(pairwise(pieces)) if a + b in vocabulary]:
            _, n = min(merges)
            pieces[n : n + 2] = [pieces[n] + pieces[n + 1]]
        yield from (vocabulary[piece] for piece in pieces)


class TextEncoder:
    def __init__(self, arrays: Arrays) -> None:
        self._session: Session = arrays["graph"]
        self._vocabulary: dict[str, int] = json.loads(arrays["vocabulary"].tobytes())
        self._tokens, self._steps, self._positions = arrays["tokens"], arrays["steps"], arrays["positions"]

    def encode(self, texts: Iterable[str]) -> Vectors:
        """A unit vector for each text. It reads 14 tokens: as many common English words, and fewer rare ones."""
        vectors = []
        for ids in map(self._ids, texts):
            tokens = self._tokens[ids] * self._steps[ids] + self._positions[: len(ids)]
            vectors.append(self._session.run({"tokens": tokens[None]})[0][0, -1])
        return unit(np.stack(vectors))

    def _ids(self, text: str) -> list[int]:
        vocabulary, most = self._vocabulary, len(self._positions) - 2
        return [vocabulary["<|startoftext|>"], *islice(tokenize(text, vocabulary), most), vocabulary["<|endoftext|>"]]
