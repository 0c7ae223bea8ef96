"""`pick_up` and `put_down` on LIBERO."""

import re

import numpy as np
import pytest

from rpent_nb.errors import ToolError
from tests.robots.tools.pointing import scenes
from tests.robots.tools.pointing.scenes import disturbed, done, poses, position, refused

BOWL = "akita_black_bowl_1"


@pytest.mark.on_libero
def test_two_calls_put_a_bottle_in_the_basket_and_move_nothing_else(session):
    before, start = poses(session), position(session, "salad_dressing_1")
    done(session, "pick_up", point=scenes.DRESSING)
    assert position(session, "salad_dressing_1")[2] > start[2] + 0.03
    assert done(session, "put_down", point=scenes.BASKET)["success"]
    assert disturbed(session, before) == {"salad_dressing_1_joint0"}
    assert not session.result.privileged


@pytest.mark.on_libero
def test_what_another_tool_grasped_is_lowered_from_a_place_in_the_air(session):
    assert session.robo.grasp([-0.2, -0.08, 0.12]).data["ok"]
    assert done(session, "put_down", xyz=[0, 0.26, 0.3])["success"]


@pytest.mark.on_libero
def test_a_pixel_may_be_in_the_wrist_camera(session):
    start = position(session, "milk_1")
    done(session, "look_at", point=scenes.MILK)
    done(session, "pick_up", point=[256, 256], camera="wrist")
    assert position(session, "milk_1")[2] > start[2] + 0.03


@pytest.mark.on_libero
def test_fingers_that_are_still_closing_on_nothing_count_as_empty(session):
    session.robo.set_gripper(gripper=1, steps=12)
    done(session, "pick_up", point=scenes.DRESSING)


def test_the_target_is_for_the_object_and_not_the_gripper(table):
    before, height = poses(table), position(table, BOWL)[2]
    held = done(table, "pick_up", point=scenes.BOWL)
    assert np.linalg.norm((held["hand_xyz"] - position(table, BOWL))[:2]) > 0.025  # By its rim.
    done(table, "put_down", xyz=[0.05, 0.25, 0.9])
    assert position(table, BOWL) == pytest.approx([0.05, 0.25, height], abs=0.015)
    assert disturbed(table, before) == {f"{BOWL}_joint0"}

    table.rewind(1)
    done(table, "put_down", point=scenes.PLATE, step=0)
    offset = position(table, BOWL) - position(table, "plate_1")
    assert np.linalg.norm(offset) < 0.025


def test_an_object_that_has_moved_since_the_image_is_not_groped_for(table):
    table.call("view_env_state")
    table.sim.data.joint("wine_bottle_1_joint0").qpos[:2] = 0.15, 0.25
    table.robo.set_gripper(gripper=-1, steps=1)
    assert "new" in refused(table, "pick_up", point=scenes.BOTTLE, step=0)["problem"]


def test_furniture_is_too_wide_to_pick_up(table):
    assert "too wide" in refused(table, "pick_up", point=scenes.CABINET_TOP)["problem"]


def test_a_drawers_handle_is_not_picked_up(table):
    data = refused(table, "pick_up", point=scenes.TOP_HANDLE)
    assert "fixed" in data["problem"]
    assert data["gripper"] != "close"


def test_empty_fingers_put_nothing_down(table):
    data = refused(table, "put_down", point=scenes.TABLE)
    assert ("hold nothing" in data["problem"], data["steps"]) == (True, 0)


def test_full_fingers_take_nothing_else(table):
    done(table, "pick_up", point=scenes.BOWL)
    for tool in ("pick_up", "pull_open", "push_shut", "turn_on", "turn_off"):
        data = refused(table, tool, held=BOWL, point=scenes.KNOB, step=0)
        assert ("Put that down first" in data["problem"], data["steps"]) == (True, 0)


def test_an_object_is_kept_if_it_cannot_be_put_there(table):
    done(table, "pick_up", point=scenes.BOWL)
    for xyz, reason in [
        ([0.03, -0.24, 1.0], "no room|too small"),  # In the shut cabinet.
        ([0.45, 0.4, 0.9], "reach"),
        ([0, 0.2, 0.7], "table"),  # Under it.
        ([-0.3, 0.7, 0.9], "edge"),
    ]:
        table.rewind(1)
        assert re.search(reason, refused(table, "put_down", held=BOWL, xyz=xyz)["problem"]), xyz


def test_nothing_is_dropped_behind_the_table_where_no_camera_sees(table):
    done(table, "pick_up", point=scenes.BOWL)
    assert refused(table, "put_down", held=BOWL, xyz=[-0.55, 0.3, 0.9])["problem"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "exactly one of point and xyz"),
        ({"point": [5, 5], "xyz": [0, 0, 0]}, "exactly one of point and xyz"),
        ({"point": [900, 5]}, "row=900 is outside the image"),
        ({"xyz": [30, 0, 0]}, "outside the workspace"),
    ],
)
@pytest.mark.parametrize("tool", ["put_down", "look_at"])
def test_a_place_that_makes_no_sense_is_an_error(session, tool, arguments, message):
    with pytest.raises(ToolError, match=message):
        session.call(tool, **arguments)
