"""One candidate for each thing and place."""

import math

import numpy as np
import pytest

from activemem import Adjustment, Move
from activemem.pictures import decode_image
from activemem_agents.candidates.selection import select
from activemem_agents.candidates.settings import CandidateSettings
from activemem_schemas.warps import Warp
from activemem_vision.geometry import crop, padded, rigid
from activemem_vision.sim import SIZE, Item, looking_at
from tests.agents.candidates.stage import Stage, proposal

MUG, MOVED, CAN = Item("mug", 0.15, 0.1), Item("mug", 0.42, 0.12), Item("can", 0.3, 0.35)


@pytest.mark.parametrize("gives", ["", "pose", "pose depth"])
def test_a_camera_that_goes_round_counts_each_thing_once(gives):
    stage = Stage()
    for turn_deg in (0, 6, 12, 18, 24):
        stage.show(MUG, CAN, pose=looking_at(0.3, 0.2, turn_deg=turn_deg), gives=gives, frames=1)
    stage.restart()
    stage.show(MUG, CAN, pose=looking_at(0.3, 0.2, turn_deg=-20), gives=gives)
    (mug,), (can,) = stage.candidates("mug"), stage.candidates("can")
    assert mug.last_seen == can.last_seen and mug.last_seen.timestamp() == stage.time_s
    assert math.dist(mug.position, MUG.centre) < 0.05 if gives else mug.position is None


def test_cameras_of_one_world_share_their_candidates_and_twins_stay_two():
    stage, twin = Stage(), Item("mug", 0.42, 0.12, name="twin")
    stage.show(MUG, twin, gives="pose depth")
    stage.show(MUG, twin, gives="pose depth", camera="other", pose=looking_at(0.3, 0.2, turn_deg=50))
    assert [each.last_seen.timestamp() for each in stage.candidates("mug")] == [stage.time_s] * 2


@pytest.mark.parametrize("gives", ["", "pose depth"])
def test_a_carried_thing_leaves_no_trail_and_its_old_place_ends(gives):
    stage = Stage()
    stage.show(MUG, CAN, gives=gives, frames=10)
    left_s = stage.time_s
    stage.restart()
    stage.show(Item("mug", 0.24, 0.0, lift_m=0.05), CAN, gives=gives, frames=1)
    stage.show(Item("mug", 0.3, 0.1, lift_m=0.05), CAN, gives=gives, frames=4)
    stage.show(MOVED, CAN, gives=gives, frames=10)
    old, new = stage.candidates("mug")
    assert old.gone and old.last_seen.timestamp() <= left_s < new.time_s and not new.gone


def test_a_thing_that_comes_back_has_its_candidate_again():
    stage = Stage()
    for items in ((MUG, CAN), (CAN,), (MUG, CAN)):
        stage.show(*items, frames=10)
    (mug,) = stage.candidates("mug")
    (stay,) = mug.earlier
    assert mug.time == stay.since < stay.last_seen < stay.gone < mug.returned < mug.last_seen and not mug.gone


@pytest.mark.parametrize(("empty_frames", "gone"), [(0, False), (2, True)])
def test_a_covered_place_is_in_doubt_unless_it_was_seen_empty_before(empty_frames, gone):
    stage = Stage()
    stage.show(MUG, CAN, frames=10)
    hand = proposal("hand", stage.render((MUG, CAN)).boxes["mug"], thing=-3, person=-1)
    stage.show(CAN, frames=empty_frames)
    assert stage.candidates("mug")[0].doubt == ("missing" if gone else None)
    stage.show(CAN, others=[hand], frames=30)
    assert [(bool(each.gone), each.doubt) for each in stage.candidates("mug")] == [(gone, None if gone else "hidden")]
    stage.show(MUG, CAN)
    assert [(each.gone, each.doubt) for each in stage.candidates("mug")] == [(None, None)]


