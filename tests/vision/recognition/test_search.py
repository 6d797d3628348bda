"""The algorithms alone, on the rendered desk."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from safetensors.numpy import save

from activemem import InputError, Intrinsics
from activemem.picture_files import in_sequence
from activemem.pictures import encode_image
from activemem_agents.learning.learner import BoxedPicture, Learner
from activemem_agents.learning.teacher import Teacher, measure
from activemem_vision.features.appearance import describe
from activemem_vision.features.networks import load_networks
from activemem_vision.geometry import crop, overlap
from activemem_vision.media.pixels import greyed
from activemem_vision.recognition.gallery import Gallery
from activemem_vision.recognition.models import Model
from activemem_vision.recognition.search import Search, SearchSettings, rank_box, search
from activemem_vision.recognition.subject import subject_box
from activemem_vision.recognition.verification import compare
from activemem_vision.sim import Desk, Item, looking_at

DESK = Desk(0)
POSE = looking_at(0.25, 0.05, distance_m=0.9, turn_deg=15)
SHAPES = ["mug", "can", "book", "ball", "puzzle", "bottle"]
ITEMS = [Item(shape, 0.05 + 0.22 * (n % 3), -0.05 + 0.25 * (n // 3), 20) for n, shape in enumerate(SHAPES)]


@pytest.fixture(scope="module")
def networks():
    return load_networks()


@pytest.fixture(scope="module")
def learner(networks):
    return Learner(networks)


def pictures_of(shape, count=1):
    return [BoxedPicture(encode_image(image).data, box) for image, box in DESK.teaching_views(shape, count)]


@pytest.fixture(scope="module")
def gallery(learner):
    return Gallery({shape: learner.consolidated(pictures_of(shape)) for shape in ("mug", "book")})


@pytest.fixture(scope="module")
def scene():
    return DESK.render(ITEMS, POSE)


class Counted:
    """A network that counts its passes."""

    def __init__(self, network):
        self.network, self.passes = network, 0

    def __getattr__(self, name):
        self.passes += 1
        return getattr(self.network, name)


def test_finds_what_was_taught_and_nothing_else(networks, gallery, scene):
    detections = search(networks, gallery, scene.image)

    assert sorted(detection.label for detection in detections) == ["book", "mug"]
    assert all(overlap(detection.box, scene.boxes[detection.label]) > 0.5 for detection in detections)


def test_dim_light_loses_nothing(networks, gallery, scene):
    assert sorted(detection.label for detection in search(networks, gallery, scene.image // 4)) == ["book", "mug"]


def test_twins_that_touch_are_two_detections(networks, gallery):
    twins = DESK.render([Item("mug", 0.2, 0.05), Item("mug", 0.3, 0.07, name="twin")], POSE)
    detections = search(networks, gallery, twins.image)
    assert len(detections) == 2
    assert all(
        any(overlap(detection.box, twins.boxes[key]) > 0.5 for detection in detections) for key in ("mug", "twin")
    )


def test_a_still_scene_is_verified_a_few_proposals_at_a_time_and_then_costs_nothing(networks, gallery, scene):
    counted = replace(networks, proposer=Counted(networks.proposer), embedding=Counted(networks.embedding))
    camera, passes = Search(counted, gallery, SearchSettings(most_verified=6, verified_at_once=2)), []
    for _ in range(5):
        detections = camera.see(scene.image)
        passes.append(counted.embedding.passes)

    assert (counted.proposer.passes, passes[0], passes[2]) == (1, 2, passes[4])
    assert detections == Search(networks, gallery, SearchSettings(most_verified=6, verified_at_once=6)).see(scene.image)


def test_a_change_ends_the_detection_that_it_touches_and_leaves_the_others_as_they_were(networks, gallery, scene):
    camera = Search(networks, gallery)
    before = {detection.label: detection for detection in camera.see(scene.image)}
    assert camera.see(DESK.render(ITEMS[1:], POSE).image) == [before["book"]]


def test_a_moving_camera_with_more_objects_than_it_can_verify_takes_turns_and_misses_none(networks, gallery, scene):
    camera, found = Search(networks, gallery, SearchSettings(verified_at_once=1)), []
    for shift in (0, 8):
        found.append([detection.label for detection in camera.see(np.roll(scene.image, shift, axis=1))])
        assert camera.sought == found[-1]
    assert sorted(found[0] + found[1]) == ["book", "mug"]


def test_a_still_scene_is_looked_at_again_from_time_to_time(networks, gallery, scene):
    counted = replace(networks, proposer=Counted(networks.proposer))
    camera = Search(counted, gallery, SearchSettings(still_pictures=2))
    assert all(len(camera.see(scene.image)) == 2 for _ in range(7))
    assert counted.proposer.passes == 3


def test_a_faint_sheet_is_a_change_and_a_repeat_is_no_search(networks, gallery, scene):
    counted = replace(networks, proposer=Counted(networks.proposer))
    camera, sheet = Search(counted, gallery, SearchSettings(verified_at_once=24, still_pictures=1)), scene.image.copy()
    sheet[400:464, 20:84] -= 8
    assert camera.repeat() is None
    camera.see(scene.image)
    found = camera.see(sheet)
    assert (camera.repeat(), camera.repeat(), counted.proposer.passes) == (found, None, 2)


def test_what_a_hurry_passes_over_is_looked_at_afterwards(networks, gallery, scene):
    counted = replace(networks, proposer=Counted(networks.proposer))
    camera, shaded = Search(counted, gallery, SearchSettings(verified_at_once=24)), scene.image.copy()
    shaded[400:464, 20:84] -= 14
    camera.see(scene.image)
    camera.see(shaded, hurry=True)
    assert (counted.proposer.passes, camera.repeat()) == (1, None)
    camera.see(shaded)
    assert counted.proposer.passes == 2


def test_correcting_an_identical_twin_does_not_lose_the_object(networks, learner):
    views = pictures_of("mug")
    corrected = Gallery({"mug": learner.consolidated(views, views)})
    assert rank_box(networks.embedding, corrected, *DESK.teaching_views("mug", 1)[0])[0].score > 0.7


def test_taught_doubles_share_one_probability(networks, gallery):
    doubles = Gallery(dict.fromkeys("abcd", gallery.models["mug"]))
    matches = rank_box(networks.embedding, doubles, *DESK.teaching_views("mug", 1)[0])
    assert [match.score for match in matches] == pytest.approx([0.25] * 4, abs=0.02)
    assert matches[0].known > 0.95


def test_what_was_taught_in_grey_is_found_in_colour_and_can_be_corrected(networks, learner, gallery):
    image, box = DESK.teaching_views("can", 1)[0]
    views = [BoxedPicture(encode_image(greyed(image)).data, box)]
    taught = Gallery(gallery.models | {"can": Model.from_bytes(learner.quick(views).to_bytes())})
    corrected = learner.quick(views, [BoxedPicture(encode_image(image).data, box)])

    assert search(networks, taught, image)[0].label == "can"
    assert rank_box(networks.embedding, taught, image, box)[0].score > 0.9
    assert corrected.mistaken.views[0] @ corrected.template.views[0] > 0.95


def test_a_model_that_is_extended_knows_both_views(networks, learner):
    first, second = (learner.quick(pictures_of(shape)) for shape in ("can", "book"))
    both = Gallery({"it": Model.from_bytes(first.extended(second).to_bytes())})
    for shape, alone in (("can", first), ("book", second)):
        (match,), (single,) = (
            rank_box(networks.embedding, each, *DESK.teaching_views(shape, 1)[0])
            for each in (both, Gallery({"it": alone}))
        )
        assert match.score > 0.95
        assert match.comparison.covered == pytest.approx(single.comparison.covered, abs=0.02)
        assert match.comparison.alignment.inliers >= 0.8 * single.comparison.alignment.inliers


@pytest.mark.parametrize(
    ("given", "meant"), [("p1 p10 p2", "p1 p2 p10"), ("p10 p2 p1", "p10 p2 p1"), ("front right back",) * 2]
)
def test_a_turntables_pictures_are_counted_whatever_the_shell_made_of_them(given, meant):
    assert in_sequence(given.split()) == meant.split()


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (480, 640)])
def test_blank_images_of_any_shape_hold_nothing(networks, gallery, shape):
    image = np.zeros((*shape, 3), np.uint8)
    assert search(networks, gallery, image) == []
    assert rank_box(networks.embedding, gallery, image, subject_box(networks.proposer, image))[0].score < 0.5


@pytest.mark.parametrize("box", [(0, 0, 8, 8), (300, 200, 9, 200), (0, 0, 640, 480)])
def test_any_box_can_be_taught_though_it_holds_no_object(learner, box):
    model = learner.quick([BoxedPicture(encode_image(np.full((480, 640, 3), (90, 120, 150), np.uint8)).data, box)])
    assert len(model.cues) and np.isfinite(model.template.descriptors).all()


@pytest.mark.parametrize("backdrop", [(255, 255, 255), (40, 160, 40), None])
def test_a_photo_without_a_box_is_of_what_stands_out(networks, backdrop):
    scene = DESK.render([Item("ball", 0.15, 0.05)], looking_at(0.15, 0.08, distance_m=0.4))
    image = np.where(scene.masks["ball"][..., None], scene.image, np.uint8(backdrop)) if backdrop else scene.image
    assert overlap(subject_box(networks.proposer, image), scene.boxes["ball"]) > 0.6


def test_things_beside_the_object_are_its_negatives_but_its_twin_is_not(networks, learner):
    both = DESK.render([Item("mug", 0.1, 0.1), Item("mug", 0.4, 0.1, name="twin"), Item("can", 0.25, -0.05)], POSE)
    model = learner.consolidated([BoxedPicture(encode_image(both.image).data, both.boxes["mug"])])
    can, twin = (describe(networks.embedding, both.image, both.boxes[key]).descriptor for key in ("can", "twin"))
    assert (model.neighbours @ can).max() > 0.8 > (model.neighbours @ twin).max()


def test_models_survive_as_bytes_and_other_bytes_are_refused(gallery):
    model = gallery.models["mug"]
    np.testing.assert_allclose(Model.from_bytes(model.to_bytes()).template.parts, model.template.parts, atol=1e-3)
    for other in (b"something else", save({"descriptors": np.zeros((1, 4), np.float16)})):
        with pytest.raises(InputError, match="format"):
            Model.from_bytes(other)


def test_the_teacher_takes_neither_a_known_view_nor_another_thing(networks, gallery):
    def appearance(shape, side):
        return describe(networks.embedding, *DESK.teaching_views(shape, 4)[side])

    known = describe(networks.embedding, *DESK.teaching_views("book", 1)[0])
    offered = known, appearance("can", 0), *(appearance("book", side) for side in (1, 2, 3))
    teacher, taught = Teacher(), {"known": known.descriptor}
    taken = [bool(teacher.similar_views(e, taught)) and teacher.is_worth_learning("book", e, gallery) for e in offered]
    assert taken[:2] == [False, False] and any(taken[2:])


def test_a_jump_in_depth_or_a_cut_off_box_is_not_confirmed():
    lens, depth_m = Intrinsics(fx=500, fy=500, cx=320, cy=240), np.full((480, 640), 1.0)
    assert measure(depth_m, (295, 215, 50, 50), lens)[0] == pytest.approx((0, 0, 1))
    assert measure(depth_m, (0, 215, 50, 50), lens) is None
    depth_m[:, :315] = 0.7
    assert measure(depth_m, (295, 215, 50, 50), lens) is None


def pattern_of(learner, shape, change):
    ((image, box),) = DESK.teaching_views(shape, 1)
    template = learner.quick([BoxedPicture(encode_image(image).data, box)]).template
    return compare(template, describe(learner.networks.embedding, change(image, box), box)).pattern


@pytest.mark.parametrize("shape", ["book", "can", "puzzle"])
def test_tinted_light_leaves_the_pattern_of_colours_as_it_is(learner, shape):
    assert pattern_of(learner, shape, lambda image, _: (image * (0.8, 0.9, 1)).astype(np.uint8)) > 0.9


def test_colours_that_change_places_are_another_pattern(learner):
    def exchanged(image, box):
        lab = cv2.cvtColor(image, cv2.COLOR_BGR2Lab)
        inside = crop(lab, box)
        inside[..., 1:] = (2 * inside[..., 1:].mean(axis=(0, 1)) - inside[..., 1:]).clip(0, 255)
        return cv2.cvtColor(lab, cv2.COLOR_Lab2BGR)

    assert pattern_of(learner, "book", exchanged) < 0.5
