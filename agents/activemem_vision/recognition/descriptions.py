"""The probability that words describe a thing: SigLIP's opinion of its crop, and OWL-ViT's of its proposal.

A crop's similarity to words says little alone, as some crops are like all words and some like none. So it is
measured against the crop's similarity to the names of common things.
"""

import numpy as np
from scipy.special import expit, logsumexp

from activemem_vision.arrays import Vectors
from activemem_vision.features.networks.meanings import load_word_encoder
from activemem_vision.features.networks.proposals import load_text_encoder
from activemem_vision.features.networks.siglip import PROMPT

LEAST_SIMILARITY = 0.045
"""Of a crop's meaning to the words'. Hardly any match has less."""
_CONSTANT, _LEAD, _DETECTION = 1.0, 0.86, 0.59
"""Log odds, from a logistic regression on the pictures of `benchmarks/search.py`, but for the kitchen's."""
_UNDETECTED = -2
"""What stands in for OWL-ViT's log odds, for a thing that has no proposal."""


class Description:
    def __init__(self, words: str) -> None:
        self._encoder = load_word_encoder()
        self.meaning = self._encoder.encode(PROMPT.format(words))
        self.embedding = load_text_encoder().encode([f"a {words}"])[0]
        """To compare with proposals."""

    def scores(self, meanings: Vectors, detections: Vectors | float = _UNDETECTED) -> Vectors:
        """For crops, with OWL-ViT's log odds for these words."""
        scale = self._encoder.scale
        lead = scale * (meanings @ self.meaning) - logsumexp(scale * (meanings @ self._encoder.common.T), axis=1)
        return np.asarray(expit(_CONSTANT + _LEAD * lead + _DETECTION * detections), np.float32)
