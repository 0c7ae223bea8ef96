"""The MuJoCo simulator for one arm in one scene: stepping, snapshots and model edits."""

import copy
import dataclasses
import functools
import math
import time
from collections.abc import Callable, Mapping, Sequence

import mujoco
import numpy as np

from rpent_nb._util.arrays import Floats, Image
from rpent_nb.env.interface import Edits, StateDiff
from rpent_nb.env.simulator import Start
from rpent_nb.errors import SimulatorError, UsageError
from rpent_nb.robots.arm.end_effector import EndEffectorState
from rpent_nb.robots.arm.interface import ArmInterface, ArmSpec
from rpent_nb.robots.arm.model import ArmModel
from rpent_nb.robots.arm.sensing import ForceReading, LinkSurface
from rpent_nb.robots.mujoco_sim.arm_model import read_arm_model
from rpent_nb.robots.mujoco_sim.force_sensors import ForceSensors
from rpent_nb.robots.mujoco_sim.model_diff import differences, only_affects_appearance
from rpent_nb.robots.mujoco_sim.physics import failures
from rpent_nb.robots.mujoco_sim.physics.controller import OscController, StepTiming
from rpent_nb.robots.mujoco_sim.scene import Scene
from rpent_nb.robots.mujoco_sim.state_renderer import PHYSICS, MujocoStateRenderer

_STATE_FIELDS = (
    *("time", "qpos", "qvel", "act", "ctrl", "qfrc_applied", "xfrc_applied", "eq_active"),
    *("mocap_pos", "mocap_quat", "userdata", "plugin_state"),
)
"""The `MjData` fields in `PHYSICS`, except the solver's warm start, which `mj_forward` rewrites."""


class MujocoArm:
    """The `ArmInterface` of a `MujocoArmSimulator`. It has `SensesContact` and `PredictsMotion`."""

    def __init__(self, simulator: "MujocoArmSimulator") -> None:
        scene = simulator.scene
        self._simulator = simulator
        self.spec = ArmSpec(
            base_position=scene.base,
            surface_z=scene.surface_z,
            max_opening=scene.gripper.widest,
            translation_scale=scene.arm.action_scale[0],
            rotation_scale=scene.arm.action_scale[3],
        )

    def end_effector(self, state: Floats | None = None) -> EndEffectorState:
        return self._simulator.hand(state)

    def action(self, dpos: Floats, drot: Floats, grip: float) -> Floats:
        return np.concatenate([dpos, drot, [grip]])

    @property
    def model(self) -> ArmModel:
        return self._simulator.arm_model

    def joint_positions(self) -> Floats:
        return np.array(self._simulator.data.qpos[self._simulator.scene.arm.qpos])

    def force_reading(self) -> ForceReading:
        return self._simulator.force_sensors.read()

    def link_surface(self) -> LinkSurface:
        return self._simulator.force_sensors.surface()

    def free_position(self, state: Floats, action: Floats) -> Floats:
        return self._simulator.predict_without_contacts(state, action)


