"""What an exclusion keeps out away from its places: the forgotten object in other photos, and other things.

`python -m benchmarks.exclusions [DATA]` makes each from the views that teach the object.
"""

from activemem.pictures import decode_image
from activemem_vision.exclusions import ALIKE, Excluded, exclusion_of
from activemem_vision.features.colours import brightened
from activemem_vision.features.networks import load_networks
from activemem_vision.geometry import overlap
from benchmarks import objects, search


def embeddings(image, boxes):
    """Of the likeliest proposal on each box, or None."""
    proposals = sorted(load_networks().proposer.propose(brightened(image)), key=lambda each: -each.objectness)
    return [next((each.embedding for each in proposals if overlap(each.box, box) > 0.5), None) for box in boxes]


def main():
    for source in (objects.dreambooth, objects.hope):
        task, seen, own, others = source(objects.data_folder()), [], [], []
        for image, truths in task.tested[::2]:
            found = zip(truths, embeddings(image, [each.box for each in truths]), strict=True)
            seen += [(truth.label, embedding) for truth, embedding in found if embedding is not None]
        for label, views in task.taught.items():
            taught = (each for view in views for each in embeddings(decode_image(view.data), [view.box]))
            excluded = Excluded(exclusion_of(label, [each for each in taught if each is not None], ()))
            for its_label, embedding in seen:
                (own if its_label == label else others).append(excluded.similarity(embedding) >= ALIKE)
        print(f"{source.__name__}: keeps out the object {search.share(own)}; other things {search.share(others)}")


if __name__ == "__main__":
    main()