def test_another_thing_at_the_same_place_is_another_candidate():
    stage = Stage()
    stage.show(MUG, frames=10)
    stage.show(Item("puzzle", MUG.x, MUG.y), frames=10)
    (mug,), (puzzle,) = stage.candidates("mug"), stage.candidates("puzzle")
    assert mug.last_seen < puzzle.time


def test_a_part_is_no_candidate_but_what_is_put_on_a_thing_is():
    stage, book = Stage(), Item("book", 0.3, 0.2)
    near = {"pose": looking_at(0.3, 0.2, distance_m=0.7, tilt_deg=80)}
    x, y, width, height = stage.render((book,), **near).boxes["book"]
    title = proposal("title", (x + 4, y + 4, width / 3, height / 5), thing=-1.5)
    stage.show(book, others=[title], frames=8, **near)
    keys = proposal("keys", (x + 50, y + 80, 40, 30), thing=-2)
    crop(stage.render((book,), **near).image, keys.box)[:] = 0, 255, 0
    stage.show(book, others=[title, keys], frames=8, **near)
    assert [len(stage.candidates(each)) for each in ("book", "keys", "title")] == [1, 1, 0]


@pytest.mark.parametrize("put_down", [True, False])
def test_what_the_network_hardly_takes_for_a_thing_is_kept_if_it_was_put_down(put_down):
    stage = Stage()
    stage.show(*[] if put_down else [MUG], thing=-3.4)
    stage.show(MUG, thing=-3.4, frames=8)
    assert len(stage.candidates("mug")) == put_down


def test_what_may_be_a_person_gains_nothing_by_arriving():
    sleeve = proposal("sleeve", (50, 50, 60, 60), thing=-3.3, clothing=-3)
    knee = proposal("knee", (200, 50, 60, 60), thing=-3.3, person=-4)
    assert not select([sleeve, knee], SIZE, CandidateSettings(), {sleeve, knee}).things


@pytest.mark.parametrize("last", [True, False])
def test_what_is_put_down_as_the_footage_ends_is_kept_there(last):
    stage = Stage()
    stage.show(MUG, CAN)
    stage.show(MOVED, CAN, frames=1)
    stage.show(MOVED, CAN, frames=1, step_s=0.2, last=last)
    assert len(stage.candidates("mug")) == 1 + last


@pytest.mark.parametrize(("thing", "kept"), [(-1, 1), (-2.5, 0)])
def test_one_keyframe_will_do_for_a_distinct_thing_that_a_camera_passes(thing, kept):
    stage = Stage()
    stage.show(MUG, gives="pose depth", frames=1, thing=thing)
    stage.show(gives="pose depth", frames=1, step_s=2, pose=looking_at(1.2, 0.2))
    assert len(stage.candidates("mug")) == kept


def test_flickers_fixtures_and_most_of_a_frame_are_not_kept():
    stage = Stage()
    scenery = [proposal("desk", (300, 300, 200, 100), table=0), proposal("room", (20, 20, 560, 420))]
    for _ in range(4):
        stage.show(others=[*scenery, proposal("glint", (560, 50, 40, 40))], frames=1)
        stage.show(others=scenery, frames=3)
    assert not stage.write(everything=True)


def test_a_taught_object_is_no_candidate_though_recognition_often_misses_it():
    stage = Stage()
    for _ in range(3):
        stage.show(MUG, CAN, taught=["mug"], frames=1)
        stage.show(MUG, CAN, frames=4)
    assert not stage.candidates("mug") and stage.candidates("can")


def test_a_candidate_that_recognition_comes_to_know_is_removed():
    stage = Stage()
    stage.show(MUG, CAN)
    stage.show(MUG, CAN, taught=["mug"], frames=1)
    assert stage.candidates("mug")
    stage.show(MUG, CAN, taught=["mug"], frames=1)
    stage.show(MUG, CAN, frames=30)
    assert not stage.candidates("mug") and stage.candidates("can")


