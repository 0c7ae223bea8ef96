"""`RobotConformance`: the tests that every robot plug-in must pass, for its author to import."""

from __future__ import annotations

import shutil
import tempfile
import unittest
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, cast

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.env.camera import Orbit
from rpent_nb.env.interface import Capability, Editable
from rpent_nb.env.registry import robot_registry
from rpent_nb.env.simulator import SimulatorAdapter
from rpent_nb.errors import UsageError
from rpent_nb.export.verify import verify
from rpent_nb.robots.base_arm_robot import BaseArmRobot
from rpent_nb.session.saved_run import load
from rpent_nb.session.session import Session
from rpent_nb.testing.script import call
from rpent_nb.testing.server import ScriptedServer

_IMAGE_SIZE_PX = 64  # The longer side of the test images, in pixels.
_BLANK_IMAGE_STD = 2  # An image whose values have a smaller standard deviation shows nothing.
_LIFT_M = 0.05  # How far each arm is raised.
_STILL_M = 0.005  # How far an arm that holds still may drift.


class RobotConformance:
    """A pytest suite that checks a robot plug-in against the robot interface.

    Subclass it under a name that begins with `Test`, set `options`, and define `solve`. Where the
    robot lacks a capability, a test checks instead that the action is refused, and that nothing has
    moved or been written.

    Attributes:
        options: The keywords of `Session` that open one of the robot's tasks.
        session: The session that the tests share. It is reset to seed 0 before each test.
    """

    options: ClassVar[Mapping[str, Any]]
    session: ClassVar[Session]
    _folder: ClassVar[Path]

    def solve(self, session: Session) -> None:
        """Solve the task, by tool calls or with a planner. A subclass must define this.

        Args:
            session: The shared session, just reset to seed 0.
        """
        raise NotImplementedError("Define solve(self, session), which solves seed 0.")

    @classmethod
    def setup_class(cls) -> None:
        """Open the shared session, with its output in a temporary folder."""
        cls._folder = Path(tempfile.mkdtemp(prefix="conformance-"))
        cls.session = Session(**cls.options, output_dir=cls._folder / "run")

    @classmethod
    def teardown_class(cls) -> None:
        """Close the shared session, and delete its folder."""
        cls.session.close()
        shutil.rmtree(cls._folder)

    def setup_method(self) -> None:
        """Reset the shared session to seed 0."""
        self.session.reset(seed=0)

    def test_every_listed_task_can_be_looked_up(self) -> None:
        """Check that `task` finds every listed task, and raises `UsageError` for an unknown one."""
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
        """Check that a reset gives an unsolved state that doesn't depend on earlier episodes."""
        first = self._state()
        assert not self.session.success, "Seed 0 is solved from the start."
        self._step_randomly(1)
        self.session.reset(seed=1)
        self._step_randomly(2)
        self.session.reset(seed=0)
        assert self._state().shape == first.shape, "A state's length must never change."
        if self._has("restorable"):  # Hardware never starts in exactly the same state.
            assert np.array_equal(self._state(), first), "The start depends on what ran before."

    def test_a_rewind_brings_back_the_same_future(self) -> None:
        """Check that the same actions after a rewind lead to exactly the same state."""
        self._step_randomly(1)
        self.session.rewind(-1)
        middle = self._state()
        self._step_randomly(2)
        end = self._state()
        assert not np.array_equal(middle, end), "Actions change nothing."
        if not self._has("restorable"):
            self._assert_refused("A rewind", lambda: self.session.rewind(1))
            return
        self.session.rewind(1)
        assert np.array_equal(self._state(), middle), "restore does not bring a snapshot back."
        self._step_randomly(2)
        assert np.array_equal(self._state(), end), "A snapshot leaves out something that matters."

    def test_each_camera_gives_colour_depth_and_calibration(self) -> None:
        """Check each camera's colour image, depth and calibration against its `CameraSpec`."""
        sim_thread = self.session._sim_thread
        robot, spec = sim_thread.robot, sim_thread.spec
        assert spec.cameras, "There must be a camera."
        if isinstance(robot, BaseArmRobot) and not isinstance(sim_thread.env, SimulatorAdapter):
            suite = sim_thread.task.suite
            assert robot.camera_names(suite) == tuple(spec.cameras), (
                "spec_cameras must match the spec."
            )
            assert robot.arm_names(suite) == tuple(spec.arms), "spec_arms must match the spec."
        frame = self.session._episode.states.images(0, _IMAGE_SIZE_PX)
        for camera, camera_spec in spec.cameras.items():
            image, shape = frame[camera], camera_spec.shape(_IMAGE_SIZE_PX)
            assert image.shape[:2] == shape, f"{camera} does not have the shape in its CameraSpec."
            assert (image.shape[2:], image.dtype.name) == ((3,), "uint8"), "Give uint8 RGB."
            assert image.std() > _BLANK_IMAGE_STD, f"{camera} shows nothing."
            if not camera_spec.has_depth:
                continue
            depth = frame.depth(camera)
            assert depth.shape == shape, "Depth must have the image's size."
            assert np.nanmin(depth) > 0, "Depth must be in metres, and positive."
            rows, cols = np.nonzero(np.isfinite(depth))
            points = frame.calibration(camera).back_project(rows, cols, depth)
            assert np.isfinite(points).all(), "The calibration gives no world points."
        if not self._has("redrawable"):
            self._assert_refused("The free camera", lambda: frame.render(Orbit()))

    def test_looking_and_previewing_change_nothing(self) -> None:
        """Check that rendering a past state and previewing a call leave the state unchanged."""
        self._step_randomly(1)
        before = self._state()
        for image in self.session.call("view_env_state", step=0).images.values():
            assert image.size
        if self._has("restorable"):
            self.session.preview("view_env_state")
        else:
            self._assert_refused("A preview", lambda: self.session.preview("view_env_state"))
        if not self._has("editable"):
            self._assert_refused("sim.data", lambda: self.session.sim.data)
        assert np.array_equal(self._state(), before), "Looking moved the simulator."

    def test_each_arm_moves_while_the_others_hold_still(self) -> None:
        """Check that `move_to` moves only the arm that it names. A one-armed robot skips this."""
        arms = self.session._sim_thread.spec.arms
        if len(arms) < 2 or "move_to" not in self.session.tools:
            raise unittest.SkipTest("The robot does not have several arms under the arm tools.")
        for moved in arms:
            before = {arm: self.session.call("view_env_state", arm=arm).data for arm in arms}
            target = np.add(before[moved]["hand_xyz"], [0, 0, _LIFT_M])
            motion = self.session.call("move_to", xyz=target, gripper=1, arm=moved)
            assert motion.data["arrived"], f"{moved} did not rise by {_LIFT_M} m."
            for arm in set(arms) - {moved}:
                after = self.session.call("view_env_state", arm=arm).data
                drift = np.linalg.norm(np.subtract(after["hand_xyz"], before[arm]["hand_xyz"]))
                assert drift < _STILL_M, f"{arm} moved along with {moved}."
                assert after["gripper"] == before[arm]["gripper"], f"{arm} did not keep its grip."

    def test_a_model_is_told_of_the_tools_and_can_call_them(self) -> None:
        """Check that a scripted model gets the instruction, and can call an unprivileged tool."""
        with ScriptedServer([call("view_env_state"), call("finish", status="stuck")]) as server:
            result = self.session.run(**server.options("anthropic"), image_size=_IMAGE_SIZE_PX)
        assert result.termination_reason == "finish", result.planner_error
        assert not self.session.trace[0].result.error, self.session.trace[0].result.error
        assert not result.privileged, "view_env_state may not hand out ground truth."
        assert self.session.instruction in " ".join(server.requests[0].user_texts)

    def test_a_solved_run_is_saved_reopened_and_verified(self) -> None:
        """Check that a run solved by `solve` can be loaded, verified, reopened and rewound."""
        self.solve(self.session)
        assert self.session.result.environment_success, "solve did not solve seed 0."
        saved = load(self.session.output_dir)
        if not self._has("restorable"):
            assert saved.result.environment_success, "The saved run is not solved."
            assert not verify(saved).agrees, "A run that can't be repeated can't be verified."
            self._assert_refused("Reopening", saved.session)
            return
        assert (verdict := verify(saved)).agrees, verdict.message
        with saved.session() as again:
            assert again.success, "The reopened run is not solved."
            assert np.array_equal(self._state(again), self._state()), "It reopens elsewhere."
            again.rewind(0)
            assert not again.success, "Rewinding to the start must make it unsolved."

    def _has(self, capability: Capability) -> bool:
        return capability in self.session._sim_thread.capabilities

    def _state(self, session: Session | None = None) -> Floats:
        """Return the live state if the robot can give it, and else the last recorded one."""
        session = session or self.session
        if self._has("editable"):
            return session._sim_thread.run(lambda env: cast(Editable, env).snapshot())
        return session._episode.states.state()

    def _assert_refused(self, what: str, action: Callable[[], object]) -> None:
        """Check that an action raises `UsageError`, and changes neither the state nor any file."""
        self.session._sim_thread.executor.call(self.session._episode.save)
        state = self._state()
        result = self.session.result
        files = self._files()
        try:
            action()
        except UsageError:
            assert np.array_equal(self._state(), state), f"{what} was refused, yet moved the robot."
            assert self.session.result == result, f"{what} was refused, yet changed the result."
            assert self._files() == files, f"{what} was refused, yet wrote to the disk."
            return
        raise AssertionError(f"{what} must be refused, because the robot lacks the capability.")

    def _files(self) -> dict[Path, bytes]:
        return {path: path.read_bytes() for path in self._folder.rglob("*") if path.is_file()}

    def _step_randomly(self, seed: int) -> None:
        """Take a few random actions, which are the same for the same seed."""
        size = self.session.result.storage.action_size
        for action in np.random.default_rng(seed).uniform(-0.5, 0.5, (8, size)):
            self.session.sim.step(action)
