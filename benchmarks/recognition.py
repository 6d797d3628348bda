"""Recognition, each figure beside its baseline.

python -m benchmarks.recognition [DATA_DIR] [--naming] [--clutter] [--scaling]    (--naming by default)
"""

import sys
import time
from dataclasses import replace

import cv2
import numpy as np
from scipy.stats import mannwhitneyu

from activemem_agents.vision.embedding import load_embedding, unit
from activemem_agents.vision.geometry import overlap
from activemem_agents.vision.models import Gallery
from activemem_agents.vision.search import SearchSettings, search
from benchmarks.objects import calibrated_gallery, data_folder, eth80, learn, picture

YCB_VIEWS = ("0_001", "0_005", "30_002", "30_007", "60_004", "60_009")


def auroc(scores, known):
    return mannwhitneyu(scores[known], scores[~known]).statistic / (known.sum() * (~known).sum())


def naming(data):
    """Four side views of each ETH-80 object are taught. Then only every second object, and the rest are strangers."""
    embedding, photos = load_embedding(), eth80(data)
    taught = [photo for photo in photos if photo.polar_deg == 90 and photo.azimuth_deg % 90 == 0]
    tested = [photo for photo in photos if photo.polar_deg != 90 or photo.azimuth_deg % 90]
    labels = sorted({photo.label for photo in photos})
    truth, owners = (np.array([photo.label for photo in part]) for part in (tested, taught))
    plain = [
        np.array(
            [
                embedding.embed(cv2.resize(cv2.imread(str(p.path)), (112, 112), interpolation=cv2.INTER_AREA)).whole
                for p in part
            ]
        )
        for part in (tested, taught)
    ]
    nearest, known = plain[0] @ plain[1].T, np.isin(truth, labels[::2])
    accuracy = np.mean(owners[nearest.argmax(axis=1)] == truth)
    rejection = auroc(nearest[:, np.isin(owners, labels[::2])].max(axis=1), known)
    print(f"nearest DINOv2 class token: accuracy {accuracy:.3f}, AUROC {rejection:.3f}")
    pictures = {label: [picture(photo.path) for photo in taught if photo.label == label] for label in labels}
    for stage, gallery_of in (("quick", Gallery), ("consolidated", calibrated_gallery)):
        models = learn(pictures, stage)
        everything, half = gallery_of(models), gallery_of({label: models[label] for label in labels[::2]})
        accuracy = np.mean([everything.rank(photo.descriptor)[0].label == photo.label for photo in tested])
        scores = np.array([half.rank(photo.descriptor)[0].score for photo in tested])
        print(
            f"{stage}: accuracy {accuracy:.3f}, AUROC {auroc(scores, known):.3f}; accepts "
            f"{np.mean(scores[known] > 0.5):.0%} of taught and {np.mean(scores[~known] > 0.5):.0%} of untaught"
        )


def ycb_pictures(data):
    def view(folder, name):
        mask = cv2.imread(str(folder / f"view_{name}_mask.png"), cv2.IMREAD_GRAYSCALE)
        return picture(folder / f"view_{name}_color.png", cv2.boundingRect(mask))

    return {
        folder.name: [view(folder, name) for name in YCB_VIEWS]
        for folder in sorted((data / "objects/ycb/models").iterdir())
    }


def ycb_scenes(data):
    for path in sorted((data / "objects/ycb/scenes").glob("*-color.jpg")):
        rows = [
            line.split() for line in path.with_name(path.name.replace("color.jpg", "box.txt")).read_text().splitlines()
        ]
        corners = {row[0]: list(map(int, row[1:])) for row in rows if row}
        yield (
            cv2.imread(str(path)),
            {name: (x, y, right - x, bottom - y) for name, (x, y, right, bottom) in corners.items()},
        )