def test_a_still_day_and_a_night_take_few_writes_and_the_last_time_is_right():
    stage = Stage()
    stage.show(MUG, CAN, frames=120, step_s=240)
    dusk_s, by_day = stage.time_s, stage.writes
    stage.show(MUG, CAN, frames=6, step_s=240, light=0.02)
    assert [(each.last_seen.timestamp(), each.gone) for each in stage.write()] == [(dusk_s, None)] * 2
    stage.show(MUG, CAN)
    assert len(stage.write()) == 2 and by_day < 2 * 14


def test_what_a_person_holds_or_wears_is_not_kept_and_they_are_painted_out_of_a_neighbour():
    stage = Stage()
    boxes = stage.render((MUG, CAN)).boxes
    x, y, width, height = boxes["mug"]
    face = proposal("face", (x + width + 8, y, 60, height), thing=-3, person=-1)
    holder = proposal("man", padded(boxes["can"], 25), thing=-3, person=-1)
    stage.show(MUG, CAN, others=[face, holder], frames=1)
    stage.show(MUG, CAN, frames=1)  # the network misses them
    stage.show(MUG, CAN, others=[face, holder], frames=8)
    (mug,) = stage.write(everything=True)
    pixels = decode_image(mug.crop.data).astype(int)
    beside = crop(pixels, (x + width + 3 - mug.crop_box[0], y - mug.crop_box[1], 60, height))
    assert mug in stage.candidates("mug") and beside.size and abs(beside - 128).max() < 16


def test_only_the_table_before_a_person_is_free_of_them():
    table = proposal("table", (0, 200, 640, 280), table=0)
    behind, before = (proposal("man", (200, 0, 240, bottom), thing=-3, person=0) for bottom in (300, 480))
    shoe, sleeve = proposal("shoe", (300, 250, 40, 40), clothing=-1), proposal("sleeve", (0, 50, 60, 60), clothing=-1)
    chosen = [select([table, each, shoe], SIZE, CandidateSettings()) for each in (behind, before)]
    assert [round(each.people[0][1] + each.people[0][3], -1) for each in chosen] == [210, 490]
    assert not chosen[0].things and not select([sleeve], SIZE, CandidateSettings()).things


def test_a_doubtful_box_round_a_table_and_a_person_hides_only_where_there_is_no_surer_one():
    table, man = proposal("table", (0, 200, 640, 280), table=0), proposal("man", (200, 0, 240, 200), -3, person=0)
    scene = proposal("scene", (10, 0, 500, 470), thing=-3.3, person=-2.3)
    chosen = [select([table, scene, *each], SIZE, CandidateSettings()) for each in ([man], [])]
    assert [[round(box[2], -2) for box in each.people] for each in chosen] == [[300], [500]]


def test_a_sloppy_box_beside_a_thing_is_no_other_thing_but_a_neighbour_or_one_of_a_pair_is():
    mouse, pair = proposal("mouse", (100, 100, 60, 60)), proposal("pair", (300, 100, 200, 100), thing=0)
    sloppy, cable = (proposal(name, (130, 100, 60, 60), thing=-2.5) for name in ("mouse", "cable"))
    one = proposal("one", (300, 100, 90, 100), thing=-0.2)
    assert select([mouse, sloppy, cable, pair, one], SIZE, CandidateSettings()).things == [pair, one, mouse, cable]


def test_an_adjustment_that_moves_all_alike_neither_joins_things_nor_brings_one_back():
    stage = Stage()
    for items in ((MUG, CAN), (CAN,)):
        stage.show(*items, gives="pose depth", frames=10)
    (mug,), (can,) = stage.candidates("mug"), stage.candidates("can")
    stage.stored["twin"] = can.changed(id="twin", position=np.add(can.position, (0.01, 0, 0)))
    stage.restart()
    turn = Adjustment(world="desk", cause="level", moves=[Move(new_from_old=rigid((0.5, 0, 0), (1, 0, 0)))])
    changes = stage._inventory.adjust(Warp.of(turn))
    assert mug.gone and not changes.missed and not changes.void
