"""The arguments, tools and services that programs written for RPent count on."""

import numpy as np
import pytest

import rpent_nb as rp
from tests.helpers import write
from tests.services import from_png, serving

THERE = [-0.1, 0, 0.25]
STILL = [0, 0, 0, 0, 0, 0, 1]


def steps_of(session, tool, **arguments):
    """Return how many steps a motion takes from the start, having checked that it arrives."""
    session.rewind(0)
    data = session.call(tool, max_steps=500, **arguments).data
    assert data["arrived"]
    return data["steps"]


@pytest.mark.on_libero
def test_each_limit_of_a_motion_acts(session):
    here = session.robo.view_env_state().data["hand_xyz"]
    pose = {"xyz": here, "target_pitch": 0.3}
    for tool, arguments, slower in [
        ("move_pose", {"xyz": THERE}, {"step_clip": 0.008}),
        ("move_pose", {"xyz": THERE}, {"action_scale": 0.15}),
        ("move_pose", pose, {"pitch_step": 0.01}),
        ("move_pose", {"xyz": here, "target_yaw": 0.4}, {"yaw_step": 0.01}),
        ("rotate_pitch", {"target_pitch": 0.3}, {"step_clip": 0.01}),
        ("rotate_wrist", {"delta_yaw": 0.4}, {"step_clip": 0.01}),
        ("rotate_wrist", {"delta_yaw": 0.4, "tol": 0.2}, {"tol": 0.01}),
        ("move_to", {"xyz": here, "target_yaw": 0.4, "yaw_tol": 0.2}, {"yaw_tol": 0.01}),
        ("rotate_pitch", {"target_pitch": 0.3, "tol": 0.2}, {"pos_tol": 0.0005}),
    ]:
        usual = steps_of(session, tool, **arguments)
        assert steps_of(session, tool, **arguments | slower) > 1.5 * usual, slower
    usual = steps_of(session, "move_pose", **pose)
    assert steps_of(session, "move_pose", **pose, yaw_step=0.01) == usual


@pytest.mark.on_libero
@pytest.mark.parametrize("tool", ["move_to", "move_pose"])
def test_a_move_may_follow_rpents_control_law(session, tool):
    here = np.array(session.robo.view_env_state().data["hand_xyz"])
    far = {"xyz": here + np.array([0.03, 0.2, 0]), "step_clip": 0.01, "max_steps": 5}
    slopes = []
    for per_axis in (False, True):
        dx, dy, _ = session.preview(tool, **far, per_axis=per_axis).hand_path[-1] - here
        slopes.append(dx / dy)
    assert slopes == pytest.approx([0.15, 1], abs=0.25)
    floor = {"xyz": [*here[:2], -0.05], "step_clip": 0.05, "max_steps": 70}
    assert session.preview(tool, **floor).data["stopped_by"] == "stalled"
    assert session.preview(tool, **floor, per_axis=True).data["steps"] == 70


def test_the_gripper_opens_by_default_and_hold_keeps_its_command(session):
    session.robo.set_gripper(1)
    assert session.robo.move_to(THERE, gripper="hold").data["gripper"] == "close"
    assert session.robo.set_gripper().data["gripper"] == "open"
    assert session.trace[-1].arguments == {"gripper": -1}
    assert session.robo.release(max_steps=30).data["steps"] < 30
    assert session.robo.release(steps=30).data["steps"] == 30
    with pytest.raises(rp.ToolError, match="Give max_steps or steps, not both"):
        session.robo.release(steps=2, max_steps=3)


@pytest.mark.parametrize(("lift_thresh", "chunks"), [(0.01, 1), (500, 3)])
def test_a_huge_threshold_never_ends_a_pick_early(session, lift_thresh, chunks):
    tools = session._dispatcher(vla=lambda _: [[0, 0, 0.5, 0, 0, 0, 1]] * 12)
    limits = {"max_chunks": 3, "lift_thresh": lift_thresh, "descent_thresh": 0}
    assert tools.dispatch("pi0_pick", prompt="lift", **limits).data["chunks_used"] == chunks


@pytest.mark.parametrize(("resolution", "scale"), [("low", 0.5), ("high", 2)])
def test_pixels_may_be_of_either_of_rpents_images(session, resolution, scale):
    shown = session.robo.back_project(300, 200)
    other = session.robo.back_project(int(300 * scale), int(200 * scale), resolution=resolution)
    assert other.data["xyz"] == pytest.approx(shown.data["xyz"], abs=0.005)
    assert other.images.labels["agentview"][0][1:] == (300, 200)
    ranges = {"row_range": [int(300 * scale), int(320 * scale)], "col_range": [0, int(40 * scale)]}
    (region,) = session.robo.back_project(**ranges, resolution=resolution).images.labels[
        "agentview"
    ]
    assert region.spans[0] == pytest.approx((300, 0, 40), abs=1)
    with pytest.raises(rp.ToolError, match=f"choose from 0-{int(512 * scale) - 1}"):
        session.robo.back_project(2000, 0, resolution=resolution)


def test_a_blank_prompt_beside_a_point_is_left_out(session):
    point = session.robo.list_objects().data["objects"][0]["point"]
    assert session.robo.segment("", point).data["found"]
    assert session.trace[-1].arguments == {"point": point}


def test_read_image_shows_a_camera_by_the_name_of_rpents_file(session):
    low, high, policy = (
        session.robo.read_image(f"Wrist{suffix}.png").images[f"wrist{suffix}"]
        for suffix in ("", "_high", "_policy")
    )
    assert (low.shape, high.shape) == ((256, 256, 3), (1024, 1024, 3))
    assert np.array_equal(policy, low[:, ::-1])
    with pytest.raises(rp.ToolError, match=r"No image 'overlay\.png'.*agentview\.png"):
        session.robo.read_image("overlay.png")


def test_a_file_that_was_read_in_part_is_not_overwritten(session):
    write("memory/note.md", "0123456789")
    tools = session._dispatcher(memory_dir="memory")
    read = tools.dispatch("read_text_file", path="memory/note.md", max_chars=4).data
    assert (read["content"], read["left_out"]) == ("0123", 6)
    with pytest.raises(rp.ToolError, match="text that you have not read"):
        tools.dispatch("write_text_file", path="memory/note.md", content="new")


def test_the_older_vla_service_is_recognised(session):
    def predict(instruction, images, state, mode):
        assert (instruction, mode, np.shape(state)) == ("push", "eval", (1, 8))
        assert {from_png(images[name]["data"]).shape for name in ("main", "wrist")} == {
            (256, 256, 3)
        }
        return {"actions": [[STILL] * 3], "shape": [1, 3, 7], "dtype": "float32"}

    def push(server):
        tools = session._dispatcher(vla_endpoint=server.address)
        return tools.dispatch("pi0_doubled", prompt="push", max_chunks=2).data

    with serving({"predict": predict}) as server:
        assert push(server)["steps"] == 6
    assert [request.method for request in server.requests[1:]] == ["vla.predict", *["predict"] * 2]
    for methods, problem in [({}, "knows neither"), ({"predict": lambda **_: {}}, "bad actions")]:
        with serving(methods) as server, pytest.raises(rp.ToolError, match=problem):
            push(server)