def sift_finder(pictures):
    """The classic: SIFT matches with the ratio test, and a homography from the view with most inliers."""
    sift, matcher = cv2.SIFT_create(), cv2.BFMatcher()
    views = [
        (label, view.box, *sift.detectAndCompute(cv2.imdecode(np.frombuffer(view.data, np.uint8), 0), None))
        for label in pictures
        for view in pictures[label]
    ]

    def find(image):
        points, descriptors = sift.detectAndCompute(image, None)
        best = {}
        for label, (x, y, w, h), own_points, own in views:
            good = [a for a, b in matcher.knnMatch(own, descriptors, k=2) if a.distance < 0.8 * b.distance]
            if len(good) >= 8:
                pairs = np.float32([(own_points[a.queryIdx].pt, points[a.trainIdx].pt) for a in good])
                warp, inliers = cv2.findHomography(pairs[:, 0], pairs[:, 1], cv2.RANSAC, 5)
                if warp is not None and inliers.sum() > best.get(label, (7,))[0]:
                    corners = cv2.perspectiveTransform(
                        np.float32([[(x, y), (x + w, y), (x, y + h), (x + w, y + h)]]), warp
                    )
                    best[label] = (
                        inliers.sum(),
                        cv2.boundingRect(corners.clip(0, image.shape[1::-1]).astype(np.float32)),
                    )
        return [(label, 1, box) for label, (_, box) in best.items()]

    return find


def detection_quality(answers, scenes, least_score):
    hits = claims = 0
    for finds, (_, truth) in zip(answers, scenes, strict=True):
        kept = [(label, box) for label, score, box in finds if score > least_score]
        hits += len({label for label, box in kept if label in truth and overlap(box, truth[label]) > 0.5})
        claims += len(kept)
    present = sum(len(truth) for _, truth in scenes)
    return f"precision {hits / max(claims, 1):.2f}, recall {hits / present:.2f}, F1 {2 * hits / (claims + present):.2f}"


def clutter(data):
    """Six rendered views of three YCB objects are taught, and sought in real photographs. A hit overlaps by half."""
    embedding, pictures, scenes = load_embedding(), ycb_pictures(data), list(ycb_scenes(data))
    by_sift = sift_finder(pictures)
    print("SIFT:", detection_quality([by_sift(image) for image, _ in scenes], scenes, 0.5))
    for stage, gallery_of in (("quick", Gallery), ("consolidated", calibrated_gallery)):
        gallery = gallery_of(learn(pictures, stage))
        answers = [[(f.label, f.score, f.box) for f in search(embedding, gallery, image)] for image, _ in scenes]
        print(f"{stage}:", detection_quality(answers, scenes, SearchSettings().least_score))


def scaling(data):
    """CPU time of a search. The YCB objects are joined by perturbed copies of ETH-80's, of a consolidated size."""
    embedding, random = load_embedding(), np.random.default_rng(0)
    pictures = ycb_pictures(data)
    for stage in ("quick", "consolidated"):
        started = time.process_time()
        real = learn(pictures, stage)
        print(f"a {stage} model from six views: {(time.process_time() - started) / len(real):.2f} s of CPU")
    folders = sorted(path for path in (data / "objects/eth80").iterdir() if path.is_dir())
    others = list(
        learn({f.name: [picture(p) for p in sorted(f.glob("*.jpg"))[::12]] for f in folders}, "quick").values()
    )

    def perturbed(vectors):
        return unit(vectors + random.normal(0, 0.2 / vectors.shape[1] ** 0.5, vectors.shape))

    images = [image for image, _ in ycb_scenes(data)][::3]
    for count in (5, 50, 500):
        copies = (others[number % len(others)] for number in range(count - len(real)))
        extra = [
            replace(m, descriptors=perturbed(np.tile(m.descriptors, (7, 1))), parts=perturbed(m.parts)) for m in copies
        ]
        gallery = Gallery(real | {f"other {number}": model for number, model in enumerate(extra)})
        search(embedding, gallery, images[0])
        started = time.process_time()
        for image in images:
            search(embedding, gallery, image)
        print(f"{count} objects: {1000 * (time.process_time() - started) / len(images):.0f} ms of CPU for each frame")


def main():
    data, parts = data_folder(), (naming, clutter, scaling)
    for part in [part for part in parts if f"--{part.__name__}" in sys.argv] or [naming]:
        print(f"\n{part.__doc__}")
        part(data)


if __name__ == "__main__":
    main()
