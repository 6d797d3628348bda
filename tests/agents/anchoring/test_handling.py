"""Hands, covers, small moves and doubt."""

from dataclasses import replace

import pytest

from tests.agents.anchoring.stage import BLUE, GREEN, Ball, RecordedStage

CUP = Ball("cup", -0.2, score=0.95, shows="object")
BOWL = Ball("can", 0.25, BLUE, score=0.95, radius_m=0.09, z=0.95, shows="object")
SKIN, WALL_GREY = (130, 160, 220), (150, 150, 150)


def hand_at(ball):
    return Ball(None, ball.x + 0.06, SKIN, z=ball.z - 0.05, radius_m=0.03, shows="person")


def held(ball):
    return ball, hand_at(ball)


def anchor_of(stage, label="cup"):
    (anchor,) = (each for each in stage.anchors if each.label == label)
    return anchor


@pytest.fixture(params=["depth", "pose", "webcam"])
def stage(request):
    stage = RecordedStage(request.param)
    stage.show(4, CUP)
    return stage


def test_a_cover_in_the_colour_of_the_desk_makes_the_answer_unsure_until_it_is_lifted(stage):
    stage.show(8, Ball(None, CUP.x, WALL_GREY, radius_m=0.06, shows="object"))
    assert (stage.episodes, anchor_of(stage).state, anchor_of(stage).doubt) == (["appeared"], "present", "hidden")
    stage.show(1, CUP)
    assert (stage.episodes, anchor_of(stage).doubt) == (["appeared"], None)


def test_a_taught_cover_is_named_and_an_empty_place_under_it_is_a_removal(stage):
    stage.show(6, replace(BOWL, x=CUP.x))
    assert (anchor_of(stage).doubt, anchor_of(stage).cover) == ("hidden", anchor_of(stage, "can").id)
    stage.show(6)
    assert (anchor_of(stage).state, anchor_of(stage).doubt, anchor_of(stage).cover) == ("removed", None, None)


@pytest.mark.parametrize(("last", "episodes"), [(False, ["appeared"]), (True, ["appeared", "moved"])])
def test_a_move_waits_for_the_hand_to_let_go_unless_the_footage_ends(stage, last, episodes):
    stage.show(2, *held(replace(CUP, x=0.2)), last=last)
    assert (stage.episodes, anchor_of(stage).doubt) == (episodes, None)


@pytest.mark.parametrize(
    ("shown", "doubt"),
    [((), "missing"), ((Ball(None, CUP.x, WALL_GREY, radius_m=0.06, shows="object"),), "hidden"), ((CUP,), None)],
)
def test_what_is_undecided_as_the_footage_ends_is_unsure_until_it_goes_on(stage, shown, doubt):
    stage.show(1, *shown, last=True)
    assert (stage.episodes, anchor_of(stage).state, anchor_of(stage).doubt) == (["appeared"], "present", doubt)
    stage.show(1, CUP)
    assert (stage.episodes, anchor_of(stage).doubt) == (["appeared"], None)


def test_what_is_clearly_back_in_the_very_last_frame_has_returned(stage):
    stage.show(6)
    stage.show(1, CUP, last=True)
    assert stage.episodes == ["appeared", "removed", "returned"]


def test_the_doubt_follows_a_place_that_is_covered_and_bare_in_turn(stage):
    stage.show(4, replace(BOWL, x=CUP.x))
    stage.show(1, last=True)
    assert (anchor_of(stage).doubt, anchor_of(stage).cover) == ("missing", None)
    stage.show(4, replace(BOWL, x=CUP.x))
    assert anchor_of(stage).doubt == "hidden"


def test_an_object_that_is_pushed_straight_back_has_moved_though_it_is_small_and_doubtful_there():
    stage = RecordedStage("depth")
    stage.show(4, replace(CUP, x=0, z=0.5))
    stage.show(12, replace(CUP, x=0, score=0.8))
    assert stage.episodes == ["appeared", "moved"]


def test_what_it_lay_on_is_no_cover():
    stage, mat = RecordedStage("webcam"), Ball(None, CUP.x, GREEN, z=1.02, radius_m=0.1, shows="object")
    stage.show(4, mat, CUP)
    stage.show(4, mat)
    assert stage.episodes == ["appeared", "removed"]


def test_an_object_that_vanishes_in_a_hand_at_another_may_be_inside_it(stage):
    stage.show(3, CUP, BOWL)
    stage.show(1, BOWL, *held(replace(CUP, x=BOWL.x - 0.03, z=0.9)))
    stage.show(5, BOWL)
    cup = anchor_of(stage)
    assert (cup.state, cup.doubt, cup.cover) == ("removed", "hidden", anchor_of(stage, "can").id)
    assert stage.episodes_of(cup)[-1].cover == cup.cover


ARM = Ball(None, CUP.x, SKIN, z=0.9, radius_m=0.06, shows="person")


def test_a_hand_over_the_object_does_not_move_it_onto_a_look_alike(stage):
    stage.show(1, ARM)
    stage.show(4, ARM, replace(CUP, x=0.3, score=0.6, colour=GREEN))
    stage.show(3, CUP)
    assert stage.episodes == ["appeared"]


@pytest.mark.parametrize(("seconds", "episodes"), [(3, []), (4, ["appeared"])])
def test_a_doubtful_find_beside_a_passer_by_counts_only_if_it_stays(seconds, episodes):
    stage = RecordedStage("webcam")
    stage.show(seconds, replace(CUP, score=0.7), replace(ARM, x=0.3))
    stage.show(4)
    assert stage.episodes[:1] == episodes


