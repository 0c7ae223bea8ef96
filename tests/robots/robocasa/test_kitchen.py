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
