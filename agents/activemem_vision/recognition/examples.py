"""The probability that a crop shows the very thing in an example picture."""

import numpy as np
from scipy.special import expit

from activemem_schemas.errors import InputError
from activemem_schemas.kinds.objects import LEAST_SIDE_PX
from activemem_vision.arrays import Image, Vectors
from activemem_vision.features.appearance import Appearance, describe
from activemem_vision.features.colours import brightened
from activemem_vision.features.networks.embedding import load_embedding
from activemem_vision.features.networks.meanings import load_crop_encoder
from activemem_vision.features.networks.proposals import load_proposer
from activemem_vision.geometry import Box, full_box, intersection
from activemem_vision.recognition.gallery import Gallery
from activemem_vision.recognition.models import Model, Template
from activemem_vision.recognition.subject import subject_box

LEAST_SIMILARITY = 0.5
"""Of the meanings. Below it, verification would hardly ever say yes."""
_CONSTANT, _SIMILARITY, _VERIFICATION = -4.4, 5.8, 0.48
"""Log odds, from a logistic regression on DreamBooth, YCB and HOPE, less 0.5 as a memory holds more things."""


def box_of(image: Image, given: Box | None) -> Box:
    """The part of that box which is in the image or, without one, what stands out."""
    box = intersection(given, full_box(image)) if given else subject_box(load_proposer(), image)
    if min(box[2:]) < LEAST_SIDE_PX / 2:
        raise InputError("the thing in this picture is too small to compare")
    return box


class Example:
    def __init__(self, image: Image, box: Box | None) -> None:
        box = box_of(image, box)
        self.meaning = load_crop_encoder().encode(image, box)
        template, none = Template.of([appearance_of(image, box)]), np.zeros((0, 0), np.float32)
        self._gallery = Gallery({"example": Model(template, cues=none, neighbours=template.descriptors[:0])})

    def similarity(self, meanings: Vectors) -> Vectors:
        return meanings @ self.meaning.embedding

    def score(self, appearance: Appearance, meaning: Vectors) -> float:
        verified = self._gallery.candidates(appearance)[0].evidence.log_odds
        return float(expit(_CONSTANT + _SIMILARITY * self.similarity(meaning) + _VERIFICATION * verified))


def appearance_of(image: Image, box: Box) -> Appearance:
    return describe(load_embedding(), brightened(image), box)
