"""`move_arms`, on the stub with two arms."""

import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb.config.options import Options
from rpent_nb.env.registry import robot_registry
from rpent_nb.episode.tool_table import tool_table
from rpent_nb.errors import ToolError
from rpent_nb.testing import StubRobot, TwoArmStubRobot


@pytest.fixture
def session(monkeypatch):
    monkeypatch.setitem(robot_registry._registered, "two", TwoArmStubRobot)
    with rp.Session(robot="two", suite="stub_basket") as session:
        yield session


def hand(session, arm):
    return np.array(session.preview("view_env_state", arm=arm).data["hand_xyz"])


def paths_of_last_call(session):
    env, states = session._sim_thread.env, session._episode.states.states_of(len(session.trace))
    return [
        np.array([env.arm(arm).end_effector(state).position for state in states])
        for arm in ("left", "right")
    ]


def test_only_a_robot_with_several_arms_has_it_and_in_every_toolset():
    class ThreeArms(StubRobot):
        spec_arms = ("left", "right", "arm 3")

    assert "move_arms" not in tool_table(StubRobot(), Options())
    for toolset in ("objects", "skills", "primitives"):
        schema = tool_table(ThreeArms(), Options(toolset=toolset))["move_arms"].schema
        assert list(schema.parameters["properties"])[:3] == ["left_xyz", "right_xyz", "arm_3_xyz"]
        assert all(field["description"] for field in schema.parameters["properties"].values())


def test_arms_with_unequal_ways_keep_pace_and_arrive_together(session):
    ways = np.array([[0.2, 0, 0.1], [0, 0, 0.06]])
    left, right = np.add([hand(session, "left"), hand(session, "right")], ways)
    data = session.robo.move_arms(left_xyz=left, right_xyz=right, right_yaw=0.5, tol=0.002).data
    assert data["arrived"]
    assert data["arms"]["left"]["hand_xyz"] == pytest.approx(left, abs=0.002)
    assert data["arms"]["right"]["hand_xyz"] == pytest.approx(right, abs=0.002)
    assert [arm["yaw"] for arm in data["arms"].values()] == pytest.approx([0, 0.5], abs=0.05)
    shares = [
        (path - path[0]) @ way / (way @ way)
        for path, way in zip(paths_of_last_call(session), ways, strict=True)
    ]
    assert shares[0] == pytest.approx(shares[1], abs=0.02)


def test_a_blocked_arm_holds_the_other_back_and_is_named(session):
    left, right = hand(session, "left"), hand(session, "right")
    up = np.array([0, 0, 0.4])
    data = session.robo.move_arms(left_xyz=left + up, right_xyz=right - up).data
    assert (data["arrived"], data["stopped_by"]) == (False, "stalled")
    assert data["problem"].startswith("The right arm: It got no further toward -z")
    rise, fall = hand(session, "left")[2] - left[2], right[2] - hand(session, "right")[2]
    assert 0 <= rise - fall < 0.03


def test_grippers_alone_move_fully_and_a_grip_that_is_left_out_is_kept(session):
    start = hand(session, "left")
    session.robo.move_arms(left_gripper=1, right_gripper=1)
    arms = session.robo.move_arms(right_gripper=-1).data["arms"]
    assert [(arm["gripper"], arm["opening"]) for arm in arms.values()] == [
        ("close", 0),
        ("open", 0.08),
    ]
    assert arms["left"]["hand_xyz"] == pytest.approx(start)


def test_an_environment_may_say_how_long_its_fingers_take(session):
    assert session.robo.move_arms(left_gripper=1).data["steps"] == 12
    session._sim_thread.simulator.grip_steps = 6
    assert session.robo.move_arms(right_gripper=1).data["steps"] == 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Give at least one of: left_xyz, right_xyz"),
        ({"right_xyz": [0, 0, 9]}, r"right_xyz=.* is far outside the workspace"),
        ({"xyz": [0, 0, 0.2]}, "left_xyz"),
    ],
)
def test_a_bad_call_moves_nothing(session, arguments, message):
    with pytest.raises(ToolError, match=message):
        session.call("move_arms", **arguments)
    assert session.result.steps == 0