class MujocoArmSimulator(MujocoStateRenderer):
    """Simulates one arm in a MuJoCo scene, under operational-space control.

    It implements `Simulator`, `HasArms`, `MasksItself`, `VlaSensors` and `GroundTruthMasks`. An
    action is a translation (3), a rotation vector (3) and a gripper command, each in [-1, 1].
    """

    action_size = 7
    _SCENE_HOLDERS = (
        *MujocoStateRenderer._SCENE_HOLDERS,
        "data",
        "_controller",
        "_replay_copy",
        "force_sensors",
    )

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        failures.log_warnings()
        self.data = mujoco.MjData(self.model)
        self.cameras = tuple(scene.cameras)
        self.steps_per_second = round(1 / (scene.arm.substeps * self.model.opt.timestep))
        options = self.model.opt
        self._timing = StepTiming(options.timestep, scene.arm.substeps, options.integrator)
        self._controller = OscController(self.model, self.data, scene.arm, self._timing)
        self._grip = -1.0
        self._copying_s = 0.0
        start = self._physics.stop
        self._controller_state = slice(start, start + len(self._controller.state))

    @property
    def loading_s(self) -> float:
        """The seconds spent setting up the renderer, and copying the scene for a render copy."""
        return self._renderer.loading_s + self._copying_s

    def reset(self, seed: int) -> Start:
        """Put the scene in the seed's initial layout, and run the actions that let it settle."""
        layout = self.scene.rules.layout(seed)
        self._edits.restore({})
        self._place_fixtures(layout.fixture_poses)
        self._controller.reset(self.scene.arm.home if layout.home is None else layout.home)
        self.data.time = layout.time
        self.data.qpos[:] = layout.qpos
        self.data.qvel[:] = layout.qvel
        verdicts = [self.step(action) for action in self.scene.settling]
        return Start(self.scene.settling, any(verdicts))

    def step(self, action: Floats) -> bool:
        """Advance by one control step, and return whether the goal holds.

        Raises:
            SimulatorError: If the physics diverges, or MuJoCo can't simulate the model. Restore a
                snapshot before the next step.
        """
        if problem := self._controller.step(action):
            hint = failures.describe_edits(self._edits.read())
            raise SimulatorError(f"{problem} The step was undone.{hint}")
        self._grip = float(action[6])
        # robosuite judges on the poses from before the last substep's integration. They are
        # refreshed only afterwards, so that what a tool reads follows from the snapshot alone.
        solved = self.scene.rules.solved(self.data)
        mujoco.mj_kinematics(self.model, self.data)
        return solved

    def snapshot(self) -> Floats:
        """Return the full state as a new vector. `MujocoStateRenderer` describes its layout."""
        state = np.empty(self._controller_state.stop - self._fixtures.start)
        mujoco.mj_getState(self.model, self.data, state[self._physics], PHYSICS)
        state[self._controller_state] = self._controller.state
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
        self._controller.state[:] = state[self._controller_state]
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

    def leads_to(self, start: Floats, edits: Edits, actions: Floats, end: Floats) -> bool:
        """Return whether `actions` alone lead from `start` to `end`. The live state is kept."""
        changed_paths = (path for path, _ in edits.items() ^ self._edits.read().items())
        if not only_affects_appearance(changed_paths):
            return False
        data, controller = self._replay_copy
        mujoco.mj_setState(self.model, data, start[self._physics], PHYSICS)
        controller.state[:] = start[self._controller_state]
        for action in actions:
            if controller.step(action):
                return False
        reached = start.copy()
        mujoco.mj_getState(self.model, data, reached[self._physics], PHYSICS)
        reached[self._controller_state] = controller.state
        return np.array_equal(reached[:-1], end[:-1])

    def predict_without_contacts(self, start: Floats, action: Floats) -> Floats:
        """Return the end effector's position after one step of a copy in which nothing collides."""
        data, controller = self._replay_copy
        mujoco.mj_setState(self.model, data, start[self._physics], PHYSICS)
        controller.state[:] = start[self._controller_state]
        flags = self.model.opt.disableflags
        self.model.opt.disableflags = flags | mujoco.mjtDisableBit.mjDSBL_CONTACT.value
        try:
            controller.step(action)
        finally:
            self.model.opt.disableflags = flags
        mujoco.mj_kinematics(self.model, data)
        return np.array(data.site_xpos[self.scene.arm.site])

    def hand(self, state: Floats | None = None) -> EndEffectorState:
        """Return the end effector's state in a snapshot, or now if `state` is None."""
        return (
            self.read_end_effector(self.data, self._grip)
            if state is None
            else self._end_effector_in(state)
        )

    def arm(self, name: str) -> ArmInterface:
        """Return the scene's only arm."""
        return MujocoArm(self)

    @property
    def object_bodies(self) -> Mapping[str, Sequence[int]]:
        """The ids of each object's bodies, by the object's name. This is ground truth."""
        return self.scene.objects

    def vla_images(self, size: int) -> tuple[Image, Image]:
        """Return the `agentview` and `wrist` images, with the benchmark's exact pixels."""
        state = self.snapshot()
        main = self.render(state, None, "agentview", size, "exact")
        return main, self.render(state, None, "wrist", size, "exact")

    def vla_state(self) -> Floats:
        """Return the end effector's position and rotation vector, then the finger joints."""
        # The quaternion keeps MuJoCo's sign, as in LIBERO. A gripper that points down is rotated by
        # about pi, where the usual choice of the smaller angle would flip the axis back and forth.
        quaternion = self.data.xquat[self.scene.gripper.body]
        w, axis = quaternion[0], quaternion[1:]
        rotation = axis * (2 * math.atan2(sine, w) / sine if (sine := math.hypot(*axis)) else 0)
        fingers = self.data.qpos[self.scene.arm.finger_qpos]
        return np.array([*self.hand().position, *rotation, *fingers])

    def twin(self) -> Callable[[], MujocoStateRenderer]:
        """Copy the unedited scene, and return a function that builds a render copy from it.

        The slow part, setting up the renderer, is left to that function.
        """
        began = time.monotonic()
        with self._edits.borrowed({}):
            scene = dataclasses.replace(self.scene, model=copy.copy(self.model))
        self._copying_s += time.monotonic() - began
        return lambda: MujocoStateRenderer(scene, eager=True)

    @functools.cached_property
    def arm_model(self) -> ArmModel:
        """The arm's own kinematics and collision shapes."""
        return read_arm_model(self.scene)

    @functools.cached_property
    def force_sensors(self) -> ForceSensors:
        """The arm's joint torque sensors and its wrist sensor."""
        return ForceSensors(self.scene, self.data)

    @functools.cached_property
    def _replay_copy(self) -> tuple[mujoco.MjData, OscController]:
        data = mujoco.MjData(self.model)
        return data, OscController(self.model, data, self.scene.arm, self._timing)
