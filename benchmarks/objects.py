"""The public data sets as things to teach and pictures to search, for the recognition benchmarks."""

import csv
import json
import sys
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from activemem.pictures import encode_image
from activemem_agents.learning.learner import BoxedPicture
from activemem_vision.geometry import area, from_tum, intersection, invert, overlap, transform

YCB_VIEWS = ("0_001", "0_005", "30_002", "30_007", "60_004", "60_009")
TRACKED = ("Coke", "Tiger1", "Lemming", "Sylvester", "Vase", "book")


def data_folder():
    cv2.setNumThreads(1)
    threadpool_limits(1)  # as in an agent; idle BLAS threads spin, and would double the CPU time
    folder = Path(next((each for each in sys.argv[1:] if not each.startswith("-")), "../shared/data"))
    if not (folder / "objects").is_dir():
        sys.exit(f"{folder} holds no objects/; name the folder of the public data sets")
    return folder


@dataclass(frozen=True)
class Truth:
    label: str
    box: tuple
    ignored: bool = False
    """It counts neither as found nor as missed."""


@dataclass(frozen=True)
class Task:
    """`taught` has pictures for each label, and `tested` pairs of an image and its truths."""

    taught: dict
    tested: list
    least_overlap: float = 0.5

    def judge(self, answers):
        """The score of each find and whether it is right. `answers` has a list of finds for each tested image."""
        for finds, (_, truths) in zip(answers, self.tested, strict=True):
            left = list(truths)
            for find in finds:
                fits = (t for t in left if t.label == find.label and overlap(t.box, find.box) >= self.least_overlap)
                if hit := next(fits, None):
                    left.remove(hit)
                if not (hit and hit.ignored):
                    yield find.score, bool(hit)

    def f1(self, answers):
        right = [hit for _, hit in self.judge(answers)]
        present = sum(t.label in self.taught and not t.ignored for _, truths in self.tested for t in truths)
        return 2 * sum(right) / (len(right) + present)


def picture(path, box=None):
    return BoxedPicture(Path(path).read_bytes(), box)


def frames(video):
    capture = cv2.VideoCapture(str(video))
    while (image := capture.read()[1]) is not None:
        yield image


def _frames_at(video, numbers):
    return {number: image for number, image in enumerate(frames(video)) if number in numbers}


def first_views(video, objects):
    images = _frames_at(video, {each["views"][0]["frame"] for each in objects})
    views = {each["label"]: each["views"][0] for each in objects}
    return {
        k: [BoxedPicture(encode_image(images[v["frame"]], quality=95).data, tuple(v["box"]))] for k, v in views.items()
    }


def _listed(folder):
    def rows(name):
        with (folder / name).open() as file:
            for row in csv.DictReader(file):
                yield row["image"], Truth(row["label"], tuple(float(row[k]) for k in "xywh"), row["ignore"] == "1")

    taught, tested = {}, {}
    for image, truth in rows("teach.csv"):
        taught.setdefault(truth.label, []).append(picture(folder / image, truth.box))
    for image, truth in rows("test.csv"):
        tested.setdefault(image, []).append(truth)
    return Task(taught, [(cv2.imread(str(folder / image)), truths) for image, truths in tested.items()])


def hope(data):
    return _listed(data / "objects/hope")


def dreambooth(data):
    return _listed(data / "objects/dreambooth")


def ycb(data):
    def view(folder, name):
        mask = cv2.imread(str(folder / f"view_{name}_mask.png"), cv2.IMREAD_GRAYSCALE)
        return picture(folder / f"view_{name}_color.png", cv2.boundingRect(mask))

    def scene(path):
        lines = path.with_name(path.name.replace("color.jpg", "box.txt")).read_text().splitlines()
        corners = [(row[0], *map(int, row[1:])) for row in map(str.split, lines) if row]
        return cv2.imread(str(path)), [Truth(name, (x, y, right - x, low - y)) for name, x, y, right, low in corners]

    folders = sorted((data / "objects/ycb/models").iterdir())
    taught = {folder.name: [view(folder, name) for name in YCB_VIEWS] for folder in folders}
    return Task(taught, [scene(path) for path in sorted((data / "objects/ycb/scenes").glob("*-color.jpg"))])


def kitchen_truths(data):
    """A function of the frame's number. Its boxes are projected from the objects' positions, and so are rough."""
    folder = data / "recordings/kitchen"
    objects, poses = json.loads((folder / "objects.json").read_text()), np.loadtxt(folder / "trajectory.txt")

    def seen(thing, frame):
        return transform(invert(from_tum(poses[frame, 1:])), thing["position"])

    def truths(frame):
        for thing in objects:
            point = seen(thing, frame)
            view = min(thing["views"], key=lambda view: np.linalg.norm(poses[view["frame"], 1:4] - poses[frame, 1:4]))
            size = np.multiply(view["box"][2:], seen(thing, view["frame"])[2] / point[2])
            box = (*(525 * point[:2] / point[2] + (320, 240) - size / 2), *size)
            if point[2] > 0 and area(inside := intersection(box, (0, 0, 640, 480))):
                yield Truth(thing["label"], inside, area(inside) < 0.75 * area(box))

    return truths


def kitchen(data):
    folder, truths = data / "recordings/kitchen", kitchen_truths(data)
    images = _frames_at(folder / "color.mp4", range(15, 1000, 20))
    taught = first_views(folder / "color.mp4", json.loads((folder / "objects.json").read_text()))
    return Task(taught, [(image, list(truths(number))) for number, image in images.items()], 0.25)


def in_hand(data):
    """Things that are turned, blurred and hidden. A tracker's truth often holds only a part of them."""
    taught, tested = {}, []
    for name in TRACKED:
        boxes = np.loadtxt(data / "tracking" / name / "groundtruth_rect.txt", delimiter=",").tolist()
        first, *later = numbers = np.linspace(5, len(boxes) - 1, 17).astype(int).tolist()
        images = _frames_at(data / "tracking" / name / "video.mp4", numbers)
        taught[name] = [BoxedPicture(encode_image(images[first], quality=95).data, tuple(boxes[first]))]
        tested += [(images[number], [Truth(name, tuple(boxes[number]))]) for number in later]
    return Task(taught, tested, 0.33)


def eth80_photos(data):
    """Each photo's label, polar angle, azimuth and path."""
    for path in sorted((data / "objects/eth80").glob("*/*.jpg")):
        label, polar, azimuth = path.stem.split("-")
        yield label, int(polar), int(azimuth), path


def eth80(data):
    """Four side views of each object are taught. The truths have no boxes: each photo shows one object."""
    taught, tested = {}, []
    for label, polar_deg, azimuth_deg, path in eth80_photos(data):
        if polar_deg == 90 and azimuth_deg % 90 == 0:
            taught.setdefault(label, []).append(picture(path))
        else:
            tested.append((cv2.imread(str(path)), [Truth(label, ())]))
    return Task(taught, tested)


CLUTTER = (hope, dreambooth, ycb, kitchen, in_hand)
