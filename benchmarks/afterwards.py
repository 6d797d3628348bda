"""Teaching afterwards: whether the best match among a room's candidates is the object. It is the only one taught.

`python -m benchmarks.afterwards [DATA]` uses the rooms of `benchmarks.search`.
"""

from activemem.pictures import decode_image, encode_image
from activemem_agents.anchoring.settings import AnchoringSettings
from activemem_agents.learning.learner import BoxedPicture, Learner
from activemem_agents.search.index import CandidateIndex
from activemem_agents.search.recalling import MOST_MISSES, score_of
from activemem_vision.features.networks import load_networks
from activemem_vision.geometry import overlap, shared_area
from activemem_vision.recognition.detections import DetectionSettings
from activemem_vision.recognition.gallery import Gallery
from benchmarks import objects, search


def dreambooth(data):
    """The examples teach."""
    photos, examples = search.dreambooth(data)
    taught = {truth.label: [BoxedPicture(encode_image(image, quality=95).data, truth.box)] for image, truth in examples}
    return taught, photos


def ycb(data):
    return objects.ycb(data).taught, search.ycb(data)[0]


def answers(galleries, photos):
    """For each object: whether it is in the room, its own best score, and the best of what is not on it."""
    index, kept = CandidateIndex(), {}
    for photo in photos:
        for candidate in search.candidates_in(photo.image):
            index.put(candidate := candidate.changed(id=str(len(kept))))
            kept[candidate.id] = candidate, photo.truths
    for label, gallery in galleries.items():
        own, others = [0], [0]
        for id in index.nearest(gallery.models[label].cues, MOST_MISSES):
            candidate, boxes = kept[id][0], [each.box for each in kept[id][1] if each.label == label]
            score = score_of(load_networks().embedding, gallery, label, candidate, decode_image(candidate.crop.data))
            if any(overlap(box, candidate.box) > 0.4 for box in boxes):
                own.append(score)
            elif not any(shared_area(box, candidate.box) > 0.5 * candidate.box[2] * candidate.box[3] for box in boxes):
                others.append(score)
        yield any(each.label == label for photo in photos for each in photo.truths), max(own), max(others)


def main():
    data, learner = objects.data_folder(), Learner(load_networks())
    for source in (dreambooth, ycb):
        taught, photos = source(data)
        galleries = {label: Gallery({label: learner.consolidated(views)}) for label, views in taught.items()}
        rooms = ([each for each in photos if each.room == room] for room in {each.room for each in photos})
        rows = [row for room in rooms for row in answers(galleries, room)]
        for name, least in (("any answer", DetectionSettings.least_score), ("sure", AnchoringSettings.sure_strength)):
            right = search.share([own > max(least, other) for there, own, other in rows if there])
            false = search.share([other > least for _, _, other in rows])
            print(f"{source.__name__}, {name}: right first {right}; false if the object is not there {false}")


if __name__ == "__main__":
    main()
