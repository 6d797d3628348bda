"""The algorithms alone, on the rendered desk."""

import cv2
import numpy as np
import pytest

from activemem import InputError, Intrinsics
from activemem.pictures import encode_image
from activemem_agents.learning.consolidation import calibrated
from activemem_agents.learning.learner import Learner, Picture
from activemem_agents.learning.teacher import Teacher, measure
from activemem_agents.recognition.keyframes import Keyframes
from activemem_agents.vision import embedding as embeddings
from activemem_agents.vision.appearance import describe
from activemem_agents.vision.crops import greyed
from activemem_agents.vision.desk import Desk, Item, looking_at
from activemem_agents.vision.geometry import overlap
from activemem_agents.vision.models import Gallery, Model
from activemem_agents.vision.search import rank_box, search
from activemem_agents.vision.subject import subject_box
from activemem_cli.pictures import in_sequence

DESK = Desk(0)
POSE = looking_at(0.25, 0.05, distance_m=0.9, turn_deg=15)


@pytest.fixture(scope="module")
def embedding():
    return embeddings.load_embedding()


@pytest.fixture(scope="module")
def pictures():
    return {
        shape: [Picture(encode_image(image).data, box) for image, box in DESK.teaching_views(shape, 1)]
        for shape in ("mug", "book")
    }


@pytest.fixture(scope="module")
def gallery(embedding, pictures):
    learner = Learner(embedding)
    return Gallery({shape: calibrated(learner.consolidated(views), []) for shape, views in pictures.items()})


def test_finds_what_was_taught_and_nothing_else(embedding, gallery):
    shapes = ["mug", "can", "book", "ball", "puzzle", "bottle"]
    items = [Item(shape, 0.05 + 0.22 * (n % 3), -0.05 + 0.25 * (n // 3), 20) for n, shape in enumerate(shapes)]
    scene = DESK.render(items, POSE)

    finds = search(embedding, gallery, scene.image)

    assert sorted(find.label for find in finds) == ["book", "mug"]
    assert all(overlap(find.box, scene.boxes[find.label]) > 0.4 for find in finds)


def test_an_object_with_several_taught_doubles_is_still_found(embedding, gallery):
    doubles = Gallery(dict.fromkeys("abcd", gallery.models[gallery.labels.index("mug")]))
    best = rank_box(embedding, doubles, *DESK.teaching_views("mug", 1)[0])[0]
    assert 0.6 < best.score < 0.7


def test_what_was_taught_in_grey_is_found_in_colour_and_can_be_corrected(embedding, gallery):
    image, box = DESK.teaching_views("can", 1)[0]
    learner, views = Learner(embedding), [Picture(encode_image(greyed(image)).data, box)]
    others = dict(zip(gallery.labels, gallery.models, strict=True))
    taught = Gallery(others | {"can": Model.from_bytes(learner.quick(views).to_bytes())})

    assert search(embedding, taught, image)[0].label == "can"
    assert rank_box(embedding, taught, image, box)[0].score > 0.9
    (negative,) = learner.quick(views, [Picture(encode_image(image).data, box)]).negatives
    assert negative @ learner.example(views[0]).descriptor > 0.95


@pytest.mark.parametrize(
    ("given", "meant"), [("p1 p10 p2", "p1 p2 p10"), ("p10 p2 p1", "p10 p2 p1"), ("front right back",) * 2]
)
def test_a_turntables_pictures_are_counted_whatever_the_shell_made_of_them(given, meant):
    assert in_sequence(given.split()) == meant.split()


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (480, 640)])
def test_blank_images_of_any_shape_hold_nothing(embedding, gallery, shape):
    image = np.zeros((*shape, 3), np.uint8)
    assert search(embedding, gallery, image) == []
    assert gallery.rank(describe(embedding, image, subject_box(embedding, image)).descriptor)[0].score < 0.5


@pytest.mark.parametrize("backdrop", [(255, 255, 255), (40, 160, 40), None])
def test_a_photo_without_a_box_is_of_what_stands_out(embedding, backdrop):
    scene = DESK.render([Item("ball", 0.15, 0.05)], looking_at(0.15, 0.08, distance_m=0.4))
    image = np.where(scene.masks["ball"][..., None], scene.image, np.uint8(backdrop)) if backdrop else scene.image
    assert overlap(subject_box(embedding, image), scene.boxes["ball"]) > 0.4


def test_a_look_alike_among_the_others_raises_the_threshold(gallery):
    book, mug = gallery.models
    assert calibrated(mug, [mug]).threshold > calibrated(mug, [book]).threshold


def test_models_survive_as_bytes_and_other_bytes_are_refused(gallery):
    model = gallery.models[0]
    again = Model.from_bytes(model.to_bytes())
    assert (again.views, again.threshold) == (model.views, model.threshold)
    np.testing.assert_allclose(again.descriptors, model.descriptors, atol=1e-3)
    with pytest.raises(InputError, match="format"):
        Model.from_bytes(b"something else")


def test_the_teacher_takes_neither_a_known_view_nor_another_thing(embedding, gallery):
    def descriptor(shape):
        return describe(embedding, *DESK.teaching_views(shape, 1)[0]).descriptor

    mug, can = descriptor("mug"), descriptor("can")
    unseen = np.roll(mug, 100) - (np.roll(mug, 100) @ mug) * mug
    new_side = 0.8 * mug + 0.6 * embeddings.unit(unseen)

    assert [Teacher().is_worth_learning("mug", each, gallery, [mug]) for each in (mug, can, new_side)] == [
        False,
        False,
        True,
    ]


def test_a_jump_in_depth_or_a_cut_off_box_is_not_confirmed():
    lens, depth_m = Intrinsics(fx=500, fy=500, cx=320, cy=240), np.full((480, 640), 1.0)
    assert measure(depth_m, (295, 215, 50, 50), lens)[0] == pytest.approx((0, 0, 1))
    assert measure(depth_m, (0, 215, 50, 50), lens) is None
    depth_m[:, :315] = 0.7
    assert measure(depth_m, (295, 215, 50, 50), lens) is None


def test_keyframes_wait_only_so_long_for_depth_and_follow_a_replay():
    keyframes = Keyframes()
    keyframes.take(100, depth=True, pose=True)
    assert [keyframes.wants(time, depth=False) for time in (100.6, 101.2, 50)] == [False, True, True]
    assert [keyframes.wants(100.6, depth=True, pose=pose) for pose in (True, False)] == [True, False]


def test_a_small_change_or_enough_time_ends_a_still_picture():
    keyframes, image = Keyframes(), np.full((480, 640, 3), 100, np.uint8)
    changed = cv2.circle(image.copy(), (300, 300), 8, (140, 100, 100), -1)
    steps = [(0, image), (1, image), (2, changed), (3, changed), (9, changed)]
    assert [keyframes.unchanged(*step) for step in steps] == [False, True, False, True, False]


@pytest.mark.parametrize(("weights", "cause"), [(None, "holds no model.safetensors"), (b"junk", "not a DINOv2 model")])
def test_a_named_folder_without_the_model_is_explained(monkeypatch, tmp_path, weights, cause):
    monkeypatch.setattr(embeddings, "user_cache_path", lambda _: tmp_path / "cache")
    monkeypatch.setenv(embeddings.MODEL_VARIABLE, str(tmp_path))
    if weights:
        (tmp_path / "model.safetensors").write_bytes(weights)
    with pytest.raises(embeddings.EmbeddingError, match=cause):
        embeddings.load_embedding()
    assert not list(tmp_path.rglob("*.npz"))
