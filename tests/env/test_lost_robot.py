"""A robot that can't be rewound, gives no verdict, or dies in the middle of a call."""

import dataclasses

import av
import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.errors import SimulatorError, UsageError
from rpent_nb.testing import BareStubRobot, ToolCall, call
from rpent_nb.testing.stub import BareStubEnv
from tests.env.plugins import registered, stub_session
from tests.helpers import coder, run, run_log, scripted

MOVE = ToolCall("move_to", {"xyz": [0, 0, 0.3]})
GONE = "The arm has gone."


class MortalEnv(BareStubEnv):
    """It gives no verdict, and is gone once it has taken `steps_left` steps."""

    steps_left = np.inf
    resets = failed_captures = 0

    def reset(self, seed):
        self._require_alive()
        type(self).resets += 1
        return dataclasses.replace(super().reset(seed), solved=None)

    def step(self, action):
        self._require_alive()
        self.steps_left -= 1
        return dataclasses.replace(super().step(action), solved=None)

    def capture(self, camera):
        self.failed_captures += self.steps_left <= 0
        self._require_alive()
        return super().capture(camera)

    def _require_alive(self):
        if self.steps_left <= 0:
            raise SimulatorError(GONE)


class RestorableMortalEnv(MortalEnv):
    def restore(self, state):
        if self.steps_left <= 0:
            raise BrokenPipeError("restore")
        self._data.state[:] = state


def robot_with(env_class):
    return type("Variant", (BareStubRobot,), {"env_class": env_class})


@pytest.fixture(autouse=True, scope="module")
def _robots_are_registered():
    with registered(mortal=robot_with(MortalEnv), restorable=robot_with(RestorableMortalEnv)):
        yield


@pytest.mark.parametrize("robot", ["mortal", "restorable"])
def test_a_death_in_mid_call_ends_the_run_and_everything_still_shows(robot):
    with stub_session(robot) as s:
        env = s._sim_thread.simulator
        env.steps_left = 5
        result = s.run(planner=scripted(MOVE), video=True, image_size=64)
        assert (result.termination_reason, result.error_kind) == ("error", "machine")
        assert (result.planner_error, result.steps) == (GONE, 5)
        assert GONE in s._repr_html_()
        assert env.failed_captures == 1, "A robot that hangs would be waited for each time."
        assert ("could not be put back" in run_log(s)) == (robot == "restorable")
    saved = rp.load(s.output_dir)
    assert GONE in saved._repr_html_()
    with av.open(s.output_dir / "episode.mp4") as video:
        first, *_, last = (frame.to_ndarray(format="gray") for frame in video.decode(video=0))
    assert np.median(last[:40, :64]) == pytest.approx(64, abs=3), "The notice is grey."
    assert first.std() > last.std()
    with pytest.raises(SimulatorError, match="could not be read"):
        saved.frame(saved.last_row, 64)["front"]


def test_a_death_between_calls_ends_a_run_that_reads_no_images():
    with stub_session("mortal") as s:
        s._sim_thread.simulator.steps_left = 3
        result = s.run(planner=scripted(ToolCall("set_gripper", {"gripper": 1, "steps": 3})))
    assert (result.termination_reason, result.planner_error) == ("error", GONE)


def test_a_cell_counts_the_call_that_the_robot_died_in():
    with stub_session("mortal") as s:
        s._sim_thread.simulator.steps_left = 5
        result = s.run(**coder("robo.move_to([0, 0, 0.3])\nrobo.release()"))
    cell, *made = rp.load(s.output_dir).trace
    assert (result.planner_error, [one.tool for one in made]) == (GONE, ["move_to"])
    assert (cell.result.data["calls"], cell.result.data["steps"]) == (1, 5)


def test_a_session_outlives_a_reset_that_fails():
    with stub_session("mortal") as s:
        env = s._sim_thread.simulator
        s.robo.move_to(**MOVE.arguments)
        first, env.steps_left = s.output_dir, 0
        with pytest.raises(SimulatorError, match=GONE):
            s.reset()
        assert s.result.termination_reason == "closed"
        with pytest.raises(UsageError, match="reset it again"):
            s.robo.release()
        env.steps_left = np.inf
        s.reset()
        assert s.robo.move_to(**MOVE.arguments).data["arrived"]
    assert len(rp.load(first).trace) == len(rp.load(s.output_dir).trace) == 1


def test_no_verdict_is_no_failure_and_reading_the_run_leaves_the_robot_alone(capsys):
    with stub_session("mortal", output_dir="runs/one") as s:
        assert "never told its verdict" in s.prompts().system
        assert '`.images["overhead"]`' in s.prompts(policy_mode="code").system
        run(s, [call(MOVE.name, **MOVE.arguments), call("finish", status="success")])
        assert [one.result.data["success"] for one in s.trace] == [None, None]
    resets = MortalEnv.resets
    for command in ("diagnose runs/one", "video runs/one", "export runs/one one.py", "runs"):
        assert main(command.split()) == 0
    assert main(["flash", "record", "runs/one"]) == 2
    assert "has no verdict" in capsys.readouterr().err
    assert MortalEnv.resets == resets
