"""The public object sets, and the recogniser's own code applied to them, for the recognition benchmarks."""

import sys
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from activemem_agents.fusion.sphere import Viewpoint
from activemem_agents.learning.consolidation import calibrated
from activemem_agents.learning.learner import Learner, Picture
from activemem_agents.vision.appearance import describe
from activemem_agents.vision.embedding import load_embedding
from activemem_agents.vision.models import Gallery
from activemem_agents.vision.subject import subject_box


def data_folder():
    cv2.setNumThreads(1)
    folder = Path(next((each for each in sys.argv[1:] if not each.startswith("-")), "../shared/data"))
    if not (folder / "objects").is_dir():
        sys.exit(f"{folder} holds no objects/; name the folder of the public data sets")
    return folder


@dataclass(frozen=True)
class Photo:
    label: str
    path: Path
    polar_deg: int
    azimuth_deg: int
    descriptor: np.ndarray

    @property
    def viewpoint(self):
        return Viewpoint(self.azimuth_deg, 90 - self.polar_deg)


def eth80(data):
    embedding, photos = load_embedding(), []
    for path in sorted((data / "objects/eth80").glob("*/*.jpg")):
        image = cv2.imread(str(path))
        label, polar, azimuth = path.stem.split("-")
        descriptor = describe(embedding, image, subject_box(embedding, image)).descriptor
        photos.append(Photo(label, path, int(polar), int(azimuth), descriptor))
    return photos


def picture(path, box=None):
    return Picture(Path(path).read_bytes(), box)


def learn(pictures, stage):
    """`pictures` has a list for each label; `stage` is quick or consolidated."""
    learner = Learner(load_embedding())
    return {label: getattr(learner, stage)(views) for label, views in pictures.items()}


def calibrated_gallery(models):
    others = {label: [other for name, other in models.items() if name != label] for label in models}
    return Gallery({label: calibrated(model, others[label]) for label, model in models.items()})
