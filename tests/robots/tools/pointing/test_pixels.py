"""A pixel that shows nothing to act on gives a reason, and the arm does not move."""

import re

from tests.helpers import snapshot
from tests.robots.tools.pointing import scenes

TAKE_HOLD = ("pick_up", "pull_open", "push_shut", "turn_on", "turn_off")
ALL = (*TAKE_HOLD, "put_down", "look_at")


def assert_refused_at_once(session, tools, point, reason):
    before = snapshot(session)
    for tool in tools:
        data = session.call(tool, point=point).data
        assert (data["ok"], data["steps"]) == (False, 0), tool
        assert re.search(reason, data["problem"]), tool
    assert snapshot(session) == before


def test_the_table(table):
    assert_refused_at_once(table, TAKE_HOLD, scenes.TABLE, "table")


def test_the_robot(table):
    assert_refused_at_once(table, ALL, scenes.ROBOT, "shows the robot")


def test_a_distant_wall(table):
    assert_refused_at_once(table, TAKE_HOLD, scenes.WALL, "floor|background")


def test_the_sky(session):
    assert_refused_at_once(session, ALL, scenes.SKY, "empty space")
