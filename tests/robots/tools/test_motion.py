import numpy as np
import pytest

from tests.helpers import play_known

pytestmark = pytest.mark.on_libero


def test_a_result_has_the_hand_and_no_object(session):
    data = session.robo.move_to([0, 0.1, 0.2], tol=0.003).data
    assert data["arrived"]
    assert data["hand_xyz"] == pytest.approx([0, 0.1, 0.2], abs=0.003)
    assert data["hand_xyz"] == pytest.approx(
        session.sim.data.site("gripper0_grip_site").xpos, abs=1e-4
    )
    assert set(data) == {
        *("hand_xyz", "yaw", "pitch", "roll", "gripper", "opening"),
        *("success", "arrived", "error_m", "steps"),
    }


def test_an_omitted_gripper_keeps_what_is_held(session):
    play_known(session, last=3)
    session.robo.move_to([-0.2, -0.08, 0.3])
    session.robo.rotate_wrist(delta_yaw=0.5)
    session.rewind(4)
    assert session.robo.move_pose([-0.1, 0, 0.3], target_yaw=0.3).data["gripper"] == "close"
    assert session.sim.data.body("salad_dressing_1_main").xpos[2] > 0.2
    assert session.robo.release().data["opening"] > 0.075


@pytest.mark.parametrize("xyz", [[0.7, 0, 0.3], [-0.3, 0.25, -0.1]], ids=["far", "underground"])
def test_an_unreachable_target_says_so(session, xyz):
    data = session.robo.move_to(xyz, max_steps=400).data
    assert (data["arrived"], data["stopped_by"]) == (False, "stalled")
    assert data["error_m"] == pytest.approx(
        np.linalg.norm(np.subtract(xyz, data["hand_xyz"])), abs=1e-3
    )
    assert data["error_m"] > 0.09
    assert session.robo.move_to([-0.15, 0, 0.3], max_steps=200).data["arrived"]


def test_a_blocked_move_gives_up_soon(session):
    session.robo.move_to([-0.3, 0.25, 0.02])
    assert session.robo.move_to([-0.3, 0.25, -0.1]).data["steps"] <= 15


def test_running_out_of_steps_is_not_a_stall(session):
    data = session.robo.move_to([0.1, 0.2, 0.3], step_clip=0.0005, max_steps=30).data
    assert (data["arrived"], data["stopped_by"], data["steps"]) == (False, "max_steps", 30)


def test_turns_hold_the_position(table):
    start = table.robo.move_to([-0.1, 0.1, 1.2]).data["hand_xyz"]
    for tool, arguments, name, angle in [
        ("rotate_wrist", {"target_yaw": 1.57}, "yaw", 1.57),
        ("rotate_wrist", {"delta_yaw": -1.57}, "yaw", 0),
        ("rotate_pitch", {"target_pitch": -0.8}, "pitch", -0.8),
        ("rotate_pitch", {"delta_pitch": 0.8}, "pitch", 0),
    ]:
        data = table.call(tool, **arguments).data
        assert data["arrived"]
        assert data[name] == pytest.approx(angle, abs=0.05)
        assert data["hand_xyz"] == pytest.approx(start, abs=0.025)


def test_the_swing_of_a_large_tilt_is_not_a_stall(table):
    assert table.robo.move_pose([0, 0.12, 1.22], target_pitch=-1.57, target_roll=0).data["arrived"]
    assert table.robo.move_pose([-0.06, 0.18, 1.2], target_pitch=0, target_yaw=0).data["arrived"]


def test_the_guides_way_lights_the_stove(table):
    def glow():
        red, green, _ = table.sim.render().astype(int).transpose(2, 0, 1)
        return int((red - green > 150).sum())

    x, y, top = table.robo.segment("stove knob").data["top_center"]
    assert glow() == 0
    table.robo.move_to([x, y, top + 0.1])
    table.robo.move_to([x, y, top - 0.025], tol=0.005)
    table.robo.set_gripper(1, 12)
    assert table.robo.rotate_wrist(delta_yaw=1.0).data["success"]
    assert glow() > 20
    table.rewind(1)
    assert glow() == 0
