"""`check_reach` and `look_at` on LIBERO."""

import re

import numpy as np
import pytest

from tests.helpers import snapshot
from tests.robots.tools.pointing import scenes
from tests.robots.tools.pointing.scenes import disturbed, done, poses, position, refused


def check_reach(session, xyz, **arguments):
    before = snapshot(session)
    data = session.call("check_reach", xyz=list(xyz), **arguments).data
    assert snapshot(session) == before
    return data


def test_a_place_that_is_said_to_be_free_can_be_reached(table):
    before, goal = poses(table), [0.0, 0.1, 1.1]
    free = check_reach(table, goal)
    assert (free["ok"], free["clearance_m"] > 0.01) == (True, True)
    assert table.robo.move_to(goal).data["hand_xyz"] == pytest.approx(goal, abs=0.02)
    assert disturbed(table, before) == set()


def test_the_obstacle_that_is_named_is_the_object_in_the_way(table):
    bottle = position(table, "wine_bottle_1")
    blocked = check_reach(table, bottle + np.array([0, 0, 0.05]))
    assert (blocked["ok"], "would touch" in blocked["problem"]) == (False, True)
    assert blocked["obstacle_xyz"][:2] == pytest.approx(bottle[:2], abs=0.03)


def test_no_place_under_the_table_or_in_a_shut_cabinet_is_in_reach(table):
    under = check_reach(table, [0, 0.2, 0.8])
    assert (under["ok"], "table" in under["problem"]) == (False, True)
    assert not check_reach(table, [0.03, -0.24, 1.0])["ok"]


def test_the_shortfall_is_about_that_of_a_real_try(table):
    goal = [0.45, 0, 1.1]
    far = check_reach(table, goal)
    assert not far["ok"]
    said = float(re.search(r"Out of reach by about ([\d.]+) m", far["problem"])[1])
    reached = table.robo.move_to(goal).data["hand_xyz"]
    assert said == pytest.approx(np.linalg.norm(np.subtract(goal, reached)), abs=0.1)


def test_a_place_is_brought_to_the_middle_of_the_wrist_image(table):
    before, place = poses(table), [0.1, 0.25, 0.9]
    done(table, "look_at", xyz=place)
    seen = table.call("back_project", row=256, col=256, camera="wrist").data["xyz"]
    assert seen == pytest.approx(place, abs=0.06)
    assert disturbed(table, before) == set()


def test_a_distant_wall_cannot_be_looked_at(table):
    assert "reach" in refused(table, "look_at", point=scenes.WALL)["problem"]
