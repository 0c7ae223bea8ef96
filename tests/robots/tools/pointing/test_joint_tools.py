"""`pull_open`, `push_shut`, `turn_on` and `turn_off` on LIBERO."""

import re
from pathlib import Path

import pytest

import rpent_nb as rp
from tests.robots.tools.pointing import scenes
from tests.robots.tools.pointing.scenes import disturbed, done, joint, poses, refused

DRAWER = "wooden_cabinet_1_top_level"
KNOB = "flat_stove_1_button"


def test_a_drawer_is_opened_once_and_shut_again(table):
    before = poses(table)
    opened = done(table, "pull_open", point=scenes.TOP_HANDLE)
    assert joint(table, DRAWER) < -0.14
    assert opened["moved_m"] == pytest.approx(-joint(table, DRAWER), abs=0.03)
    assert disturbed(table, before) == {DRAWER}

    again = refused(table, "pull_open", point=scenes.TOP_HANDLE_WHEN_OPEN)
    assert "already open" in again["problem"]

    shut = done(table, "push_shut", point=scenes.TOP_HANDLE_WHEN_OPEN, step=1)
    assert shut["moved_m"] == pytest.approx(opened["moved_m"], abs=0.04)
    assert joint(table, DRAWER) > -0.005
    assert disturbed(table, before) == set()


def test_a_shut_drawer_is_not_pushed(table):
    assert "already shut" in refused(table, "push_shut", point=scenes.TOP_HANDLE)["problem"]


@pytest.mark.parametrize("tool", ["pull_open", "push_shut"])
def test_a_fixed_panel_is_left_alone(table, tool):
    problem = refused(table, tool, point=scenes.CABINET_SIDE)["problem"]
    assert re.search("[Nn]o drawer|fixed", problem)


@pytest.mark.slow
def test_a_door_is_swung_open():
    with rp.Session(bddl=Path(__file__).with_name("shut_microwave.bddl")) as session:
        before = poses(session)
        opened = done(session, "pull_open", point=[262, 183])
        assert opened["success"]
        angle = -joint(session, "microwave_1_microjoint")
        assert opened["turned_rad"] == pytest.approx(angle, abs=0.3)
        assert disturbed(session, before) == {"microwave_1_microjoint"}


def test_a_knob_is_turned_on_and_back_to_its_stop_and_each_angle_is_true(table):
    table.reset(seed=1)
    before = poses(table)
    for tool in ("turn_on", "turn_on", "turn_off"):
        start = joint(table, KNOB)
        data = table.call(tool, point=scenes.KNOB, step=0).data
        assert data["success"]
        if data["ok"]:  # The second call may find that it is already on.
            assert data["turned_rad"] == pytest.approx(joint(table, KNOB) - start, abs=0.4)
    assert (data["ok"], joint(table, KNOB) < 0.05) == (True, True)
    assert disturbed(table, before) == set()


def test_a_knob_that_is_off_is_not_said_to_have_turned(table):
    assert "already" in refused(table, "turn_off", point=scenes.KNOB)["problem"]


@pytest.mark.parametrize("point", [scenes.BOTTLE, scenes.CABINET_TOP], ids=["bottle", "cabinet"])
def test_what_is_no_knob_is_not_turned(table, point):
    assert "no knob" in refused(table, "turn_on", point=point)["problem"].lower()
