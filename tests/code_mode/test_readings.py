"""`robo`'s members beside the tools, the attributes of results, and `--feedback`."""

import copy
import io
import json
import pickle

import numpy as np
import PIL.Image
import pytest

import rpent_nb as rp
from tests.helpers import STUB, coder, play_known, python, write


def test_a_policy_in_pyrua_leans_style_runs_under_our_own_api(session):
    policy = """
def run(robo):
    assert robo.task == robo.instruction and robo.done is False
    assert robo.move_to([-0.1, 0.05, 0.25], gripper=robo.OPEN).reached
    assert math.dist(robo.state().eef_pos, (-0.1, 0.05, 0.25)) < 0.012
    robo.set_gripper(robo.CLOSE, steps=7)
    assert robo.state().gripper_opening < 0.04 < robo.state(0).gripper_opening
"""
    result = session.run(policy=write("policy.py", policy))
    assert result.finish_summary == "The policy returned."
    tools = [call.tool for call in session.trace]
    assert tools == ["run_program", "move_to", "set_gripper", "finish"], "Readings leave no call."


def test_results_have_attributes_and_keep_their_data(session):
    move = session.robo.move_to(np.array([0, 0, 0.3]))
    assert (move.reached, move.terminated, move.truncated) == (True, False, False)
    assert (move.steps_used, move.final_dist_m) == (move.data["steps"], move.data["error_m"])
    assert (move.target_xyz, move.max_steps, move.opening) == ((0, 0, 0.3), 80, 0.08)
    assert "reached" in dir(move)
    assert pickle.loads(pickle.dumps(copy.deepcopy(move))).reached
    assert session.trace[0].result.reached
    with pytest.raises(AttributeError, match=r"No attribute 'reachd'\. Did you mean reached"):
        _ = move.reachd
    point = session.robo.back_project(300, 250)
    assert (point.world_xyz, point.pixel) == (tuple(point.data["xyz"]), (300, 250))
    assert not hasattr(point, "terminated")
    missed = session.robo.segment(point=[300, 250])
    assert (missed.found, missed.world_xyz, missed.score) == (False, None, None)


def test_the_readings_agree_with_the_tools(session):
    robo = session.robo
    moved = robo.move_pose([0, 0, 0.3], target_yaw=0.7, target_pitch=-0.3, target_roll=0.2)
    state = robo.state()
    assert (state.eef_yaw, state.eef_pitch) == pytest.approx((moved.yaw, moved.pitch), abs=1e-3)
    assert state.eef_tilt == pytest.approx(moved.tilt, abs=1e-3)
    assert np.array_equal(robo.image("wrist"), moved.images["wrist"])
    assert not np.array_equal(robo.image("wrist", step=0), moved.images["wrist"])

    xyz = robo.back_project(300, 250).world_xyz
    assert robo.world_map()[300, 250] == pytest.approx(xyz, abs=1e-4)
    assert robo.region_center((298, 303), (248, 253)).center_xyz == pytest.approx(xyz, abs=1e-3)
    assert robo.region_center((500, 900), (-5, 10)).n_valid == 120, "It is cut to the image."
    meta = robo.camera_meta()
    seen = meta["intrinsic_K"] @ (np.linalg.inv(meta["extrinsic_cam2world"]) @ [*xyz, 1])[:3]
    assert seen / seen[2] == pytest.approx([250, 300, 1], abs=0.1)
    assert robo.depth()[300, 250] == pytest.approx(seen[2], abs=1e-3)

    picture = PIL.Image.open(io.BytesIO(robo.artifact("wrist.png")))
    assert np.array_equal(picture, robo.image("wrist", resolution="low"))
    assert np.load(io.BytesIO(robo.artifact("agentview_world.npz")))["array"].shape == (256, 256, 3)
    assert json.loads(robo.artifact("wrist_metadata.json"))["width"] == 256


def test_a_bad_reading_says_what_is_valid(session):
    robo = session.robo
    for read, message in [
        (lambda: robo.image("top"), "No camera 'top'.*agentview, wrist"),
        (lambda: robo.image(resolution="huge"), "resolution='huge'.*'high' or 'low'"),
        (lambda: robo.state(3), "No step 3: choose from 0-0"),
        (lambda: robo.artifact("../result.json"), "No artifact.*agentview_high.png"),
        (lambda: robo.region_center((0, 2), (0, 2)), "pixels with z between.*needs 8"),
        (lambda: robo.region_center(5, (0, 2)), "row_range=5"),
        (robo.floor_overlay, "No camera 'navview'"),
    ]:
        with pytest.raises(rp.ToolError, match=message):
            read()
    session.disable_tools("back_project")
    with pytest.raises(rp.ToolError, match="needs the tool back_project"):
        robo.world_map()


def test_ground_truth_needs_the_simulators_perception_and_marks_the_result(session):
    for read in (lambda: session.robo.state().object_names, session.robo.success_criteria):
        with pytest.raises(rp.ToolError, match=r"is ground truth\. It needs --perception sim"):
            read()
    assert not session.result.privileged
    with rp.Session(**STUB, perception="sim") as knowing:
        assert knowing.robo.done is False
        assert not knowing.result.privileged
        assert "basket_1" in knowing.robo.state().object_names
        assert knowing.result.privileged
        assert "basket_1" in knowing.robo.success_criteria()


def test_hidden_success_stays_hidden(session):
    play_known(session)
    assert session.robo.done is session.robo.state().terminated is True
    code = "robo.done, robo.state().terminated, robo.set_gripper(-1).terminated"
    for api in ("native", "pyrua"):  # Refusing the motion would give it away, too.
        result = python(session, code, hide_success=True, robo_api=api)
        assert result.data["value"] == "(None, None, None)"
        assert not any(word in result.text for word in ("success", "terminated", "Finished"))


def test_a_users_tool_has_the_readings_and_may_take_their_names(session):
    @session.tool
    def rise(robo) -> dict:
        """Rise, and say how far."""
        before = robo.state().eef_pos[2]
        robo.move_to([-0.15, 0, 0.35])
        return {"risen": robo.state().eef_pos[2] - before}

    @session.tool
    def done() -> dict:
        """Answer in the reading's place."""
        return {"mine": True}

    assert session.robo.rise().risen > 0.05
    assert session.robo.done().mine


def test_show_displays_in_a_notebook(session, monkeypatch):
    shown = []
    monkeypatch.setattr("IPython.display.display", shown.append)
    session.robo.show("wrist")
    assert [image.alt for image in shown] == ["wrist"]


def test_feedback_chooses_what_follows_the_output_and_show_asks_for_an_image(session):
    code = "robo.set_gripper(1, 2)\nrobo.show('wrist')\nprint('shut')"
    session.run(**coder(code, "x = 1"), feedback="pure", images="on-demand")
    results = [call.result for call in rp.load(session.output_dir).trace if call.is_cell]
    assert [result.text for result in results] == ["shut", "[No output.]"]
    assert [list(call.result.images) for call in session.trace if call.is_cell] == [["wrist"], []]
    assert [list(result.images) for result in results] == [["wrist"], []]
    assert python(session, code).text == "shut\n[1 robo call, 2 steps, success: false]"
    lines = python(session, code, feedback="rich").text.splitlines()
    assert lines[1] == "Calls:"
    assert lines[2].startswith("set_gripper(gripper=1.0, steps=2): final_eef_pos=(")
    assert lines[3].startswith("State: eef_pos=(")
    assert python(session, "robo.image()", no_images=True).error.endswith("run has no images.")
    stopped = python(session, "while not robo.done: pass", code_timeout_s=0.1)
    assert stopped.data["stopped_by"] == "timeout"
