"""The probability that words describe a thing: SigLIP's opinion of its crop, and OWL-ViT's of its proposal.

A crop's similarity to words says little alone, as some crops are like all words and some like none. So it is
measured against the crop's similarity to the names of common things.
"""

from functools import cache

import numpy as np
from scipy.special import expit, logsumexp

from activemem_schemas.descriptors import Meaning
from activemem_vision.arrays import Vectors
from activemem_vision.features.networks.meanings import load_word_encoder
from activemem_vision.features.networks.proposals import load_text_encoder
from activemem_vision.features.networks.siglip import PROMPT

LEAST_SIMILARITY = 0.045
"""Of a crop's meaning to the words'. Hardly any match has less."""
_CONSTANT, _OVER_BEST, _OVER_MEAN, _DETECTION, _OBJECTNESS = -0.5, 0.78, 0.2, 0.35, 0.47
"""Log odds: the mean of two logistic regressions, with and without `_OVER_MEAN`, on DreamBooth, YCB, HOPE, ETH-80 and
frames of the real clips. More of that term finds a thing by rarer words, and takes more of its kin for it."""
_CROWDING, _FEW, _USUAL, _MANY = 0.7, 30, 100, 500
"""Among more things, one is likelier to fit by chance. The weights were fitted in rooms of about the usual number. Past
many, most candidates are the same things in other places."""
_PLAIN = -2
"""What stands in for OWL-ViT's log odds, for a thing that has no proposal."""
_COLOURS = "red", "orange", "yellow", "green", "blue", "purple", "pink", "brown", "black", "white", "grey"
_OTHER_COLOUR = 2, 5
"""The log odds by which another colour may lead the named one at no cost, and from which it costs no more: black tea
comes in a yellow box."""


@cache
def _colours() -> Vectors:
    return np.stack([load_word_encoder().encode(PROMPT.format(f"{each} object")) for each in _COLOURS])


class Description:
    def __init__(self, words: str) -> None:
        self._encoder, self._colours = load_word_encoder(), _colours()
        first, _, rest = words.replace("gray ", "grey ").partition(" ")
        self._colour = _COLOURS.index(first) if first in _COLOURS and rest else None
        self.meaning = Meaning(self._encoder.digest, self._encoder.encode(PROMPT.format(words)))
        self.embedding = load_text_encoder().encode([f"a {words}"])[0]
        """To compare with proposals."""

    def scores(
        self, meanings: Vectors, among: int, detections: Vectors | float = _PLAIN, objectness: Vectors | float = _PLAIN
    ) -> Vectors:
        """For some crops `among` that many, with OWL-ViT's log odds of these words and of being a thing at all."""
        scale = self._encoder.scale
        own, others = scale * (meanings @ self.meaning.embedding), scale * (meanings @ self._encoder.common.T)
        log_odds = _OVER_BEST * (own - logsumexp(others, axis=1)) + _OVER_MEAN * (own - others.mean(axis=1))
        log_odds += _CONSTANT + _DETECTION * detections + _OBJECTNESS * objectness
        log_odds -= _CROWDING * np.log(np.clip(among, _FEW, _MANY) / _USUAL)
        if self._colour is not None:  # the kind of thing would outweigh it
            colours = scale * (meanings @ self._colours.T)
            log_odds -= np.clip(colours.max(axis=1) - colours[:, self._colour], *_OTHER_COLOUR) - _OTHER_COLOUR[0]
        return np.asarray(expit(log_odds), np.float32)
