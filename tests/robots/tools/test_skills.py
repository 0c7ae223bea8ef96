import math

import numpy as np
import pytest

import rpent_nb as rp

pytestmark = pytest.mark.on_libero

BOTTLE = [-0.2, -0.08, 0.12]


def top(session, name):
    return np.array(session.call("memorize", name=name).data["position"])


def joint(session, name):
    return session.sim.data.joint(name).qpos[0]


# This is first, so that its scene is freed before the two shared ones are loaded.
def test_a_door_is_swung_shut():
    with rp.Session(suite="libero_10_swap", task=9) as session:
        assert joint(session, "microwave_1_microjoint") < -1.2
        assert session.run(planner="flash").environment_success
        swung = next(call.result.data for call in session.trace if call.tool == "swing_door")
        assert swung["turned_rad"] > 1.2
        assert joint(session, "microwave_1_microjoint") > -0.02


def test_a_body_is_grasped_and_placed(session):
    held = session.robo.grasp(BOTTLE).data
    assert (held["ok"], held["opening"] > 0.02) == (True, True)
    assert session.sim.data.body("salad_dressing_1_main").xpos[2] > 0.1
    placed = session.robo.place([0.0, 0.26, 0.14]).data
    assert (placed["ok"], placed["success"], session.result.privileged) == (True, True, False)


def test_a_miss_is_reported_and_the_hand_opens(session):
    missed = session.robo.grasp([-0.1, -0.08, 0.2]).data
    assert (missed["ok"], missed["problem"]) == (False, "The fingers closed on nothing.")
    assert missed["opening"] > 0.07
    assert "closed on nothing" in session.trace[-1].outcome


def test_a_blocked_place_does_not_let_go(session):
    session.robo.grasp(BOTTLE)
    blocked = session.robo.place([-0.1, -0.08, 0.02]).data
    assert "something is in the way" in blocked["problem"]
    assert (blocked["gripper"], blocked["opening"] > 0.02) == ("close", True)


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("place", {"xyz": BOTTLE}, "the fingers hold nothing"),
        ("pull", {"to": BOTTLE}, "the fingers hold nothing"),
        ("grasp", {"xyz": BOTTLE, "by": "rim"}, "a rim needs a radius"),
        ("grasp", {"xyz": BOTTLE, "by": "neck"}, "'body', 'rim' or 'handle'"),
        ("push", {"xyz": BOTTLE, "to": [9, 0, 0]}, r"to=.* far outside the workspace"),
        ("swing_door", {"hinge": BOTTLE, "angle": 1}, "needs xyz to push at"),
        ("swing_door", {"hinge": BOTTLE, "angle": 1, "xyz": BOTTLE}, "under 0.03 m"),
    ],
)
def test_a_bad_call_moves_nothing(session, tool, arguments, message):
    with pytest.raises(rp.ToolError, match=message):
        session.call(tool, **arguments)
    assert session.result.steps == 0


def test_a_skill_stops_at_the_episodes_last_step(session):
    session.run(planner="flash", max_episode_steps=30)
    cut = next(call.result.data for call in session.trace if "stopped_by" in call.result.data)
    assert (cut["ok"], cut["stopped_by"], session.result.steps) == (False, "episode_steps", 30)


def test_a_bowl_is_carried_by_its_rim(table):
    bowl, plate = top(table, "akita_black_bowl_1"), top(table, "plate_1")
    pinch = {"by": "rim", "heading": -math.pi / 2, "radius": 0.045, "width": 0.05}
    assert table.robo.grasp(bowl - (0, 0, 0.018), **pinch).data["ok"]
    assert table.robo.place(plate + np.array([0, 0.045, 0.028]), width=0.05).data["ok"]
    assert table.call("survey").data["objects"]["akita_black_bowl_1"]["on"] == "plate_1"


def test_a_drawer_is_pulled_open_and_pushed_shut(table):
    handle, facing = top(table, "wooden_cabinet_1") + np.array([0, 0.102, -0.039]), -math.pi / 2
    way = {"heading": facing, "tilt": 1.1, "standoff": 0.05}
    assert table.robo.grasp(handle, by="handle", width=0.05, **way).data["ok"]
    pulled = table.robo.pull(handle + np.array([0, 0.16, 0]), speed=1, width=0.05).data
    assert (pulled["ok"], pulled["moved_m"]) == (True, pytest.approx(0.16, abs=0.015))
    assert joint(table, "wooden_cabinet_1_top_level") < -0.14
    assert table.robo.push(handle + np.array([0, 0.2, 0]), handle, speed=1, **way).data["ok"]
    assert joint(table, "wooden_cabinet_1_top_level") > -0.01
    jammed = table.robo.push(handle + np.array([0, 0.04, 0]), handle - (0, 0.2, 0), **way).data
    assert jammed["problem"].startswith("It gave only")


def test_a_knob_is_turned(table):
    knob = table.call("survey").data["objects"]["flat_stove_1_button"]["xyz"]
    turned = table.robo.turn_knob([*knob[:2], 0.937], 0.9, width=0.06, clearance=0.2).data
    assert (turned["success"], turned["turned_rad"]) == (True, pytest.approx(0.9, abs=0.1))


def test_a_push_or_a_swing_in_empty_air_is_not_ok(session):
    pushed = session.robo.push([-0.1, 0, 0.3], [0, 0, 0.3]).data
    swung = session.robo.swing_door([0, 0.2, 0.3], 0.6, xyz=[0, 0, 0.3]).data
    for result in (pushed, swung):
        assert (result["ok"], result["problem"][:18]) == (False, "It touched nothing")


def test_a_push_feels_a_light_object(session):
    """The bottle topples at a tap, which ends before the step does."""
    assert session.robo.push([-0.26, -0.08, 0.073], [-0.17, -0.08, 0.073], speed=1).data["ok"]
    assert session.sim.data.body("salad_dressing_1_main").xpos[2] < 0.05


@pytest.mark.parametrize("lift", [0.02, 0.15])
def test_a_lift_rises_as_far_as_asked(session, lift):
    before = session.sim.data.body("salad_dressing_1_main").xpos[2]
    assert session.robo.grasp(BOTTLE, lift=lift).data["ok"]
    risen = session.sim.data.body("salad_dressing_1_main").xpos[2] - before
    assert risen == pytest.approx(lift, abs=0.005)


def test_a_lift_beyond_reach_is_not_ok_and_keeps_hold(session):
    held = session.robo.grasp([0.154, 0.032, 0.115], lift=0.6).data
    assert (held["ok"], held["gripper"]) == (False, "close")
    assert "but rose only" in held["problem"]


def test_a_grasp_with_the_palm_on_the_object_itself_is_ok(session):
    held = session.robo.grasp([-0.2, -0.08, 0.095]).data
    assert (held["ok"], "the palm" in held["note"]) == (True, True)


def test_a_handle_at_the_fingertips_is_not_ok(table):
    handle = top(table, "wooden_cabinet_1") + np.array([0, 0.094, -0.113])
    held = table.robo.grasp(handle, by="handle", heading=-1.57, tilt=1.1, width=0.05).data
    assert (held["ok"], held["gripper"]) == (False, "close")
    assert "very fingertips" in held["problem"]
    assert "presses on the palm" in held["problem"]
