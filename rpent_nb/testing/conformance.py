"""What every robot must do, as tests that its author can import."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.env.registry import robot_registry
from rpent_nb.errors import UsageError
from rpent_nb.export.verify import verify
from rpent_nb.session.saved_run import load
from rpent_nb.session.session import Session
from rpent_nb.testing.script import call
from rpent_nb.testing.server import ScriptedServer

_SIDE, _BLANK = 64, 2


class RobotConformance:
    """Subclass this under a name that begins with `Test`, and pytest runs it.

    Attributes:
        options: The keywords of `Session` that open one of the robot's tasks.
    """

    options: ClassVar[Mapping[str, Any]]
    session: ClassVar[Session]
    _folder: ClassVar[Path]

    def solve(self, session: Session) -> None:
        """Solve seed 0, by calls or with a planner."""
        raise NotImplementedError("Define solve(self, session), which solves seed 0.")

    @classmethod
    def setup_class(cls) -> None:
        cls._folder = Path(tempfile.mkdtemp(prefix="conformance-"))
        cls.session = Session(**cls.options, output_dir=cls._folder / "run")

    @classmethod
    def teardown_class(cls) -> None:
        cls.session.close()
        shutil.rmtree(cls._folder)

    def setup_method(self) -> None:
        self.session.reset(seed=0)

    def test_every_listed_task_can_be_looked_up(self) -> None:
        robot = robot_registry.make(self.session.result.robot)
        assert robot.suites(), "The robot has no suite."
        for suite in robot.suites():
            assert robot.suite(suite.lower()) == suite, "Suites must be found in lower case too."
            for task in robot.tasks(suite):
                assert robot.task(suite, task.index, 0) == task, f"{task} is not found again."
                assert task.instruction.strip(), f"{task} has no instruction."
        try:
            robot.task(robot.suites()[0], 10**6, 0)
        except UsageError:
            return
        raise AssertionError("An unknown task must raise UsageError.")

    def test_a_seed_gives_the_same_start_whatever_ran_before(self) -> None:
        first = self._state()
        assert not self.session.success, "Seed 0 is solved from the start."
        self._wander(1)
        self.session.reset(seed=1)
        self._wander(2)
        self.session.reset(seed=0)
        assert np.array_equal(self._state(), first), "The start depends on what ran before."

    def test_a_rewind_brings_back_the_same_future(self) -> None:
        self._wander(1)
        self.session.rewind(-1)
        middle = self._state()
        self._wander(2)
        end = self._state()
        assert not np.array_equal(middle, end), "Actions change nothing."
        self.session.rewind(1)
        assert np.array_equal(self._state(), middle), "restore does not bring a snapshot back."
        self._wander(2)
        assert np.array_equal(self._state(), end), "A snapshot leaves out something that matters."

    def test_each_camera_gives_colour_depth_and_calibration(self) -> None:
        frame = self.session._episode.states.images(0, _SIDE)
        assert "agentview" in frame, "There must be a camera named agentview."
        for camera in frame:
            image, depth = frame[camera], frame.depth(camera)
            assert (image.shape, image.dtype.name) == ((_SIDE, _SIDE, 3), "uint8"), (
                "Give uint8 RGB."
            )
            assert image.std() > _BLANK, f"{camera} shows nothing."
            assert depth.shape == (_SIDE, _SIDE), "Depth must have the image's size."
            assert np.nanmin(depth) > 0, "Depth must be in metres, and positive."
        rows, cols = np.nonzero(np.isfinite(depth := frame.depth("agentview")))
        points = frame.calibration("agentview").back_project(rows, cols, depth)
        assert np.isfinite(points).all(), "The calibration gives no world points."

    def test_looking_and_previewing_change_nothing(self) -> None:
        self._wander(1)
        before = self._state()
        for image in self.session.call("view_env_state", step=0).images.values():
            assert image.size
        self.session.preview("view_env_state")
        assert np.array_equal(self._state(), before), "Looking moved the simulator."

    def test_a_model_is_told_of_the_tools_and_can_call_them(self) -> None:
        with ScriptedServer([call("view_env_state"), call("finish", status="stuck")]) as server:
            result = self.session.run(**server.options("anthropic"), image_size=_SIDE)
        assert result.termination_reason == "finish", result.planner_error
        assert not self.session.trace[0].result.error, self.session.trace[0].result.error
        assert not result.privileged, "view_env_state may not hand out ground truth."
        assert self.session.instruction in " ".join(server.requests[0].user_texts)

    def test_a_solved_run_is_saved_reopened_and_verified(self) -> None:
        self.solve(self.session)
        assert self.session.result.environment_success, "solve did not solve seed 0."
        saved = load(self.session.output_dir)
        assert (verdict := verify(saved)).agrees, verdict.message
        with saved.session() as again:
            assert again.success, "The reopened run is not solved."
            assert np.array_equal(self._state(again), self._state()), "It reopens elsewhere."
            again.rewind(0)
            assert not again.success, "Rewinding to the start must make it unsolved."

    def _state(self, session: Session | None = None) -> Floats:
        sim_thread = (session or self.session)._sim_thread
        return sim_thread.executor.call(sim_thread.simulator.snapshot)

    def _wander(self, seed: int) -> None:
        size = self.session.result.storage.action_size
        for action in np.random.default_rng(seed).uniform(-0.5, 0.5, (8, size)):
            self.session.sim.step(action)