def test_a_doubtful_find_beside_a_passer_by_does_not_bring_back_what_was_removed(stage):
    stage.show(5)
    stage.show(2, replace(CUP, x=0.2, score=0.7, colour=GREEN), replace(ARM, x=0.45))
    stage.show(4, camera_x=1.5)
    assert stage.episodes == ["appeared", "removed"]


def test_an_object_that_is_always_doubtful_is_moved_beside_a_bystander_like_any_other():
    stage, cup, bystander = RecordedStage("webcam"), replace(CUP, score=0.8), replace(ARM, x=0.45)
    stage.show(5, cup, bystander)
    stage.show(3, replace(cup, x=0.1), bystander)
    stage.show(6, bystander)
    assert stage.episodes == ["appeared", "moved", "removed"]


def test_a_doubtful_object_that_is_moved_into_better_view_keeps_its_past():
    stage = RecordedStage("webcam")
    stage.show(6, replace(CUP, score=0.65))
    stage.show(1, ARM)
    stage.show(4, ARM, replace(CUP, x=0.3))
    assert [each.type for each in stage.episodes_of(anchor_of(stage))] == ["appeared", "moved"]


def test_a_bystander_does_not_turn_parallax_into_a_move():
    stage, near = RecordedStage("webcam"), replace(CUP, z=0.6, x=0, radius_m=0.03)
    bystander = Ball(None, 0.6, SKIN, shows="person")
    stage.show(4, near)
    stage.show(1, replace(near, label=None), bystander, camera_x=0.1)
    stage.show(6, near, bystander, camera_x=0.1)
    assert stage.episodes == ["appeared"]


def test_a_detector_that_lists_no_people_waits_as_if_there_were_some():
    stage = RecordedStage("webcam")
    stage.show(4, replace(CUP, shows=None))
    stage.show(3)
    assert stage.episodes == ["appeared"]


def test_a_pause_in_the_hand_is_no_move(stage):
    stage.show(2, *held(replace(CUP, x=0.1)))
    stage.show(4, CUP)
    assert stage.episodes == ["appeared"]


@pytest.mark.parametrize(("about", "episodes"), [(True, ["appeared"]), (False, ["appeared", "removed"])])
def test_a_short_absence_counts_only_with_nobody_in_view(stage, about, episodes):
    stage.show(3, *[Ball(None, 0.4, SKIN, shows="person")] * about)
    assert stage.episodes == episodes


def test_a_move_of_a_quarter_of_its_size_is_reported(stage):
    stage.show(5, replace(CUP, x=CUP.x + 0.025))
    assert stage.episodes == ["appeared", "moved"]


def test_a_box_that_shrinks_as_something_is_put_before_it_is_no_move(stage):
    stage.show(6, CUP, Ball(None, CUP.x - 0.05, GREEN, z=0.95, radius_m=0.04, shows="object"))
    assert stage.episodes == ["appeared"]


def test_of_twins_that_touch_the_one_that_was_taken_is_removed(stage):
    twin = replace(CUP, x=CUP.x + 0.1)
    stage.show(4, CUP, twin)
    stage.show(5, CUP)
    assert stage.episodes == ["appeared", "appeared", "removed"]
    assert stage.changes[2].belief is stage.changes[1].belief


def test_a_hand_held_camera_sees_what_a_hand_has_moved():
    stage, cup = RecordedStage("webcam"), replace(CUP, z=1.36, radius_m=0.07)
    stage.show(4, cup)
    for step in range(1, 6):
        stage.show(1, *held(replace(cup, x=cup.x + 0.05 * step)), camera_x=0.04 * step)
    stage.show(4, replace(cup, x=cup.x + 0.25), camera_x=0.2)
    assert stage.episodes == ["appeared", "moved"]


def test_what_is_never_recognised_clearly_may_be_a_look_alike_until_it_is():
    stage = RecordedStage("webcam")
    stage.show(6, replace(CUP, score=0.7))
    assert anchor_of(stage).doubt == "look-alike"
    stage.show(3, CUP)
    assert anchor_of(stage).doubt is None


def test_a_sure_object_that_turns_up_elsewhere_doubtfully_is_unsure_until_it_is_seen_well_there(stage):
    stage.show(8, replace(CUP, x=0.2, score=0.7))
    assert (stage.episodes, anchor_of(stage).doubt) == (["appeared", "moved"], "look-alike")
    moved = stage.episodes_of(anchor_of(stage))[-1]
    assert (moved.origin.doubt, moved.destination.doubt) == (None, "look-alike")
    stage.show(2, replace(CUP, x=0.2))
    assert anchor_of(stage).doubt is None


def test_a_doubtful_stain_that_an_object_leaves_bare_is_not_the_object(stage):
    stage.show(10, replace(CUP, x=CUP.x + 0.04, radius_m=0.02, score=0.7, colour=GREEN))
    assert stage.episodes == ["appeared", "removed"]
    stage.show(4, CUP)
    assert stage.episodes == ["appeared", "removed", "returned"]


def test_a_doubtful_sight_from_an_unrelated_view_does_not_count_as_the_object():
    stage = RecordedStage("webcam")
    stage.show(4, CUP)
    stage.show(6, replace(CUP, x=2, score=0.83), camera_x=2)
    assert (stage.episodes, stage.world.anchors[0].seen_s) == (["appeared"], 4)


def test_a_look_alike_from_an_unrelated_view_loses_its_episode_to_the_real_object():
    stage = RecordedStage("webcam")
    stage.show(4, replace(CUP, x=2, score=0.6, colour=GREEN), camera_x=2)
    stage.show(4, CUP)
    (appeared,) = stage.episodes_of(anchor_of(stage))
    assert (appeared.time_s, anchor_of(stage).doubt) == (5, None)
