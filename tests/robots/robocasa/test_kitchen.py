"""One real RoboCasa scene, on stand-in assets: solving, rewinding, crashing and verifying."""

import math
import os
import signal

import numpy as np
import psutil
import pytest

import rpent_nb as rp
from rpent_nb.env.camera import Orbit
from rpent_nb.export.verify import verify
from rpent_nb.testing import ScriptedServer, call
from tests.helpers import python

pytestmark = pytest.mark.slow

HANDLE = [407, 156]  # The left drawer's, in the first image of agentview.
BACK_AWAY = {"forward": -0.5, "steps": 20}


@pytest.fixture(scope="module")
def _kitchen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kitchen") / "run"
    options = {"robot": "robocasa", "task_name": "open drawer", "assets": "stand-in"}
    with rp.Session(**options, output_dir=folder) as session:
        yield session


@pytest.fixture
def kitchen(_kitchen):
    _kitchen.reset()
    return _kitchen


def state_of(session):
    return session._episode.states.state()


def process_of(session):
    return psutil.Process(session._sim_thread.simulator._process._connection._process.pid)


def test_a_model_opens_the_drawer_by_calls_and_then_in_code_and_robocasa_agrees(kitchen):
    assert kitchen.instruction == "Open the left drawer."
    x, y, z = kitchen.preview("back_project", row=HANDLE[0], col=HANDLE[1]).data["xyz"]
    replies = [
        call("navigate_to", xy=[x + 0.6, y + 0.4], heading=math.pi, tol=0.02),
        call("grasp", xyz=[x - 0.01, y, z - 0.01], by="handle", heading=3.14, tilt=1.4, width=0.05),
        call("move_base", **BACK_AWAY),
        call("finish", status="success"),
    ]
    with ScriptedServer(replies) as server:
        result = kitchen.run(**server.options(), image_size=64)
    assert (result.environment_success, result.privileged) == (True, False)
    assert "not a benchmark score" in result.verdict
    assert "Open the left drawer." in " ".join(server.requests[0].user_texts)
    end = state_of(kitchen)

    kitchen.rewind(2)
    kitchen.robo.move_base(**BACK_AWAY | {"steps": 8})
    diagnosis = kitchen.diagnose()
    assert (diagnosis.cause, diagnosis.goal[0].text[:4]) == ("incomplete", "Open")

    kitchen.rewind(2)
    cell = call("python", code="robo.move_base(forward=-0.5, steps=20)")
    with ScriptedServer([cell, call("finish", status="success")]) as server:
        result = kitchen.run(**server.options(), policy_mode="code", image_size=64)
    assert result.environment_success
    assert np.array_equal(state_of(kitchen), end), "A rewind is exact."
    verdict = verify(rp.load(kitchen.output_dir))
    assert verdict.agrees
    assert "differ by 0.0e+00" in verdict.message


def test_the_arm_and_the_cameras_follow_the_base(kitchen):
    start = kitchen.robo.view_env_state().data
    x, y, z = start["base_xyz"]
    kitchen.robo.move_base(forward=-1, steps=8)
    there = kitchen.robo.navigate_to([x + 0.45, y + 0.1], tol=0.01, heading=2.6).data
    assert there["arrived"]
    assert [*there["base_xy"], there["base_heading"]] == pytest.approx(
        [x + 0.45, y + 0.1, 2.6], abs=0.03
    )
    raised = kitchen.robo.set_torso(0.1).data
    assert raised["hand_xyz"][2] - start["hand_xyz"][2] == pytest.approx(0.1, abs=0.015)
    moved = kitchen.robo.move_delta([0, 0.06, 0]).data
    assert np.subtract(moved["hand_xyz"], raised["hand_xyz"]) == pytest.approx(
        [0, 0.06, 0], abs=0.013
    )
    assert kitchen.robo.view_env_state(step=0).data["base_xyz"] == [x, y, z]

    floor, *_ = kitchen.robo.query_world_map(-0.02, 0.02, camera="navview").data["clusters"]
    seen = kitchen.robo.back_project_batch([floor["pixel"]] * 2, camera="navview").data
    assert seen["median_xyz"] == pytest.approx(floor["center_xyz"], abs=0.3)
    assert seen["median_xyz"][2] == pytest.approx(0, abs=0.02)
    assert kitchen._episode.states.images(-1, 32).render(Orbit(azimuth=180)).std() > 5

    kitchen.rewind(1)
    blocked = kitchen.robo.navigate_to([x - 1, y]).data
    assert (blocked["arrived"], blocked["stopped_by"]) == (False, "stalled")


def test_code_drives_and_measures_with_pyrua_leans_api(kitchen):
    code = """
start, pixel = robo.state(), [203, 78]
assert start.vla_desync and start.success is False and start.eef_tilt < 0.3
found = robo.back_project_batch([pixel, (300, 0)])
assert [point.valid for point in found.points] == [True, False]
assert np.allclose(found.median_xyz, robo.world_map()[203, 78], atol=1e-3)
assert robo.floor_overlay()[..., 0].mean() < robo.image("navview")[..., 0].mean() - 5
counter = robo.query_world_map().clusters[0]
assert 0.85 <= counter.center_xyz[2] <= 0.95
assert "_check_success" in robo.success_criteria() and start.object_names

back = robo.move_base(-2, steps=4)
assert back.base_moved[0] * math.cos(start.base_yaw) < -0.05
assert robo.navigate_to(start.base_pos, tol=0.5).reached
assert robo.state(1).base_pos == back.base_pos and robo.state().step == 2
assert robo.move_delta([0, 0, 0.02]).reached and robo.move_to(robo.state().eef_pos).reached
before = robo.state().eef_approach
robo.rotate_pitch(0.2)
turn = np.cross(before, robo.state().eef_approach)
assert 0.12 < turn[0] * math.cos(start.base_yaw) < 0.25
assert robo.release(4).gripper_opening > robo.set_gripper(steps=3).gripper_opening
assert robo.scripted_grasp(np.add(robo.state().eef_pos, [0, 0, -0.03]), approach_z=0.03).ok
robo.rldx_skill()
"""
    result = python(kitchen, code, robo_api="pyrua", perception="sim")
    assert "rldx_skill runs a VLA. This run has none" in result.error, result.text


def test_the_oracle_plans_on_the_true_kitchen(kitchen):
    with pytest.raises(rp.UsageError, match="Choose from: primitives, all"):
        kitchen.run(planner="oracle", toolset="objects")
    result = kitchen.run(planner="oracle")
    assert (result.environment_success, result.privileged) == (True, True)


def test_a_hung_process_is_ended_and_the_episode_goes_on_in_another(kitchen):
    kitchen.robo.move_base(forward=-0.5, steps=2)
    kitchen.robo.move_base(turn=0.5, steps=2)
    end, process = state_of(kitchen), process_of(kitchen)
    kitchen.rewind(1)
    kitchen._sim_thread.simulator._process._connection.call_timeout_s = 0.2
    os.kill(process.pid, signal.SIGSTOP)
    with pytest.raises(
        rp.RPentError, match=r"RoboCasa's process did not answer step within 0\.2 s"
    ):
        kitchen.robo.move_base(turn=0.5, steps=2)
    assert not process.is_running()
    assert rp.load(kitchen.output_dir).trace[-1].result.error
    kitchen.robo.move_base(turn=0.5, steps=2)
    assert np.array_equal(state_of(kitchen), end)
    process = process_of(kitchen)
    kitchen.close()
    process.wait(30)
