import numpy as np
import pytest
from pydantic import ValidationError
from scipy.spatial.transform import Rotation

from activemem import Adjustment, Move
from activemem_schemas import moving
from activemem_schemas.document import built_in_kinds
from activemem_schemas.element import slots
from activemem_schemas.kinds.trajectories import Trajectory
from activemem_schemas.times import moment
from activemem_schemas.warps import Warp
from activemem_vision.geometry import from_tum, look_at, rigid

ONLY_NAME_A_WORLD = {"adjustment", "board", "camera", "landmark", "map", "scale-answer", "separation", "surroundings"}
"""Or keep its positions in a blob, which their agent moves."""


def shift(x, seen_s=None, centre=(0, 0, 0), reach_m=1):
    seen = None if seen_s is None else moment(seen_s)
    return Move(seen=seen, centre=centre, reach_m=reach_m, new_from_old=rigid(np.eye(3), (x, 0, 0)))


def warp_of(*moves):
    return Warp.of(Adjustment(world="room", cause="loop", moves=list(moves)))


def test_a_place_that_was_seen_twice_goes_by_the_latest_keyframe_before_its_own_time():
    warp = warp_of(shift(1, 100), shift(2, 150, centre=(9, 0, 0)), shift(3, 200, centre=(0.5, 0, 0)))
    assert warp.point(np.zeros((5, 3)), [50, 100, 199, 200, 900])[:, 0].tolist() == [1, 1, 1, 3, 3]
    assert warp.point((0, 0, 0))[0] == 3


def test_what_no_keyframe_saw_goes_with_the_nearest():
    warp = warp_of(shift(1, 100), shift(2, 150, centre=(9, 0, 0)))
    assert warp.at([(-3, 0, 0), (12, 0, 0)], 500)[:, 0, 3].tolist() == [1, 2]
    untimed = warp_of(shift(1, reach_m=9), shift(2, centre=(4, 0, 0), reach_m=9))
    assert untimed.at([(1, 0, 0), (3, 0, 0)])[:, 0, 3].tolist() == [1, 2]


def test_a_camera_goes_with_what_it_looks_at():
    warp = warp_of(shift(1, 100, centre=(3, 0, 0)), shift(2, 100, centre=(-1.5, 0, 0)))
    assert warp.pose(look_at((0, 0, 0), (3, 0, 0)), 100)[0, 3] == 1


def test_a_path_turns_and_scales_as_its_matrices_do():
    turns = Rotation.concatenate([Rotation.random(40, rng=1), Rotation.from_rotvec(np.pi * np.eye(3))])
    rows = np.column_stack([np.arange(43), np.random.default_rng(1).normal(size=(43, 3)), turns.as_quat()])
    for turn in (0.3, -1, 2), (0, 0, 0):
        warp = warp_of(Move(new_from_old=rigid(turn, (1, 2, 3)) @ np.diag([2, 2, 2, 1])))
        path = moving.moved(Trajectory(camera="c", world="room", time=moment(0), poses=rows), warp)
        for before, after in zip(rows, np.reshape(path.poses, (-1, 8)), strict=True):
            assert from_tum(after[1:]) == pytest.approx(warp.pose(from_tum(before[1:])), abs=1e-5)


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        (np.diag([1, 1, -1, 1]), "mirrors"),
        (np.diag([-2, -2, -2, 1]), "mirrors"),
        (np.diag([0, 0, 0, 1]), "singular"),
        (np.diag([1, 1, 0, 1]), "flattens"),
        (np.diag([1, 2, 1, 1]), "stretches"),
        (np.eye(4) + 0.1 * np.eye(4, k=1), "shears"),
        (rigid(np.eye(3), (1, 0, 0)).T, "row by row"),
    ],
)
def test_a_move_is_a_similarity(matrix, cause):
    with pytest.raises(ValidationError, match=cause):
        Move(new_from_old=matrix)


def test_no_kind_with_a_world_is_forgotten():
    def names_a_world(model):
        return any(slot.field == "world" or (slot.model and names_a_world(slot.model)) for slot in slots(model))

    with_a_world = {kind for kind, model in built_in_kinds().items() if names_a_world(model)}
    assert with_a_world - ONLY_NAME_A_WORLD == moving.KINDS


def test_a_move_whose_distances_would_overflow_is_refused():
    with pytest.raises(ValueError, match="past all reason"):
        Move(centre=(1e300, 0, 0), new_from_old=np.eye(4))
