"""What an exclusion keeps out away from its places: the forgotten object in other photos, and other things.

`python -m benchmarks.exclusions [DATA]` makes each from the views that teach the object.
"""

from activemem_agents.candidates.settings import CandidateSettings
from activemem_agents.learning.learner import Learner
from activemem_vision.exclusions import ALIKE, Excluded, exclusion_of
from activemem_vision.features.networks import load_networks
from activemem_vision.geometry import overlap, shared_area
from benchmarks import objects, search


def main():
    data, learner, settings = objects.data_folder(), Learner(load_networks()), CandidateSettings()
    for source in objects.CLUTTER:
        task, own, others = source(data), [], []
        seen = [(thing, truths) for image, truths in task.tested for thing in search.things_in(image, settings)]
        for label, views in task.taught.items():
            excluded = Excluded(exclusion_of(label, learner.quick(views).cues, ()))
            for thing, truths in seen:
                kept_out = excluded.similarity(thing.descriptors.embedding) >= ALIKE
                its = [each for each in truths if each.label == label and shared_area(each.box, thing.box)]
                if not its:
                    others.append(kept_out)
                elif any(overlap(each.box, thing.box) > task.least_overlap and not each.ignored for each in its):
                    own.append(kept_out)
        print(f"{source.__name__}: keeps out the object {search.share(own)}; other things {search.share(others)}")


if __name__ == "__main__":
    main()
