"""Recognition as users get it, each figure beside its baselines.

python -m benchmarks.recognition [DATA_DIR] [--clutter] [--naming] [--time]    (--clutter by default)
"""

import sys
import time
from dataclasses import replace

import cv2
import numpy as np

from activemem.pictures import decode_image
from activemem_agents.learning.learner import Learner
from activemem_vision.arrays import unit
from activemem_vision.features.crops import cut
from activemem_vision.features.networks import load_networks
from activemem_vision.geometry import crop, full_box
from activemem_vision.recognition.detections import Detection
from activemem_vision.recognition.gallery import Gallery
from activemem_vision.recognition.search import Search, rank_box, search
from activemem_vision.recognition.subject import subject_box
from benchmarks.objects import CLUTTER, data_folder, eth80, kitchen


def learn(taught):
    learner = Learner(load_networks())
    return {label: learner.consolidated(views) for label, views in taught.items()}


def class_token(image, box=None):
    return load_networks().embedding.embed(cut(image, box or full_box(image), 64).pixels).whole


def class_tokens(taught):
    """The label of each view, and its DINOv2 class token."""
    views = [(label, view) for label in taught for view in taught[label]]
    return [label for label, _ in views], np.array([class_token(decode_image(v.data), v.box) for _, v in views])


def best_of_each(detections):
    return list(
        {detection.label: detection for detection in sorted(detections, key=lambda detection: detection.score)}.values()
    )


def nearest_token_finder(taught):
    """The usual recipe: each of the 24 best proposals takes the name of the view with the nearest class token."""
    labels, tokens = class_tokens(taught)

    def find(image):
        boxes = [each.box for each in load_networks().proposer.propose(image)[:24]]
        similarities = [tokens @ class_token(image, box) for box in boxes]
        detections = [
            Detection(labels[row.argmax()], float(row.max()), box) for row, box in zip(similarities, boxes, strict=True)
        ]
        return best_of_each(detections)

    return find


def sift_finder(taught):
    """The classic: SIFT matches with the ratio test, and a homography from the view with most inliers."""
    sift, matcher = cv2.SIFT.create(), cv2.BFMatcher()
    parts = [(label, crop(decode_image(view.data), view.box)) for label in taught for view in taught[label]]
    views = [(label, part.shape[1::-1], *sift.detectAndCompute(part, None)) for label, part in parts]

    def find(image):
        points, descriptors = sift.detectAndCompute(image, None)
        detections = []
        for label, size, own_points, own in (view for view in views if len(view[2]) and len(points) > 1):
            good = [a for a, b in matcher.knnMatch(own, descriptors, k=2) if a.distance < 0.8 * b.distance]
            good = list({a.trainIdx: a for a in sorted(good, key=lambda a: -a.distance)}.values())
            pairs = np.float32([(own_points[a.queryIdx].pt, points[a.trainIdx].pt) for a in good])
            warp, inliers = cv2.findHomography(*pairs.swapaxes(0, 1), cv2.RANSAC, 5) if len(good) > 4 else (None, None)
            if warp is not None:
                corners = cv2.perspectiveTransform(
                    np.float32([[(0, 0), (1, 0), (0, 1), (1, 1)]] * np.array(size)), warp
                )
                box = cv2.boundingRect(corners.clip(0, image.shape[1::-1]).astype(np.float32))
                detections.append(Detection(label, int(inliers.sum()), box))
        return best_of_each(detections)

    return find


def best_f1(task, finder):
    """At the threshold that suits this very set best."""
    answers = [finder(image) for image, _ in task.tested]
    scores = np.quantile(
        [detection.score for detections in answers for detection in detections], np.linspace(0, 0.995, 200)
    )
    return max(
        task.f1([[detection for detection in detections if detection.score >= least] for detections in answers])
        for least in scores
    )


def clutter(data):
    """F1 of finding the taught objects, among untaught ones."""
    networks = load_networks()
    for load in CLUTTER:
        task = load(data)
        gallery = Gallery(learn(task.taught))
        whole = task.f1([search(networks, gallery, image) for image, _ in task.tested])
        first = task.f1([Search(networks, gallery).see(image) for image, _ in task.tested])
        token, sift = (best_f1(task, finder(task.taught)) for finder in (nearest_token_finder, sift_finder))
        print(f"{load.__name__}: {whole:.2f}, in one keyframe {first:.2f}; class token {token:.2f}, SIFT {sift:.2f}")


def rejection(scores, known):
    return f"{np.mean(scores[~known] > np.quantile(scores[known], 0.1)):.0%} of untaught pass with 90% of taught"


def naming(data):
    """Four side views of each ETH-80 object are taught. Then only every second object, and the rest are strangers."""
    networks, task = load_networks(), eth80(data)
    truth, half = np.array([truths[0].label for _, truths in task.tested]), sorted(task.taught)[::2]
    known, (labels, tokens) = np.isin(truth, half), class_tokens(task.taught)
    nearest = np.array([tokens @ class_token(image) for image, _ in task.tested])
    accuracy = np.mean(np.array(labels)[nearest.argmax(axis=1)] == truth)
    print(f"class token: accuracy {accuracy:.3f};", rejection(nearest[:, np.isin(labels, half)].max(axis=1), known))

    models = learn(task.taught)
    galleries = Gallery(models), Gallery({label: models[label] for label in half})
    boxed = [(image, subject_box(networks.proposer, image)) for image, _ in task.tested]
    among_all, among_half = ([rank_box(networks.embedding, g, *pair)[0] for pair in boxed] for g in galleries)
    scores = np.array([match.known for match in among_half])
    print(
        f"activemem: accuracy {np.mean([match.label for match in among_all] == truth):.3f};", rejection(scores, known)
    )
    print(f"at 0.5: {np.mean(scores[known] > 0.5):.0%} of taught, {np.mean(scores[~known] > 0.5):.0%} of untaught")


def cpu_ms(work, items):
    started = time.process_time()
    for item in items:
        work(item)
    return f"{1000 * (time.process_time() - started) / len(items):.0f} ms"


def timing(data):
    """CPU time on the kitchen's frames. The larger galleries are filled with perturbed copies of ETH-80's models."""
    networks, task, random = load_networks(), kitchen(data), np.random.default_rng(0)
    for stage in ("quick", "consolidated"):
        print(f"{stage} model:", cpu_ms(lambda v, s=stage: getattr(Learner(networks), s)(v), [*task.taught.values()]))
    real, others = learn(task.taught), list(learn(dict(list(eth80(data).taught.items())[::3])).values())

    def perturbed(vectors):
        return unit(vectors + random.normal(0, 0.3 / vectors.shape[1] ** 0.5, vectors.shape))

    def copy_of(model):
        template = replace(model.template, descriptors=perturbed(model.template.descriptors))
        return replace(model, template=template, cues=perturbed(model.cues))

    images = [image for image, _ in task.tested]
    for count in (5, 50, 500):
        extra = {f"other {number}": copy_of(others[number % len(others)]) for number in range(count - len(real))}
        camera = Search(networks, Gallery(real | extra))
        first, again, still = (cpu_ms(camera.see, frames) for frames in (images, images, images[-1:] * 50))
        print(f"{count} objects: a keyframe takes {first} at first, then {again}; of a still scene, {still}")
    print("class token:", cpu_ms(nearest_token_finder(task.taught), images), "for each frame")


def main():
    data, parts = data_folder(), {"--clutter": clutter, "--naming": naming, "--time": timing}
    for part in [part for option, part in parts.items() if option in sys.argv] or [clutter]:
        print(f"\n{part.__doc__}")
        part(data)


if __name__ == "__main__":
    main()
