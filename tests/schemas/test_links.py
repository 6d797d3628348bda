import numpy as np
import pytest

from activemem_schemas.kinds.worlds import Link
from activemem_schemas.links import Links, after_move, link_id

TURN = np.array([[0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1.0]])


def shift(x):
    return np.eye(4) + np.outer([x, 0, 0, 0], [0, 0, 0, 1])


def link(world, other, matrix, basis="user"):
    return Link(world=world, other=other, world_from_other=matrix, basis=basis)


def test_a_chain_is_followed_in_either_direction():
    first, second = link("a", "b", TURN), link("c", "b", shift(2))
    links = Links([first, second, link("d", "e", TURN)])
    assert links.transform("a", "c") @ (2, 1, 0, 1) == pytest.approx((-1, 0, 0, 1))
    assert links.transform("c", "a") @ (-1, 0, 0, 1) == pytest.approx((2, 1, 0, 1))
    assert links.chain("c", "a") == [second, first]
    assert links.transform("a", "d") is None
    assert set(links.into("a")) == {"a", "b", "c"}
    assert link_id("a", "b") == link_id("b", "a") != link_id("a", "c")


def test_a_users_chain_outranks_a_found_link():
    links = Links([link("a", "c", shift(9), "view"), link("a", "b", shift(1)), link("b", "c", shift(2))])
    assert links.transform("a", "c") == pytest.approx(shift(3))


def test_links_that_mean_nothing_are_passed_over():
    assert not Links([link("a", "a", shift(1)), link("a", "b", np.diag([1, 1, 0, 1])), link("a", "c", TURN * 2)]).used


def test_a_merged_world_has_the_name_of_its_last_merge():
    links = Links([link("b", "a", TURN, "merge"), link("c", "b", TURN, "merge"), link("d", "c", TURN)])
    assert [links.current(name) for name in "abcd"] == ["c", "c", "c", "d"]


def test_a_link_follows_either_end_to_new_coordinates():
    old = link("a", "b", shift(2))
    assert Links([after_move(old, "a", TURN)]).transform("a", "b") @ (1, 0, 0, 1) == pytest.approx((0, 3, 0, 1))
    assert Links([after_move(old, "b", TURN)]).transform("a", "b") @ (0, 1, 0, 1) == pytest.approx((3, 0, 0, 1))
