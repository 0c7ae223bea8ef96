"""`LiveScene`: the live data of a MuJoCo scene, with its snapshots and the writes to it."""

import abc
import copy
from collections.abc import Callable, Mapping, Sequence

import mujoco
import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.env.interface import Edits, StateDiff
from rpent_nb.errors import SimulatorError, UsageError
from rpent_nb.robots.mujoco_sim.model_diff import differences, only_affects_appearance
from rpent_nb.robots.mujoco_sim.physics import failures
from rpent_nb.robots.mujoco_sim.render.canvas import Canvas
from rpent_nb.robots.mujoco_sim.scene import Scene
from rpent_nb.robots.mujoco_sim.state_renderer import PHYSICS, MujocoStateRenderer

_STATE_FIELDS = (
    *("time", "qpos", "qvel", "act", "ctrl", "qfrc_applied", "xfrc_applied", "eq_active"),
    *("mocap_pos", "mocap_quat", "userdata", "plugin_state"),
)
"""The `MjData` fields in `PHYSICS`, except the solver's warm start, which `mj_forward` rewrites."""


class LiveScene(MujocoStateRenderer, abc.ABC):
    """The part of a `Simulator` that does not depend on its controller.

    A subclass says how its controller advances `data`, and how to save and restore it.

    Args:
        scene: The scene.
        canvas: What to draw on. By default, a new one.

    Attributes:
        data: The live data, which the subclass sets.
    """

    _SCENE_HOLDERS = (*MujocoStateRenderer._SCENE_HOLDERS, "data")

    data: mujoco.MjData

    def __init__(self, scene: Scene, canvas: Canvas | None = None) -> None:
        super().__init__(scene, canvas)
        failures.log_warnings()
        self.cameras = tuple(scene.cameras)
        self.steps_per_second = round(1 / (scene.arm.substeps * self.model.opt.timestep))
        self._grip = -1.0
        self._controller_state = slice(self._physics.stop, self._fixtures.start)

    @property
    def object_bodies(self) -> Mapping[str, Sequence[int]]:
        """The ids of each object's bodies, by the object's name. This is ground truth."""
        return self.scene.objects

    def step(self, action: Floats) -> bool:
        """Advance by one control step, and return whether the goal holds.

        Raises:
            SimulatorError: If the physics diverges, or MuJoCo can't simulate the model. Restore a
                snapshot before the next step.
        """
        if problem := self._advance(action):
            hint = failures.describe_edits(self._edits.read())
            raise SimulatorError(f"{problem} The step was undone.{hint}")
        # robosuite judges on the poses from before the last substep's integration. They are
        # refreshed only afterwards, so that what a tool reads follows from the snapshot alone.
        solved = self.scene.rules.solved(self.data)
        mujoco.mj_kinematics(self.model, self.data)
        return solved

    def snapshot(self) -> Floats:
        """Return the full state as a new vector. `MujocoStateRenderer` describes its layout."""
        controller = self._read_controller()
        state = np.empty(self._physics.stop + len(controller) - self._fixtures.start)
        mujoco.mj_getState(self.model, self.data, state[self._physics], PHYSICS)
        state[self._controller_state] = controller
        state[self._fixtures] = self._fixture_poses().ravel()
        state[-1] = self._grip
        return state

    def model_edits(self) -> Edits:
        """Return the model's values that differ from the scene as it was built."""
        return self._edits.read()

    def restore(self, state: Floats, edits: Edits) -> None:
        """Restore a vector from `snapshot()`, and the model edits from `model_edits()`."""
        self._edits.restore(edits)
        self._place_fixtures(state[self._fixtures])
        mujoco.mj_setState(self.model, self.data, state[self._physics], PHYSICS)
        self._write_controller(state[self._controller_state])
        self._grip = float(state[-1])
        try:
            # Not mj_forward: it would overwrite the solver's warm start.
            mujoco.mj_fwdPosition(self.model, self.data)
            mujoco.mj_fwdVelocity(self.model, self.data)
        except mujoco.FatalError:
            # A state that can't be simulated can still be seen and corrected. A step reports it.
            mujoco.mj_resetData(self.model, self.data)
            mujoco.mj_setState(self.model, self.data, state[self._physics], PHYSICS)
            mujoco.mj_kinematics(self.model, self.data)

    def copy_data(self) -> Callable[[], object]:
        """Copy all of `data`, with its contacts and forces. The function returned puts it back."""
        from rpent_nb.robots.mujoco_sim.physics.c_api import copy_data_into  # It imports numba.

        saved = copy.copy(self.data)
        return lambda: copy_data_into(self.data, self.model, saved)

    def writes_since(self, state: Floats, edits: Edits) -> StateDiff:
        """Return the writes to the model and the data since a snapshot and its model edits.

        Raises:
            UsageError: If NaN or infinity was written.
        """
        live = self.snapshot()
        values = self._edits.since(edits)
        if not np.isfinite([*live, *values.values()]).all():
            raise UsageError("NaN or infinity was written to the simulator.")
        poses = {name: getattr(self.model, name).copy() for name in ("body_pos", "body_quat")}
        with self._posed(state) as old:
            for name, new in poses.items():
                values |= differences(f"model.{name}", getattr(self.model, name), new)
            for name in _STATE_FIELDS:
                values |= differences(f"data.{name}", getattr(old, name), getattr(self.data, name))
            warm_start = differences(
                "data.qacc_warmstart", old.qacc_warmstart, self.data.qacc_warmstart
            )
        physical = not only_affects_appearance(values)
        self.restore(live if physical else state, self._edits.read())
        return StateDiff(values | warm_start if physical else values, physical)

    @abc.abstractmethod
    def _advance(self, action: Floats) -> str | None:
        """Run the controller for one step. Return None, or a sentence that says why it failed."""

    @abc.abstractmethod
    def _read_controller(self) -> Floats:
        """Return all that the controller carries from one step to the next."""

    @abc.abstractmethod
    def _write_controller(self, state: Floats) -> None:
        """Put the controller in a state from `_read_controller`."""

    def _has_physics_of(self, edits: Edits) -> bool:
        """Return whether the model steps as it would with these edits."""
        return only_affects_appearance(
            path for path, _ in edits.items() ^ self._edits.read().items()
        )
